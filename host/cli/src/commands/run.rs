//! `inlet run`.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use inlet_core::{Context, Error, Progress, Report, Result, Within};
use inlet_engine::{Pipeline, StateLog, StopHandle, Swapper};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::args::RunArgs;
use crate::assembly::Parts;
use crate::control::Listener;
use crate::display::{Display, summary};
use crate::{logging, watch};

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

    let outcome = assemble(&args, &stop).and_then(|pipeline| pipeline.run(&stop, &progress));
    display.finish();
    outcome?;
    // The work is committed, whether or not anyone reads this.
    let _ = writeln!(std::io::stdout(), "{}", summary(&progress, started.elapsed()));
    Ok(())
}

/// Checks the whole file before it makes any folder.
fn assemble(args: &RunArgs, stop: &StopHandle) -> Result<Pipeline> {
    let report = Report::default();
    let parts = Parts::assemble(&args.pipeline, &report);
    report.log_or_fail()?;
    let state = parts.as_ref().map(|parts| parts.state(&args.pipeline)).transpose()?;
    let (Some(Parts { rules, source: Some(source), sink: Some(sink), owner, watched }), Some(state)) =
        (parts, state)
    else {
        return Err(Error::definition("the pipeline file is incomplete"));
    };
    let listener = args.listen.as_deref().map(Listener::bind).transpose().within(|| "--listen")?;
    let state = StateLog::open(state)?;
    let (swapper, swaps) = Swapper::new(rules.plugins.clone(), &state, stop.clone());
    let swapper = Arc::new(swapper);
    for (name, path) in watched {
        let digest = rules.plugins.get(&name).map(|slot| slot.config.component.digest.clone());
        watch::start(name, path, digest.unwrap_or_default(), swapper.clone());
    }
    listener.map(|listener| listener.serve(swapper)).transpose()?;
    Ok(Pipeline {
        source: Box::new(source),
        rules,
        sink,
        state,
        owner,
        until_caught_up: args.until_caught_up,
        swaps,
    })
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
