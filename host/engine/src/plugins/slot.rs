//! A plugin's place in the pipeline. Versions come and go; its state stays.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use inlet_connector::{Component, FailedTrial, PluginCounters, PluginLoader, PluginState};
use inlet_core::{Error, ErrorKind, Result, RetryPolicy, StateDelta};
use inlet_state::{PLUGINS, PluginOrigin, PluginRecord, state_of_plugin};
use parking_lot::Mutex;

use super::dead_letters::DeadLetters;
use super::tap::Tap;
use super::version::Version;

pub struct SlotConfig {
    pub name: String,
    pub loader: Arc<dyn PluginLoader>,
    pub component: Component,
    /// Which bundled plugin it is.
    pub bundled: Option<&'static str>,
    /// Its entry has a `sha256`.
    pub is_pinned: bool,
    pub options_checksum: u32,
    pub retries: RetryPolicy,
    pub dead_letters: Option<DeadLetters>,
}

pub struct Slot {
    pub config: SlotConfig,
    offers_functions: bool,
    is_mask: bool,
    pub(super) state: Mutex<PluginState>,
    pub(super) counters: Arc<PluginCounters>,
    /// While a candidate is compared with it.
    pub(super) tap: Mutex<Option<Arc<Tap>>>,
    versions: Mutex<Versions>,
    saved: Mutex<Option<PluginRecord>>,
}

#[derive(Clone)]
pub struct Versions {
    pub current: Arc<Version>,
    /// The version before, until the current one has passed its first batch.
    pub fallback: Option<Arc<Version>>,
    /// The component that the pipeline file points to.
    pub in_file: Component,
    /// As `PluginRecord::earlier`.
    pub earlier: Vec<String>,
    pub failed_trial: Option<FailedTrial>,
}

impl Slot {
    pub(super) fn open(config: SlotConfig) -> Result<Self> {
        let counters = Arc::<PluginCounters>::default();
        let current = Version::new(
            config.loader.load(&config.component.bytes)?,
            config.component.clone(),
            counters.clone(),
            config.retries,
        );
        let offers_functions = !current.function_names().is_empty();
        let is_mask = current.plugin.traits().masks;
        let versions = Versions {
            current,
            fallback: None,
            in_file: config.component.clone(),
            earlier: Vec::new(),
            failed_trial: None,
        };
        Ok(Self {
            config,
            offers_functions,
            is_mask,
            state: Mutex::default(),
            counters,
            tap: Mutex::default(),
            versions: Mutex::new(versions),
            saved: Mutex::default(),
        })
    }

    pub(super) fn load(&self, component: Component) -> Result<Arc<Version>> {
        Ok(Version::new(
            self.config.loader.load(&component.bytes)?,
            component,
            self.counters.clone(),
            self.config.retries,
        ))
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

    /// Takes the error of a call with rows. A version on trial is to blame only if the old one `passes` those rows.
    /// Otherwise the rows are, unless the error is transient.
    pub(super) fn blame(
        &self,
        version: &Arc<Version>,
        error: Error,
        passes: impl FnOnce(&Version) -> bool,
    ) -> Error {
        let Versions { current, fallback, .. } = self.versions();
        let (is_transient, error) = (error.kind() == ErrorKind::Transient, error.with_kind(ErrorKind::Fatal));
        if fallback.is_some_and(|old| Arc::ptr_eq(&current, version) && passes(&old)) {
            return version.trial_failure.get_or_init(|| error).clone();
        }
        if is_transient { error } else { error.rejected_by(&self.config.name) }
    }

    /// Whether a new version has failed its trial. Then the old one is current again.
    pub(crate) fn falls_back(&self) -> bool {
        self.current().trial_failure.get().is_some_and(|error| self.fall_back(error))
    }

    /// Gives up a version that's on trial, and says whether there was one.
    pub(crate) fn fall_back(&self, error: &Error) -> bool {
        let record = self.record();
        let versions = &mut *self.versions.lock();
        let Some(old) = versions.fallback.take() else { return false };
        let sha256 = std::mem::replace(&mut versions.current, old).component.digest.clone();
        versions.failed_trial =
            Some(FailedTrial { sha256, error: error.clone().without_variables().to_string() });
        versions.earlier = record.earlier_before(record.proven());
        true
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
        let Versions { current, fallback, in_file, earlier, failed_trial } = self.versions();
        let swapped = |version: &Version| {
            Some(version.component.digest.clone()).filter(|digest| *digest != in_file.digest)
        };
        PluginRecord {
            swapped: swapped(&current),
            is_on_trial: fallback.is_some(),
            fallback: fallback.as_deref().and_then(swapped),
            // A bundled plugin goes by its name, so that an upgrade of Inlet undoes no swap.
            origin: PluginOrigin { component: self.config.bundled.map_or(in_file.digest, str::to_owned) },
            earlier,
            failed_trial,
            is_pinned: Some(self.config.is_pinned),
            has_given_digest: false,
            offers_functions: Some(self.offers_functions),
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

    pub(super) fn note_sizes(&self) {
        self.counters.state_bytes.store(self.state.lock().bytes() as u64, Relaxed);
        // All of its instances may be at work.
        if let bytes @ 1.. = self.current().plugin.memory_bytes() {
            self.counters.memory_bytes.store(bytes as u64, Relaxed);
        }
    }
}
