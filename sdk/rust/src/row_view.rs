use crate::{Batch, Column, Result, RowKind, Table, Value};

/// One row of a batch, to read.
#[derive(Clone, Copy)]
pub struct RowView<'a> {
    batch: &'a Batch<'a>,
    index: usize,
}

impl<'a> RowView<'a> {
    pub(crate) fn new(batch: &'a Batch<'a>, index: usize) -> Self {
        Self { batch, index }
    }

    pub fn table(self) -> &'a Table {
        self.batch.table()
    }

    /// Its place in the batch.
    pub fn index(self) -> usize {
        self.index
    }

    pub fn kind(self) -> RowKind {
        self.batch.kinds()[self.index]
    }

    /// Milliseconds since 1970; `None` for a copied row.
    pub fn commit_time(self) -> Option<i64> {
        Some(self.batch.commit_times()[self.index]).filter(|&millis| millis != 0)
    }

    #[inline(always)]
    pub fn get(self, column: &str) -> Result<Value<'a>> {
        Ok(self.batch.column(column)?.get(self.index))
    }

    /// By the column's index. Panics when there's none.
    #[inline(always)]
    pub fn at(self, column: usize) -> Value<'a> {
        self.batch.column_at(column).get(self.index)
    }

    /// Each column with its value, in the table's order.
    pub fn values(self) -> impl ExactSizeIterator<Item = (&'a Column, Value<'a>)> {
        self.table().columns.iter().enumerate().map(move |(index, column)| (column, self.at(index)))
    }

    /// An update's other image; `None` for an insert or a delete.
    pub fn other(self) -> Option<Self> {
        match self.kind() {
            RowKind::UpdateBefore => Some(Self { index: self.index + 1, ..self }),
            RowKind::UpdateAfter => Some(Self { index: self.index - 1, ..self }),
            RowKind::Insert | RowKind::Delete => None,
        }
    }
}
