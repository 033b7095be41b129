//! A pipeline file, read and checked as far as the engine's own keys go.

mod catalogs;
mod environment;
mod file;
mod route;
mod rule;
mod settings;
mod yaml;

use std::path::{Path, PathBuf};

use inlet_core::{Error, Form, Key, Options, Report};

use crate::evolution::{self, Policy};
use crate::plugins::Plugins;

pub use route::Route;
pub use rule::TransformRule;
pub use settings::Settings;

const BUILT_IN_CATALOG: Key =
    Key::new(catalogs::KEY, Form::Text, "A section of catalogs.yaml, whose keys are added to these.");
const LABEL: Key = Key::new("name", Form::Text, "A label, for people.");

/// What every source has, beside its own keys.
pub const SOURCE_KEYS: &[Key] =
    &[Key::new("type", Form::Text, "The kind of source.").required(), LABEL, BUILT_IN_CATALOG];

/// Likewise.
pub const SINK_KEYS: &[Key] = &[
    Key::new("type", Form::Text, "The kind of sink.").required(),
    LABEL,
    BUILT_IN_CATALOG,
    evolution::INCLUDE,
    evolution::EXCLUDE,
    evolution::EXPANSION,
];

pub const FILE_KEYS: &[Key] = &[
    Key::new("source", Form::Any, "Where rows come from.").required(),
    Key::new("sink", Form::Any, "Where rows go.").required(),
    Key::new(
        "transform",
        Form::Sections(rule::KEYS),
        "The first rule that matches a table is the only one used.",
    ),
    Key::new("route", Form::Sections(route::KEYS), "A table that no route matches keeps its name."),
    Key::new("plugins", Form::Any, "WebAssembly components that rules may name."),
    Key::new("pipeline", Form::Section(settings::KEYS), "Settings of the whole pipeline."),
];

/// The files and flags that make a definition.
pub struct Inputs {
    pub pipeline: PathBuf,
    /// Keys of the `pipeline` section that beat the file's.
    pub overrides: Vec<(String, String)>,
    /// Keys of the `pipeline` section that the file's beat.
    pub global_config: Option<PathBuf>,
    pub catalogs: Option<PathBuf>,
}

impl Inputs {
    /// What the file's paths are relative to.
    pub fn base(&self) -> &Path {
        self.pipeline.parent().unwrap_or(Path::new(""))
    }
}

/// The source, the sink and the plugins read their own sections. A part with a mistake is left out.
pub struct Definition {
    pub source: Option<Options>,
    pub sink: Option<Options>,
    pub plugins: Plugins,
    pub transforms: Vec<TransformRule>,
    pub routes: Vec<Route>,
    pub settings: Settings,
    pub policy: Policy,
}

impl Definition {
    /// `None` when the file can't be parsed at all. `load` opens the entries of `plugins`, whose functions the
    /// rules may call.
    pub fn read(
        inputs: &Inputs,
        report: &Report,
        load: impl FnOnce(Vec<Options>) -> Plugins,
    ) -> Option<Self> {
        let tree = report.ok(file::read(&inputs.pipeline, report))?;
        let file = Options::new("", tree, report).checked(FILE_KEYS);

        let mut pipeline = file.unchecked_section("pipeline");
        inputs.overrides.iter().for_each(|(key, value)| pipeline.set(key.clone(), value.clone()));
        let own_behavior = pipeline.text(evolution::BEHAVIOR.name);
        if let Some(defaults) =
            inputs.global_config.as_ref().and_then(|path| report.ok(file::read(path, report)))
        {
            pipeline.fill_in(Options::new("", defaults, report));
        }
        let pipeline = pipeline.checked(settings::KEYS);
        for key in SINK_KEYS.iter().filter(|key| key.name != LABEL.name && pipeline.contains(key.name)) {
            let problem = Error::definition("it's a key of the sink, and does nothing here")
                .with_fix("move it under `sink`");
            report.warn(pipeline.mention(key.name).blame(problem));
        }
        let settings = Settings::read(&pipeline);

        let catalogs = inputs.catalogs.clone().unwrap_or_else(|| inputs.base().join("catalogs.yaml"));
        let connector = |name: &str, keys| {
            let mut section = file.contains(name).then(|| file.section(name))?;
            report.ok(catalogs::fill_in(&mut section, &catalogs))?;
            section.declare(keys);
            Some(section)
        };
        let (source, sink) = (connector("source", SOURCE_KEYS), connector("sink", SINK_KEYS));
        let plugins = load(file.sections("plugins"));
        let functions: Vec<_> = plugins.functions().into_keys().collect();
        let rule = |(index, options)| TransformRule::read(index, options, &functions);
        let rules = file.sections("transform");
        Some(Self {
            plugins,
            transforms: (0..).zip(&rules).filter_map(rule).collect(),
            routes: (0..).zip(&file.sections("route")).filter_map(Route::read).collect(),
            policy: Policy::read(&pipeline, own_behavior.as_deref(), sink.as_ref(), settings.is_batch),
            source,
            sink,
            settings,
        })
    }
}
