//! The tools that try an assistant's draft on the server's tables.

use std::sync::Arc;

use inlet_config::{Files, Report, parse_draft};
use inlet_connector::{Explorer, Source, SourceContext};
use inlet_core::json::to_json;
use inlet_core::{ChangeBatch, Diagnostic, Error, Result, Severity, StateEntries, Table, TableName};
use inlet_engine::Preview;
use inlet_plugin_sink::RetryLimits;
use inlet_state::StateLog;
use serde::Deserialize;
use serde_json::{Value, json};

use super::confinement::{Confined, confine};
use super::{ToolContext, bounds, browse};
use crate::args::PipelineArgs;
use crate::assembly::Parts;
use crate::commands::check;
use crate::logging;

pub const USUAL_ROWS: usize = 5;
pub const MAX_ROWS: usize = 20;
/// More than are shown, since a filter may pass few.
const ROWS_READ: u64 = 1000;
const MAX_VALUE_BYTES: usize = 200;
const MAX_ELEMENTS: usize = 20;
const MAX_DRAFT_BYTES: usize = 1 << 20;
const MAX_SINK_TABLES: usize = 20;
const MAX_SHARDS: usize = 5;

const UNCHECKED: &str = "no sink, catalogs.yaml or key store was opened, and each ${NAME} stayed as written";
const OTHER_SERVER: &str = "its source isn't the one server that `inlet mcp` was started with";

/// A draft that's put together, with no state and a warehouse that isn't there.
struct Trial {
    parts: Parts,
    /// Within the draft's patterns. `None` when its source can't be asked.
    explorer: Option<Arc<dyn Explorer>>,
}

