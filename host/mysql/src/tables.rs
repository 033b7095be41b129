//! The captured tables: which they are, and how new ones join.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use inlet_core::{Error, Progress, Result, StateDelta, StateEntries, TableName, decode_state, encode_state};

use crate::binlog::table_map::TableMap;
use crate::client::Link;
use crate::config::{Selection, TypeMapping};
use crate::schema::{CapturedTable, TableDefinition, catalog};
use crate::server::NameCase;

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
    /// Selected tables whose creation we haven't seen, and that wait to be copied.
    strangers: BTreeSet<TableName>,
    /// Strangers that the catalog doesn't show.
    ignored: BTreeSet<TableName>,
    /// Those that the sink hasn't heard of in this run.
    unannounced: Vec<Arc<CapturedTable>>,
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
            strangers: BTreeSet::new(),
            ignored: BTreeSet::new(),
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
            if self.selection.matches(&definition.name) {
                self.register(definition)?;
            } else {
                self.unsaved.insert(key.clone(), None);
                dropped.push(definition.name);
            }
        }
        if let (Some(example), true) = (dropped.first(), self.known.is_empty()) {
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

    pub fn get(&self, name: &TableName) -> Option<&Arc<CapturedTable>> {
        self.known.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.known.keys()
    }

    pub fn add(&mut self, definition: TableDefinition) -> Result<Arc<CapturedTable>> {
        let table = self.register(definition)?;
        self.unsaved.insert(
            format!("{STATE_PREFIX}{}", table.definition.name.key()),
            Some(encode_state(&table.definition)?),
        );
        Ok(table)
    }

    fn register(&mut self, definition: TableDefinition) -> Result<Arc<CapturedTable>> {
        let table = Arc::new(CapturedTable::new(definition, &self.mapping, self.progress.clone())?);
        let name = &table.definition.name;
        self.strangers.remove(name);
        self.by_lower_case.insert(lower_case(name), name.clone());
        self.known.insert(name.clone(), table.clone());
        self.unannounced.push(table.clone());
        Ok(table)
    }

    pub fn take_unannounced(&mut self) -> Vec<Arc<CapturedTable>> {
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
        let definition = self.look_up(name)?.or_else(|| map.definition(name)).ok_or_else(unknown)?;
        self.add(definition).map(Some)
    }

    /// The table as the server has it now.
    pub fn look_up(&mut self, name: &TableName) -> Result<Option<TableDefinition>> {
        let Some(Server { link, .. }) = &mut self.server else { return Ok(None) };
        Ok(link
            .run(|connection| catalog::describe(connection, vec![name.clone()]))?
            .pop()
            .map(|found| found.definition))
    }

    /// Notes a selected table that may have rows from before the stream. `false` when this pipeline doesn't copy.
    pub fn note_stranger(&mut self, name: &TableName) -> bool {
        let copies = self.server.as_ref().is_some_and(|server| server.copies);
        if copies && !self.known.contains_key(name) && !self.ignored.contains(name) {
            self.strangers.insert(name.clone());
        }
        copies
    }

    pub fn has_strangers(&self) -> bool {
        !self.strangers.is_empty()
    }

    pub fn take_strangers(&mut self) -> Vec<TableName> {
        std::mem::take(&mut self.strangers).into_iter().collect()
    }

    pub fn ignore_unless_known(&mut self, name: TableName) {
        if !self.known.contains_key(&name) {
            tracing::warn!(
                "{name} isn't captured: it's gone, or this user can't see it. After GRANT \
                 SELECT on it, the next run copies it"
            );
            self.ignored.insert(name);
        }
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

fn lower_case(name: &TableName) -> TableName {
    TableName::new(name.database.to_lowercase(), name.table.to_lowercase())
}
