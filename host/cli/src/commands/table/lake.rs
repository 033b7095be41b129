//! The flags that say where the tables are, which of them, and as of when.

use std::path::{Path, PathBuf};
use std::time::Duration;

use inlet_core::units::{parse_duration, parse_moment};
use inlet_core::{Error, Report, Result, Selector, TableName, Within, Zone};
use inlet_engine::{Definition, Inputs, Plugins};
use inlet_paimon::{PartitionNames, Version};
use inlet_store::Store;

use crate::assembly::is_of_type;
use crate::sinks::PAIMON;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Lake {
    /// The warehouse's folder.
    #[arg(long, value_name = "DIR")]
    warehouse: Option<String>,
    /// Use the warehouse of this pipeline file's Paimon sink, or else of its source.
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
}

impl Lake {
    pub fn warehouse(&self) -> Result<Store> {
        match &self.pipeline {
            Some(file) => warehouse_of(file),
            None => Store::at(self.warehouse.as_deref().unwrap_or_default(), Path::new(""))
                .within(|| "--warehouse"),
        }
    }
}

/// The rest of the file may have mistakes, or need variables that aren't set here.
fn warehouse_of(file: &Path) -> Result<Store> {
    let inputs = Inputs {
        pipeline: file.to_owned(),
        overrides: Vec::new(),
        global_config: None,
        catalogs: None,
        at: None,
        batch_sources: &[PAIMON],
    };
    let report = Report::default();
    let sections = Definition::read(&inputs, &report, |_, _| Plugins::default())
        .into_iter()
        .flat_map(|definition| definition.sinks.into_iter().map(|(sink, _)| sink).chain(definition.sources));
    let mut ours = sections.filter(|section| is_of_type(section, PAIMON));
    let found = ours.next().and_then(|section| inlet_paimon::warehouse_in(&section, inputs.base()));
    if let Some(warehouse) = found.filter(|warehouse| !warehouse.describe("").contains("${")) {
        return Ok(warehouse);
    }
    report.log_or_fail()?;
    Err(Error::definition(format!("{} has no Paimon warehouse", file.display())).with_fix("use --warehouse"))
}

/// A table's own name goes before a pattern.
pub fn matching(warehouse: &Store, pattern: &str) -> Result<Vec<TableName>> {
    let mut names = inlet_paimon::tables(warehouse)?;
    match names.iter().find(|name| name.to_string() == pattern) {
        Some(exact) => Ok(vec![exact.clone()]),
        None => {
            let selector = Selector::parse(pattern)?;
            names.retain(|name| selector.matches(name));
            Ok(names)
        }
    }
}

pub fn at_least_one(warehouse: &Store, pattern: &str) -> Result<Vec<TableName>> {
    Some(matching(warehouse, pattern)?).filter(|names| !names.is_empty()).ok_or_else(|| {
        Error::fatal(format!("there's no table {pattern} in {}", warehouse.describe(""))).with_fix(
            r"`inlet table list` shows them. In a pattern, `\.*` stands for any text, as in 'shop.\.*'",
        )
    })
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct When {
    /// As of this snapshot [default: the latest].
    #[arg(long, value_name = "ID")]
    snapshot: Option<i64>,
    /// As of this time, such as 2018-10-17T13:00, on this machine's clock or with an offset.
    #[arg(long, value_name = "TIME", value_parser = |text: &str| flag(parse_moment(text, &Zone::system())))]
    at: Option<i64>,
}

impl When {
    pub fn version(&self) -> Version {
        self.snapshot.map(Version::Snapshot).or(self.at.map(Version::At)).unwrap_or_default()
    }
}

/// For clap.
pub fn flag<T>(parsed: Result<T>) -> Result<T, String> {
    parsed.map_err(|error| format!("{error}: {}", error.fix().unwrap_or_default()))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    if text.trim().parse::<u64>().is_ok_and(|number| number > 0) {
        return Err(format!("it needs a unit, such as {text}s, {text}h or {text}d"));
    }
    flag(parse_duration(text))
}

pub fn partitions(text: &str) -> Result<PartitionNames, String> {
    flag(text.parse())
}

/// One table's fault doesn't keep the others waiting: all faults are reported at the end.
pub fn for_each(warehouse: &Store, patterns: &str, each: impl Fn(&TableName) -> Result<()>) -> Result<()> {
    let errors = at_least_one(warehouse, patterns)?.into_iter().filter_map(|name| each(&name).err());
    Error::all_of(errors.collect()).map_or(Ok(()), Err)
}
