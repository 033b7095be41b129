//! Tables that we've lost track of, and that a resnapshot will put right.

use inlet_core::{Error, Result, TableName};

use super::Tables;
use crate::schema::TableDefinition;

impl Tables {
    pub fn with_unknown_schema(&self, name: &TableName) -> Option<&TableDefinition> {
        self.with_unknown_schema.get(name).map(|table| &table.definition)
    }

    pub fn names_with_unknown_schema(&self) -> Vec<TableName> {
        self.with_unknown_schema.keys().cloned().collect()
    }

    /// Its events are passed over until the catalog has described it again.
    pub fn set_schema_unknown(&mut self, name: &TableName, why: String) -> Result<()> {
        let Some(table) = self.known.get(name) else { return Ok(()) };
        self.replace(self.capture(TableDefinition { is_schema_unknown: true, ..table.definition.clone() })?)?;
        self.newly_unknown_schemas.push((name.clone(), why));
        self.discovered.note_change(name);
        self.note_discovered(name);
        Ok(())
    }

    /// Gives the error back, unless a resnapshot of the table will make up for it.
    pub fn cover_by_resnapshot(&mut self, name: &TableName, error: Error) -> Result<()> {
        match self.covered_by_resnapshot.contains(name) {
            true => self.set_schema_unknown(name, error.to_string()),
            false => Err(error.about_source(name)),
        }
    }

    /// Like `cover_by_resnapshot`, for what a resnapshot gets past for good, so that nobody need ask for one.
    pub fn heal(&mut self, name: &TableName, error: Error) -> Result<()> {
        if self.backfills {
            self.set_schema_unknown(name, error.to_string())
        } else {
            self.cover_by_resnapshot(name, error)
        }
    }

    pub fn heal_all(&mut self, error: Error) -> Result<()> {
        let names: Vec<_> = self.names().cloned().collect();
        if self.backfills {
            names.iter().try_for_each(|name| self.heal(name, error.clone()))
        } else {
            self.cover_all_by_resnapshot(error)
        }
    }

    /// Like `cover_by_resnapshot`, for what may concern any table.
    pub fn cover_all_by_resnapshot(&mut self, error: Error) -> Result<()> {
        let names: Vec<_> = self.names().cloned().collect();
        match names.iter().filter(|name| !self.covered_by_resnapshot.contains(name)).min() {
            None if !self.covered_by_resnapshot.is_empty() => {
                names.iter().try_for_each(|name| self.cover_by_resnapshot(name, error.clone()))
            }
            Some(name) if !self.covered_by_resnapshot.is_empty() => {
                Err(error.within(format!("{name} isn't being copied again")))
            }
            _ => Err(error),
        }
    }
}
