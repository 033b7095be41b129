//! Paused tables and lanes in the state. These types are part of the state's format.

use std::collections::{BTreeMap, BTreeSet};

use inlet_core::{Result, Shard, TableName, decode_state};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::resnapshot::Request;
use crate::state::{LANES, PAUSED, StateLog};

#[derive(Clone, Serialize, Deserialize)]
pub struct Pause {
    /// The sink tables.
    pub tables: BTreeSet<TableName>,
    pub sources: BTreeSet<TableName>,
    /// In milliseconds since 1970.
    pub since: i64,
    /// Likewise: about when the log was at their position.
    pub position_time: i64,
    pub error: String,
    pub fix: Option<String>,
    /// The next run takes it up.
    pub resume: Option<Resume>,
    /// For those whose binlog was passed over before they were ever read. It can be asked for only once they have been.
    pub owed_copy: Option<Request>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resume {
    /// Or else as `Copy`, if the binlog is gone.
    CatchUp,
    Copy,
    Overwrite,
}

/// Tables that are read from a position of their own, until that meets the others'.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lane {
    Resumed(Pause),
    /// Those that a shard of the former count had.
    Inherited(Shard),
}

impl Lane {
    pub fn has(&self, sink: &TableName) -> bool {
        match self {
            Self::Resumed(pause) => pause.tables.contains(sink),
            Self::Inherited(shard) => shard.has(sink),
        }
    }
}

/// By their ids.
#[derive(Clone)]
pub struct Records {
    pub paused: BTreeMap<String, Pause>,
    pub lanes: BTreeMap<String, Lane>,
}

/// Who reads a source table.
#[derive(Clone, PartialEq)]
pub enum Reader {
    Main,
    Lane(String),
    Nobody,
}

impl Records {
    pub fn read(log: &StateLog) -> Result<Self> {
        Ok(Self { paused: all(log, PAUSED)?, lanes: all(log, LANES)? })
    }

    /// For a source table that feeds these of this process's sink tables.
    pub fn reader_of(&self, sinks: &[TableName]) -> Reader {
        if sinks.is_empty()
            || self.paused.values().any(|pause| sinks.iter().any(|sink| pause.tables.contains(sink)))
        {
            return Reader::Nobody;
        }
        let lanes = self.lanes.iter().filter(|(_, lane)| sinks.iter().any(|sink| lane.has(sink)));
        let closest = lanes.min_by_key(|(_, lane)| matches!(lane, Lane::Inherited(_)));
        closest.map_or(Reader::Main, |(id, _)| Reader::Lane(id.clone()))
    }
}

fn all<T: DeserializeOwned>(log: &StateLog, prefix: &str) -> Result<BTreeMap<String, T>> {
    log.entries_under(prefix).into_iter().map(|(id, value)| Ok((id, decode_state(&value)?))).collect()
}

/// Sink tables that aren't in step with the others, because of one error.
pub struct Waiting {
    pub tables: Vec<TableName>,
    /// In milliseconds since 1970.
    pub since: i64,
    pub position_time: i64,
    pub error: String,
    pub fix: Option<String>,
    pub is_catching_up: bool,
}

/// For a paused table, from the fix of its error, which was written for a run that stops.
pub fn advice(table: &TableName, fix: Option<&str>) -> String {
    match fix {
        None => format!("`inlet resume {table}`"),
        Some(fix) if fix.contains("`inlet resume") => fix.to_owned(),
        Some(fix) if fix.contains("`inlet resnapshot") => {
            format!(
                "{fix}. Then `inlet resume {table}`; with --copy or --overwrite, that takes a resnapshot's place"
            )
        }
        Some(fix) => format!("{fix}. Then `inlet resume {table}`"),
    }
}

pub fn waiting_tables(log: &StateLog) -> Result<Vec<Waiting>> {
    let Records { paused, lanes } = Records::read(log)?;
    let resumed = lanes
        .into_values()
        .filter_map(|lane| if let Lane::Resumed(pause) = lane { Some(pause) } else { None });
    let waiting = |Pause { tables, since, position_time, error, fix, resume, .. }| Waiting {
        tables: tables.into_iter().collect(),
        since,
        position_time,
        error,
        fix,
        is_catching_up: Option::is_some(&resume),
    };
    Ok(paused.into_values().chain(resumed).map(waiting).collect())
}
