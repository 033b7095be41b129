//! Stores a resnapshot that the user asks for, as with `inlet resnapshot`.

use std::collections::BTreeSet;

use inlet_core::Error;
use inlet_core::ErrorCode;
use inlet_core::Result;
use inlet_core::Selector;
use inlet_core::TableName;
use inlet_core::decode_state;
use inlet_core::quoted;

use crate::catch_ups::{ask_to_resume, meant_by};
use crate::routing::PlanFingerprint;
use crate::sink_tables::records_of;
use crate::state::pauses::Resume;
use crate::state::{PLAN_FINGERPRINTS, StateLog, Syncs};
use crate::sync::{Reason, Request, needs_overwrite};

/// What a user asks for.
#[derive(Clone)]
pub struct Resnapshot {
    pub pattern: Selector,
    /// Otherwise a source table stands for all its sink tables.
    pub only_sinks: bool,
    pub overwrites: bool,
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
