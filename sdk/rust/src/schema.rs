use std::collections::BTreeMap;

use crate::bindings::inlet::plugin::types;
use crate::{Column, Result, Table};

const MAX_CACHED_SCHEMAS: usize = 256;

impl Table {
    /// `DATABASE.TABLE`.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn is_primary_key(&self, name: &str) -> bool {
        self.primary_key.iter().any(|&index| self.columns[index as usize].name == name)
    }

    #[cold]
    pub(crate) fn no_such_column(&self, name: &str) -> Box<dyn std::error::Error> {
        format!("{} has no column `{name}`", self.full_name()).into()
    }
}

/// A table whose columns are quick to find by name, as that's done for each row.
pub(crate) struct IndexedTable {
    pub table: Table,
    by_name: Vec<usize>,
}

impl IndexedTable {
    fn new(table: Table) -> Self {
        let mut by_name: Vec<_> = (0..table.columns.len()).collect();
        by_name.sort_unstable_by_key(|&index| sort_key(&table.columns[index].name));
        Self { table, by_name }
    }

    #[inline]
    fn find(&self, name: &str) -> Option<usize> {
        let (mut low, mut high) = (0, self.by_name.len());
        while low < high {
            let middle = (low + high) / 2;
            let index = self.by_name[middle];
            match sort_key(&self.table.columns[index].name).cmp(&sort_key(name)) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(index),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    #[inline]
    pub fn index(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| self.table.no_such_column(name))
    }
}

/// Lengths come first, since they settle most comparisons.
fn sort_key(name: &str) -> (usize, &str) {
    (name.len(), name)
}

/// A batch's two tables.
pub(crate) struct Schema {
    pub input: IndexedTable,
    pub output: IndexedTable,
    /// For each output column, the input column of the same name.
    pub sources: Vec<Option<usize>>,
    /// The output columns that are new or retyped, so the host can't carry them over.
    pub reshaped: Vec<usize>,
}

impl Schema {
    fn fetch(batch: &types::Batch) -> Self {
        let (input, output) = (IndexedTable::new(batch.table()), IndexedTable::new(batch.output()));
        let (before, after) = (&input.table.columns, &output.table.columns);
        let sources: Vec<_> = after.iter().map(|column| input.find(&column.name)).collect();
        let reshaped = (0..after.len())
            .filter(|&index| {
                sources[index].is_none_or(|source| before[source].data_type != after[index].data_type)
            })
            .collect();
        Self { input, output, sources, reshaped }
    }
}

#[derive(Default)]
pub(crate) struct SchemaCache(BTreeMap<u64, Schema>);

impl SchemaCache {
    pub fn get(&mut self, batch: &types::Batch) -> &Schema {
        let id = batch.schema_id();
        if self.0.len() >= MAX_CACHED_SCHEMAS && !self.0.contains_key(&id) {
            self.0.pop_first();
        }
        self.0.entry(id).or_insert_with(|| Schema::fetch(batch))
    }
}
