//! One running guest: calls under a deadline, and their failures put in the user's terms.

use inlet_core::{ChangeBatch, Error, Result};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use wasmtime::Store;
use wasmtime::component::Resource;

use crate::PluginConfig;
use crate::bindings::inlet::plugin::types::Edit;
use crate::bindings::{Converter, ConverterPre};
use crate::config::Limits;
use crate::guest_state::{GuestState, one_line};

pub const MEND_THE_PLUGIN: &str = "mend the plugin or its options, and run again: nothing is lost";

pub struct Instance {
    store: Store<GuestState>,
    exports: Converter,
    limits: Limits,
}

impl Instance {
    pub async fn open(linked: &ConverterPre<GuestState>, config: &PluginConfig) -> Result<Self> {
        let limits = config.limits;
        let mut store = Store::new(linked.engine(), GuestState::new(&config.name, limits.memory));
        store.limiter(|state| &mut state.memory);
        // An answer can't be larger than the memory that it's in.
        store.set_hostcall_fuel(limits.memory);
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);
        let start = async {
            let exports = linked.instantiate_async(&mut store).await?;
            let opened = exports.inlet_plugin_convert().call_open(&mut store, &config.options).await?;
            Ok(opened.map(|()| exports))
        };
        let outcome = timeout(limits.timeout, start).await;
        let exports = explain(outcome, store.data_mut(), limits)?;
        Ok(Self { store, exports, limits })
    }

    /// Gives the batch back, with the guest's answer.
    pub async fn convert(&mut self, batch: ChangeBatch) -> Result<(ChangeBatch, Edit)> {
        let handle = self.store.data_mut().resources.push(batch).map_err(Error::fatal)?;
        let call = self
            .exports
            .inlet_plugin_convert()
            .call_convert(&mut self.store, Resource::new_borrow(handle.rep()));
        let outcome = timeout(self.limits.timeout, call).await;
        let answer = explain(outcome, self.store.data_mut(), self.limits)?;
        Ok((self.store.data_mut().resources.delete(handle).map_err(Error::fatal)?, answer))
    }
}

fn explain<T>(
    outcome: Result<wasmtime::Result<Result<T, String>>, Elapsed>,
    state: &mut GuestState,
    limits: Limits,
) -> Result<T> {
    let printed = state.end_call();
    let raise = |key| format!("raise `{key}` in the plugin's entry, or mend the plugin; nothing is lost");
    let (problem, fix) = match outcome {
        Ok(Ok(Ok(answer))) => return Ok(answer),
        Err(_) => (
            format!("it took longer than its `limits.timeout` of {:?}", limits.timeout),
            raise("limits.timeout"),
        ),
        _ if state.memory.was_exceeded => (
            format!("it needed more than its `limits.memory` of {} kB", limits.memory >> 10),
            raise("limits.memory"),
        ),
        Ok(Ok(Err(message))) => (format!("it failed: {}", one_line(&message)), MEND_THE_PLUGIN.to_owned()),
        Ok(Err(trap)) => {
            (format!("it stopped: {}", one_line(&trap.root_cause().to_string())), MEND_THE_PLUGIN.to_owned())
        }
    };
    Err(Error::fatal(if printed.is_empty() { problem } else { format!("{problem}; it printed: {printed}") })
        .with_fix(fix))
}
