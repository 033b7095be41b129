//! One run of a pipeline: the source on a thread of its own, the sink and the checkpoints on the caller's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use inlet_core::{
    Context, Control, Error, ErrorKind, Progress, Report, Result, Source, SourceContext, StateDelta,
};

use crate::bus::{Bus, Delivery};
use crate::checkpoint::Checkpoints;
use crate::evolution::Order;
use crate::outputs::{Output, Outputs};
use crate::owner::Owner;
use crate::plugins::SwapRequest;
use crate::routing::{Router, Rules};
use crate::state::{BATCH, SOURCE, StateLog};

/// Asks a run to take a last checkpoint and end.
#[derive(Clone)]
pub struct StopHandle {
    control: Sender<Control>,
    requests: Receiver<Control>,
    stopped: Arc<AtomicBool>,
}

impl Default for StopHandle {
    fn default() -> Self {
        let (control, requests) = unbounded();
        Self { control, requests, stopped: Arc::default() }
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
    /// After an error of the kind `Rewind` nothing of it runs on, and another run may take `stop`.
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
        // One for each thread.
        let (routing_report, report) = (Report::default(), Report::default());
        let mut outputs = Outputs::new(outputs, &settings, &state, &report);
        outputs.0.iter_mut().try_for_each(|output| output.sink.prepare())?;
        let recovered = Checkpoints::recover(state, &owner, &mut outputs);
        let mut checkpoints = recovered.inspect_err(|_| _ = outputs.close(false))?;
        if commits_once && checkpoints.log.get(BATCH) == Some(label.as_bytes()) {
            tracing::warn!(
                "the same batch was cut off while it was committing. That's done now, and nothing more is read"
            );
            return outputs.close(true).and_then(|()| checkpoints.forget());
        }
        let pace = match commits_once {
            true => Pace::Once { alters_between_checkpoints },
            false => Pace::Every(settings.checkpoint_interval),
        };
        let (bus, deliveries) = Bus::new(
            Router::new(rules, &checkpoints.log, routing_report.clone()),
            routing_report,
            unsaved,
            swaps,
        );
        let context = SourceContext {
            state: checkpoints.log.entries_under(SOURCE),
            outlet: Box::new(bus),
            control: stop.requests.clone(),
            until_caught_up: until_caught_up || settings.is_batch,
            parallelism: settings.parallelism,
            budget: settings.budget,
            progress: progress.clone(),
        };
        let reader = std::thread::Builder::new()
            .name("source".into())
            .spawn(|| source.run(context))
            .context(|| "can't start the source's thread")?;

        let delivered = deliver(deliveries, &mut outputs, &report, &mut checkpoints, pace, stop, progress);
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
            true => take_checkpoint(
                &mut checkpoints,
                [(BATCH.to_owned(), Some(label.into()))].into(),
                &mut outputs,
                progress,
            ),
            false => Ok(()),
        });
        let closed = outputs.close(outcome.is_ok() && (commits_once || !stop.is_stopped()));
        outcome
            .and(closed)
            .and_then(|()| if commits_once { checkpoints.forget() } else { checkpoints.finish(&mut outputs) })
    }
}

#[derive(Clone, Copy)]
enum Pace {
    Every(Duration),
    /// When the source has ended.
    Once {
        alters_between_checkpoints: bool,
    },
}

fn take_checkpoint(
    checkpoints: &mut Checkpoints,
    changes: StateDelta,
    outputs: &mut Outputs,
    progress: &Progress,
) -> Result<()> {
    if let Some(number) = checkpoints.take(changes, outputs)? {
        progress.checkpoints.fetch_add(1, Ordering::Relaxed);
        tracing::info!(routine = true, "checkpoint {number} committed");
    }
    Ok(())
}

/// Returns when the source has ended and all that it sent is handled.
fn deliver(
    deliveries: Receiver<Delivery>,
    outputs: &mut Outputs,
    report: &Report,
    checkpoints: &mut Checkpoints,
    pace: Pace,
    stop: &StopHandle,
    progress: &Progress,
) -> Result<()> {
    let (mut due, mut has_altered) = (Instant::now(), false);
    if let Pace::Every(interval) = pace {
        due += interval;
    }
    // One request at a time, so that checkpoints slower than the interval don't pile up.
    let mut awaiting_barrier = false;
    loop {
        if let Pace::Every(interval) = pace
            && !awaiting_barrier
            && (Instant::now() >= due || outputs.wants_checkpoint())
        {
            stop.request(Control::Checkpoint);
            (awaiting_barrier, due) = (true, Instant::now() + interval);
        }
        let next = if awaiting_barrier || matches!(pace, Pace::Once { .. }) {
            deliveries.recv().map_err(Into::into)
        } else {
            deliveries.recv_deadline(due)
        };
        match next {
            Ok(Delivery::Changes(batches, _reservation)) => {
                batches.wait()?.into_iter().try_for_each(|batch| outputs.write(batch))?
            }
            Ok(Delivery::Orders(orders)) => {
                // Every table's problems are told at once.
                for order in &orders {
                    has_altered |=
                        matches!(order, Order::Alter { alterations, .. } if !alterations.is_empty());
                    match outputs.carry_out(order) {
                        Err(error) if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Rewind) => {
                            return Err(error);
                        }
                        outcome => _ = report.ok(outcome),
                    }
                }
                report.log_or_fail()?;
                progress.tables.fetch_max(outputs.count() as u64, Ordering::Relaxed);
            }
            Ok(Delivery::HoldRows) => outputs.0.iter_mut().for_each(|output| output.sink.hold_rows()),
            Ok(Delivery::Barrier(_)) if let Pace::Once { alters_between_checkpoints } = pace => {
                if has_altered && alters_between_checkpoints {
                    return Err(Error::fatal("a table changed its schema during a batch that commits once, and a sink plugin needs a commit for that")
                        .with_fix("run it again: nothing is committed"));
                }
            }
            Ok(Delivery::Barrier(mut changes)) => {
                changes.extend(outputs.take_unsaved()?);
                take_checkpoint(checkpoints, changes, outputs, progress)?;
                awaiting_barrier = false;
            }
            Ok(Delivery::Swapped(reply, swapped)) => _ = reply.send(Ok(swapped)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
