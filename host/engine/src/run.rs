//! One run of a pipeline: the source on a thread of its own, the sink and the checkpoints on the caller's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, unbounded};
use inlet_core::{Context, Control, Error, ErrorKind, Progress, Report, Result, Source, SourceContext};
use inlet_store::Store;

use crate::bus::Bus;
use crate::checkpoint::Checkpoints;
use crate::handle::StopHandle;
use crate::lanes::records::{Waiting, advice, waiting_tables};
use crate::lanes::{Lanes, Stage};
use crate::outputs::{Output, Outputs};
use crate::overview;
use crate::owner::Owner;
use crate::plugins::SwapRequest;
use crate::routing::{Router, Rules};
use crate::savepoint::Restore;
use crate::sink_side::{Pace, SinkSide};
use crate::state::{BATCH, SOURCE, StateLog, shards};

/// Lanes that have caught up in this time will soon do so again, so the main reader may wait for them.
const SHORT_CATCH_UP: Duration = Duration::from_secs(10);

pub struct Pipeline {
    pub source: Box<dyn Source>,
    pub rules: Rules,
    pub outputs: Vec<Output>,
    pub state: StateLog,
    /// It has the states of all shards.
    pub state_root: Store,
    pub savepoint: Option<Restore>,
    pub owner: Owner,
    pub until_caught_up: bool,
    pub swaps: Receiver<SwapRequest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// Another run is to follow at once, as it does after the next two.
    Restart,
    TablesPaused,
    LanesAreNear,
}

/// What's left of a pipeline once its source is arranged.
struct Run<'a> {
    source: Box<dyn Source>,
    rules: Rules,
    outputs: Vec<Output>,
    owner: &'a Owner,
    until_caught_up: bool,
    swaps: Receiver<SwapRequest>,
    /// Another run follows.
    is_interim: bool,
    may_pause: bool,
}

impl Pipeline {
    /// `last` is how the run before it ended. After an error of the kind `Rewind` or `Interrupted` nothing of it runs on,
    /// and another run may take `stop`.
    pub fn run(self, stop: &StopHandle, progress: &Arc<Progress>, last: Option<Ending>) -> Result<Ending> {
        let Self {
            source,
            mut rules,
            mut outputs,
            mut state,
            state_root,
            savepoint,
            owner,
            until_caught_up,
            swaps,
        } = self;
        stop.start_afresh();
        let mut lanes = Lanes::new(source, &rules);
        let mut may_pause = rules.settings.pauses_tables;
        if may_pause && (rules.sink.commits_once() || !lanes.can_be_divided()) {
            tracing::warn!(
                "`on-table-error: pause` has no effect on a batch that commits once, or on binlog files"
            );
            may_pause = false;
        }
        match savepoint {
            Some(savepoint) => savepoint.apply(&mut state, &state_root, &owner, &lanes, &mut outputs)?,
            None => shards::check_count(&state_root, rules.shard, &state)?,
        }
        let ends = until_caught_up || rules.settings.is_batch;
        let attempt = || {
            if state.has_progress() {
                owner.check_stored(&state)?;
                lanes.take_up_resumed(&mut state)?;
            }
            let (arranged, stage) = lanes.arrange(&state, ends || last == Some(Ending::LanesAreNear))?;
            rules.is_partial = arranged.is_some();
            let source = arranged.unwrap_or_else(|| lanes.take_source());
            let (started, is_interim) = (Instant::now(), !matches!(stage, Stage::Usual));
            let until_caught_up = ends && !is_interim;
            Run { source, rules, outputs, owner: &owner, until_caught_up, swaps, is_interim, may_pause }
                .run(&mut state, stop, progress)?;
            is_interim.then(|| lanes.join(&mut state)).transpose()?;
            Ok(match stage {
                _ if stop.is_stopped() => Ending::Finished,
                _ if stop.wants_restart() => Ending::Restart,
                Stage::Usual => Ending::Finished,
                Stage::CatchingUp if started.elapsed() < SHORT_CATCH_UP => Ending::LanesAreNear,
                Stage::CatchingUp | Stage::Joining => Ending::Restart,
            })
        };
        match attempt() {
            Err(error)
                if may_pause
                    && !stop.is_stopped()
                    && lanes.pause(&mut state, &error, progress.saved_until())? =>
            {
                Ok(Ending::TablesPaused)
            }
            Ok(Ending::Finished) if ends && !stop.is_stopped() => {
                refuse_paused(&state).map(|()| Ending::Finished)
            }
            // A run that follows another isn't a first start, and a catch-up within one that ends isn't endless.
            Err(error) => Err(match error.kind() {
                ErrorKind::Transient if last.is_some() && !ends => error.with_kind(ErrorKind::Interrupted),
                ErrorKind::Interrupted if ends => error.with_kind(ErrorKind::Fatal),
                _ => error,
            }),
            outcome => outcome,
        }
    }
}

/// A run that was to take everything hasn't.
fn refuse_paused(state: &StateLog) -> Result<()> {
    let error = |waiting: Waiting| {
        let table = waiting.tables.first().cloned().unwrap_or_default();
        Error::fatal(format!("{table} is paused, and all others have caught up: {}", waiting.error))
            .with_fix(advice(&table, waiting.fix.as_deref()))
    };
    Error::all_of(waiting_tables(state)?.into_iter().map(error).collect()).map_or(Ok(()), Err)
}

impl Run<'_> {
    fn run(self, state: &mut StateLog, stop: &StopHandle, progress: &Arc<Progress>) -> Result<()> {
        let Self { source, mut rules, outputs, owner, until_caught_up, swaps, is_interim, may_pause } = self;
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
        let unsaved = rules.plugins.restore(state)?;
        if rules.plugins.all().any(|slot| slot.is_on_trial()) {
            rules = Router::rehearse(rules, state, source.saved_tables(&state.entries_under(SOURCE))?);
        }
        overview::begin_run(progress, &rules, owner, state)?;
        // One for each thread.
        let (routing_report, report) = (Report::default(), Report::default());
        let mut outputs = Outputs::new(outputs, &settings, state, &report);
        outputs.0.iter_mut().try_for_each(|output| output.sink.prepare())?;
        let recovered = Checkpoints::recover(state, owner, &mut outputs);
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
            Router::new(rules, checkpoints.log, routing_report.clone()),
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
            until_caught_up,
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
            Err(error) if error.kind() == ErrorKind::Rewind || may_pause && is_about_tables(&error) => {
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
        let is_last = !(stop.is_stopped() || stop.wants_restart() || is_interim);
        let closed = outputs.close(outcome.is_ok() && (commits_once || is_last));
        outcome
            .and(closed)
            .and_then(|()| if commits_once { checkpoints.forget() } else { checkpoints.finish(&mut outputs) })
    }
}

fn is_about_tables(errors: &Error) -> bool {
    errors.clone().into_all().iter().all(|error| error.culprit().is_some())
}
