//! `inlet table expire`.

use std::time::Duration;

use inlet_core::{Diagnostic, Error, MemoryBudget, Result, TableName, visible};
use inlet_paimon::maintainer::{Expired, ExpiryOptions, Maintainer};

use super::lake::Lake;
use super::{counted, lake, size_text};
use crate::commands::print;

const DAY: Duration = Duration::from_secs(86_400);
const SAFE_AGE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// A table, or patterns such as 'shop.\.*'.
    #[arg(value_name = "DB.TABLE")]
    tables: String,
    #[command(flatten)]
    lake: Lake,
    /// Keep at least this many snapshots [default: snapshot.num-retained.min].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    retain_min: Option<i32>,
    /// Keep at most this many snapshots [default: snapshot.num-retained.max].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    retain_max: Option<i32>,
    /// Remove the snapshots that were replaced longer ago than this [default: snapshot.time-retained].
    #[arg(long, value_name = "DURATION", value_parser = lake::duration)]
    older_than: Option<Duration>,
    /// Also remove the files that nothing names.
    #[arg(long)]
    orphans: bool,
    /// Spare newer orphans, which may be waiting for their commit [default: 1d].
    #[arg(long, value_name = "DURATION", value_parser = lake::duration, requires = "orphans")]
    orphan_age: Option<Duration>,
    /// Print what would go, and remove nothing.
    #[arg(long)]
    dry_run: bool,
}

pub fn expire(args: &Args) -> Result<()> {
    if args.retain_min.zip(args.retain_max).is_some_and(|(min, max)| min > max) {
        return Err(Error::definition("--retain-min is above --retain-max").with_fix("lower it"));
    }
    if args.orphan_age.is_some_and(|age| age < SAFE_AGE) && !args.dry_run {
        Diagnostic::new(
            "with so short an --orphan-age, a running writer may lose the files of its next commit",
        )
        .with_fix("stop the writers first, or raise it")
        .log();
    }
    let options = ExpiryOptions {
        min_snapshots: args.retain_min.map(i64::from),
        max_snapshots: args.retain_max.map(i64::from),
        snapshot_age: args.older_than,
        orphan_age: args.orphans.then(|| args.orphan_age.unwrap_or(DAY)),
        is_dry_run: args.dry_run,
    };
    let warehouse = args.lake.warehouse()?;
    let maintainer = Maintainer::new(warehouse.clone(), MemoryBudget { bytes: 0 })?;
    let each = |name: &TableName| print(&render(name, &maintainer.open(name)?.expire(&options)?, args));
    lake::for_each(&warehouse, &args.tables, each)
}

fn render(
    name: &TableName,
    Expired { snapshots, partitions, tags, orphans }: &Expired,
    args: &Args,
) -> String {
    let mut parts = vec![
        counted(*snapshots, "snapshot"),
        counted(partitions.len(), "partition"),
        counted(tags.len(), "tag"),
    ];
    let bytes = orphans.iter().map(|orphan| orphan.size).sum();
    parts.extend(
        args.orphans.then(|| format!("{} of {}", counted(orphans.len(), "orphan file"), size_text(bytes))),
    );
    let verb = if args.dry_run { "would remove" } else { "removed" };
    let lines = [format!("{name}: {verb} {}", parts.join(", "))]
        .into_iter()
        .chain(partitions.iter().map(|name| format!("  partition {name}")))
        .chain(tags.iter().map(|name| format!("  tag {name}")))
        .chain(orphans.iter().map(|orphan| format!("  orphan {}", orphan.path)));
    lines.map(|line| visible(&line) + "\n").collect()
}
