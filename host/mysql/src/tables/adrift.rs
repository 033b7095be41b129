//! Tables that we've lost track of, and that a second copy will put right.

use inlet_core::{Error, Result, TableName};

use super::Tables;
use crate::schema::TableDefinition;

impl Tables {
    pub fn adrift(&self, name: &TableName) -> Option<&TableDefinition> {
        self.adrift.get(name).map(|table| &table.definition)
    }

    pub fn adrift_names(&self) -> Vec<TableName> {
        self.adrift.keys().cloned().collect()
    }

    /// Its events are passed over until the catalog has described it again.
    pub fn set_adrift(&mut self, name: &TableName, why: String) -> Result<()> {
        let Some(table) = self.known.get(name) else { return Ok(()) };
        self.replace(self.capture(TableDefinition { is_adrift: true, ..table.definition.clone() })?)?;
        self.newly_adrift.push((name.clone(), why));
        self.strangers.note_change(name);
        self.note_stranger(name);
        Ok(())
    }

    /// Gives the error back, unless a second copy of the table will make up for it.
    pub fn pardon(&mut self, name: &TableName, error: Error) -> Result<()> {
        match self.pardoned.contains(name) {
            true => self.set_adrift(name, error.to_string()),
            false => Err(error.about_source(name)),
        }
    }

    /// Like `pardon`, for what a resnapshot gets past for good, so that nobody need ask for one.
    pub fn heal(&mut self, name: &TableName, error: Error) -> Result<()> {
        if self.backfills { self.set_adrift(name, error.to_string()) } else { self.pardon(name, error) }
    }

    pub fn heal_all(&mut self, error: Error) -> Result<()> {
        let names: Vec<_> = self.names().cloned().collect();
        if self.backfills {
            names.iter().try_for_each(|name| self.heal(name, error.clone()))
        } else {
            self.pardon_all(error)
        }
    }

    /// Like `pardon`, for what may concern any table.
    pub fn pardon_all(&mut self, error: Error) -> Result<()> {
        let names: Vec<_> = self.names().cloned().collect();
        match names.iter().filter(|name| !self.pardoned.contains(name)).min() {
            None if !self.pardoned.is_empty() => {
                names.iter().try_for_each(|name| self.pardon(name, error.clone()))
            }
            Some(name) if !self.pardoned.is_empty() => {
                Err(error.within(format!("{name} isn't being copied again")))
            }
            _ => Err(error),
        }
    }
}
