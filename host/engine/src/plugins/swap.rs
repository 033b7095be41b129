//! A swap, as the run that carries it out sees it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use inlet_core::Result;

use super::slot::Versions;
use super::{Plugins, Slot, Version};

pub struct SwapRequest {
    pub slot: Arc<Slot>,
    pub(super) version: Arc<Version>,
    pub(super) is_from_file: bool,
    /// Answered once the checkpoint that holds the swap is stored.
    pub reply: Sender<Result<Swapped>>,
}

pub struct Swapped {
    /// How long the source was held up.
    pub pause: Duration,
    /// The digests that the checkpoint refers to.
    pub(crate) in_use: BTreeSet<String>,
}

impl Versions {
    pub(super) fn proven(&self) -> Arc<Version> {
        self.fallback.as_ref().unwrap_or(&self.current).clone()
    }
}

impl SwapRequest {
    /// Makes the new version current, unless `replan` fails with it.
    pub(crate) fn switch<T>(&self, replan: impl FnOnce(&Slot) -> Result<T>) -> Result<T> {
        let (old, component) = (self.slot.versions(), &self.version.component);
        let file_digest = if self.is_from_file { &component.digest } else { &old.file_digest }.clone();
        self.slot.set_versions(Versions {
            current: self.version.clone(),
            fallback: Some(old.proven()),
            file_digest,
        });
        replan(&self.slot)
            .inspect(|_| {
                tracing::info!(
                    kind = "swap",
                    "plugin `{}`: swapped to version {}",
                    self.slot.config.name,
                    component.short_digest()
                )
            })
            .inspect_err(|_| self.slot.set_versions(old))
    }
}

impl Swapped {
    pub(crate) fn new(pause: Duration, plugins: &Plugins) -> Self {
        let records = plugins.all().map(|slot| slot.record());
        Self {
            pause,
            in_use: records.flat_map(|record| [record.swapped, record.fallback]).flatten().collect(),
        }
    }
}
