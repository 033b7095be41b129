//! A sink table's second copy: it's filled beside the table, and then the table is brought in step with it.

use std::sync::Arc;

use crate::{ChangeBatch, Table, TableName, cell_text};

#[derive(Debug, Clone)]
pub struct SecondCopy {
    /// As the pipeline's rows are. Its name is the table's, with an instance of its own.
    pub table: Arc<Table>,
    /// It replaces all the table's rows. Otherwise only differences are written.
    pub overwrites: bool,
    pub need: Need,
    pub soft_deletes: SoftDeletes,
    /// Their values say when or how a row was written, so a difference in them is none.
    pub volatile_columns: Vec<String>,
}

/// What it means when a sink can't take a second copy.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// A warning.
    #[default]
    Optional,
    /// The run stops.
    Required,
    /// Likewise. Nobody has asked for its overwrite, so that's only for a table that the pipeline made.
    Unasked,
}

/// Which of the rows that no source has are meant to stay.
#[derive(Debug, Clone, PartialEq)]
pub enum SoftDeletes {
    None,
    /// Those with one of these texts in this column.
    Marked {
        column: String,
        values: Vec<String>,
    },
    /// Any may be, because no column tells.
    Unmarked,
}

impl SoftDeletes {
    /// For each row, whether it's marked so. `None` when no column marks them.
    pub fn marks(&self, batch: &ChangeBatch) -> Option<Vec<bool>> {
        let Self::Marked { column, values: marks } = self else { return None };
        let index = batch.table.column_index(column)?;
        let (values, data_type) = (&batch.columns[index], batch.table.columns[index].data_type);
        let is_marked = |row| cell_text(values, data_type, row).is_some_and(|text| marks.contains(&text));
        Some((0..batch.len()).map(is_marked).collect())
    }
}

impl SecondCopy {
    pub fn original(&self) -> TableName {
        self.table.name.with_instance(0)
    }
}
