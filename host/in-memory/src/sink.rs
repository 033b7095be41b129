//! A sink for tables with a key, with all that the engine may ask of one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use inlet_config::Report;
use inlet_connector::{
    Capabilities, Claim, CommitId, Commits, Committer, Lake, PendingWork, Publisher, ReadBack, Receipt,
    RowOwner, SchemaApplier, Sink, Stager, Staging, Survivors, TableHistory, Writer,
};
use inlet_core::json::row_to_json;
use inlet_core::{
    Alteration, ChangeBatch, Error, Result, RowKind, Table, TableName, decode_state, encode_state,
};
use inlet_state::SavedTable;
use serde_json::Value;

use crate::database::batch_of;
use crate::lake::{Change, MemoryLake, key_of};
use crate::power::Power;

pub struct MemorySink {
    lake: MemoryLake,
    power: Power,
    /// As they will be after the next commit.
    tables: BTreeMap<TableName, Table>,
    unflushed: BTreeMap<TableName, Vec<Change>>,
}

impl MemorySink {
    pub fn new(lake: MemoryLake, power: Power) -> Self {
        Self { lake, power, tables: BTreeMap::new(), unflushed: BTreeMap::new() }
    }

    pub fn capabilities() -> Capabilities {
        Capabilities { has_catalog: true, ..Capabilities::default() }
    }

    fn push(&mut self, name: &TableName, change: Change) {
        self.unflushed.entry(name.clone()).or_default().push(change);
    }

    fn reshape(&mut self, table: Table) {
        self.push(&table.name, Change::Shape(SavedTable::of(&table)));
        self.tables.insert(table.name.clone(), table);
    }
}

impl Sink for MemorySink {
    fn committer(&mut self) -> Result<Box<dyn Committer>> {
        Ok(Box::new(MemoryCommitter { lake: self.lake.clone(), power: self.power.clone() }))
    }

    fn read_back(&mut self) -> Option<&mut dyn ReadBack> {
        Some(self)
    }

    fn stager(&mut self) -> Option<&mut dyn Stager> {
        Some(self)
    }
}

impl Writer for MemorySink {
    fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        self.lake.check(&batch.table.name, false)?;
        for (index, kind) in batch.kinds.iter().enumerate() {
            let row = row_to_json(&batch.table.columns, &batch.columns, index);
            self.push(
                &batch.table.name,
                if kind.is_retraction() { Change::Delete(row) } else { Change::Put(row) },
            );
        }
        Ok(())
    }

    fn awaits_commit(&self, _: &TableName) -> bool {
        false
    }

    fn flush(&mut self) -> Result<Vec<PendingWork>> {
        let work = |(name, changes)| Ok(PendingWork { table: Some(name), steps: encode_state(&changes)? });
        std::mem::take(&mut self.unflushed).into_iter().map(work).collect()
    }
}

impl SchemaApplier for MemorySink {
    fn open_table(&mut self, wanted: &Table, history: TableHistory, _: &Report) -> Result<Option<Table>> {
        let found = self.lake.table(&wanted.name).map(|stored| Table::clone(&stored.table));
        if found.is_none() && history != TableHistory::Unknown {
            return Err(Error::fatal("the state has written the table, and it isn't there"));
        }
        Ok(found.inspect(|table| _ = self.tables.insert(table.name.clone(), table.clone())))
    }

    fn create_table(&mut self, table: &Table, _: &Report) -> Result<()> {
        self.reshape(table.clone());
        Ok(())
    }

    fn describe_table(&mut self, name: &TableName) -> Result<Table> {
        self.tables.get(name).cloned().ok_or_else(|| Error::fatal(format!("{name} isn't open")))
    }

    fn alter_table(&mut self, name: &TableName, alteration: &Alteration) -> Result<()> {
        let altered = alteration.apply_to(&self.describe_table(name)?)?;
        match alteration.clone() {
            Alteration::Drop(column) => self.push(name, Change::Move(column, None)),
            Alteration::Rename { from, to } => self.push(name, Change::Move(from, Some(to))),
            _ => {}
        }
        self.reshape(altered);
        Ok(())
    }

    fn truncate_table(&mut self, name: &TableName) -> Result<()> {
        self.push(name, Change::Clear);
        Ok(())
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.tables.remove(name);
        self.push(name, Change::Drop);
        Ok(())
    }
}

