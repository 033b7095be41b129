use crate::bindings::inlet::plugin::types;
use crate::{RowKind, ValuesBuilder};

/// What to change in a batch. Kinds and columns cover all the batch's rows, kept or not.
#[must_use]
pub struct Edit(types::Edit);

impl Edit {
    /// Changes nothing.
    pub fn new() -> Self {
        Self(types::Edit { kinds: None, columns: Vec::new(), rows: None })
    }

    pub fn set_kinds(mut self, kinds: impl IntoIterator<Item = RowKind>) -> Self {
        self.0.kinds = Some(kinds.into_iter().map(|kind| kind as u8).collect());
        self
    }

    pub fn set_column(mut self, index: usize, values: ValuesBuilder) -> Self {
        self.0.columns.push(types::ColumnEdit { index: index as u32, data: values.into() });
        self
    }

    /// Drops every other row. The indexes must ascend. Half of an update, kept alone, becomes a delete or an insert.
    pub fn keep_rows(mut self, rows: impl IntoIterator<Item = usize>) -> Self {
        self.0.rows = Some(rows.into_iter().flat_map(|row| (row as u32).to_le_bytes()).collect());
        self
    }
}

impl Default for Edit {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Edit> for types::Edit {
    fn from(edit: Edit) -> Self {
        edit.0
    }
}
