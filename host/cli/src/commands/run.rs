//! `inlet run`.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use inlet_core::{Context, Error, ErrorKind, Progress, Report, Result, Within};
use inlet_engine::{Patience, Pipeline, StateLog, StopHandle, Swapper};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::args::{PipelineArgs, RunArgs};
use crate::assembly::Parts;
use crate::control::Listener;
use crate::display::{Display, summary};
use crate::status::Monitor;
use crate::{logging, watch};

/// In a row, with no checkpoint between them.
const MAX_REWINDS: u32 = 2;
const REWIND_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub fn run(args: RunArgs) -> Result<()> {
    let unbuilt = [("-s (--from-savepoint)", &args.from_savepoint), ("--shard", &args.shard)];
    if let Some((flag, _)) = unbuilt.iter().find(|(_, value)| value.is_some()) {
        return Err(Error::definition(format!("{flag} isn't supported yet")).with_fix("run without it"));
    }
    let started = Instant::now();
    let stop = stop_on_signals()?;
    let progress = Arc::new(Progress::default());
    let display = Display::start(progress.clone());
    logging::start(display.bar());

    let monitor = Monitor::new(progress.clone(), stop.clone(), None);
    let outcome = run_with_rewinds(&args, &stop, &monitor);
    monitor.note_end(outcome.as_ref().err(), &args.pipeline.pipeline);
    display.finish();
    outcome?;
    // The work is committed, whether or not anyone reads this.
    let _ = writeln!(std::io::stdout(), "{}", summary(&progress, started.elapsed()));
    Ok(())
}

/// A run with `--until-caught-up`, as a step of another command.
pub fn catch_up(pipeline: PipelineArgs) -> Result<()> {
    let args = RunArgs { pipeline, until_caught_up: true, listen: None, from_savepoint: None, shard: None };
    let stop = StopHandle::default();
    let monitor = Monitor::new(Arc::default(), stop.clone(), None);
    let outcome = run_with_rewinds(&args, &stop, &monitor);
    monitor.note_end(outcome.as_ref().err(), &args.pipeline.pipeline);
    outcome
}

/// Starts again from the last checkpoint, as a new process would, whenever a sink has lost what it held or a source
/// its server.
fn run_with_rewinds(args: &RunArgs, stop: &StopHandle, monitor: &Arc<Monitor>) -> Result<()> {
    let progress = &monitor.progress;
    let (mut swapper, mut failures, mut checkpoints, mut has_streamed) = (None, 0u32, 0, false);
    loop {
        let error = match assemble(args, stop, monitor, &mut swapper)?.run(stop, progress) {
            Err(error) if !stop.is_stopped() => error,
            outcome => return outcome,
        };
        let before = std::mem::replace(&mut checkpoints, progress.checkpoints.load(Ordering::Relaxed));
        failures = if checkpoints > before { 1 } else { failures.saturating_add(1) };
        has_streamed |= error.kind() == ErrorKind::Interrupted;
        match error.kind() {
            ErrorKind::Rewind if failures <= MAX_REWINDS => {}
            ErrorKind::Interrupted | ErrorKind::Transient if has_streamed => {}
            _ => return Err(error),
        }
        tracing::warn!("{error}. Going back to the last checkpoint");
        if stop.sleep(LONGEST_PAUSE.min(REWIND_PAUSE * failures)) {
            return if has_streamed { Ok(()) } else { Err(error) };
        }
        progress.tables_to_copy.store(0, Ordering::Relaxed);
    }
}

/// Checks the whole file before it makes any folder. `swapper` outlasts a rewind, as those who use it do.
fn assemble(
    args: &RunArgs,
    stop: &StopHandle,
    monitor: &Arc<Monitor>,
    swapper: &mut Option<Arc<Swapper>>,
) -> Result<Pipeline> {
    let report = Report::default();
    let parts = Parts::assemble(&args.pipeline, Patience::new(stop.clone(), args.until_caught_up), &report);
    report.log_or_fail()?;
    let Some(Parts { rules, source: Some(source), outputs, state, owner, watched }) = parts else {
        return Err(Error::definition("the pipeline file is incomplete"));
    };
    let address = args.listen.as_deref().filter(|_| swapper.is_none());
    let listener = address.map(Listener::bind).transpose().within(|| "--listen")?;
    let (store, state) = (state.clone(), StateLog::open(state)?);
    if owner.may_write_to(&state) {
        monitor.keep_notes_in(store);
    }
    let is_first = swapper.is_none();
    let swapper = swapper.get_or_insert_with(|| Arc::new(Swapper::new(&state, stop.clone())));
    let swaps = swapper.serve(rules.plugins.clone());
    for (name, path) in watched.into_iter().filter(|_| is_first) {
        let digest = rules.plugins.get(&name).map(|slot| slot.config.component.digest.clone());
        watch::start(name, path, digest.unwrap_or_default(), swapper.clone());
    }
    listener.map(|listener| listener.serve(swapper.clone(), stop.clone(), monitor.clone())).transpose()?;
    Ok(Pipeline { source, rules, outputs, state, owner, until_caught_up: args.until_caught_up, swaps })
}

/// A second signal ends the process at once. That's as safe as a kill.
fn stop_on_signals() -> Result<StopHandle> {
    let stop = StopHandle::default();
    let mut signals = Signals::new([SIGINT, SIGTERM]).context(|| "can't listen for signals")?;
    let handle = stop.clone();
    std::thread::spawn(move || {
        let mut received = signals.forever();
        received.next();
        tracing::info!("stopping after a last checkpoint");
        handle.stop();
        received.next();
        std::process::exit(1);
    });
    Ok(stop)
}
