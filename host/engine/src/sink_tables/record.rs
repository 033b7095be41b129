//! What the state knows of a sink's table.

use inlet_core::Result;
use inlet_core::TableName;
use inlet_core::decode_state;
use serde::Deserialize;
use serde::Serialize;

use crate::owner::PipelineRecord;
use crate::state::{PIPELINE, Scope, StateLog, TABLES};

/// Part of the state's format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct TableRecord {
    /// By this pipeline. One that was there before is altered at a start only when the user asks.
    pub(super) was_made: bool,
    /// It was there before, with the pipeline's primary key, so it has none of its own on purpose.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) had_our_key: bool,
    /// Or has never been in the pipeline. By its return it may be stale, or removed.
    pub has_left: bool,
    /// The pipeline's, when fitting rows to the table has used it.
    pub(super) zone: Option<String>,
    /// Why a resnapshot of it must overwrite it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why_rows_count: Option<String>,
    /// It has no key, and no rows but its sources', so an overwrite loses nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_keyless_mirror: bool,
}

/// Why a resnapshot of the table must overwrite it, if it must.
pub fn why_rows_count(log: &StateLog, table: &TableName) -> Result<Option<String>> {
    Ok(records_of(log, table)?.into_iter().find_map(|record| record.why_rows_count))
}

/// One for each sink that has the table.
pub fn records_of(log: &StateLog, table: &TableName) -> Result<Vec<TableRecord>> {
    let Some(pipeline) = log.get(PIPELINE) else { return Ok(Vec::new()) };
    let sinks = decode_state::<PipelineRecord>(&pipeline)?.owner.sinks;
    let stored = sinks.iter().filter_map(|sink| log.get(&Scope::of_sink(sink).key(TABLES, table)));
    stored.map(|record| decode_state(&record)).collect()
}
