//! The two phases of a checkpoint, and finishing the second after a crash.

use std::collections::{BTreeMap, BTreeSet};

use inlet_connector::{CommitId, PendingWork, Sink};
use inlet_core::{CrashPoint, Error, Result, StateDelta, TableName, encode_state};

use crate::outputs::Outputs;
use crate::owner::{Owner, PipelineRecord};
use crate::sink_tables::SinkTables;
use crate::state::{
    EARLIER_COMMITS, EarlierCommit, MAINTENANCE, PENDING, PIPELINE, RECEIPTS, Scope, StateLog,
};
use crate::sync::{Initiator, Reason, Request, Urgency};

/// Their work is held unpacked while it's done.
const TABLES_IN_A_CALL: usize = 2048;

pub struct Checkpoints<'a> {
    pub log: &'a mut StateLog,
    pipeline: PipelineRecord,
    /// The resnapshots that commits have asked for. They're stored, and the router has yet to hear of them.
    pub requests: Vec<Request>,
}

impl<'a> Checkpoints<'a> {
    /// Fences out any older process, and only then finishes the last checkpoint's commits.
    pub fn recover(log: &'a mut StateLog, owner: &Owner, outputs: &mut Outputs) -> Result<Self> {
        let mut checkpoints = Self { pipeline: owner.record_in(log)?, log, requests: Vec::new() };
        checkpoints.store(StateDelta::new())?;
        outputs.0.iter_mut().try_for_each(|output| checkpoints.finish_earlier_commits(output))?;
        for output in &mut outputs.0 {
            let owed = checkpoints.log.entries_under(&output.scope.prefix(PENDING)).into_keys();
            let tables = owed.map(|table| TableName::from_key(&table)).collect::<Result<Vec<_>>>()?;
            checkpoints.commit(output, &tables)?;
        }
        // The router starts from the state.
        checkpoints.requests.clear();
        Ok(checkpoints)
    }

    /// Records what has happened since the last checkpoint, such as the sinks' maintenance.
    pub fn finish(mut self, outputs: &mut Outputs, mut delta: StateDelta) -> Result<()> {
        for output in &mut outputs.0 {
            delta.append(&mut maintained(output));
            delta.append(&mut output.take_unsaved_counts()?);
        }
        self.append_unless_empty(delta)
    }

    /// After a run that commits once, so that the next starts afresh.
    pub fn forget(mut self) -> Result<()> {
        self.append_unless_empty(self.log.keys().map(|key| (key.clone(), None)).collect())
    }

    /// Stores `changes` with the sinks' work. Gives the checkpoint's number if it changed a table.
    pub fn take(
        &mut self,
        mut changes: StateDelta,
        works: Vec<Vec<PendingWork>>,
        outputs: &mut Outputs,
    ) -> Result<Option<u64>> {
        let (mut delta, mut tables) = (StateDelta::new(), Vec::new());
        for (output, work) in outputs.0.iter_mut().zip(works) {
            delta.append(&mut maintained(output));
            tables.push(work.iter().map(|pending| pending.table.clone()).collect::<Vec<_>>());
            for PendingWork { table, steps } in work {
                delta.insert(output.scope.key(PENDING, &table), Some(steps));
                if table != TableName::default() {
                    delta.insert(output.scope.key(MAINTENANCE, &table), Some(Vec::new()));
                }
            }
        }
        // Last, because a dropped table owes nothing.
        delta.append(&mut changes);
        if tables.iter().all(Vec::is_empty) {
            self.append_unless_empty(delta)?;
            return outputs.0.iter_mut().try_for_each(|output| output.sink.settle(&[])).map(|()| None);
        }
        CrashPoint::AFTER_FLUSH.pass();
        self.pipeline.checkpoint += 1;
        self.store(delta)?;
        CrashPoint::AFTER_CHECKPOINT_STORED.pass();
        outputs.0.iter_mut().zip(tables).try_for_each(|(output, tables)| self.commit(output, &tables))?;
        Ok(Some(self.pipeline.checkpoint))
    }

