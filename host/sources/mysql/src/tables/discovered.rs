//! Selected tables whose creation the stream hasn't seen.
//!
//! The catalog shows a table as it is now, and the stream may be behind. So a description is used only once
//! the stream has reached the moment that it was made, with no change to the table on the way.

use std::collections::{BTreeMap, BTreeSet};

use inlet_core::{Diagnostic, TableName};

use super::lower_case;
use crate::binlog::position::Mark;
use crate::schema::catalog::FoundTable;

#[derive(Default)]
pub struct DiscoveredTables {
    names: BTreeSet<TableName>,
    /// `None` for a table that the catalog doesn't show.
    described: BTreeMap<TableName, Option<FoundTable>>,
    /// The binlog's end after the last description.
    described_at: Mark,
    /// Those that the catalog didn't show.
    ignored: BTreeSet<TableName>,
    /// The described and the ignored, by their names in lower case.
    spellings: BTreeMap<TableName, BTreeSet<TableName>>,
}

impl DiscoveredTables {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn contains(&self, name: &TableName) -> bool {
        self.names.contains(name)
    }

    pub fn add(&mut self, name: &TableName) {
        if !self.ignored.contains(name) {
            self.names.insert(name.clone());
        }
    }

    pub fn remove(&mut self, name: &TableName) {
        self.names.remove(name);
        self.described.remove(name);
    }

    /// The name may be in any letter case.
    pub fn note_change(&mut self, written: &TableName) {
        for name in self.spellings.get(&lower_case(written)).into_iter().flatten() {
            self.described.remove(name);
            self.ignored.remove(name);
        }
    }

    pub fn forget_descriptions(&mut self) {
        self.described.clear();
    }

    pub fn undescribed(&self) -> Vec<TableName> {
        match self.names.len() == self.described.len() {
            true => Vec::new(),
            false => self.names.iter().filter(|name| !self.described.contains_key(name)).cloned().collect(),
        }
    }

    pub fn describe(&mut self, asked: Vec<TableName>, found: Vec<FoundTable>, head: Mark) {
        asked
            .iter()
            .for_each(|name| _ = self.spellings.entry(lower_case(name)).or_default().insert(name.clone()));
        self.described.extend(asked.into_iter().map(|name| (name, None)));
        self.described.extend(found.into_iter().map(|table| (table.definition.name.clone(), Some(table))));
        self.described_at = head;
    }

    /// For rows that can't wait.
    pub fn take_early(&mut self, name: &TableName) -> Option<(FoundTable, Mark)> {
        Some((self.described.remove(name)??, self.described_at))
    }

    /// The described tables, if the stream has come far enough.
    pub fn take_at(&mut self, mark: Mark) -> Vec<FoundTable> {
        if mark < self.described_at {
            return Vec::new();
        }
        let described = std::mem::take(&mut self.described);
        for (name, found) in &described {
            self.names.remove(name);
            if found.is_none() {
                Diagnostic::new(format!("{name} isn't captured: it's gone, or this user can't see it"))
                    .with_fix("if it's there, GRANT SELECT on it, and the next run copies it")
                    .log();
                self.ignored.insert(name.clone());
            }
        }
        self.spellings.retain(|_, names| names.iter().any(|name| self.ignored.contains(name)));
        described.into_values().flatten().collect()
    }
}
