//! The captured tables: which they are, how new ones join, and what a statement does to them.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_core::{Error, Progress, Result, StateDelta, StateEntries, TableName, decode_state, encode_state};

use crate::binlog::reader::Query;
use crate::binlog::table_map::TableMap;
use crate::client::Link;
use crate::config::{Selection, TypeMapping};
use crate::ddl::{self, CreateBody, Statement};
use crate::schema::{CapturedTable, TableDefinition, catalog};

const STATE_PREFIX: &str = "table/";
const QUOTED_SQL_LENGTH: usize = 200;

pub struct Tables {
    pub selection: Selection,
    mapping: TypeMapping,
    progress: Arc<Progress>,
    /// Where to ask about a table that the binlog doesn't define.
    server: Option<Link>,
    lower_cases_names: bool,
    known: HashMap<TableName, Arc<CapturedTable>>,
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
            lower_cases_names: false,
            known: HashMap::new(),
            unannounced: Vec::new(),
            unsaved: StateDelta::new(),
        }
    }

    pub fn use_server(&mut self, link: Link, lower_cases_names: bool) {
        (self.server, self.lower_cases_names) = (Some(link), lower_cases_names);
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
        self.known.insert(table.definition.name.clone(), table.clone());
        self.unannounced.push(table.clone());
        Ok(table)
    }

    pub fn take_unannounced(&mut self) -> Vec<Arc<CapturedTable>> {
        std::mem::take(&mut self.unannounced)
    }

    pub fn take_unsaved(&mut self) -> StateDelta {
        std::mem::take(&mut self.unsaved)
    }

    /// The selected table that some rows belong to.
    pub fn for_rows(&mut self, name: &TableName, map: &TableMap) -> Result<Arc<CapturedTable>> {
        if let Some(table) = self.known.get(name) {
            return Ok(table.clone());
        }
        let fix = match self.server {
            Some(_) => "GRANT SELECT on it to this user, or leave it out with `tables.exclude`",
            None => {
                "list the files from the one with its CREATE TABLE on, or record with binlog_row_metadata = FULL"
            }
        };
        let unknown = || {
            Error::fatal(format!("the binlog has rows of {name}, but its columns aren't known")).with_fix(fix)
        };
        let definition = self.look_up(name)?.or_else(|| map.definition(name)).ok_or_else(unknown)?;
        self.add(definition)
    }

    fn look_up(&mut self, name: &TableName) -> Result<Option<TableDefinition>> {
        let Some(link) = &mut self.server else { return Ok(None) };
        Ok(link
            .run(|connection| catalog::describe(connection, vec![name.clone()]))?
            .pop()
            .map(|found| found.definition))
    }

    pub fn apply(&mut self, query: &Query) -> Result<()> {
        let is_known = |name: &&TableName| self.known.contains_key(&self.stored_name(name));
        let changed = match ddl::parse_statement(&query.sql, &query.database, query.backslash_escapes) {
            Statement::Create { name, if_not_exists, body } => {
                return self.create(self.stored_name(&name), if_not_exists, body, query);
            }
            Statement::Change { tables, new_names } => tables
                .iter()
                .find(is_known)
                .or(new_names.iter().find(|name| self.selection.matches(name)))
                .cloned(),
            Statement::DropDatabase(database) => {
                let database = self.stored_name(&TableName::new(database, "")).database;
                self.names().filter(|name| name.database == database).min().cloned()
            }
            Statement::Write(names) => {
                // A pattern such as `shop.\.*` matches any word, so a known table is the better guess.
                let written = names
                    .iter()
                    .find(is_known)
                    .or(names.iter().find(|name| names.len() == 1 && self.selection.matches(name)));
                return written.map_or(Ok(()), |name| {
                    Err(Error::fatal(format!("a write to {name} was logged as a statement, without its rows"))
                        .with_fix("set binlog_format = ROW in every session, and copy again with a new --state and empty sink tables"))
                });
            }
            Statement::Harmless => None,
        };
        changed.map_or(Ok(()), |name| Err(schema_change(&name, query)))
    }

    fn create(
        &mut self,
        name: TableName,
        if_not_exists: bool,
        body: CreateBody,
        query: &Query,
    ) -> Result<()> {
        if !self.selection.matches(&name) {
            return Ok(());
        }
        let defined = match body {
            CreateBody::Defined(definition) => Some(definition),
            CreateBody::Like(model) => {
                self.known.get(&self.stored_name(&model)).map(|model| model.definition.clone())
            }
            CreateBody::NotUnderstood => None,
        };
        // A start from an old offset meets the creation of tables that we have from the catalog.
        if let Some(known) = self.known.get(&name) {
            let is_same =
                if_not_exists || defined.is_none_or(|defined| defined.has_shape_of(&known.definition));
            return if is_same { Ok(()) } else { Err(schema_change(&name, query)) };
        }
        // Without a definition the table waits for its first rows, whose table map may have one.
        if let Some(definition) = defined.map_or_else(|| self.look_up(&name), |defined| Ok(Some(defined)))? {
            self.add(TableDefinition { name, ..definition })?;
        }
        Ok(())
    }

    fn stored_name(&self, name: &TableName) -> TableName {
        if self.lower_cases_names {
            TableName::new(name.database.to_lowercase(), name.table.to_lowercase())
        } else {
            name.clone()
        }
    }
}

fn schema_change(table: &TableName, query: &Query) -> Error {
    let sql: String =
        query.sql.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(QUOTED_SQL_LENGTH).collect();
    Error::fatal(format!("{table} was changed by `{sql}`, and following schema changes isn't supported yet"))
        .with_fix("everything before it is committed. To go on, leave the table out with `tables.exclude`, or copy again with a new --state and empty sink tables")
}
