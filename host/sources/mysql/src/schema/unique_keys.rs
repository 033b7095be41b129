//! A table without a primary key is keyed by a unique key of NOT NULL columns, as it is in InnoDB.

use serde::{Deserialize, Serialize};

use super::{ColumnKind, TableDefinition};

/// Part of the state's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UniqueKey {
    pub name: String,
    /// The server has named it after its first column, and added a number if another index had that name.
    pub may_be_numbered: bool,
    pub columns: Vec<String>,
}

impl UniqueKey {
    /// `columns` mustn't be empty.
    pub fn new(name: Option<&str>, columns: Vec<String>) -> Self {
        Self { name: name.unwrap_or(&columns[0]).to_owned(), may_be_numbered: name.is_none(), columns }
    }

    pub fn may_be_called(&self, name: &str) -> bool {
        let is_own = |name: &str| name.to_lowercase() == self.name.to_lowercase();
        let is_numbered = |(stem, number): (&str, &str)| is_own(stem) && number.parse::<u8>().is_ok();
        is_own(name) || self.may_be_numbered && name.rsplit_once('_').is_some_and(is_numbered)
    }
}

impl TableDefinition {
    /// Whether its `primary_key`, if any, is one of its unique keys.
    pub fn lacks_declared_key(&self) -> bool {
        self.primary_key.is_empty() || !self.unique_keys.is_empty()
    }

    /// Call it while `primary_key` is the declared one. It stays with `former`, as column ids, if that's still unique,
    /// since another key means another copy.
    pub fn choose_key(&mut self, former: &[u32]) {
        if !self.primary_key.is_empty() {
            return self.unique_keys.clear();
        }
        // MariaDB keeps a hash of such a value, so the copy couldn't read in its order.
        let is_fit = |index: &usize| {
            let column = &self.columns[*index];
            !column.nullable
                && !column.is_generated
                && !column.holds_zero_dates
                && !matches!(column.kind, ColumnKind::Text | ColumnKind::Blob)
        };
        let indexes =
            |key: &UniqueKey| key.columns.iter().map(|name| self.find_column(name).filter(is_fit)).collect();
        let keys: Vec<Vec<usize>> = self.unique_keys.iter().filter_map(indexes).collect();
        let is_former = |key: &&Vec<usize>| key.iter().map(|&index| &self.columns[index].id).eq(former);
        self.primary_key = keys.iter().find(is_former).or(keys.first()).cloned().unwrap_or_default();
    }
}
