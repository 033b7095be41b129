//! Prepares a plugin's swap off the data path, and waits until a run has stored it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use inlet_connector::{Component, Effects};
use inlet_core::{Error, Result};
use inlet_state::{Components, StateLog};
use parking_lot::{Condvar, Mutex};

use super::candidate::{Candidate, Diff};
use super::slot::Slot;
use super::swap::{Cause, Swap, check_pin, rollback_target};
use super::tap::Tap;
use super::{Plugins, SwapRequest, Swapped};

/// How soon another barrier is asked for, when the last fell within a transaction.
const RETRY: Duration = Duration::from_millis(200);
/// A process starts one run after another as tables pause and catch up, and a swap may fall between them.
const MAX_RUNS: usize = 5;
const NEXT_RUN_TIMEOUT: Duration = Duration::from_secs(30);

/// What a swap needs of the process's runs.
pub trait RunControl: Send + Sync {
    fn is_stopped(&self) -> bool;
    fn request_checkpoint(&self);
}

pub struct DiffRequest {
    pub component: Component,
    /// The digest that the user expects.
    pub sha256: Option<String>,
    pub effects: Effects,
    pub duration: Duration,
    /// It ends sooner once it has compared so many.
    pub rows: u64,
    /// It also ends once nobody holds this, since then nobody waits for its answer.
    pub caller: Weak<()>,
}

pub struct Swapper {
    /// The present run's plugins, and the way to it.
    served: Mutex<(Plugins, Sender<SwapRequest>)>,
    next_run: Condvar,
    /// Locked for a whole swap.
    components: Mutex<Components>,
    /// Locked while a candidate runs.
    comparing: Mutex<()>,
    run: Box<dyn RunControl>,
}

impl Swapper {
    pub fn new(state: &StateLog, run: impl RunControl + 'static) -> Self {
        let served = Mutex::new((Plugins::default(), unbounded().0));
        Self {
            served,
            next_run: Condvar::new(),
            components: Mutex::new(Components::of(state)),
            comparing: Mutex::default(),
            run: Box::new(run),
        }
    }

    /// From now on, swaps are for these plugins. Their run must take the requests.
    pub fn serve(&self, plugins: Plugins) -> Receiver<SwapRequest> {
        let (requests, received) = unbounded();
        *self.served.lock() = (plugins, requests);
        self.next_run.notify_all();
        received
    }

    /// Returns when the swap is durable.
    pub fn swap(&self, name: &str, swap: &Swap) -> Result<Swapped> {
        self.swap_for(name, |slot, components| match swap {
            Swap::Component { component, sha256 } => {
                check_pin(name, slot.config.is_pinned, component, sha256.as_deref())?;
                Ok((component.clone(), Cause::Command))
            }
            Swap::Rollback(wanted) => {
                let record = slot.record();
                let version = rollback_target(name, &record, Some(wanted), components)?;
                let component = if version == record.origin.component {
                    slot.versions().in_file
                } else {
                    components.get(&version)?
                };
                Ok((component, Cause::Rollback(version)))
            }
        })
    }

    /// Like `swap`, for the component that the pipeline file points to now.
    pub fn swap_watched(&self, name: &str, component: &Component) -> Result<Swapped> {
        self.swap_for(name, |_, _| Ok((component.clone(), Cause::WatchedFile)))
    }

    /// Runs a candidate beside the live version for this long, on the caller's thread. `on_loaded` follows its compilation.
    pub fn diff(
        &self,
        name: &str,
        DiffRequest { component, sha256, effects, duration, rows, caller }: DiffRequest,
        on_loaded: impl FnOnce(),
    ) -> Result<Diff> {
        let present = || self.served.lock().0.require(name);
        let mut slot = present()?;
        check_pin(name, slot.config.is_pinned, &component, sha256.as_deref())?;
        let plugin = slot.config.loader.load_candidate(&component.bytes, effects)?;
        let Some(_only_one) = self.comparing.try_lock() else {
            return Err(
                Error::fatal("another candidate is being compared").with_fix("wait until that has ended")
            );
        };
        on_loaded();
        let ((tap, calls), end) = (Tap::new(), Instant::now() + duration);
        let (tap, mut candidate) = (Arc::new(tap), Candidate::new(plugin, component, end));
        *slot.tap.lock() = Some(tap.clone());
        tracing::info!("plugin `{name}`: comparing a candidate with it for {duration:?}");
        let mut compare = || {
            let is_wanted = || caller.strong_count() > 0 && !self.run.is_stopped();
            while Instant::now() < end && candidate.compared_rows() < rows && is_wanted() {
                // Each run has slots of its own.
                slot = present()?;
                *slot.tap.lock() = Some(tap.clone());
                if let Ok((call, took)) = calls.recv_deadline(end.min(Instant::now() + RETRY)) {
                    candidate.compare(call, took)?;
                }
            }
            Ok(())
        };
        let outcome: Result<()> = compare();
        *slot.tap.lock() = None;
        tracing::info!("plugin `{name}`: the comparison has ended");
        outcome?;
        calls.try_iter().try_for_each(|(call, took)| candidate.compare(call, took))?;
        Ok(candidate.finish(tap.skipped_rows.load(Ordering::Relaxed)))
    }

    fn swap_for(
        &self,
        name: &str,
        choose: impl Fn(&Slot, &Components) -> Result<(Component, Cause)>,
    ) -> Result<Swapped> {
        for _ in 0..MAX_RUNS {
            let run = self.served.lock().clone();
            if let Some(swapped) = self.swap_in(&run, name, &choose)? {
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
        choose: impl Fn(&Slot, &Components) -> Result<(Component, Cause)>,
    ) -> Result<Option<Swapped>> {
        let slot = plugins.require(name)?;
        let components = self.components.lock();
        let (component, cause) = choose(&slot, &components)?;
        let (version, old) = (slot.load(component)?, slot.versions());
        version.prepare_to_follow(&old.current);
        components.put(&version.component)?;
        if cause == Cause::WatchedFile {
            // The file no longer has the version to go back to.
            components.put(&old.in_file)?;
        }
        let (reply, replies) = bounded(1);
        if requests.send(SwapRequest { slot, version, cause, reply }).is_err() {
            return Ok(None);
        }
        let swapped = loop {
            if !requests.is_empty() {
                self.run.request_checkpoint();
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
