//! The captured tables: which they are, and how new ones join.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_core::{
    Error, Progress, Result, Selection, StateDelta, StateEntries, Table, TableName, decode_state,
    encode_state,
};

use crate::binlog::table_map::TableMap;
use crate::client::Link;
use crate::config::{TypeMapping, selects};
use crate::schema::{CapturedTable, ColumnDefinition, ColumnKind, TableDefinition, catalog};
use crate::server::{Head, NameCase};
use crate::statements::not_followed;
use crate::strangers::Strangers;

const STATE_PREFIX: &str = "table/";

pub struct Server {
    /// Where to ask about a table that the binlog doesn't define.
    pub link: Link,
    pub name_case: NameCase,
    /// The start-up mode copies the rows that tables already have.
    pub copies: bool,
}

pub struct Tables {
    pub selection: Selection,
    mapping: TypeMapping,
    progress: Arc<Progress>,
    /// `None` in a replay of files.
    pub server: Option<Server>,
    known: HashMap<TableName, Arc<CapturedTable>>,
    by_lower_case: HashMap<TableName, TableName>,
    pub has_had_any: bool,
    pub strangers: Strangers,
    /// Those that the sink hasn't heard of in this run.
    unannounced: Vec<Arc<Table>>,
    unsaved: StateDelta,
}

impl Tables {
    pub fn new(selection: Selection, mapping: TypeMapping, progress: Arc<Progress>) -> Self {
        Self {
            selection,
            mapping,
            progress,
            server: None,
            by_lower_case: HashMap::new(),
            has_had_any: false,
            strangers: Strangers::default(),
            known: HashMap::new(),
            unannounced: Vec::new(),
            unsaved: StateDelta::new(),
        }
    }

    /// Takes the state's tables, but for those that the patterns no longer match.
    pub fn restore(&mut self, state: &StateEntries) -> Result<()> {
        let mut dropped = Vec::new();
        for (key, value) in state.iter().filter(|(key, _)| key.starts_with(STATE_PREFIX)) {
            let definition: TableDefinition = decode_state(value)?;
            if self.selects(&definition.name) {
                let table = self.capture(definition)?;
                self.unannounced.push(table.table.clone());
                self.register(table);
            } else {
                self.unsaved.insert(key.clone(), None);
                dropped.push(definition.name);
            }
        }
        let is_only_excluded = dropped.iter().any(|name| self.selection.include.matches(name));
        if let (Some(example), true) = (dropped.first(), self.known.is_empty() && !is_only_excluded) {
            return Err(Error::fatal(format!(
                "the state belongs to another pipeline: none of its tables, such as {example}, matches {}",
                self.selection.describe()
            ))
            .with_fix("give this pipeline its own --state"));
        }
        dropped.iter().for_each(|name| {
            tracing::warn!("{name} is no longer selected: its sink table stays as it is, and falls behind")
        });
        Ok(())
    }

    pub fn selects(&self, name: &TableName) -> bool {
        selects(&self.selection, name)
    }

    pub fn copies(&self) -> bool {
        self.server.as_ref().is_some_and(|server| server.copies)
    }

    pub fn get(&self, name: &TableName) -> Option<&Arc<CapturedTable>> {
        self.known.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.known.keys()
    }

    /// Changes nothing.
    pub fn capture(&self, mut definition: TableDefinition) -> Result<Arc<CapturedTable>> {
        // As Flink CDC does, so that its tables and rules go on.
        if self.server.as_ref().is_some_and(|server| server.name_case != NameCase::Exact) {
            definition.columns.iter_mut().for_each(|column| column.name = column.name.to_lowercase());
        }
        CapturedTable::new(definition, &self.mapping, self.progress.clone()).map(Arc::new)
    }

    pub fn add(&mut self, definition: TableDefinition) -> Result<Arc<CapturedTable>> {
        let table = self.capture(definition)?;
        self.unannounced.push(table.table.clone());
        self.replace(table.clone()).map(|()| table)
    }

    pub fn replace(&mut self, table: Arc<CapturedTable>) -> Result<()> {
        self.unsaved.insert(state_key(&table.definition.name), Some(encode_state(&table.definition)?));
        self.register(table);
        Ok(())
    }

    fn register(&mut self, table: Arc<CapturedTable>) {
        let name = &table.definition.name;
        self.has_had_any = true;
        self.strangers.remove(name);
        self.by_lower_case.insert(lower_case(name), name.clone());
        self.known.insert(name.clone(), table);
    }

    pub fn remove(&mut self, name: &TableName) {
        self.known.remove(name);
        self.unsaved.insert(state_key(name), None);
    }

    pub fn take_unannounced(&mut self) -> Vec<Arc<Table>> {
        std::mem::take(&mut self.unannounced)
    }

