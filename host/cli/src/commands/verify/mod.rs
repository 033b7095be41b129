//! `inlet verify`: the source against the lake.

mod json;
mod repair;
mod text;

use std::process::ExitCode;

use indicatif::ProgressBar;
use inlet_core::{Error, Report, Result, Selector, Severity, TableName, Within};
use inlet_engine::{Onlooker, Patience, StopHandle, Verification, Verify};

use crate::args::{PipelineArgs, ReportFormat};
use crate::assembly::Parts;
use crate::logging;

const EXAMPLES: &str = "\
Examples:
  inlet verify job.yaml
  inlet verify job.yaml --tables 'shop.orders_\\.*' --format json
  inlet verify job.yaml --repair --addr 127.0.0.1:8081";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// Only these sink tables or source tables, as in `source.tables`.
    #[arg(long, value_name = "PATTERN")]
    tables: Option<String>,
    /// Leave these columns out, such as one that a plugin fills with the time.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    ignore_columns: Vec<String>,
    /// Print at most this many keys for each table.
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    format: ReportFormat,
    /// Copy the tables that differ again, and compare them once more. A stopped pipeline is run until it has caught up.
    #[arg(long)]
    repair: bool,
    /// For --repair: the running pipeline's --listen address. A token comes from INLET_TOKEN.
    #[arg(long)]
    addr: Option<String>,
}

/// After `--repair`.
#[derive(Default)]
struct Aftermath {
    /// Of the tables that it took on.
    second_look: Option<Verification>,
    needing_overwrite: Vec<TableName>,
    is_ok: bool,
}

pub fn verify(args: &Args) -> Result<ExitCode> {
    // A hidden bar takes the source's routine lines, which speak of a run.
    logging::start(Some(ProgressBar::hidden()));
    let tables = args.tables.as_deref().map(Selector::parse).transpose().within(|| "--tables")?;
    let first = assemble(args, tables)?;
    let onlooker = Onlooker::new(first.state.clone(), first.rules.settings.checkpoint_interval);
    if args.repair {
        repair::check_target(args, onlooker.has_process() == Some(true))?;
    }
    let found = first.run()?;
    let is_text = matches!(args.format, ReportFormat::Text);
    if is_text {
        super::print(&text::render(&found, args.limit, args.repair))?;
    }
    let aftermath = args.repair.then(|| repair::repair(args, &found, &onlooker)).transpose()?;
    let is_ok = aftermath.as_ref().map_or(found.is_ok(), |aftermath| aftermath.is_ok);
    super::print(&match &aftermath {
        _ if !is_text => format!("{:#}\n", json::render(&found, aftermath.as_ref(), is_ok)),
        Some(aftermath) => text::render_aftermath(aftermath, args.limit),
        None => String::new(),
    })?;
    Ok(ExitCode::from(u8::from(!is_ok)))
}

fn assemble(args: &Args, tables: Option<Selector>) -> Result<Verify> {
    let report = Report::default();
    let parts = Parts::assemble(&args.pipeline, Patience::new(StopHandle::default(), true), &report);
    // The warnings are for `run` and `check` to tell.
    if report.count(Severity::Error) > 0 {
        report.log_or_fail()?;
    }
    let Some(Parts { rules, source: Some(source), outputs, state, owner, .. }) = parts else {
        return Err(Error::definition("the pipeline file is incomplete"));
    };
    let (ignored_columns, limit) = (args.ignore_columns.clone(), args.limit);
    Ok(Verify { rules, source, outputs, state, owner, tables, ignored_columns, limit })
}
