//! Wires a pipeline's parts together from its file, for `run` and `check` alike. It makes no file or folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use inlet_config::{Files, Key, Mention, Node, Options, Report, Selection, choose};
use inlet_connector::{Source, Start};
use inlet_core::{Error, Result, TableName, Within};
use inlet_engine::{
    Definition, Inputs, Output, Owner, RetryPolicy, Rules, SOURCE_ID, Servers, Settings, shards,
};
use inlet_mysql::MySqlSource;
use inlet_paimon::{CATALOG_KEYS, PaimonSource, Warehouse};
use inlet_store::{Storage, Store};

use crate::args::PipelineArgs;
use crate::plugin_setup::PluginSetup;
use crate::sinks::{PAIMON, SinkBuilder, Sinks, VALUES};

pub const SOURCE_TYPES: [(&str, &[Key]); 2] =
    [("mysql", inlet_mysql::KEYS), (PAIMON, inlet_paimon::SOURCE_KEYS)];

/// A part is missing only when the report has an error.
pub struct Parts {
    pub rules: Rules,
    pub source: Option<Box<dyn Source>>,
    pub outputs: Vec<Output>,
    /// This shard's state.
    pub state: Store,
    pub state_root: Store,
    /// The storage of the first Paimon sink.
    pub storage: Storage,
    pub owner: Owner,
    /// Plugins' names and files.
    pub watched: Vec<(String, PathBuf)>,
}

impl Parts {
    pub fn assemble(args: &PipelineArgs, retry_policy: RetryPolicy, report: &Report) -> Option<Self> {
        Self::assemble_from(args, None, &Files::default(), retry_policy, report)
    }

    /// A draft stands in for the file.
    pub fn assemble_from(
        args: &PipelineArgs,
        draft: Option<Node>,
        files: &Files,
        retry_policy: RetryPolicy,
        report: &Report,
    ) -> Option<Self> {
        let inputs = Inputs {
            draft,
            pipeline: args.pipeline.clone(),
            files: files.clone(),
            overrides: args.settings.clone(),
            global_config: args.global_config.clone(),
            catalogs: args.catalogs.clone(),
            at: args.at.clone(),
            batch_sources: &[PAIMON],
        };
        let mut setup = PluginSetup::new(&inputs, args.shard, report);
        let Definition { sources, mut sinks, mut plugins, transforms, routes, settings, mut policy } =
            Definition::read(&inputs, report, |entries, sinks| setup.load_entries(entries, sinks))?;
        let base = inputs.base();
        check_temporary_folder(report);
        let lakes: Vec<_> = sinks
            .iter()
            .map(|(sink, _)| sink)
            .filter(|sink| is_of_type(sink, PAIMON))
            .map(quiet_catalog)
            .collect();
        let storage = lakes.first().map(Storage::read).unwrap_or_default();
        let lakes: Vec<_> = lakes.iter().filter_map(|lake| Warehouse::read(lake, base)).collect();
        let source = BuiltSource::of_all(sources, base, &settings, &lakes);
        if source.as_ref().is_some_and(|source| source.hides_schema_changes) {
            policy.ignore_all();
            sinks.iter_mut().for_each(|(_, policy)| policy.ignore_all());
        }
        let has_op_ts = source.as_ref().is_some_and(|source| source.has_op_ts);
        let is_dry_run = sinks.iter().all(|(sink, _)| is_of_type(sink, VALUES));
        let state_root = report.ok(state(args, &storage, is_dry_run))?;
        let state = shards::folder_of(&state_root, args.shard);
        args.remember_for_fixes(&state);
        let retry_policy =
            RetryPolicy { is_bounded_run: retry_policy.is_bounded_run || settings.is_batch, ..retry_policy };
        let mut builder = SinkBuilder {
            base,
            settings: &settings,
            has_op_ts,
            state: &state,
            retry_policy,
            plugins: &mut setup,
        };
        let Sinks { ids, rules: sink_rules, outputs } = builder.build(sinks);
        let watched = setup.complete(&mut plugins, &transforms);
        let owner = Owner { name: settings.name.clone(), sinks: ids };
        let mut rules = Rules {
            selection: source.as_ref().and_then(|source| source.selection.clone()),
            plugins,
            sink: Arc::new(sink_rules),
            transforms,
            routes,
            settings,
            policy,
            has_op_ts,
            accepts_edits: args.accept_edits,
            skips_deletes: source.as_ref().is_some_and(|source| source.skips_deletes),
            start: source.as_ref().map_or(Start::Copy, |built| built.source.start()),
            addresses: source.as_ref().map(|source| source.addresses.clone()).unwrap_or_default(),
            server_zone: source.as_ref().and_then(|source| source.server_zone.clone()),
            shard: args.shard,
            is_partial: false,
            is_verifying: false,
        };
        rules.check_table_options(report);
        if let Some(BuiltSource { beside_sinks, selection: Some(selection), .. }) = &source
            && let Some(name) = beside_sinks.iter().find(|name| !rules.is_routed(name))
        {
            let problem =
                Error::definition(format!("no route matches {name}, so it would be written into itself"));
            report.error(
                selection
                    .mention
                    .blame(problem.with_fix("add a route to another table, or to itself if that's meant")),
            );
        }
        Some(Self {
            rules,
            source: source.map(|built| built.source),
            outputs,
            state,
            state_root,
            storage,
            owner,
            watched,
        })
    }
}

