//! What a statement in the binlog means for the captured tables: a change to follow, nothing, or a reason to stop.

use std::sync::Arc;

use inlet_core::{Error, Result, TableName};

use crate::START_OVER;
use crate::binlog::position::Mark;
use crate::binlog::query::Query;
use crate::ddl::{self, Clause, CreateBody, Statement};
use crate::schema::{CapturedTable, TableDefinition};
use crate::tables::Tables;

const QUOTED_SQL_LENGTH: usize = 200;

/// The stream announces it before `Tables` takes it.
pub enum Effect {
    Create(Arc<CapturedTable>),
    Alter(TableDefinition),
    Truncate(TableName),
    Drop(TableName),
    /// Its database was dropped.
    Leave(TableName),
}

pub enum Refusal {
    Statement(Error),
    /// They may have been misread, so they mustn't be saved.
    AndEarlierRows(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Statement(error)
    }
}

/// `mark` is where the statement starts.
pub fn follow(query: &Query, mark: Mark, tables: &mut Tables) -> Result<Vec<Effect>, Refusal> {
    let known =
        |tables: &Tables, name: &TableName| tables.find(name).map(|table| table.definition.name.clone());
    match ddl::parse_statement(&query.sql, &query.database, query.backslash_escapes) {
        Statement::Create { name, if_not_exists, body } => {
            let created = create(name, if_not_exists && !query.changed_catalog, body, tables);
            return Ok(Vec::from_iter(created.map_err(|error| by(query, error))?.map(Effect::Create)));
        }
        Statement::Alter { name, clauses } => {
            tables.strangers.note_change(&name);
            let Some(table) = tables.find(&name) else { return Ok(Vec::new()) };
            if table.definition.described_at.is_some_and(|described_at| mark < described_at) {
                return Err(Refusal::AndEarlierRows(by(query, misread(&name))));
            }
            return Ok(vec![Effect::Alter(
                alter(&table.definition, &clauses).map_err(|error| by(query, error))?,
            )]);
        }
        Statement::Truncate(name) => {
            // Without a copy, the sink's table may hold the rows from before this run's start.
            if !tables.copies() {
                tables.adopt_early(&tables.stored_name(name.clone()))?;
            }
            return Ok(Vec::from_iter(known(tables, &name).map(Effect::Truncate)));
        }
        Statement::Drop(names) => {
            for name in &names {
                if !tables.copies() && tables.selects(name) && known(tables, name).is_none() {
                    tracing::warn!(
                        "{name} was dropped before any of its rows came: a sink table of it keeps what it has"
                    );
                }
                tables.strangers.note_change(name);
            }
            return Ok(names.iter().filter_map(|name| known(tables, name)).map(Effect::Drop).collect());
        }
        Statement::DropDatabase(database) => {
            tables.strangers.forget_descriptions();
            let inside = |name: &TableName| {
                known(tables, &TableName::new(&database, &name.table)).filter(|found| found == name)
            };
            return Ok(tables.names().filter_map(inside).map(Effect::Leave).collect());
        }
        Statement::Unsupported { tables: names, new_names } => {
            tables.strangers.forget_descriptions();
            let changed = names.iter().find(|name| tables.find(name).is_some());
            if let Some(name) = changed.or(new_names.iter().find(|name| tables.selects(name))) {
                return Err(by(query, not_followed(name, "such a change isn't supported yet")).into());
            }
        }
        Statement::Write(names) => {
            // A pattern such as `shop.\.*` matches any word, so a known table is the better guess.
            let written = names.iter().find(|name| tables.find(name).is_some());
            if let Some(name) = written.or(names.iter().find(|name| names.len() == 1 && tables.selects(name)))
            {
                return Err(Error::fatal(format!(
                    "a write to {name} was logged as a statement, without its rows"
                ))
                .with_fix(format!("set binlog_format = ROW in every session, and {START_OVER}"))
                .into());
            }
        }
        Statement::FunctionCall => tracing::warn!(
            "a stored function's writes were logged as a statement. If they were to a \
             captured table, the sink has missed them"
        ),
        Statement::Harmless => {}
    }
    Ok(Vec::new())
}

fn create(
    name: TableName,
    may_have_existed: bool,
    body: CreateBody,
    tables: &mut Tables,
) -> Result<Option<Arc<CapturedTable>>> {
    if !tables.selects(&name) {
        return Ok(None);
    }
    let defined = match body {
        CreateBody::Defined(definition) => Some(definition),
        CreateBody::Like(model) => tables
            .find(&model)
            .map(|model| model.definition.clone())
            .filter(|model| model.described_at.is_none()),
        CreateBody::NotUnderstood => None,
    };
    if let Some(known) = tables.find(&name) {
        let is_same =
            may_have_existed || defined.is_none_or(|defined| defined.has_shape_of(&known.definition));
        return if is_same { Ok(None) } else { Err(not_followed(&name, "we know it with other columns")) };
    }
    let name = tables.stored_name(name);
    tables.strangers.note_change(&name);
    // The server logs IF NOT EXISTS even when the table was there, with rows that only a copy finds.
    let Some(definition) = defined.filter(|_| !(may_have_existed && tables.server.is_some())) else {
        // In a replay of files the table waits for its first rows, whose table map may have its columns.
        tables.note_stranger(&name);
        return Ok(None);
    };
    // One that we can't carry may have been mended or dropped since. A copy takes it as it is now.
    let added = tables.capture(TableDefinition { name: name.clone(), ..definition });
    added.map(Some).or_else(|error| if tables.note_stranger(&name) { Ok(None) } else { Err(error) })
}

fn alter(old: &TableDefinition, clauses: &[Clause]) -> Result<TableDefinition> {
    let name = &old.name;
    let new = ddl::apply_clauses(old, clauses)
        .ok_or_else(|| not_followed(name, "that doesn't fit its columns as we know them"))?;
    if new.key_ids() != old.key_ids() {
        return Err(not_followed(name, "a change of the primary key isn't supported yet"));
    }
    for clause in clauses {
        if let Clause::Add(added) = clause
            && (added.has_default || !added.definition.nullable)
        {
            tracing::warn!(
                "{name} is out of step: MySQL gave the old rows a value for `{}` without logging it, so in the \
                 sink they have NULL until they change",
                added.definition.name
            );
        }
    }
    Ok(TableDefinition { described_at: None, ..new })
}

fn misread(table: &TableName) -> Error {
    Error::fatal(format!("{table} was changed, and the binlog that we read doesn't say what it was before"))
        .with_fix(format!(
            "its rows before this were read with the columns that it has now, so any that a checkpoint has \
         committed may be wrong: start before its CREATE TABLE or after this change, or {START_OVER}"
        ))
}

pub fn not_followed(table: &TableName, why: &str) -> Error {
    Error::fatal(format!("{table} was changed, and {why}")).with_fix(format!(
        "everything before it is committed. To go on, leave the table out with `tables.exclude`, or {START_OVER}"
    ))
}

/// Quotes the statement.
pub fn by(query: &Query, error: Error) -> Error {
    let words: Vec<_> = query
        .sql
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    error.within(format!("`{}`", words.join(" ").chars().take(QUOTED_SQL_LENGTH).collect::<String>()))
}
