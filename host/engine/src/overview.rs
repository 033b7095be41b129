//! What a state says of its pipeline, for the status of one that runs or is stopped.

use std::collections::BTreeMap;

use inlet_core::{
    Attention, Outline, Result, StateEntries, TableName, Trouble, decode_state, encode_state, now_millis,
};
use serde::{Deserialize, Serialize};

use crate::owner::{Owner, PipelineRecord};
use crate::plugins::saved_versions;
use crate::resnapshot::Request;
use crate::routing::Rules;
use crate::servers::states_by_server;
use crate::state::{OUT_OF_STEP, PIPELINE, RECIPES, RECOPIES, RESNAPSHOTS, STALE, Scope, StateLog, TABLES};

/// Why a sink table differs from its sources. Part of the state's format.
#[derive(Serialize, Deserialize)]
pub struct OutOfStep {
    since: i64,
    why: String,
    fix: Option<String>,
}

impl OutOfStep {
    pub fn encode(warning: &inlet_core::Error) -> Result<Vec<u8>> {
        let (why, fix) = (warning.message().to_owned(), warning.fix().map(str::to_owned));
        encode_state(&Self { since: now_millis(), why, fix })
    }
}

#[derive(Default)]
pub struct Overview {
    /// Without what only the pipeline file says.
    pub outline: Outline,
    pub source_tables: usize,
    pub sink_tables: usize,
    /// Each server's own part of the state.
    pub sources: BTreeMap<u32, StateEntries>,
    pub attention: Vec<Attention>,
}

impl Overview {
    /// `None` for a state that no run has written to.
    pub fn of(log: &StateLog) -> Result<Option<Self>> {
        let Some(record) = log.get(PIPELINE) else { return Ok(None) };
        let PipelineRecord { owner: Owner { name, sinks, .. }, checkpoint, .. } = decode_state(&record)?;
        let tables_of = |sink: &String| log.entries_under(&Scope::of_sink(sink).prefix(TABLES)).len();
        Ok(Some(Self {
            sink_tables: sinks.iter().map(tables_of).max().unwrap_or(0),
            outline: Outline { name, sinks, plugins: saved_versions(log)?, checkpoint, ..Outline::default() },
            source_tables: log.entries_under(RECIPES).len(),
            sources: states_by_server(log),
            attention: attention(log)?,
        }))
    }
}

impl Owner {
    /// Whether the state is this pipeline's, or nobody's yet.
    pub fn may_write_to(&self, log: &StateLog) -> bool {
        let is_ours = |record: PipelineRecord| record.owner.name == self.name;
        log.get(PIPELINE).is_none_or(|record| decode_state(&record).is_ok_and(is_ours))
    }
}

pub fn outline(rules: &Rules, owner: &Owner, log: &StateLog) -> Outline {
    let record = log.get(PIPELINE).and_then(|record| decode_state::<PipelineRecord>(&record).ok());
    Outline {
        name: owner.name.clone(),
        transforms: rules.transforms.len(),
        routes: rules.routes.len(),
        plugins: rules.plugins.versions(),
        sinks: owner.sinks.clone(),
        checkpoint_interval: rules.settings.checkpoint_interval,
        checkpoint: record.map_or(0, |record| record.checkpoint),
    }
}

/// In the order of their names. It costs nothing for the tables that are well.
pub fn attention(log: &StateLog) -> Result<Vec<Attention>> {
    let mut all = BTreeMap::new();
    for (key, record) in log.entries_under(OUT_OF_STEP) {
        let (table, OutOfStep { since, why, fix }) = (TableName::from_key(&key)?, decode_state(&record)?);
        let (since, reason, fix) = (Some(since), Some(why.into()), fix.map(Into::into));
        all.insert(table.clone(), Attention { table, trouble: Trouble::OutOfStep, since, reason, fix });
    }
    let keys = [STALE, RECOPIES].into_iter().flat_map(|prefix| log.entries_under(prefix).into_keys());
    let mut copied = keys.map(|key| TableName::from_key(&key)).collect::<Result<Vec<_>>>()?;
    for request in log.entries_under(RESNAPSHOTS).values() {
        copied.extend(decode_state::<Request>(request)?.tables);
    }
    for table in copied {
        let (since, reason) = all.remove(&table).map(|was| (was.since, was.reason)).unwrap_or_default();
        all.insert(
            table.clone(),
            Attention { table, trouble: Trouble::CopyingAgain, since, reason, fix: None },
        );
    }
    Ok(all.into_values().collect())
}
