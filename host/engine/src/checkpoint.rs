//! The two phases of a checkpoint, and finishing the second after a crash.

use inlet_core::{
    CommitId, CrashPoint, Error, PendingWork, Result, Sink, StateDelta, TableName, decode_state, encode_state,
};
use serde::{Deserialize, Serialize};

use crate::state::{PENDING, PIPELINE, SOURCE, StateLog, UPKEEP, key};

/// Whose state it is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub name: String,
    /// The sink's `type`.
    pub sink: String,
}

#[derive(Serialize, Deserialize)]
struct PipelineRecord {
    #[serde(flatten)]
    owner: Owner,
    id: String,
    /// The last checkpoint that had work for the sink.
    checkpoint: u64,
}

impl Owner {
    pub(crate) fn check(&self, log: &StateLog) -> Result<()> {
        self.record_in(log).map(drop)
    }

    fn record_in(&self, log: &StateLog) -> Result<PipelineRecord> {
        let stored = match log.get(PIPELINE).map(decode_state::<PipelineRecord>).transpose()? {
            // A run that failed before its first checkpoint has no claim.
            Some(stored) if stored.checkpoint > 0 || !log.entries_under(SOURCE).is_empty() => stored,
            _ => {
                return Ok(PipelineRecord {
                    owner: self.clone(),
                    id: uuid::Uuid::new_v4().to_string(),
                    checkpoint: 0,
                });
            }
        };
        let (Owner { name, sink }, place) = (&stored.owner, log.describe());
        if *name != self.name {
            return Err(Error::fatal(format!(
                "the state in {place} belongs to the pipeline `{name}`, not to `{}`",
                self.name
            ))
            .with_fix("give this pipeline its own --state, or restore its `pipeline.name`"));
        }
        if *sink != self.sink {
            return Err(Error::definition(format!(
                "the state in {place} has fed a `{sink}` sink, so a `{}` sink would lack the rows so far",
                self.sink
            ))
            .with_fix("give each sink its own --state"));
        }
        Ok(stored)
    }
}

pub struct Checkpoints {
    pub log: StateLog,
    pipeline: PipelineRecord,
}

impl Checkpoints {
    /// Fences out any older process, and only then finishes the last checkpoint's commits.
    pub fn recover(log: StateLog, owner: &Owner, sink: &mut dyn Sink) -> Result<Self> {
        let mut checkpoints = Self { pipeline: owner.record_in(&log)?, log };
        checkpoints.store(StateDelta::new())?;
        let restore =
            |(table, steps): (String, _)| Ok(PendingWork { table: TableName::from_key(&table)?, steps });
        let work =
            checkpoints.log.entries_under(PENDING).into_iter().map(restore).collect::<Result<Vec<_>>>()?;
        checkpoints.commit(sink, &work)?;
        Ok(checkpoints)
    }

    /// Records what the sink tidied after the last checkpoint.
    pub fn finish(mut self, sink: &mut dyn Sink) -> Result<()> {
        self.append_unless_empty(tidied(sink))
    }

    /// Stores `changes` with the sink's work. Gives the checkpoint's number if it changed a table.
    pub fn take(&mut self, mut changes: StateDelta, sink: &mut dyn Sink) -> Result<Option<u64>> {
        let work = sink.flush()?;
        let mut delta = tidied(sink);
        for pending in &work {
            delta.insert(key(PENDING, &pending.table), Some(pending.steps.clone()));
            delta.insert(key(UPKEEP, &pending.table), Some(Vec::new()));
        }
        // Last, because a dropped table owes nothing.
        delta.append(&mut changes);
        if work.is_empty() {
            self.append_unless_empty(delta)?;
            sink.settle(&[])?;
            return Ok(None);
        }
        CrashPoint::AFTER_FLUSH.pass();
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
