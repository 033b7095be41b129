use crate::bindings::inlet::plugin::types;
use crate::{Batch, ColumnData, Result, RowKind, ValuesBuilder};

/// What to change in a batch. Kinds and columns have an entry for each row that `keep_rows` leaves.
#[must_use]
pub struct Edit(types::Edit);

impl Edit {
    /// Changes nothing.
    pub fn new() -> Self {
        Self(types::Edit { rows: None, kinds: None, columns: Vec::new() })
    }

    /// For each output row, its input row, in ascending order. A transform may repeat a row. Half of an update,
    /// kept alone, becomes a delete or an insert.
    pub fn keep_rows(mut self, rows: impl IntoIterator<Item = usize>) -> Self {
        let rows: Vec<_> = rows.into_iter().map(|row| (row as u32).to_le_bytes()).collect();
        self.0.rows = Some(rows.into_flattened());
        self
    }

    pub fn set_kinds(mut self, kinds: impl IntoIterator<Item = RowKind>) -> Self {
        self.0.kinds = Some(kinds.into_iter().map(|kind| kind as u8).collect());
        self
    }

    pub fn set_column(self, values: ValuesBuilder) -> Self {
        self.set_buffers(values.index, values.into())
    }

    /// Sets the output's column at this index from raw buffers, laid out as the WIT says.
    pub fn set_buffers(mut self, index: usize, data: ColumnData) -> Self {
        self.0.columns.push(types::ColumnEdit { index: index as u32, data });
        self
    }

    /// Fills the new and retyped columns that weren't set.
    pub(crate) fn finish(mut self, batch: &Batch) -> Result<types::Edit> {
        for &index in &batch.schema.reshaped {
            if self.0.columns.iter().any(|column| column.index as usize == index) {
                continue;
            }
            let mut builder = batch.builder_at(index);
            match &self.0.rows {
                Some(rows) => {
                    let rows = rows.as_chunks().0.iter().map(|&row| u32::from_le_bytes(row) as usize);
                    batch.carry_over(&mut builder, rows)?
                }
                None => batch.carry_over(&mut builder, 0..batch.row_count())?,
            }
            self = self.set_column(builder);
        }
        Ok(self.0)
    }
}

impl Default for Edit {
    fn default() -> Self {
        Self::new()
    }
}
