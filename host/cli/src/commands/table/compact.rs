//! `inlet table compact`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use inlet_config::units::parse_size;
use inlet_core::{Context, Error, MemoryBudget, Result, TableName, visible};
use inlet_paimon::maintainer::{MaintainedTable, Maintainer};
use inlet_paimon::{PartitionNames, Warehouse};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::lake::Lake;
use super::{counted, lake, size_text};
use crate::commands::print;

const STOP_CHECK: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// A table, or patterns such as 'shop_\.*.\.*'.
    #[arg(value_name = "DB.TABLE")]
    tables: String,
    #[command(flatten)]
    lake: Lake,
    /// Merge each bucket into one sorted run. It's the default without --watch.
    #[arg(long)]
    full: bool,
    /// Merge only what the table's options ask for. It's the default with --watch.
    #[arg(long, conflicts_with = "full")]
    minor: bool,
    /// Only these partitions, such as day=2018-10-17,hour=13, with `;` between several.
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = lake::partitions)]
    partition: Option<PartitionNames>,
    /// Go on until Ctrl-C or SIGTERM, and take in new tables.
    #[arg(long)]
    watch: bool,
    /// How often --watch looks.
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = lake::duration)]
    interval: Duration,
    /// As a pipeline's `memory.budget`.
    #[arg(long, value_name = "SIZE", default_value = "512mb", value_parser = |text: &str| lake::flag(parse_size(text)))]
    memory: usize,
}

pub fn compact(args: &Args) -> Result<()> {
    let warehouse = args.lake.warehouse()?;
    let maintainer = Maintainer::new(warehouse.clone(), MemoryBudget { bytes: args.memory })?;
    let stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stopped.clone()).context(|| "can't listen for signals")?;
    }
    if args.watch {
        return watch(args, &warehouse, &maintainer, &stopped);
    }
    let names = lake::at_least_one(&warehouse, &args.tables)?;
    let each = |name: &TableName| {
        let outcome = compact_one(args, &mut maintainer.open(name)?, &stopped)?;
        print(&format!(
            "{}: {}\n",
            visible(&name.to_string()),
            outcome.as_deref().unwrap_or("nothing to compact")
        ))
    };
    // One table's fault doesn't keep the others waiting.
    let running = names.iter().take_while(|_| !stopped.load(Ordering::Relaxed));
    let mut errors: Vec<_> = running.filter_map(|name| each(name).err()).collect();
    if stopped.load(Ordering::Relaxed) {
        errors.push(Error::fatal("it was stopped before its end").with_fix("run it again: nothing is lost"));
    }
    Error::all_of(errors).map_or(Ok(()), Err)
}

/// `None` when it changed nothing.
fn compact_one(args: &Args, table: &mut MaintainedTable<'_>, stopped: &AtomicBool) -> Result<Option<String>> {
    let (before, is_full) = (table.size()?, args.full || !(args.minor || args.watch));
    let has_committed = table.compact(is_full, args.partition.as_ref(), stopped)?;
    let [before, after] = [before, table.size()?]
        .map(|at| format!("{} of {}", counted(at.files, "file"), size_text(at.bytes as u64)));
    Ok(has_committed.then(|| format!("{before} became {after}")))
}

/// A table that fails is reported once, and tried again each time.
fn watch(args: &Args, warehouse: &Warehouse, maintainer: &Maintainer, stopped: &AtomicBool) -> Result<()> {
    let (mut open, mut failures) = (BTreeMap::new(), BTreeMap::new());
    tracing::info!("watching {}", counted(lake::matching(warehouse, &args.tables)?.len(), "table"));
    while !stopped.load(Ordering::Relaxed) {
        let (next, names) = (Instant::now() + args.interval, lake::matching(warehouse, &args.tables)?);
        open.retain(|name, table: &mut MaintainedTable<'_>| {
            names.binary_search(name).is_ok() && !table.is_replaced()
        });
        for name in names.iter().take_while(|_| !stopped.load(Ordering::Relaxed)) {
            let table = match open.entry(name.clone()) {
                Entry::Occupied(known) => Ok(known.into_mut()),
                Entry::Vacant(new) => maintainer.open(name).map(|table| new.insert(table)),
            };
            match table.and_then(|table| compact_one(args, table, stopped)) {
                Ok(outcome) => {
                    failures.remove(name);
                    outcome.inspect(|outcome| tracing::info!("{name}: {outcome}"));
                }
                Err(error) => {
                    open.remove(name);
                    if failures.insert(name.clone(), error.to_string()).as_deref() != Some(error.message()) {
                        tracing::warn!("{error}");
                    }
                }
            }
        }
        while !stopped.load(Ordering::Relaxed) && Instant::now() < next {
            std::thread::sleep(STOP_CHECK.min(args.interval));
        }
    }
    Ok(())
}
