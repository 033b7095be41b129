//! A resnapshot fills a staging table beside a sink's table, and then brings that table in step with it.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Column, DataType, Result, Table, TableName, cell_text};

/// What a sink needs to know to publish a staging table.
#[derive(Debug, Clone)]
pub struct Staging {
    /// As the pipeline's rows are. Its name is the table's, with an instance of its own.
    pub table: Arc<Table>,
    /// It replaces all the table's rows. Otherwise only differences are written.
    pub overwrites: bool,
    /// A changed row is written as an update, and otherwise as a delete and an insert.
    pub writes_updates: bool,
    /// The publisher wants each changed row as it was, too.
    pub reports_old_rows: bool,
    /// The publisher wants to hear of the rows that go, even in an overwrite.
    pub reports_extra_rows: bool,
    pub kept_rows: KeptRows,
    /// Their values say when or how a row was written, so a difference in them is none.
    pub volatile_columns: Vec<String>,
    /// The columns that every source fills. In any other, a row keeps its old value unless it gets a new one.
    pub filled_columns: Vec<String>,
}

/// Which of the rows that no source has are meant to stay.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct KeptRows {
    pub marker: Option<Marker>,
    /// Any row may be meant to, whether or not it's marked.
    pub are_all: bool,
}

/// A row is soft-deleted when this column has one of these texts. A delete gives it the first.
#[derive(Debug, Clone, PartialEq)]
pub struct Marker {
    pub column: String,
    pub values: Vec<String>,
}

/// What the sources still have, which may betray a TRUNCATE that the stream didn't show.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Survivors {
    /// They're empty.
    NoRows,
    /// They have none of the table's keys.
    OnlyNewRows,
    SomeOldRows,
}

/// A sink's part in a resnapshot.
pub trait Stager {
    /// Opens, or with `is_new` makes, a staging table that no reader sees, for a resnapshot of an open one. From then
    /// on it's written, committed and dropped like any other.
    fn open_staging(&mut self, staging: &Table, is_new: bool) -> Result<()>;

    /// Writes what brings the original in step with its staging table. Both are committed, and a checkpoint follows.
    fn publish_staging(&mut self, staging: &Staging, publisher: &mut dyn Publisher) -> Result<()>;

    /// Says whether a resnapshot is to replace all the table's files, so that damage to those mustn't stop it.
    fn expect_overwrite(&mut self, name: &TableName, is_expected: bool);
}

/// The engine's part in publishing a staging table.
pub trait Publisher {
    /// Takes rows that no source has, and that aren't kept. It gives them back in order: as a delete to remove
    /// one, as an update to replace it, and as an insert to leave it alone.
    fn judge_extra_rows(&mut self, rows: ChangeBatch, survivors: Survivors) -> Result<ChangeBatch>;

    /// Hears each part of the difference that's written.
    fn observe(&mut self, changes: &ChangeBatch) -> Result<()>;
}

impl KeptRows {
    pub fn are_none(&self) -> bool {
        self.marker.is_none() && !self.are_all
    }

    /// For each row, whether it's soft-deleted. `None` when no column marks them.
    pub fn marks(&self, batch: &ChangeBatch) -> Option<Vec<bool>> {
        let Marker { column, values: marks } = self.marker.as_ref()?;
        let index = batch.table.column_index(column)?;
        let (values, data_type) = (&batch.columns[index], batch.table.columns[index].data_type);
        let is_marked = |row| cell_text(values, data_type, row).is_some_and(|text| marks.contains(&text));
        Some((0..batch.len()).map(is_marked).collect())
    }
}

impl Staging {
    /// A merged table's staging table has this in its key, so that two shards' rows with one key both stay.
    pub const SOURCE_COLUMN: &str = "__inlet_source";

    pub fn original(&self) -> TableName {
        self.table.name.plain()
    }

    pub fn with_source_column(mut table: Table) -> Table {
        let id = table.columns.iter().map(|column| column.id + 1).max().unwrap_or(0);
        table.primary_key.push(table.columns.len());
        table.columns.push(Column::new(id, Self::SOURCE_COLUMN, DataType::STRING, false));
        table
    }

    pub fn has_source_column(table: &Table) -> bool {
        table.columns.last().is_some_and(|column| column.name == Self::SOURCE_COLUMN)
    }

    pub fn without_source_column(table: &Table) -> Table {
        let mut table = table.clone();
        if Self::has_source_column(&table) {
            table.columns.pop();
            table.primary_key.pop();
        }
        table
    }
}
