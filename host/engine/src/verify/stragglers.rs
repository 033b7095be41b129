//! The sink tables that don't stand at the state's main position: paused ones, and those that are catching up.

use std::collections::BTreeMap;

use inlet_connector::Obstacle;
use inlet_core::{Error, Result, TableName, decode_state};

use super::subject::Sources;
use crate::advice::Reach;
use crate::routing::PlanFingerprint;
use crate::state::pauses::{Reader, Records};
use crate::state::{PLAN_FINGERPRINTS, StateLog};

pub struct Straggler {
    pub sources: Sources,
    /// An error for one that waits for a person.
    pub why: Result<Obstacle>,
}

pub fn all_in(state: &StateLog) -> Result<BTreeMap<TableName, Straggler>> {
    let (records, mut all) = (Records::read(state)?, BTreeMap::new());
    let catching_up = || Ok(Obstacle::passing("it's catching up from a position of its own"));
    if !records.catch_ups.is_empty() {
        for (source, plan_fingerprint) in state.entries_under(PLAN_FINGERPRINTS) {
            let sinks: Vec<_> = decode_state::<PlanFingerprint>(&plan_fingerprint)?
                .sinks
                .into_iter()
                .map(|it| it.name)
                .collect();
            for sink in sinks.iter().filter(|_| records.reader_of(&sinks) != Reader::Main) {
                let entry = all.entry(sink.clone());
                let entry =
                    entry.or_insert_with(|| Straggler { sources: Sources::new(), why: catching_up() });
                entry.sources.insert(TableName::from_key(&source)?);
            }
        }
    }
    for pause in records.paused.values() {
        for table in &pause.tables {
            let error = Error::fatal(format!("it's paused: {}", pause.error));
            let why = match pause.resume {
                Some(_) => catching_up(),
                None => Err(error.with_fix(Reach::stopped(state.store()).for_paused(table, pause))),
            };
            all.insert(table.clone(), Straggler { sources: pause.sources.clone(), why });
        }
    }
    Ok(all)
}
