//! A plugin's place in the pipeline. Versions come and go; its state stays.

use std::sync::Arc;

use inlet_connector::{Component, PluginLoader, PluginState};
use inlet_core::{Result, StateDelta};
use inlet_state::{PLUGINS, PluginOrigin, PluginRecord, state_of_plugin};
use parking_lot::Mutex;

use super::{DeadLetters, Version};

pub struct SlotConfig {
    pub name: String,
    pub loader: Arc<dyn PluginLoader>,
    pub component: Component,
    /// Which bundled plugin it is.
    pub bundled: Option<&'static str>,
    pub options_checksum: u32,
    /// Changes with the pipeline file's text.
    pub pipeline_checksum: u32,
    pub dead_letters: Option<DeadLetters>,
}

pub struct Slot {
    pub config: SlotConfig,
    offers_functions: bool,
    is_mask: bool,
    pub(super) state: Mutex<PluginState>,
    versions: Mutex<Versions>,
    saved: Mutex<Option<PluginRecord>>,
}

#[derive(Clone)]
pub struct Versions {
    pub current: Arc<Version>,
    /// The version before, until the current one has passed its first batch.
    pub fallback: Option<Arc<Version>>,
    /// Of the component that the pipeline file points to.
    pub file_digest: String,
}

impl Slot {
    pub(super) fn open(config: SlotConfig) -> Result<Self> {
        let current = Version::load(&*config.loader, config.component.clone())?;
        let offers_functions = !current.function_names().is_empty();
        let is_mask = current.plugin.traits().masks;
        let versions = Versions { current, fallback: None, file_digest: config.component.digest.clone() };
        Ok(Self {
            config,
            offers_functions,
            is_mask,
            state: Mutex::default(),
            versions: Mutex::new(versions),
            saved: Mutex::default(),
        })
    }

    pub fn current(&self) -> Arc<Version> {
        self.versions.lock().current.clone()
    }

    /// As the pipeline file's component does: expressions were read with its names.
    pub fn offers_functions(&self) -> bool {
        self.offers_functions
    }

    /// As the pipeline file's component says, so that a swap is no edit.
    pub(crate) fn is_mask(&self) -> bool {
        self.is_mask
    }

    pub(crate) fn versions(&self) -> Versions {
        self.versions.lock().clone()
    }

    pub(crate) fn set_versions(&self, versions: Versions) {
        *self.versions.lock() = versions;
    }

    pub(crate) fn is_on_trial(&self) -> bool {
        self.versions.lock().fallback.is_some()
    }

    pub(super) fn is_trying(&self, version: &Arc<Version>) -> bool {
        let versions = self.versions.lock();
        versions.fallback.is_some() && Arc::ptr_eq(&versions.current, version)
    }

    /// Whether a new version failed on its first batch. Then the old one is current again.
    pub(crate) fn falls_back(&self) -> bool {
        let versions = &mut *self.versions.lock();
        let old = versions.fallback.take_if(|_| versions.current.has_failed());
        old.map(|old| versions.current = old).is_some()
    }

    /// Gives up a version that's on trial.
    pub(crate) fn fall_back(&self) {
        let versions = &mut *self.versions.lock();
        versions.fallback.take().into_iter().for_each(|old| versions.current = old);
    }

    /// Ends a batch that ran alone.
    pub(crate) fn accept(&self) {
        self.state.lock().accept();
        let versions = &mut *self.versions.lock();
        versions.fallback.take_if(|_| versions.current.has_worked());
    }

    pub(crate) fn undo(&self) {
        self.state.lock().undo_to(Default::default());
    }

    pub(super) fn record(&self) -> PluginRecord {
        let Versions { current, fallback, file_digest } = self.versions();
        let swapped = |version: &Version| {
            Some(version.component.digest.clone()).filter(|digest| *digest != file_digest)
        };
        PluginRecord {
            swapped: swapped(&current),
            is_on_trial: fallback.is_some(),
            fallback: fallback.as_deref().and_then(swapped),
            origin: PluginOrigin {
                pipeline_checksum: self.config.pipeline_checksum,
                // So that an upgrade of Inlet undoes no swap.
                component: self.config.bundled.map_or(file_digest, str::to_owned),
            },
        }
    }

    pub(super) fn take_unsaved(&self) -> Result<StateDelta> {
        let mut delta = state_of_plugin(&self.config.name).prefixed(self.state.lock().take_unsaved());
        let record = self.record();
        if self.saved.lock().replace(record.clone()).as_ref() != Some(&record) {
            PLUGINS.put(&mut delta, &self.config.name, &record)?;
        }
        Ok(delta)
    }
}
