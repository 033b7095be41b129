//! A resnapshot that's asked for outside the router, as by `inlet resnapshot`. It waits in the state for a run.

use std::collections::BTreeSet;

use inlet_core::{
    Error, ErrorCode, OVERWRITE, Result, Selector, TableName, decode_state, encode_state, quoted,
};
use serde::{Deserialize, Serialize};

use super::{Reason, Syncs};
use crate::catch_ups::records::Resume;
use crate::catch_ups::{ask_to_resume, meant_by};
use crate::evolution::TableRecord;
use crate::owner::PipelineRecord;
use crate::routing::PlanFingerprint;
use crate::state::{PIPELINE, PLAN_FINGERPRINTS, RESNAPSHOTS, Scope, StateLog, TABLES};

/// What a user asks for.
#[derive(Clone)]
pub struct Resnapshot {
    pub pattern: Selector,
    /// Otherwise a source table stands for all its sink tables.
    pub only_sinks: bool,
    pub overwrites: bool,
}

/// Part of the state's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub tables: BTreeSet<TableName>,
    pub reason: Reason,
}

/// What came of a user's wish.
pub struct Granted {
    /// For the tables that stream.
    pub request: Option<Request>,
    /// These were paused, and a run must start for them.
    pub resumed: Vec<TableName>,
}

impl Granted {
    pub fn tables(&self) -> Vec<TableName> {
        self.request.iter().flat_map(|request| &request.tables).chain(&self.resumed).cloned().collect()
    }
}

impl Request {
    pub fn new(tables: BTreeSet<TableName>, reason: Reason) -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), tables, reason }
    }

    pub fn key(&self) -> String {
        format!("{RESNAPSHOTS}{}", self.id)
    }

    pub fn entry(&self) -> Result<(String, Option<Vec<u8>>)> {
        Ok((self.key(), Some(encode_state(self)?)))
    }
}

/// Stores the wish. It refuses the tables that would count rows twice.
pub fn request_resnapshot(
    log: &mut StateLog,
    Resnapshot { pattern, only_sinks, overwrites }: &Resnapshot,
) -> Result<Granted> {
    let (mut tables, syncs, is_meant) = (BTreeSet::new(), Syncs::restore(log)?, meant_by(pattern, log)?);
    for (key, plan_fingerprint) in log.entries_under(PLAN_FINGERPRINTS) {
        let is_source = !only_sinks && is_meant(&TableName::from_key(&key)?);
        let sinks =
            decode_state::<PlanFingerprint>(&plan_fingerprint)?.sinks.into_iter().map(|sink| sink.name);
        tables.extend(sinks.filter(|sink| is_source || is_meant(sink)));
    }
    let mut refused = Vec::new();
    for table in tables.iter().filter(|table| !overwrites && syncs.will_overwrite(table) != Some(true)) {
        let records = records_of(log, table)?.into_iter().filter(|record| !record.is_keyless_mirror);
        refused.extend(records.filter_map(|record| record.why_rows_count).next().map(|why| (table, why)));
    }
    if let Some((first, why)) = refused.first() {
        // One command takes them all.
        let all: Vec<_> = refused.iter().map(|(table, _)| Selector::literal(table)).collect();
        let error = needs_overwrite(first, why);
        let fix = error.fix().unwrap_or_default().replace("DB.TABLE", &quoted(&all.join(",")));
        return Err(error.with_fix(fix));
    }
    let (mut entries, resumed) = ask_to_resume(
        log,
        &is_meant,
        *only_sinks,
        if *overwrites { Resume::Overwrite } else { Resume::Copy },
    )?;
    let request = (!tables.is_empty()).then(|| Request::new(tables, Reason::requested(*overwrites)));
    entries.extend(request.as_ref().map(Request::entry).transpose()?);
    if entries.is_empty() {
        return Err(Error::definition(format!(
            "no table that this pipeline has written matches `{}`",
            pattern.text()
        ))
        .with_code(ErrorCode::NoMatch)
        .with_fix("name a source table or a sink table, as DATABASE.TABLE"));
    }
    log.append(entries).map(|()| Granted { request, resumed })
}

/// Why a resnapshot of the table must overwrite it, if it must.
pub fn why_rows_count(log: &StateLog, table: &TableName) -> Result<Option<String>> {
    Ok(records_of(log, table)?.into_iter().find_map(|record| record.why_rows_count))
}

/// One for each sink that has the table.
fn records_of(log: &StateLog, table: &TableName) -> Result<Vec<TableRecord>> {
    let Some(pipeline) = log.get(PIPELINE) else { return Ok(Vec::new()) };
    let sinks = decode_state::<PipelineRecord>(&pipeline)?.owner.sinks;
    let stored = sinks.iter().filter_map(|sink| log.get(&Scope::of_sink(sink).key(TABLES, table)));
    stored.map(|record| decode_state(&record)).collect()
}

pub fn needs_overwrite(table: &TableName, why: &str) -> Error {
    Error::definition(format!("{table} can't be copied again as a difference: {why}, so rows would count twice"))
        .with_fix(format!("{OVERWRITE} replaces all its rows with those that the sources have now. A pattern may then include it"))
        .about_sink(table)
}