/// Only one pipeline ever writes to the lake, and nothing rolls it back, so it needs no claims or receipts.
impl ReadBack for MemorySink {
    fn lake(&self) -> Arc<dyn Lake> {
        Arc::new(self.lake.clone())
    }

    fn changed_since(&self, _: &[TableName], lasts: &[CommitId], _: i64) -> Result<Vec<TableName>> {
        let commits = &self.lake.0.lock().commits;
        Ok(commits
            .iter()
            .filter(|(_, id)| lasts.iter().all(|last| last < id))
            .map(|(name, _)| name.clone())
            .collect())
    }

    fn set_claim(&mut self, _: &TableName, _: Claim) -> Result<()> {
        Ok(())
    }

    fn row_owner(&mut self, name: &TableName) -> Result<RowOwner> {
        let has_rows = self.lake.table(name).is_some_and(|stored| !stored.rows.is_empty())
            || self.unflushed.get(name).into_iter().flatten().any(|change| matches!(change, Change::Put(_)));
        Ok(if has_rows { RowOwner::ThisPipeline } else { RowOwner::Nobody })
    }

    fn receipt(&self, _: &TableName) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn check_receipts(&mut self, _: &[Receipt]) -> Result<()> {
        Ok(())
    }
}

impl Stager for MemorySink {
    fn open_staging(&mut self, staging: &Table, is_new: bool) -> Result<()> {
        if is_new {
            self.lake.0.lock().resnapshots += 1;
            self.push(&staging.name, Change::Drop);
        }
        self.reshape(staging.clone());
        Ok(())
    }

    fn publish_staging(&mut self, staging: &Staging, publisher: &mut dyn Publisher) -> Result<()> {
        let name = staging.original();
        let committed =
            |name| self.lake.table(name).ok_or_else(|| Error::fatal(format!("{name} isn't committed")));
        let (mut old, staged) = (committed(&name)?, committed(&staging.table.name)?);
        if staging.overwrites {
            old.rows.clear();
            old.table =
                Arc::new(Table { name: name.clone(), ..Staging::without_source_column(&staged.table) });
            self.push(&name, Change::Clear);
            self.reshape(Table::clone(&old.table));
        }
        let (mut keys, old_count) = (BTreeSet::new(), old.rows.len());
        let mut changes = Vec::new();
        for mut row in staged.rows.into_values() {
            row.remove(Staging::SOURCE_COLUMN);
            let key = key_of(&old.table, &row);
            if !keys.insert(key.clone()) {
                return Err(Error::fatal(format!("two shards have a row with the key {key}")));
            }
            let was = old.rows.remove(&key);
            let kept = was.iter().flatten().filter(|(column, _)| !staging.filled_columns.contains(column));
            let kept: Vec<_> = kept
                .filter(|(column, _)| row.get(*column).is_none_or(Value::is_null))
                .map(|(column, value)| (column.clone(), value.clone()))
                .collect();
            row.extend(kept);
            changes.extend((was.as_ref() != Some(&row)).then_some((RowKind::Insert, row)));
        }
        let mut batches = vec![batch_of(&old.table, &changes, 0)?];
        if !old.rows.is_empty() && !staging.kept_rows.are_all {
            let survivors = match old.rows.len() {
                _ if keys.is_empty() => Survivors::NoRows,
                extra if extra == old_count => Survivors::OnlyNewRows,
                _ => Survivors::SomeOldRows,
            };
            let extra: Vec<_> = old.rows.into_values().map(|row| (RowKind::Insert, row)).collect();
            let judged = publisher.judge_extra_rows(batch_of(&old.table, &extra, 0)?, survivors)?;
            batches.push(judged.clone().filter(|row| judged.kinds[row] != RowKind::Insert)?);
        }
        batches.into_iter().try_for_each(|batch| publisher.observe(&batch).and_then(|()| self.write(batch)))
    }

    fn expect_overwrite(&mut self, _: &TableName, _: bool) {}
}

struct MemoryCommitter {
    lake: MemoryLake,
    power: Power,
}

impl Committer for MemoryCommitter {
    fn commit(&mut self, id: &CommitId, work: &[PendingWork]) -> Result<Commits> {
        for (name, steps) in work.iter().filter_map(|work| Some((work.table.as_ref()?, &work.steps))) {
            self.lake.check(name, true)?;
            self.power.durably(|| self.lake.commit(name, id, decode_state(steps)?))?;
        }
        Ok(Commits::default())
    }
}
