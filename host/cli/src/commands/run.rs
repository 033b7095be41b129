//! `inlet run`: wires a pipeline's parts together.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use inlet_core::{Context, Error, ErrorKind, Options, Progress, Result, Within};
use inlet_engine::{Converters, Definition, Pipeline, Rules, StateLog, StopHandle, TransformRule};
use inlet_mysql::MySqlSource;
use inlet_paimon::PaimonSink;
use inlet_store::Store;
use inlet_wasm::{PluginConfig, PluginRuntime};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::args::RunArgs;
use crate::display::{Display, summary};
use crate::logging;

pub fn run(args: RunArgs) -> Result<()> {
    let unbuilt = [
        ("--listen", &args.listen),
        ("-s (--from-savepoint)", &args.from_savepoint),
        ("--shard", &args.shard),
    ];
    if let Some((flag, _)) = unbuilt.iter().find(|(_, value)| value.is_some()) {
        return Err(Error::definition(format!("{flag} isn't supported yet")).with_fix("run without it"));
    }
    let state = match &args.state {
        Some(location) => Store::at(location, Path::new("")).within(|| "--state")?,
        None => Store::folder(
            args.pipeline.with_file_name(".inlet").join(args.pipeline.file_name().unwrap_or_default()),
        ),
    };
    let started = Instant::now();
    let stop = stop_on_signals()?;
    let progress = Arc::new(Progress::default());
    let display = Display::start(progress.clone());
    logging::start(display.bar());

    let outcome = assemble(&args, state).and_then(|pipeline| pipeline.run(&stop, &progress));
    display.finish();
    outcome.map_err(|error| {
        if error.kind() == ErrorKind::Definition { error.within(args.pipeline.display()) } else { error }
    })?;
    // The work is committed, whether or not anyone reads this.
    let _ = writeln!(std::io::stdout(), "{}", summary(&progress, started.elapsed()));
    Ok(())
}

/// Checks the whole file before it makes any folder.
fn assemble(args: &RunArgs, state: Store) -> Result<Pipeline> {
    let Definition { mut source, mut sink, plugins, transforms, settings } =
        Definition::read(&args.pipeline, args.settings.clone())?;
    let base = args.pipeline.parent().unwrap_or(Path::new(""));
    require_type(&mut source, "mysql")?;
    require_type(&mut sink, "paimon")?;
    let source = MySqlSource::new(source, base)?;
    let sink = PaimonSink::new(sink, base, settings.budget)?;
    let converters = load_converters(plugins, &transforms, base)?;
    let state = StateLog::open(state)?;
    sink.check_warehouse()?;
    Ok(Pipeline {
        source: Box::new(source),
        rules: Rules { transforms, converters },
        sink: Box::new(sink),
        state,
        settings,
        until_caught_up: args.until_caught_up,
    })
}

fn require_type(section: &mut Options, built: &str) -> Result<()> {
    // It only labels Flink's operators.
    section.text("name")?;
    match section.required("type")? {
        named if named.eq_ignore_ascii_case(built) => Ok(()),
        other => Err(section.not_built("type", &other, &format!("use `{built}`"))),
    }
}

/// A plugin of the user's goes before a bundled one of the same name.
fn load_converters(entries: Vec<Options>, rules: &[TransformRule], base: &Path) -> Result<Converters> {
    let mut configs: Vec<PluginConfig> = Vec::new();
    for entry in entries {
        let config = PluginConfig::read(entry, base)?;
        if configs.iter().any(|earlier| earlier.name == config.name) {
            return Err(
                Error::definition(format!("two plugins are named `{}`", config.name)).with_fix("rename one")
            );
        }
        if !rules.iter().any(|rule| rule.converters.contains(&config.name)) {
            tracing::warn!(
                "the plugin `{}` has no effect: no `converter-after-transform` names it",
                config.name
            );
        }
        configs.push(config);
    }
    for name in rules.iter().flat_map(|rule| &rule.converters) {
        if !configs.iter().any(|config| config.name == *name) {
            configs.push(PluginConfig::bundled(name).ok_or_else(|| {
                let bundled: Vec<_> = PluginConfig::bundled_names().collect();
                Error::definition(format!("`converter-after-transform`: no converter is named `{name}`"))
                    .with_fix(format!(
                        "use {}, or add a component of that name to `plugins`",
                        bundled.join(", ")
                    ))
            })?);
        }
    }
    if configs.is_empty() {
        return Ok(Converters::new());
    }
    let runtime = PluginRuntime::new()?;
    configs.into_iter().map(|config| Ok((config.name.clone(), runtime.load_converter(config)?))).collect()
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