impl Trial {
    fn new(context: &ToolContext, yaml: &str, report: &Report) -> Option<Self> {
        if yaml.len() > MAX_DRAFT_BYTES {
            let problem = Error::definition("a draft may be 1 MB at most");
            report.error(problem.with_fix("select tables by pattern, not one by one"));
            return None;
        }
        let nowhere = std::env::temp_dir().join(format!("inlet-{}", uuid::Uuid::new_v4()));
        let tree = report.ok(parse_draft(yaml, report))?;
        let Confined { tree, source } = confine(tree, &context.args.server, &nowhere, report)?;
        let args = PipelineArgs::of(nowhere.join("draft.yaml"));
        let parts =
            Parts::assemble_from(&args, Some(tree), &Files::default(), RetryLimits::bounded(), report)?;
        let explorer = context
            .explorer
            .as_ref()
            .zip(source)
            .and_then(|(ours, section)| ours.as_seen_by(section, &nowhere));
        Some(Self { parts, explorer })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    yaml: String,
}

pub fn check_pipeline(context: &ToolContext, Draft { yaml }: Draft) -> Result<Value> {
    let report = Report::default();
    let mut findings = logging::reporting_to(&report, || {
        let Some(Trial { parts, explorer }) = Trial::new(context, &yaml, &report) else {
            return check::of_draft(None, None, &report);
        };
        if explorer.is_none() && context.explorer.is_some() && report.count(Severity::Error) == 0 {
            report
                .warn(Diagnostic::about_file(format!("{OTHER_SERVER}, so columns and types are unchecked")));
        }
        let source = explorer.map(Scoped);
        check::of_draft(Some(parts), source.as_ref().map(|source| source as _), &report)
    });
    let mut sinks = take_list(&mut findings["sink_tables"]);
    findings["sink_table_count"] = sinks.len().into();
    sinks.truncate(MAX_SINK_TABLES);
    for sink in &mut sinks {
        let shards = take_list(&mut sink["source_tables"]);
        sink["source_table_count"] = shards.len().into();
        sink["source_tables"] = shards.into_iter().take(MAX_SHARDS).collect();
        sink["exists"] = Value::Null;
    }
    let mut problems = take_list(&mut findings["problems"]);
    // So that they're the last to be cut.
    problems.sort_by_key(|problem| problem["severity"] != "error");
    Ok(json!({
        "ok": findings["ok"],
        "errors": findings["errors"],
        "warnings": findings["warnings"],
        "problems": problems,
        "unchecked": UNCHECKED,
        "lists_all_tables": findings["lists_all_tables"],
        "source_table_count": take_list(&mut findings["source_tables"]).len(),
        "sink_table_count": findings["sink_table_count"],
        "sink_tables": sinks,
    }))
}

fn take_list(value: &mut Value) -> Vec<Value> {
    value.as_array_mut().map(std::mem::take).unwrap_or_default()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rows {
    yaml: String,
    table: String,
    limit: Option<usize>,
}

pub fn preview_rows(context: &ToolContext, Rows { yaml, table, limit }: Rows) -> Result<Value> {
    context.explorer()?;
    let report = Report::default();
    let trial = Trial::new(context, &yaml, &report);
    report.log_or_fail()?;
    let Some(Trial { parts, explorer: Some(explorer) }) = trial else {
        return Err(
            Error::definition(OTHER_SERVER).with_fix("use the `hostname` and `port` of draft_pipeline")
        );
    };
    let names = explorer.names()?;
    let table = browse::find(&names, &table, "name one that list_tables gives, and `source.tables` matches")?;
    let batches = explorer.sample(&table, ROWS_READ)?;
    let rows_read: usize = batches.iter().map(ChangeBatch::len).sum();
    let preview =
        Preview { spec: parts.spec, plugins: parts.plugins, state: StateLog::peek(parts.state)?, table };
    let shards = carried(&*explorer, preview.shards(names)?, &report)?;
    let sinks = preview.run(shards, batches, &report);
    report.log_or_fail()?;
    let limit = limit.unwrap_or(USUAL_ROWS).clamp(1, MAX_ROWS);
    let sinks: Value = sinks?.iter().map(|(table, batches)| shown(table, batches, limit)).collect();
    Ok(json!({"rows_read": rows_read, "sink_tables": sinks}))
}

fn shown(table: &Table, batches: &[ChangeBatch], limit: usize) -> Value {
    let row = |(batch, row): (&ChangeBatch, usize)| {
        let cells = batch.table.columns.iter().zip(&batch.columns).map(|(column, values)| {
            let mut value = to_json(values, column.data_type, row);
            bounds::shorten(&mut value, MAX_ELEMENTS, MAX_VALUE_BYTES);
            (column.name.clone(), value)
        });
        Value::Object(cells.collect())
    };
    let rows = batches.iter().flat_map(|batch| (0..batch.len()).map(move |row| (batch, row)));
    json!({
        "name": table.name.to_string(),
        "primary_key": table.column_names(&table.primary_key),
        "rows_passed": batches.iter().map(ChangeBatch::len).sum::<usize>(),
        "rows": rows.take(limit).map(row).collect::<Value>(),
    })
}

/// The others go to the report.
fn carried(explorer: &dyn Explorer, names: Vec<TableName>, report: &Report) -> Result<Vec<Arc<Table>>> {
    Ok(explorer.describe(names)?.into_iter().filter_map(|found| report.ok(found.table)).collect())
}

/// Stands in for the draft's source, so that a check learns nothing of the tables beyond --tables.
struct Scoped(Arc<dyn Explorer>);

impl Source for Scoped {
    fn saved_tables(&self, _: &StateEntries) -> Result<Vec<Arc<Table>>> {
        Ok(Vec::new())
    }

    fn inspect(&self, _: &StateEntries, _: bool, report: &Report) -> Option<Vec<Arc<Table>>> {
        report.ok(self.0.obstacles())?.into_iter().for_each(|error| report.error(error));
        let names = report.ok(self.0.names())?;
        if names.is_empty() {
            let problem = Error::definition("`source.tables` matches no table that list_tables gives");
            report
                .error(problem.with_fix(r"`.` separates the database from the table, and `\.*` is any name"));
        }
        report.ok(carried(&*self.0, names, report))
    }

    fn run(self: Box<Self>, _: SourceContext) -> Result<()> {
        Err(Error::fatal("a draft isn't run"))
    }
}
