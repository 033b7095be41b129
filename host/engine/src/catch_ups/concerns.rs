//! Which tables each of the state's keys is about, so that the state can be divided by sink tables.

use std::collections::BTreeSet;

use inlet_core::{Result, StateEntries, TableName, decode_state, encode_state};

use crate::routing::PlanFingerprint;
use crate::state::*;
use crate::sync::Request;

const BY_SINK_TABLE: [&str; 3] = [UPSTREAM_TABLES, SYNC, KEEP_ROWS];

/// Those of the entries that are about the chosen sink tables alone, cut down to them. The source's keys aren't among them.
/// `sinks_of` routes a source table.
pub fn about_sinks(
    entries: &StateEntries,
    is_chosen: &dyn Fn(&TableName) -> bool,
    sinks_of: &dyn Fn(&TableName) -> Vec<TableName>,
) -> Result<StateEntries> {
    let mut chosen = StateEntries::new();
    for (key, value) in entries {
        let kept = if key.starts_with(PLAN_FINGERPRINTS) {
            let mut plan_fingerprint: PlanFingerprint = decode_state(value)?;
            plan_fingerprint.sinks.retain(|sink| is_chosen(&sink.name));
            (!plan_fingerprint.sinks.is_empty()).then(|| encode_state(&plan_fingerprint)).transpose()?
        } else if key.starts_with(RESNAPSHOTS) {
            let mut request: Request = decode_state(value)?;
            request.tables.retain(is_chosen);
            (!request.tables.is_empty()).then(|| encode_state(&request)).transpose()?
        } else if let Some(source) = key.strip_prefix(LEFT) {
            sinks_of(&TableName::from_key(source)?).iter().any(is_chosen).then(|| value.clone())
        } else {
            sink_table_of(key)?.filter(is_chosen).map(|_| value.clone())
        };
        chosen.extend(kept.map(|value| (key.clone(), value)));
    }
    Ok(chosen)
}

pub fn is_about_tables(key: &str) -> Result<bool> {
    Ok([PLAN_FINGERPRINTS, RESNAPSHOTS, LEFT].iter().any(|prefix| key.starts_with(prefix))
        || sink_table_of(key)?.is_some())
}

/// The original's name, for a staging table.
fn sink_table_of(key: &str) -> Result<Option<TableName>> {
    let key = EarlierCommit::split(key).map_or(key, |(_, pending)| pending);
    let in_scope = || Some(Scope::split(key)?.1.split_once('/')?.1);
    let table = BY_SINK_TABLE.iter().find_map(|prefix| key.strip_prefix(prefix)).or_else(in_scope);
    let name = table.map(TableName::from_key).transpose()?;
    Ok(name.filter(|name| *name != TableName::default()).map(|name| name.with_instance(0)))
}

/// The sink tables that share a source table, and so are read together.
pub struct Families(Vec<Vec<TableName>>);

impl Families {
    pub fn read(plan_fingerprints: &StateEntries) -> Result<Self> {
        let names = |bytes| {
            Ok(decode_state::<PlanFingerprint>(bytes)?.sinks.into_iter().map(|sink| sink.name).collect())
        };
        let mut families =
            plan_fingerprints.values().map(|bytes| names(bytes)).collect::<Result<Vec<Vec<_>>>>()?;
        families.retain(|family| family.len() > 1);
        Ok(Self(families))
    }

    /// These sink tables, and all that share a source table with them, or with those. Each family is given once.
    pub fn take_with(&mut self, mut sinks: BTreeSet<TableName>) -> BTreeSet<TableName> {
        while let Some(at) = self.0.iter().position(|family| family.iter().any(|sink| sinks.contains(sink))) {
            sinks.extend(self.0.swap_remove(at));
        }
        sinks
    }
}

/// Whether it's the key of pending work on a table, and not on its staging table.
pub fn is_earlier_commit_of_original(key: &str) -> bool {
    let table = EarlierCommit::split(key).and_then(|(_, pending)| Scope::split(pending)?.1.split_once('/'));
    table.is_some_and(|(_, table)| TableName::from_key(table).is_ok_and(|name| name.instance == 0))
}
