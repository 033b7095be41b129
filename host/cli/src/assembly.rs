//! Wires a pipeline's parts together from its file, for `run` and `check` alike. It makes no file or folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use inlet_core::options::choose;
use inlet_core::{Options, Report, Result, Sink, TableRules, Within};
use inlet_engine::{Behavior, Definition, Inputs, Owner, Rules, Settings};
use inlet_mysql::MySqlSource;
use inlet_paimon::{PaimonSink, SinkConfig};
use inlet_store::Store;

use crate::args::PipelineArgs;
use crate::plugin_setup::PluginSetup;
use crate::values_sink::ValuesSink;

pub const SOURCE_TYPES: [&str; 1] = ["mysql"];
pub const SINK_TYPES: [&str; 2] = ["paimon", VALUES];
const VALUES: &str = "values";

/// A part is `None` only when the report has an error.
pub struct Parts {
    pub rules: Rules,
    pub source: Option<MySqlSource>,
    pub sink: Option<Box<dyn Sink>>,
    pub owner: Owner,
    /// Plugins' names and files.
    pub watched: Vec<(String, PathBuf)>,
}

impl Parts {
    pub fn assemble(args: &PipelineArgs, report: &Report) -> Option<Self> {
        let inputs = Inputs {
            pipeline: args.pipeline.clone(),
            overrides: args.settings.clone(),
            global_config: args.global_config.clone(),
            catalogs: args.catalogs.clone(),
        };
        let mut setup = PluginSetup::new(&inputs, report);
        let Definition { source, sink, mut plugins, transforms, routes, settings, mut policy } =
            Definition::read(&inputs, report, |entries| setup.load_entries(entries))?;
        let watched = setup.complete(&mut plugins, &transforms);
        let base = inputs.base();
        let source = source
            .filter(|section| type_of(section, &SOURCE_TYPES).is_some())
            .and_then(|section| MySqlSource::new(section, base, settings.is_batch));
        if source.as_ref().is_some_and(|source| !source.sends_schema_changes()) {
            policy.behavior = Behavior::Ignore;
        }
        let has_op_ts = source.as_ref().is_some_and(MySqlSource::has_op_ts);
        let sink_type = sink.as_ref().and_then(|section| type_of(section, &SINK_TYPES));
        let (sink, sink_rules) = match (sink, sink_type) {
            (Some(section), Some(VALUES)) => {
                (Some(Box::new(ValuesSink::new(section, has_op_ts)) as _), Arc::new(()) as _)
            }
            (Some(section), Some(_)) => paimon(section, base, &settings, report),
            _ => (None, Arc::new(()) as _),
        };
        let owner = Owner { name: settings.name.clone(), sink: sink_type.unwrap_or_default().to_owned() };
        let mut rules = Rules {
            selection: source.as_ref().map(|source| source.selection().clone()),
            plugins,
            sink: sink_rules,
            transforms,
            routes,
            settings,
            policy,
            has_op_ts,
            accepts_edits: args.accept_edits,
        };
        rules.check_table_options(report);
        Some(Self { rules, source, sink, owner, watched })
    }

    /// A dry run has a state of its own, so that the real run doesn't take its rows as written.
    pub fn state(&self, args: &PipelineArgs) -> Result<Store> {
        let Some(location) = &args.state else {
            let mut name = args.pipeline.file_name().unwrap_or_default().to_owned();
            name.push(if self.owner.sink == VALUES { ".values" } else { "" });
            return Ok(Store::folder(args.pipeline.with_file_name(".inlet").join(name)));
        };
        Store::at(location, Path::new("")).within(|| "--state")
    }
}

fn type_of(section: &Options, built: &[&'static str]) -> Option<&'static str> {
    section.require("type");
    let named = section.text("type")?;
    let index = choose(&named, built)
        .map_err(|error| section.not_built("type", &named, error.fix().unwrap_or_default()));
    index.ok().map(|index| built[index])
}

fn paimon(
    section: Options,
    base: &Path,
    settings: &Settings,
    report: &Report,
) -> (Option<Box<dyn Sink>>, Arc<dyn TableRules>) {
    let config = SinkConfig::read(section, base);
    let rules = config.rules.clone();
    (report.ok(PaimonSink::new(config, settings.budget)).flatten().map(|sink| Box::new(sink) as _), rules)
}
