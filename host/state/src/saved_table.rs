//! A table as the state keeps it.

use inlet_core::{Column, Result, Table, TableName};
use serde::{Deserialize, Serialize};

#[derive(PartialEq, Serialize, Deserialize)]
pub struct SavedTable {
    name: TableName,
    columns: Vec<SavedColumn>,
    primary_key: Vec<usize>,
    partition_keys: Vec<usize>,
    comment: Option<String>,
}

/// Its name, its type's name, whether it may be NULL, and its comment.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct SavedColumn(String, String, bool, Option<String>);

impl SavedTable {
    /// Without its options, which may hold secrets.
    pub fn of(table: &Table) -> Self {
        let Table { name, columns, primary_key, partition_keys, comment, .. } = table.clone();
        Self {
            name,
            columns: columns.into_iter().map(SavedColumn::of).collect(),
            primary_key,
            partition_keys,
            comment,
        }
    }

    pub fn restore(self) -> Result<Table> {
        let Self { name, columns, primary_key, partition_keys, comment } = self;
        let columns = (0..).zip(columns).map(|(id, column)| column.restore(id)).collect::<Result<_>>()?;
        Ok(Table { partition_keys, comment, ..Table::new(name, columns, primary_key) })
    }
}

impl SavedColumn {
    pub fn of(Column { name, data_type, nullable, comment, .. }: Column) -> Self {
        Self(name, data_type.flink_name(), nullable, comment)
    }

    pub fn restore(self, id: u32) -> Result<Column> {
        Ok(Column { id, name: self.0, data_type: self.1.parse()?, nullable: self.2, comment: self.3 })
    }
}
