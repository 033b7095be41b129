//! The two phases of a checkpoint, and finishing the second after a crash.

use std::collections::BTreeSet;

use inlet_core::{
    CommitId, CrashPoint, Error, PendingWork, Result, Sink, StateDelta, StateEntries, TableHistory,
    TableName, decode_state, encode_state,
};
use serde::{Deserialize, Serialize};

use crate::StateLog;

const PIPELINE: &str = "pipeline";
const SOURCE: &str = "source/";
/// The sink tables that a checkpoint has made or written: their names.
const TABLES: &str = "tables/";
/// For each table, the sink's steps that the stored checkpoint still owes.
const PENDING: &str = "pending/";

/// The tables that have had a commit since the sink last tidied them. The values are empty.
const UPKEEP: &str = "upkeep/";

#[derive(Serialize, Deserialize)]
struct PipelineRecord {
    name: String,
    id: String,
    /// The last checkpoint that had work for the sink.
    checkpoint: u64,
}

pub struct Checkpoints {
    log: StateLog,
    pipeline: PipelineRecord,
    /// The keys of the state's tables that the source hasn't announced, until this run's first checkpoint.
    unannounced: BTreeSet<String>,
}

impl Checkpoints {
    /// Fences out any older process, and only then finishes the last checkpoint's commits.
    pub fn recover(log: StateLog, name: &str, sink: &mut dyn Sink) -> Result<Self> {
        let pipeline = match log.get(PIPELINE).map(decode_state::<PipelineRecord>).transpose()? {
            // A run that failed before its first checkpoint has no claim.
            Some(stored) if stored.checkpoint > 0 || !log.entries_under(SOURCE).is_empty() => stored,
            _ => {
                PipelineRecord { name: name.to_owned(), id: uuid::Uuid::new_v4().to_string(), checkpoint: 0 }
            }
        };
        if pipeline.name != name {
            let problem = format!(
                "the state in {} belongs to the pipeline `{}`, not to `{name}`",
                log.describe(),
                pipeline.name
            );
            return Err(Error::fatal(problem)
                .with_fix("give this pipeline its own --state, or restore its `pipeline.name`"));
        }
        let mut checkpoints =
            Self { unannounced: log.entries_under(TABLES).into_keys().collect(), log, pipeline };
        checkpoints.store(StateDelta::new())?;
        let work = checkpoints.stored_work()?;
        checkpoints.commit(sink, &work)?;
        Ok(checkpoints)
    }

    pub fn source_state(&self) -> StateEntries {
        self.log.entries_under(SOURCE)
    }

    /// Notes that the table is still in the pipeline.
    pub fn announce(&mut self, table: &TableName) -> TableHistory {
        self.unannounced.remove(&table.key());
        self.history_of(table)
    }

    fn history_of(&self, table: &TableName) -> TableHistory {
        match (self.log.get(&key(TABLES, table)), self.log.get(&key(UPKEEP, table))) {
            (None, _) => TableHistory::Unknown,
            (_, None) => TableHistory::Written,
            _ => TableHistory::OwesUpkeep,
        }
    }

    /// Records what the sink tidied after the last checkpoint.
    pub fn finish(mut self, sink: &mut dyn Sink) -> Result<()> {
        self.append_unless_empty(tidied(sink))
    }

    /// Gives the checkpoint's number if it changed a table.
    pub fn take(&mut self, source: StateDelta, sink: &mut dyn Sink) -> Result<Option<u64>> {
        let work = sink.flush()?;
        let mut delta: StateDelta =
            source.into_iter().map(|(key, value)| (format!("{SOURCE}{key}"), value)).collect();
        delta.append(&mut tidied(sink));
        // A table that has left the pipeline is a stranger's if it comes back: it may be stale, or removed.
        for table_key in std::mem::take(&mut self.unannounced) {
            delta.extend([TABLES, UPKEEP].map(|prefix| (format!("{prefix}{table_key}"), None)));
        }
        if work.is_empty() {
            self.append_unless_empty(delta)?;
            sink.settle(&[])?;
            return Ok(None);
        }
        CrashPoint::AFTER_FLUSH.pass();
        for pending in &work {
            delta.insert(key(PENDING, &pending.table), Some(pending.steps.clone()));
            delta.insert(key(UPKEEP, &pending.table), Some(Vec::new()));
            if self.history_of(&pending.table) == TableHistory::Unknown {
                delta.insert(key(TABLES, &pending.table), Some(encode_state(&pending.table)?));
            }
        }
        self.pipeline.checkpoint += 1;
        self.store(delta)?;
        CrashPoint::AFTER_CHECKPOINT_STORED.pass();
        self.commit(sink, &work)?;
        Ok(Some(self.pipeline.checkpoint))
    }

    fn store(&mut self, mut delta: StateDelta) -> Result<()> {
        delta.insert(PIPELINE.to_owned(), Some(encode_state(&self.pipeline)?));
        self.log.append(delta)
    }

    fn append_unless_empty(&mut self, delta: StateDelta) -> Result<()> {
        if delta.is_empty() { Ok(()) } else { self.log.append(delta) }
    }

    fn stored_work(&self) -> Result<Vec<PendingWork>> {
        let restore = |(table_key, steps): (String, Vec<u8>)| {
            let table = decode_state(self.log.get(&format!("{TABLES}{table_key}")).unwrap_or_default())?;
            Ok(PendingWork { table, steps })
        };
        self.log.entries_under(PENDING).into_iter().map(restore).collect()
    }

    fn commit(&mut self, sink: &mut dyn Sink, work: &[PendingWork]) -> Result<()> {
        sink.commit(
            &CommitId { pipeline: self.pipeline.id.clone(), checkpoint: self.pipeline.checkpoint },
            work,
        )?;
        // Recorded at once, so that a later start needs no proof, which may have expired by then.
        self.append_unless_empty(work.iter().map(|pending| (key(PENDING, &pending.table), None)).collect())?;
        sink.settle(&work.iter().map(|pending| pending.table.clone()).collect::<Vec<_>>())
    }
}

fn tidied(sink: &mut dyn Sink) -> StateDelta {
    sink.take_tidied().iter().map(|table| (key(UPKEEP, table), None)).collect()
}

fn key(prefix: &str, table: &TableName) -> String {
    format!("{prefix}{}", table.key())
}
