//! The sink tables that don't stand at the state's main position: paused ones, and those that are catching up.

use std::collections::BTreeMap;

use inlet_connector::Obstacle;
use inlet_core::{Error, Result, TableName};
use inlet_state::{PLAN_FINGERPRINTS, Pauses, ReadBy, StateLog};

use super::compared::Sources;
use crate::advice::CommandTarget;

pub struct LaggingTable {
    pub sources: Sources,
    /// An error for one that waits for a person.
    pub why: Result<Obstacle>,
}

pub fn all_in(state: &StateLog) -> Result<BTreeMap<TableName, LaggingTable>> {
    let (records, mut all) = (Pauses::read(state)?, BTreeMap::new());
    let catching_up = || Ok(Obstacle::passing("it's catching up from a position of its own"));
    if !records.catch_ups.is_empty() {
        for entry in PLAN_FINGERPRINTS.undecoded(state).into_decoded() {
            let (source, plan_fingerprint) = entry?;
            let sinks: Vec<_> = plan_fingerprint.sink_names().collect();
            for sink in sinks.iter().filter(|_| records.reader_of(&sinks) != ReadBy::Main) {
                let entry = all.entry(sink.clone());
                let entry =
                    entry.or_insert_with(|| LaggingTable { sources: Sources::new(), why: catching_up() });
                entry.sources.insert(source.clone());
            }
        }
    }
    for pause in records.paused.values() {
        for table in &pause.tables {
            let error = Error::fatal(format!("it's paused: {}", pause.error));
            let why = match pause.resume {
                Some(_) => catching_up(),
                None => Err(error.with_fix(CommandTarget::stopped(state.store()).for_paused(table, pause))),
            };
            all.insert(table.clone(), LaggingTable { sources: pause.sources.clone(), why });
        }
    }
    Ok(all)
}
