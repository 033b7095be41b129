//! A loaded converter, with a pool of instances: one for each worker that needs it at once.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Result, Transform, Within};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::bindings::ConverterPre;
use crate::guest_state::GuestState;
use crate::instance::Instance;
use crate::{PluginConfig, edit};

pub struct WasmConverter {
    config: PluginConfig,
    linked: ConverterPre<GuestState>,
    idle: Mutex<Vec<Instance>>,
    timers: Arc<Runtime>,
}

impl WasmConverter {
    pub fn new(config: PluginConfig, linked: ConverterPre<GuestState>, timers: Arc<Runtime>) -> Result<Self> {
        let first = timers
            .block_on(Instance::open(&linked, &config))
            .within(|| format!("plugin `{}`, while starting", config.name))?;
        Ok(Self { config, linked, idle: Mutex::new(vec![first]), timers })
    }

    /// An instance that fails isn't used again.
    async fn convert(&self, batch: ChangeBatch) -> Result<ChangeBatch> {
        let idle = self.idle.lock().pop();
        let mut instance = match idle {
            Some(instance) => instance,
            None => Instance::open(&self.linked, &self.config).await?,
        };
        let (batch, answer) = instance.convert(batch).await?;
        self.idle.lock().push(instance);
        edit::apply(batch, answer)
    }
}

impl Transform for WasmConverter {
    fn apply(&self, batch: ChangeBatch) -> Result<ChangeBatch> {
        if batch.is_empty() {
            return Ok(batch);
        }
        let (table, origin) = (batch.table.clone(), batch.origin.clone());
        self.timers
            .block_on(self.convert(batch))
            .within(|| format!("plugin `{}`, on rows of {} {origin}", self.config.name, table.name))
    }
}
