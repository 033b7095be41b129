//! A swap, as far as it happens off the data path.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use inlet_core::{Component, Control, Error, Result};
use parking_lot::{Condvar, Mutex};

use super::slot::Versions;
use super::{Components, Plugins, Slot, Version, no_such_plugin};
use crate::handle::StopHandle;
use crate::state::StateLog;

/// How soon another barrier is asked for, when the last fell within a transaction.
const RETRY: Duration = Duration::from_millis(200);
/// A process starts one run after another as tables pause and catch up, and a swap may fall between them.
const MAX_RUNS: usize = 5;
const NEXT_RUN_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Swapper {
    /// The present run's plugins, and the way to it.
    served: Mutex<(Plugins, Sender<SwapRequest>)>,
    next_run: Condvar,
    /// Locked for a whole swap.
    components: Mutex<Components>,
    run: StopHandle,
}

pub struct SwapRequest {
    pub slot: Arc<Slot>,
    version: Arc<Version>,
    is_from_file: bool,
    /// Answered once the checkpoint that holds the swap is stored.
    pub reply: Sender<Result<Swapped>>,
}

pub struct Swapped {
    /// How long the source was held up.
    pub pause: Duration,
    /// The digests that the checkpoint refers to.
    pub(crate) in_use: BTreeSet<String>,
}

impl Swapper {
    pub fn new(state: &StateLog, run: StopHandle) -> Self {
        let served = Mutex::new((Plugins::default(), unbounded().0));
        Self { served, next_run: Condvar::new(), components: Mutex::new(Components::of(state)), run }
    }

    /// From now on, swaps are for these plugins. Their run must take the requests.
    pub fn serve(&self, plugins: Plugins) -> Receiver<SwapRequest> {
        let (requests, received) = unbounded();
        *self.served.lock() = (plugins, requests);
        self.next_run.notify_all();
        received
    }

    /// Returns when the swap is durable. With `is_from_file`, the pipeline file points to this component now.
    pub fn swap(&self, name: &str, component: Component, is_from_file: bool) -> Result<Swapped> {
        for _ in 0..MAX_RUNS {
            let run = self.served.lock().clone();
            if let Some(swapped) = self.swap_in(&run, name, component.clone(), is_from_file)? {
                return Ok(swapped);
            }
            let is_same = |served: &mut (_, Sender<_>)| served.1.same_channel(&run.1);
            if self.run.is_stopped()
                || self
                    .next_run
                    .wait_while_for(&mut self.served.lock(), is_same, NEXT_RUN_TIMEOUT)
                    .timed_out()
            {
                break;
            }
        }
        Err(Error::fatal("the pipeline stopped before the swap was stored")
            .with_fix("see its log, start it, and swap again"))
    }

    /// `None` when that run ends first.
    fn swap_in(
        &self,
        (plugins, requests): &(Plugins, Sender<SwapRequest>),
        name: &str,
        component: Component,
        is_from_file: bool,
    ) -> Result<Option<Swapped>> {
        let slot = plugins.get(name).ok_or_else(|| no_such_plugin(name, plugins.0.keys()))?.clone();
        let version = Version::load(&*slot.config.loader, component)?;
        version.prepare_to_follow(&slot.current());
        let components = self.components.lock();
        components.put(&version.component)?;
        if is_from_file {
            // The file no longer has the version to fall back on.
            components.put(&slot.versions().proven().component)?;
        }
        let (reply, replies) = bounded(1);
        if requests.send(SwapRequest { slot, version, is_from_file, reply }).is_err() {
            return Ok(None);
        }
        let swapped = loop {
            if !requests.is_empty() {
                self.run.request(Control::Checkpoint);
            }
            match replies.recv_timeout(RETRY) {
                Ok(outcome) => break outcome?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        };
        if let Err(error) = components.keep_only(&swapped.in_use) {
            tracing::warn!("old components stay in the state: {error}");
        }
        Ok(Some(swapped))
    }
}

impl Versions {
    fn proven(&self) -> Arc<Version> {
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
