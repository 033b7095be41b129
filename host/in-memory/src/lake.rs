//! The committed tables of the sink in memory, and the steps that change them.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_connector::{CommitId, Lake, StoredTable};
use inlet_core::{ChangeBatch, Error, Result, RowKind, Table, TableName, Within};
use inlet_state::SavedTable;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::database::{Row, batch_of};

/// One table's pending work is a list of these.
#[derive(Serialize, Deserialize)]
pub enum Change {
    /// It makes the table, if need be.
    Shape(SavedTable),
    /// Renames a column in every row, or drops it.
    Move(String, Option<String>),
    Put(Row),
    Delete(Row),
    Clear,
    Drop,
}

#[derive(Clone)]
pub struct LakeTable {
    pub table: Arc<Table>,
    /// By their keys.
    pub rows: BTreeMap<String, Row>,
    /// How many rows have been put or deleted.
    pub writes: usize,
}

#[derive(Clone, Default)]
pub struct MemoryLake(pub(crate) Arc<Mutex<Warehouse>>);

#[derive(Default)]
pub struct Warehouse {
    pub tables: BTreeMap<TableName, LakeTable>,
    /// Each table's last. It outlasts a drop.
    pub commits: BTreeMap<TableName, CommitId>,
    /// Their writes fail, or with `true` their commits.
    pub broken: BTreeMap<TableName, bool>,
    pub resnapshots: usize,
}

impl MemoryLake {
    pub fn table(&self, name: &TableName) -> Option<LakeTable> {
        self.0.lock().tables.get(name).cloned()
    }

    /// With any staging tables.
    pub fn names(&self) -> Vec<TableName> {
        self.0.lock().tables.keys().cloned().collect()
    }

    /// How many have begun.
    pub fn resnapshots(&self) -> usize {
        self.0.lock().resnapshots
    }

    /// Until it's mended, the table's writes fail, or else its commits.
    pub fn break_table(&self, name: &TableName, at_commit: bool) {
        self.0.lock().broken.insert(name.clone(), at_commit);
    }

    pub fn mend_tables(&self) {
        self.0.lock().broken.clear();
    }

    pub(crate) fn check(&self, name: &TableName, is_commit: bool) -> Result<()> {
        let is_broken = self.0.lock().broken.get(name) == Some(&is_commit);
        if is_broken { Err(Error::fatal("it's broken")).within_sink_table(name) } else { Ok(()) }
    }

    /// Does nothing if it's been done.
    pub(crate) fn commit(&self, name: &TableName, id: &CommitId, changes: Vec<Change>) -> Result<()> {
        let warehouse = &mut *self.0.lock();
        if warehouse.commits.get(name).is_some_and(|last| last >= id) {
            return Ok(());
        }
        warehouse.commits.insert(name.clone(), id.clone());
        for change in changes {
            match (change, warehouse.tables.get_mut(name)) {
                (Change::Drop, _) => _ = warehouse.tables.remove(name),
                (Change::Shape(shape), Some(stored)) => stored.table = Arc::new(shape.restore()?),
                (Change::Shape(shape), None) => {
                    let table =
                        LakeTable { table: Arc::new(shape.restore()?), rows: BTreeMap::new(), writes: 0 };
                    warehouse.tables.insert(name.clone(), table);
                }
                (_, None) => return Err(Error::fatal(format!("{name} has a change, and no schema"))),
                (Change::Move(from, to), Some(stored)) => {
                    for row in stored.rows.values_mut() {
                        let value = row.remove(&from);
                        row.extend(to.clone().zip(value));
                    }
                }
                (Change::Put(row), Some(stored)) => {
                    stored.rows.insert(key_of(&stored.table, &row), row);
                    stored.writes += 1;
                }
                (Change::Delete(row), Some(stored)) => {
                    stored.rows.remove(&key_of(&stored.table, &row));
                    stored.writes += 1;
                }
                (Change::Clear, Some(stored)) => stored.rows.clear(),
            }
        }
        Ok(())
    }
}

pub fn key_of(table: &Table, row: &Row) -> String {
    let values = table.column_names(&table.primary_key).into_iter().map(|name| row.get(&name).cloned());
    Value::from_iter(values).to_string()
}

impl Lake for MemoryLake {
    fn open(&self, name: &TableName) -> Result<Option<Box<dyn StoredTable>>> {
        Ok(self.table(name).map(|table| Box::new(table) as _))
    }
}

impl StoredTable for LakeTable {
    fn table(&self) -> &Arc<Table> {
        &self.table
    }

    fn why_unlike_sources(&self) -> Option<&'static str> {
        None
    }

    fn ignores_deletes(&self) -> bool {
        false
    }

    fn count_rows(&self) -> Result<u64> {
        Ok(self.rows.len() as u64)
    }

    fn each_batch(&self, take: &mut dyn FnMut(ChangeBatch) -> Result<()>) -> Result<()> {
        let rows: Vec<_> = self.rows.values().map(|row| (RowKind::Insert, row.clone())).collect();
        take(batch_of(&self.table, &rows, 0)?)
    }
}
