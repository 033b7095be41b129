//! What a state says of its pipeline, for the status of one that runs or is stopped.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_core::{
    Attention, Outline, Progress, Result, Shard, StateEntries, TableName, Trouble, decode_state,
    encode_state, now_millis,
};
use serde::{Deserialize, Serialize};

use crate::evolution::TableRecord;
use crate::lanes::records::{Lane, Records, Waiting, advice, waiting_tables};
use crate::owner::{Owner, PipelineRecord};
use crate::plugins::saved_versions;
use crate::resnapshot::Request;
use crate::routing::Rules;
use crate::servers::states_by_server;
use crate::state::{
    OUT_OF_STEP, PIPELINE, RECIPES, RECOPIES, RESNAPSHOTS, STALE, Scope, StateLog, TABLES,
    is_unfinished_commit,
};

/// Why a sink table differs from its sources. Part of the state's format.
#[derive(Serialize, Deserialize)]
pub struct OutOfStep {
    since: i64,
    why: String,
    fix: Option<String>,
}

impl OutOfStep {
    pub fn encode(warning: &inlet_core::Error) -> Result<Vec<u8>> {
        let warning = warning.clone().without_variables();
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

/// Tells the status of a run that's about to start.
pub fn begin_run(progress: &Progress, rules: &Rules, owner: &Owner, log: &StateLog) -> Result<()> {
    let record = log.get(PIPELINE).and_then(|record| decode_state::<PipelineRecord>(&record).ok());
    progress.begin_run(Outline {
        name: owner.name.clone(),
        shard: Some(rules.shard).filter(|shard| *shard != Shard::WHOLE),
        transforms: rules.transforms.len(),
        routes: rules.routes.len(),
        plugins: rules.plugins.versions(),
        sinks: owner.sinks.clone(),
        checkpoint_interval: rules.settings.checkpoint_interval,
        checkpoint: record.map_or(0, |record| record.checkpoint),
    });
    *progress.attention.lock() = attention(log)?.into();
    // No reader will announce these.
    let routing = rules.routing();
    for source in Records::read(log)?.paused.into_values().flat_map(|pause| pause.sources) {
        progress.source_tables.list(source.clone(), &routing.sinks_or_itself(&source));
    }
    Ok(())
}

/// In the order of their names. It costs nothing for the tables that are well.
pub fn attention(log: &StateLog) -> Result<Vec<Attention>> {
    let mut all = BTreeMap::new();
    for (key, record) in log.entries_under(OUT_OF_STEP) {
        let (table, OutOfStep { since, why, fix }) = (TableName::from_key(&key)?, decode_state(&record)?);
        if has_left(log, &table)? {
            continue;
        }
        let (since, reason, fix) = (Some(since), Some(why.into()), fix.map(Into::into));
        all.insert(
            table.clone(),
            Attention { table, trouble: Trouble::OutOfStep, since, position_time: None, reason, fix },
        );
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
            Attention {
                table,
                trouble: Trouble::CopyingAgain,
                since,
                position_time: None,
                reason,
                fix: None,
            },
        );
    }
    for Waiting { tables, since, position_time, error, fix, is_catching_up } in waiting_tables(log)? {
        let reason = Arc::<str>::from(error);
        let trouble = if is_catching_up { Trouble::CatchingUp } else { Trouble::Paused };
        for table in tables {
            let fix = (!is_catching_up).then(|| advice(&table, fix.as_deref()).into());
            let (since, reason) = (Some(since), Some(reason.clone()));
            all.insert(
                table.clone(),
                Attention { table, trouble, since, position_time: Some(position_time), reason, fix },
            );
        }
    }
    Ok(all.into_values().collect())
}

/// Its record stays, for it's still out of step if it returns.
fn has_left(log: &StateLog, table: &TableName) -> Result<bool> {
    let pipeline = log.get(PIPELINE).map(|record| decode_state::<PipelineRecord>(&record)).transpose()?;
    let sink = pipeline.and_then(|pipeline| pipeline.owner.sinks.into_iter().next());
    let record = sink.and_then(|sink| log.get(&Scope::of_sink(&sink).key(TABLES, table)));
    Ok(record.map(|record| decode_state::<TableRecord>(&record)).transpose()?.is_some_and(|it| it.has_left))
}

/// Why the sinks may lack changes from before the main position.
pub fn shortfalls(log: &StateLog) -> Result<Vec<String>> {
    let mut all = Vec::new();
    if log.keys().any(|key| is_unfinished_commit(key)) {
        all.push("its last checkpoint isn't known to be committed: run it once more, and stop it".to_owned());
    }
    if Records::read(log)?.lanes.values().any(|lane| matches!(lane, Lane::Inherited(_))) {
        all.push("the tables of the former shards aren't at one position yet".to_owned());
    }
    for Attention { table, trouble, .. } in attention(log)? {
        match trouble {
            Trouble::Paused | Trouble::CatchingUp => {
                all.push(format!("{table} was paused, and is at an earlier position"))
            }
            Trouble::CopyingAgain => all.push(format!("{table} is being copied again")),
            Trouble::OutOfStep => {}
        }
    }
    Ok(all)
}