    pub fn take_unsaved(&mut self) -> StateDelta {
        std::mem::take(&mut self.unsaved)
    }

    /// The selected table that some rows belong to. `None` when a copy will bring them instead.
    pub fn for_rows(&mut self, name: &TableName, map: &TableMap) -> Result<Option<Arc<CapturedTable>>> {
        if let Some(table) = self.get(name) {
            return Ok(Some(table.clone()));
        }
        if self.note_stranger(name) {
            return Ok(None);
        }
        let fix = match self.server {
            Some(_) => "GRANT SELECT on it to this user, or leave it out with `tables.exclude`",
            None => {
                "list the files from the one with its CREATE TABLE on, or record with \
                 binlog_row_metadata = FULL"
            }
        };
        let unknown = || {
            Error::fatal(format!("the binlog has rows of {name}, but its columns aren't known")).with_fix(fix)
        };
        match self.adopt_early(name)? {
            None => self.add(map.definition(name).ok_or_else(unknown)?).map(Some),
            adopted => Ok(adopted),
        }
    }

    /// Takes a stranger as the catalog has it, though the stream is behind that.
    pub fn adopt_early(&mut self, name: &TableName) -> Result<Option<Arc<CapturedTable>>> {
        self.describe_strangers()?;
        let Some((found, head)) = self.strangers.take_early(name) else { return Ok(None) };
        self.add(TableDefinition { described_at: Some(head), ..found.definition }).map(Some)
    }

    /// Asks the server about the strangers that have no description.
    pub fn describe_strangers(&mut self) -> Result<()> {
        let names = self.strangers.undescribed();
        if let Some(Server { link, .. }) = self.server.as_mut().filter(|_| !names.is_empty()) {
            let found = link.run(|connection| catalog::describe(connection, names.clone()))?;
            self.strangers.describe(names, found, link.run(Head::read)?.mark());
        }
        Ok(())
    }

    /// For a table that's altered while it's copied. The copy needs each column's collation, which the
    /// statement doesn't give, and its place in the table holds only while the key keeps its order.
    pub fn prepare_to_copy(&mut self, new: &mut TableDefinition) -> Result<()> {
        let (Some(Server { link, .. }), Some(old)) = (&mut self.server, self.known.get(&new.name)) else {
            return Ok(());
        };
        // If the server is ahead, a later statement brings us here again before any chunk is used.
        if let Some(now) = link.run(|connection| catalog::describe(connection, vec![new.name.clone()]))?.pop()
        {
            for column in &mut new.columns {
                let found =
                    now.definition.find_column(&column.name).map(|index| &now.definition.columns[index]);
                let earlier = || old.definition.columns.iter().find(|earlier| earlier.id == column.id);
                column.collation = found.or_else(earlier).and_then(|column| column.collation.clone());
            }
        }
        let mut keys = old.definition.primary_key.iter().zip(&new.primary_key);
        if keys.all(|(&before, &after)| sorts_alike(&old.definition.columns[before], &new.columns[after])) {
            return Ok(());
        }
        Err(not_followed(&new.name, "its key got another order while it was being copied"))
    }

    /// Notes a selected table that we have no history of. `true` when a copy will bring its rows.
    pub fn note_stranger(&mut self, name: &TableName) -> bool {
        if self.server.is_some() && !self.known.contains_key(name) {
            self.strangers.add(name);
        }
        self.copies()
    }

    /// The name that the server gives to a table that's created as `written`.
    pub fn stored_name(&self, written: TableName) -> TableName {
        match &self.server {
            Some(Server { name_case: NameCase::Lowered, .. }) => lower_case(&written),
            _ => written,
        }
    }

    /// The table that a statement means. Files don't say whether their server minded letter case,
    /// so we assume that it didn't.
    pub fn find(&self, written: &TableName) -> Option<&Arc<CapturedTable>> {
        let minds_case = self.server.as_ref().is_some_and(|server| server.name_case == NameCase::Exact);
        self.get(written)
            .or_else(|| self.get(self.by_lower_case.get(&lower_case(written)).filter(|_| !minds_case)?))
    }
}

pub fn lower_case(name: &TableName) -> TableName {
    TableName::new(name.database.to_lowercase(), name.table.to_lowercase())
}

fn state_key(table: &TableName) -> String {
    format!("{STATE_PREFIX}{}", table.key())
}

fn sorts_alike(old: &ColumnDefinition, new: &ColumnDefinition) -> bool {
    match (&old.kind, &new.kind) {
        (ColumnKind::Integer { .. }, ColumnKind::Integer { .. }) => true,
        (before, after) => {
            old.collation == new.collation && (before == after || (before.is_text() && after.is_text()))
        }
    }
}
