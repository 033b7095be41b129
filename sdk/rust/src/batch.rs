use std::cell::OnceCell;

use crate::bindings::inlet::plugin::types;
use crate::{Table, Values};

/// What a row says of its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum RowKind {
    /// `+I`. Copied rows are inserts too.
    Insert = 0,
    /// `-U`: the row before an update. Its `UpdateAfter` is the next row.
    UpdateBefore = 1,
    /// `+U`.
    UpdateAfter = 2,
    /// `-D`: the whole row, as it was.
    Delete = 3,
}

/// Changes to one table, in the source's order. Only what you ask for is copied in from the host.
pub struct Batch<'a> {
    host: &'a types::Batch,
    table: OnceCell<Table>,
}

impl<'a> From<&'a types::Batch> for Batch<'a> {
    fn from(host: &'a types::Batch) -> Self {
        Self { host, table: OnceCell::new() }
    }
}

impl Batch<'_> {
    /// The table, as it is after the rule's projection.
    pub fn table(&self) -> &Table {
        self.table.get_or_init(|| self.host.table())
    }

    pub fn row_count(&self) -> usize {
        self.host.row_count() as usize
    }

    pub fn kinds(&self) -> Vec<RowKind> {
        use RowKind::*;
        self.host
            .kinds()
            .into_iter()
            .map(|kind| [Insert, UpdateBefore, UpdateAfter, Delete][usize::from(kind & 3)])
            .collect()
    }

    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.table().columns.iter().position(|column| column.name == name)
    }

    /// Panics when there's no such column.
    pub fn column(&self, index: usize) -> Values {
        Values::new(self.table().columns[index].data_type, self.row_count(), self.host.column(index as u32))
    }
}
