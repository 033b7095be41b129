//! CREATE TABLE.

use inlet_connector::Unlogged;
use inlet_core::{Result, TableName};

use super::{Effect, known};
use crate::binlog::query::Query;
use crate::ddl;
use crate::ddl::{CreateBody, Session, Statement};
use crate::schema::TableDefinition;
use crate::tables::Tables;
use crate::tables::shadows::Shadow;

pub fn follow(
    name: TableName,
    may_have_existed: bool,
    or_replace: bool,
    body: &CreateBody,
    tables: &mut Tables,
) -> Result<Vec<Effect>> {
    let name = known(tables, &name).unwrap_or_else(|| tables.stored_name(name));
    let base = tables.base_of(&name).filter(|_| tables.get(&name).is_none());
    if base.is_none() && !tables.selects(&name) {
        return Ok(Vec::new());
    }
    let decode = |charset: &str, bytes: &[u8]| tables.charsets().decode_lossy(charset, bytes).ok();
    let defined = match body {
        CreateBody::Defined(written) => {
            written.define(name.clone(), tables.collation_of(&name.database), &decode)
        }
        CreateBody::Like(model) => tables
            .find(model)
            .map(|model| TableDefinition { name: name.clone(), ..model.definition.clone() })
            .filter(|model| model.described_at.is_none() || base.is_some()),
        CreateBody::NotUnderstood => None,
    };
    if let Some(base) = base {
        let shadow = |(defined, base): (TableDefinition, _)| Shadow {
            definition: defined.succeeding(base),
            unlogged: Vec::new(),
        };
        return Ok(vec![Effect::Shadow(
            name,
            defined.zip(tables.find(&base).map(|base| &base.definition)).map(shadow),
        )]);
    }

    let mut effects = Vec::new();
    match (tables.get(&name).map(|known| &known.definition), &defined) {
        (Some(_), _) if or_replace => {
            effects.push(Effect::Drop(name.clone()));
            if defined.is_none() && tables.server.is_some() {
                tables.discovered.add(&name);
            }
        }
        // It was renamed away, or dropped without a log.
        (Some(old), Some(new)) if !may_have_existed && !new.has_shape_of(old) => {
            let why = "it was made again with other columns";
            return Ok(vec![
                Effect::Alter(new.clone().succeeding(old)),
                Effect::OutOfStep(name, Unlogged::new(why)),
            ]);
        }
        (Some(_), _) if !may_have_existed && tables.is_paused_key(&name) => {
            return Ok(vec![Effect::OutOfStep(name, Unlogged::new("it was renamed and made again"))]);
        }
        (Some(_), _) => return Ok(effects),
        (None, _) => tables.discovered.note_change(&name),
    }
    // The server logs IF NOT EXISTS even when the table was there, with rows that only a copy finds.
    let is_new =
        !(may_have_existed && tables.server.is_some()) && tables.with_unknown_schema(&name).is_none();
    match defined.filter(|_| is_new).map(|new| {
        tables.capture(TableDefinition {
            may_await_key: new.primary_key.is_empty(),
            are_flags_checked: true,
            ..tables.widened(new)
        })
    }) {
        Some(Ok(table)) => effects.push(Effect::Create(table)),
        // One that we can't carry may have been mended or dropped since. A copy takes it as it is now.
        Some(Err(error)) => tables.note_discovered(&name).then_some(()).ok_or(error)?,
        // In a replay of files the table waits for its first rows, whose table map may have its columns.
        None => _ = tables.note_discovered(&name),
    }
    Ok(effects)
}

/// Where the server logs a definition in its own words, as for CREATE TABLE ... SELECT, it escapes backslashes whatever
/// the session's mode. A replayed dump looks the same.
pub fn has_doubtful_backslashes(query: &Query) -> bool {
    query.session.has_plain_backslashes && query.sql.contains('\\') && query.sql.contains(" (\n  ")
}

/// The catalog decides, if there's one and the statement doesn't.
pub fn as_the_server_wrote_it(query: &Query, as_typed: CreateBody, tables: &Tables) -> CreateBody {
    let is_generated = query.is_in_transaction || query.sql.ends_with(" START TRANSACTION");
    match ddl::parse_statement(&query.sql, &Session { has_plain_backslashes: false, ..query.session.clone() })
    {
        Statement::Create { body, .. } if is_generated => body,
        _ if tables.server.is_some() => CreateBody::NotUnderstood,
        _ => as_typed,
    }
}
