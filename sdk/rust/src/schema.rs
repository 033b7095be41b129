use std::collections::BTreeMap;

use crate::bindings::inlet::plugin::types;
use crate::name_index::NameIndex;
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

pub(crate) struct IndexedTable {
    pub table: Table,
    names: NameIndex,
}

impl IndexedTable {
    fn new(table: Table) -> Self {
        Self { names: NameIndex::new(table.columns.iter().map(|column| column.name.as_str())), table }
    }

    #[inline(always)]
    pub fn index(&self, name: &str) -> Result<usize> {
        self.names.find(name).ok_or_else(|| self.table.no_such_column(name))
    }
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
        let sources: Vec<_> = after.iter().map(|column| input.names.find(&column.name)).collect();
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
