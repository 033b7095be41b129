//! A TINYINT(1) is a boolean until it turns out to hold another number, and a unique key is the table's key until it
//! turns out to hold a zero date.

use inlet_connector::WideColumns;
use inlet_core::{ErrorKind, Result, TableName};

use super::{ColumnKind, TableDefinition};
use crate::client::{Connection, quote_name, quote_table};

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

    /// Looks at a table's first rows, so that most such columns are numbers from the start: some sinks can't retype one.
    pub fn sample(&self, connection: &mut Connection, table: &TableDefinition) -> Result<()> {
        const ROWS: usize = 10_000;
        let flags: Vec<_> =
            table.columns.iter().filter(|column| column.kind == ColumnKind::TinyFlag).collect();
        if flags.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = flags.iter().map(|column| quote_name(&column.name)).collect();
        let tests: Vec<_> = names.iter().map(|name| format!("MAX({name} NOT IN (0, 1))")).collect();
        let sql = format!(
            "SELECT {} FROM (SELECT {} FROM {} LIMIT {ROWS}) AS sample",
            tests.join(", "),
            names.join(", "),
            quote_table(&table.name)
        );
        match connection.query_row(&sql) {
            Ok(row) => {
                let wide = flags.iter().enumerate().filter(|(index, _)| row.text(*index) == "1");
                wide.for_each(|(_, column)| self.note(&table.name, &column.name));
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::Transient => Err(error),
            // The copy meets the same error, or the same values.
            Err(_) => Ok(()),
        }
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

        for column in table.columns.iter_mut().filter(|_| !columns.is_empty()) {
            let is_noted =
                || columns.contains(&(self.address.clone(), table.name.clone(), column.name.to_lowercase()));
            match column.kind {
                ColumnKind::TinyFlag => column.holds_numbers |= is_noted(),
                ColumnKind::Date | ColumnKind::DateTime(_) | ColumnKind::Timestamp(_) => {
                    column.holds_zero_dates |= is_noted()
                }
                _ => {}
            }
        }
        if table.lacks_declared_key()
            && table.primary_key.iter().any(|&index| table.columns[index].holds_zero_dates)
        {
            let former = table.key_ids();
            table.primary_key.clear();
            table.choose_key(&former);
        }
    }
}
