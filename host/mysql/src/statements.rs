//! What a statement in the binlog means for the captured tables: a new one, nothing, or a reason to stop.

use inlet_core::{Error, Result, TableName};

use crate::START_OVER;
use crate::binlog::query::Query;
use crate::ddl::{self, CreateBody, Statement};
use crate::schema::TableDefinition;
use crate::tables::Tables;

const QUOTED_SQL_LENGTH: usize = 200;

/// Gives the refusal of a schema change apart from other errors: rows before it may have been misread.
pub fn follow(query: &Query, tables: &mut Tables) -> Result<Option<Error>> {
    let is_known = |name: &&TableName| tables.find(name).is_some();
    let changed = match ddl::parse_statement(&query.sql, &query.database, query.backslash_escapes) {
        Statement::Create { name, if_not_exists, body } => {
            create(name, if_not_exists && !query.changed_catalog, body, tables)?
        }
        Statement::Change { tables: names, new_names } => names
            .iter()
            .find(is_known)
            .or(new_names.iter().find(|name| tables.selection.matches(name)))
            .cloned(),
        Statement::DropDatabase(database) => {
            tables.names().filter(|name| is_known(&&TableName::new(&database, &name.table))).min().cloned()
        }
        Statement::Write(names) => {
            // A pattern such as `shop.\.*` matches any word, so a known table is the better guess.
            let written = names
                .iter()
                .find(is_known)
                .or(names.iter().find(|name| names.len() == 1 && tables.selection.matches(name)));
            return written.map_or(Ok(None), |name| {
                Err(Error::fatal(format!("a write to {name} was logged as a statement, without its rows"))
                    .with_fix(format!("set binlog_format = ROW in every session, and {START_OVER}")))
            });
        }
        Statement::FunctionCall => {
            tracing::warn!(
                "a stored function's writes were logged as a statement. If they were to a \
                 captured table, the sink has missed them"
            );
            None
        }
        Statement::Harmless => None,
    };
    Ok(changed.map(|name| schema_change(&name, query)))
}

/// Gives the table's name when we know it with other columns.
fn create(
    name: TableName,
    may_have_existed: bool,
    body: CreateBody,
    tables: &mut Tables,
) -> Result<Option<TableName>> {
    if !tables.selection.matches(&name) {
        return Ok(None);
    }
    let defined = match body {
        CreateBody::Defined(definition) => Some(definition),
        CreateBody::Like(model) => tables.find(&model).map(|model| model.definition.clone()),
        CreateBody::NotUnderstood => None,
    };
    // A start from an old offset meets the creation of tables that we have from the catalog.
    if let Some(known) = tables.find(&name) {
        let is_same =
            may_have_existed || defined.is_none_or(|defined| defined.has_shape_of(&known.definition));
        return Ok((!is_same).then_some(name));
    }
    let name = tables.stored_name(name);
    // The server logs IF NOT EXISTS even when the table was there, with rows that only a copy finds.
    if may_have_existed && tables.note_stranger(&name) {
        return Ok(None);
    }
    // Without a definition the table waits for its first rows, whose table map may have one.
    if let Some(definition) = defined.map_or_else(|| tables.look_up(&name), |defined| Ok(Some(defined)))? {
        // One that we can't carry may have been mended or dropped since. A copy takes it as it is now.
        let added = tables.add(TableDefinition { name: name.clone(), ..definition });
        added.map(drop).or_else(|error| if tables.note_stranger(&name) { Ok(()) } else { Err(error) })?;
    }
    Ok(None)
}

fn schema_change(table: &TableName, query: &Query) -> Error {
    let words: Vec<_> = query
        .sql
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    let sql: String = words.join(" ").chars().take(QUOTED_SQL_LENGTH).collect();
    Error::fatal(format!("{table} was changed by `{sql}`, and following schema changes isn't supported yet"))
        .with_fix(format!(
            "everything before it is committed. To go on, leave the table out with \
         `tables.exclude`, or {START_OVER}"
        ))
}
