//! One run of a pipeline: the source on a thread of its own, the sink and the checkpoints on the caller's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use inlet_core::{Context, Control, Error, Progress, Report, Result, Sink, Source, SourceContext};

use crate::bus::{Bus, Delivery};
use crate::checkpoint::{Checkpoints, Owner};
use crate::evolution::SinkTables;
use crate::plugins::SwapRequest;
use crate::routing::{Router, Rules};
use crate::state::{SOURCE, StateLog};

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

    pub(crate) fn request(&self, request: Control) {
        // The handle holds a receiver itself, so this can't fail.
        let _ = self.control.send(request);
    }
}

pub struct Pipeline {
    pub source: Box<dyn Source>,
    pub rules: Rules,
    pub sink: Box<dyn Sink>,
    pub state: StateLog,
    pub owner: Owner,
    pub until_caught_up: bool,
    pub swaps: Receiver<SwapRequest>,
}

impl Pipeline {
    pub fn run(self, stop: &StopHandle, progress: &Arc<Progress>) -> Result<()> {
        let Self { source, rules, mut sink, state, owner, until_caught_up, swaps } = self;
        let (settings, policy) = (rules.settings.clone(), rules.policy.clone());
        let unsaved = rules.plugins.restore(&state)?;
        sink.prepare()?;
        let mut checkpoints = Checkpoints::recover(state, &owner, sink.as_mut())?;
        // One for each thread.
        let (routing_report, report) = (Report::default(), Report::default());
        let (bus, deliveries) = Bus::new(
            Router::new(rules, &checkpoints.log, routing_report.clone()),
            routing_report,
            unsaved,
            swaps,
        );
        let mut tables = SinkTables::new(sink, policy, settings.zone, &checkpoints.log, report.clone());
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

        let delivered = deliver(
            deliveries,
            &mut tables,
            &report,
            &mut checkpoints,
            settings.checkpoint_interval,
            stop,
            progress,
        );
        let outcome = match delivered {
            Ok(()) => reader.join().unwrap_or_else(|_| Err(Error::fatal("the source's thread panicked"))),
            // The source may be deep in a slow query, and the error shouldn't wait for it.
            Err(error) => {
                stop.stop();
                Err(error)
            }
        };
        let closed = tables.sink.close(outcome.is_ok() && !stop.stopped.load(Ordering::Relaxed));
        outcome.and(closed).and_then(|()| checkpoints.finish(tables.sink.as_mut()))
    }
}

/// Returns when the source has ended and all that it sent is handled.
fn deliver(
    deliveries: Receiver<Delivery>,
    tables: &mut SinkTables,
    report: &Report,
    checkpoints: &mut Checkpoints,
    interval: Duration,
    stop: &StopHandle,
    progress: &Progress,
) -> Result<()> {
    let mut due = Instant::now() + interval;
    // One request at a time, so that checkpoints slower than the interval don't pile up.
    let mut awaiting_barrier = false;
    loop {
        if !awaiting_barrier && Instant::now() >= due {
            stop.request(Control::Checkpoint);
            (awaiting_barrier, due) = (true, Instant::now() + interval);
        }
        let next = if awaiting_barrier {
            deliveries.recv().map_err(Into::into)
        } else {
            deliveries.recv_deadline(due)
        };
        match next {
            Ok(Delivery::Changes(batches, _reservation)) => {
                batches.wait()?.into_iter().try_for_each(|batch| tables.write(batch))?
            }
            Ok(Delivery::Orders(orders)) => {
                // Every table's problems are told at once.
                orders.into_iter().for_each(|order| _ = report.ok(tables.carry_out(order)));
                report.log_or_fail()?;
                progress.tables.fetch_max(tables.count() as u64, Ordering::Relaxed);
            }
            Ok(Delivery::Barrier(mut changes)) => {
                changes.extend(tables.take_unsaved()?);
                if let Some(number) = checkpoints.take(changes, tables.sink.as_mut())? {
                    progress.checkpoints.fetch_add(1, Ordering::Relaxed);
                    tracing::info!(routine = true, "checkpoint {number} committed");
                }
                awaiting_barrier = false;
            }
            Ok(Delivery::Swapped(reply, swapped)) => _ = reply.send(Ok(swapped)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