struct BuiltSource {
    source: Box<dyn Source>,
    /// `None` for several servers.
    selection: Option<Selection>,
    has_op_ts: bool,
    hides_schema_changes: bool,
    skips_deletes: bool,
    addresses: Vec<String>,
    server_zone: Option<(String, Mention)>,
    /// Its tables that are in a sink's warehouse.
    beside_sinks: Vec<TableName>,
}

impl BuiltSource {
    fn of_all(sections: Vec<Options>, base: &Path, settings: &Settings, lakes: &[Warehouse]) -> Option<Self> {
        let (mut built, mut ids, is_list) = (Vec::new(), Vec::new(), sections.len() > 1);
        for (place, section) in (0..).zip(sections) {
            let id = section.number(SOURCE_ID.name).unwrap_or(place);
            if ids.contains(&id) {
                let problem = Error::definition(format!("an earlier source has the id {id}"));
                section.refuse(SOURCE_ID.name, problem.with_fix("give each source an `id` of its own"));
            }
            if (is_list || id > 0) && is_of_type(&section, PAIMON) {
                let problem = Error::definition("only MySQL sources may be several, or have an `id`");
                section.refuse("type", problem.with_fix("give this source a pipeline of its own"));
            }
            ids.push(id);
            built.push(Self::new(section, base, settings, lakes));
        }
        let mut built = built.into_iter().collect::<Option<Vec<_>>>()?;
        if ids.is_empty() || ids == [0] {
            return built.pop();
        }
        Some(Self {
            selection: None,
            has_op_ts: built.iter().any(|one| one.has_op_ts),
            hides_schema_changes: built.iter().any(|one| one.hides_schema_changes),
            skips_deletes: built.iter().any(|one| one.skips_deletes),
            addresses: built.iter().flat_map(|one| one.addresses.clone()).collect(),
            server_zone: built.iter().find_map(|one| one.server_zone.clone()),
            beside_sinks: Vec::new(),
            source: Box::new(Servers::new(
                ids.into_iter().zip(built.into_iter().map(|one| one.source)).collect(),
            )),
        })
    }

    fn new(section: Options, base: &Path, settings: &Settings, lakes: &[Warehouse]) -> Option<Self> {
        if type_of(&section, &SOURCE_TYPES.map(|(name, _)| name))? == PAIMON {
            let source = PaimonSource::new(section, base, &settings.zone)?;
            let selection = Some(source.selection().clone());
            return Some(Self {
                beside_sinks: lakes.iter().flat_map(|lake| source.tables_in(lake)).collect(),
                source: Box::new(source),
                selection,
                has_op_ts: false,
                hides_schema_changes: false,
                skips_deletes: false,
                addresses: Vec::new(),
                server_zone: None,
            });
        }
        let source = MySqlSource::new(section, base, settings.is_batch)?;
        Some(Self {
            selection: Some(source.selection().clone()),
            has_op_ts: source.has_op_ts(),
            hides_schema_changes: !source.sends_schema_changes(),
            skips_deletes: source.skips_deletes(),
            addresses: Vec::from_iter(source.address()),
            server_zone: source.server_zone(),
            source: Box::new(source),
            beside_sinks: Vec::new(),
        })
    }
}

/// For a look at a section's catalog that reports nothing: the sink does that.
fn quiet_catalog(section: &Options) -> Options {
    let mut copy = section.only("catalog.properties.", &Report::default());
    copy.declare(CATALOG_KEYS);
    copy
}

pub fn default_state(pipeline: &Path) -> PathBuf {
    pipeline.with_file_name(".inlet").join(pipeline.file_name().unwrap_or_default())
}

/// A dry run has a state of its own, so that the real run doesn't take its rows as written.
fn state(args: &PipelineArgs, storage: &Storage, is_dry_run: bool) -> Result<Store> {
    let Some(location) = &args.state else {
        let mut folder = default_state(&args.pipeline);
        folder.as_mut_os_string().push(if is_dry_run { ".values" } else { "" });
        return Ok(Store::folder(folder));
    };
    storage.at(location, Path::new("")).within(|| "--state")
}

pub fn is_of_type(section: &Options, name: &str) -> bool {
    section.text("type").is_some_and(|written| written.eq_ignore_ascii_case(name))
}

pub fn type_of(section: &Options, built: &[&'static str]) -> Option<&'static str> {
    section.require("type");
    let named = section.text("type")?;
    let index = choose(&named, built)
        .map_err(|error| section.not_built("type", &named, error.fix().unwrap_or_default()));
    index.ok().map(|index| built[index])
}

/// It may first be needed hours into a run.
fn check_temporary_folder(report: &Report) {
    if let Err(cause) = tempfile::tempfile() {
        let folder = std::env::temp_dir();
        let problem = format!(
            "can't write to {}, so the run will stop if it must spill there: {cause}",
            folder.display()
        );
        report.warn(Error::fatal(problem).with_fix("set TMPDIR to a folder that this user can write to"));
    }
}
