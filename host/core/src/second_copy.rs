//! A sink table's second copy: it's filled beside the table, and then the table is brought in step with it.

use std::sync::Arc;

use crate::{Table, TableName};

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

impl SecondCopy {
    pub fn original(&self) -> TableName {
        self.table.name.with_instance(0)
    }
}