    fn store(&mut self, mut delta: StateDelta) -> Result<()> {
        delta.insert(PIPELINE.to_owned(), Some(encode_state(&self.pipeline)?));
        self.log.append(delta)
    }

    fn append_unless_empty(&mut self, delta: StateDelta) -> Result<()> {
        if delta.is_empty() { Ok(()) } else { self.log.append(delta) }
    }

    fn finish_earlier_commits(&mut self, SinkTables { sink, scope, .. }: &mut SinkTables) -> Result<()> {
        let mut owed: BTreeMap<_, (Vec<_>, StateDelta)> = BTreeMap::new();
        for (key, steps) in self.log.entries_under(EARLIER_COMMITS) {
            let key = format!("{EARLIER_COMMITS}{key}");
            let Some((id, pending)) = EarlierCommit::split(&key) else { continue };
            let Some(table) = pending.strip_prefix(&scope.prefix(PENDING)) else { continue };
            let (work, done) = owed.entry((id.checkpoint, id.pipeline)).or_default();
            work.push(PendingWork { table: TableName::from_key(table)?, steps });
            done.insert(key, None);
        }
        for ((checkpoint, pipeline), (work, mut done)) in owed {
            sink.commit(&CommitId { pipeline, checkpoint }, &work)?;
            done.append(&mut receipts(&**sink, scope, work.iter().map(|work| &work.table))?);
            done.extend(self.request_for_unmatched(&mut **sink)?);
            self.log.append(done)?;
        }
        Ok(())
    }

    /// Gives the entry that stores it.
    fn request_for_unmatched(&mut self, sink: &mut dyn Sink) -> Result<Option<(String, Option<Vec<u8>>)>> {
        let tables = BTreeSet::from_iter(sink.take_unmatched());
        if tables.is_empty() {
            return Ok(None);
        }
        let why = "it has no primary key, and no row with the values that an update or a delete was about";
        tables.iter().for_each(|name| tracing::info!(kind = "table", table = %name, "{name}: {why}"));
        let reason = Reason { deletes: true, ..Reason::new(why, Initiator::Backfill, Urgency::Recurring) };
        let request = Request::new(tables, reason);
        let entry = request.entry()?;
        self.requests.push(request);
        Ok(Some(entry))
    }

    /// Does the stored work of these tables.
    fn commit(
        &mut self,
        SinkTables { sink, scope, .. }: &mut SinkTables,
        tables: &[TableName],
    ) -> Result<()> {
        let stored = |table: &TableName| {
            let steps = self.log.get(&scope.key(PENDING, table));
            let steps =
                steps.ok_or_else(|| Error::fatal(format!("the state has no pending work for {table}")))?;
            Ok(PendingWork { table: table.clone(), steps })
        };
        // A sink hears of a recovery even if it has no work.
        for tables in tables.chunks(TABLES_IN_A_CALL).chain(tables.is_empty().then_some(tables)) {
            sink.commit(&self.pipeline.commit_id(), &tables.iter().map(stored).collect::<Result<Vec<_>>>()?)?;
        }
        CrashPoint::AFTER_COMMITS.pass();
        // Recorded at once, so that a later start needs no proof, which may have expired by then.
        let mut done = receipts(&**sink, scope, tables.iter())?;
        done.extend(tables.iter().map(|table| (scope.key(PENDING, table), None)));
        done.extend(self.request_for_unmatched(&mut **sink)?);
        self.append_unless_empty(done)?;
        CrashPoint::AFTER_COMMITS_RECORDED.pass();
        sink.settle(tables)
    }
}

/// A table without a new one keeps the receipt that it has, since its steps may only have altered it.
fn receipts<'a>(
    sink: &dyn Sink,
    scope: &Scope,
    tables: impl Iterator<Item = &'a TableName>,
) -> Result<StateDelta> {
    let entry = |table| {
        Some(sink.receipt(table).transpose()?.map(|receipt| (scope.key(RECEIPTS, table), Some(receipt))))
    };
    tables.filter_map(entry).collect()
}

fn maintained(SinkTables { sink, scope, .. }: &mut SinkTables) -> StateDelta {
    sink.take_maintained().iter().map(|table| (scope.key(MAINTENANCE, table), None)).collect()
}
