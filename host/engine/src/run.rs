//! One run of a pipeline: the source on a thread of its own, the sink and the checkpoints on the caller's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use inlet_core::{Context, Control, Error, ErrorKind, Progress, Report, Result, Source, SourceContext};

use crate::bus::Bus;
use crate::checkpoint::Checkpoints;
use crate::outputs::{Output, Outputs};
use crate::overview;
use crate::owner::Owner;
use crate::plugins::SwapRequest;
use crate::resnapshot::Call;
use crate::routing::{Router, Rules};
use crate::sink_side::{Pace, SinkSide};
use crate::state::{BATCH, SOURCE, StateLog};

/// Asks a run to take a last checkpoint and end, or to copy tables again.
#[derive(Clone)]
pub struct StopHandle {
    control: Sender<Control>,
    requests: Receiver<Control>,
    stopped: Arc<AtomicBool>,
    pub(crate) calls: (Sender<Call>, Receiver<Call>),
}

impl Default for StopHandle {
    fn default() -> Self {
        let (control, requests) = unbounded();
        Self { control, requests, stopped: Arc::default(), calls: unbounded() }
    }
}

impl StopHandle {
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.request(Control::Stop);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Gives whether it was stopped meanwhile. No run may be going on.
    pub fn sleep(&self, duration: Duration) -> bool {
        let until = Instant::now() + duration;
        while !self.is_stopped() && self.requests.recv_deadline(until).is_ok() {}
        self.is_stopped()
    }

    pub(crate) fn request(&self, request: Control) {
        // The handle holds a receiver itself, so this can't fail.
        let _ = self.control.send(request);
    }
}

pub struct Pipeline {
    pub source: Box<dyn Source>,
    pub rules: Rules,
    pub outputs: Vec<Output>,
    pub state: StateLog,
    pub owner: Owner,
    pub until_caught_up: bool,
    pub swaps: Receiver<SwapRequest>,
}

impl Pipeline {
    /// After an error of the kind `Rewind` or `Interrupted` nothing of it runs on, and another run may take `stop`.
    pub fn run(self, stop: &StopHandle, progress: &Arc<Progress>) -> Result<()> {
        let Self { source, mut rules, outputs, state, owner, until_caught_up, swaps } = self;
        let settings = rules.settings.clone();
        let label = settings.run_label.clone();
        let commits_once = rules.sink.commits_once() || !source.is_resumable();
        if commits_once && !state.entries_under(SOURCE).is_empty() {
            return Err(Error::definition(format!(
                "the state in {} has a position to resume from, and this run would start afresh",
                state.describe()
            ))
            .with_fix("give it a --state of its own"));
        }
        let alters_between_checkpoints = rules.sink.alters_between_checkpoints();
        let unsaved = rules.plugins.restore(&state)?;
        if rules.plugins.all().any(|slot| slot.is_on_trial()) {
            rules = Router::rehearse(rules, &state, source.saved_tables(&state.entries_under(SOURCE))?);
        }
        progress.begin_run(overview::outline(&rules, &owner, &state));
        *progress.attention.lock() = overview::attention(&state)?.into();
        // One for each thread.
        let (routing_report, report) = (Report::default(), Report::default());
        let mut outputs = Outputs::new(outputs, &settings, &state, &report);
        outputs.0.iter_mut().try_for_each(|output| output.sink.prepare())?;
        let recovered = Checkpoints::recover(state, &owner, &mut outputs);
        let mut checkpoints = recovered.inspect_err(|_| _ = outputs.close(false))?;
        if commits_once && checkpoints.log.get(BATCH).as_deref() == Some(label.as_bytes()) {
            tracing::warn!(
                "the same batch was cut off while it was committing. That's done now, and nothing more is read"
            );
            return outputs.close(true).and_then(|()| checkpoints.forget());
        }
        let pace = match commits_once {
            true => Pace::Once { alters_between_checkpoints },
            false => Pace::Every(settings.checkpoint_interval),
        };
        let (requests, resnapshots) = unbounded();
        let (bus, deliveries) = Bus::new(
            Router::new(rules, &checkpoints.log, routing_report.clone()),
            routing_report,
            unsaved,
            swaps,
            resnapshots,
            progress.clone(),
        );
        let bus_memory = bus.memory();
        let context = SourceContext {
            state: checkpoints.log.entries_under(SOURCE),
            outlet: Box::new(bus),
            control: stop.requests.clone(),
            until_caught_up: until_caught_up || settings.is_batch,
            parallelism: settings.parallelism,
            budget: settings.budget,
            progress: progress.clone(),
            server: 0,
        };
        let reader = std::thread::Builder::new()
            .name("source".into())
            .spawn(|| source.run(context))
            .context(|| "can't start the source's thread")?;

        let mut receiver = SinkSide {
            outputs: &mut outputs,
            checkpoints: &mut checkpoints,
            report,
            requests,
            bus_memory,
            budget: settings.budget,
            stop,
            progress,
        };
        let delivered = receiver.deliver(deliveries, pace);
        let outcome = match delivered {
            Ok(()) => reader.join().unwrap_or_else(|_| Err(Error::fatal("the source's thread panicked"))),
            Err(error) if error.kind() == ErrorKind::Rewind => {
                stop.request(Control::Stop);
                // It fails too, for want of a sink.
                let _ = reader.join();
                stop.requests.try_iter().for_each(drop);
                Err(error)
            }
            // The source may be deep in a slow query, and the error shouldn't wait for it.
            Err(error) => {
                stop.stop();
                Err(error)
            }
        };
        let outcome = outcome.and_then(|()| match commits_once {
            true if stop.is_stopped() => {
                Err(Error::fatal("the batch was stopped before its end, so nothing is committed")
                    .with_fix("run it again"))
            }
            true => receiver.take_checkpoint([(BATCH.to_owned(), Some(label.into()))].into()),
            false => Ok(()),
        });
        let closed = outputs.close(outcome.is_ok() && (commits_once || !stop.is_stopped()));
        outcome
            .and(closed)
            .and_then(|()| if commits_once { checkpoints.forget() } else { checkpoints.finish(&mut outputs) })
    }
}
