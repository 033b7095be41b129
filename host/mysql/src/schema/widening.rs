//! A TINYINT(1) is a boolean until it turns out to hold another number.

use inlet_core::{TableName, WideColumns};

use super::{ColumnKind, TableDefinition};

/// One server's share of the columns that have.
#[derive(Clone, Default)]
pub struct Widening {
    pub address: String,
    pub columns: WideColumns,
    /// It reads on, to find them all in one pass. Its rows are of no use then.
    pub only_notes: bool,
}

impl Widening {
    pub fn note(&self, table: &TableName, column: &str) {
        self.columns.lock().insert((self.address.clone(), table.clone(), column.to_lowercase()));
    }

    pub fn tables(&self) -> Vec<TableName> {
        let columns = self.columns.lock();
        columns
            .iter()
            .filter(|(address, ..)| *address == self.address)
            .map(|(_, table, _)| table.clone())
            .collect()
    }

    pub fn apply_to(&self, table: &mut TableDefinition) {
        let columns = self.columns.lock();
        for column in table
            .columns
            .iter_mut()
            .filter(|column| column.kind == ColumnKind::TinyFlag && !columns.is_empty())
        {
            column.holds_numbers |=
                columns.contains(&(self.address.clone(), table.name.clone(), column.name.to_lowercase()));
        }
    }
}
