//! ALTER TABLE.

use inlet_connector::Unlogged;
use inlet_core::{Error, Result, TableName};

use super::{Effect, Refusal, by, known, not_followed, rename, unlogged};
use crate::binlog::position::Mark;
use crate::binlog::query::Query;
use crate::ddl::{Alter, Clause};
use crate::schema::{ColumnDefinition, ColumnKind, TableDefinition};
use crate::tables::Tables;
use crate::tables::shadows::Shadow;
use crate::values::charset::charset_in;
use crate::{RESNAPSHOT_AND_RERUN, ddl};

pub fn follow(alter: &Alter, query: &Query, mark: Mark, tables: &mut Tables) -> Result<Vec<Effect>, Refusal> {
    let written = tables.stored_name(alter.name.clone());
    tables.discovered.note_change(&written);
    let (mut effects, mut altered) = (Vec::new(), None);
    if let Some(old) = tables.find(&written).map(|table| table.definition.clone()) {
        let name = old.name.clone();

        let is_in_description = old.described_at.is_some_and(|described_at| mark < described_at);
        // Before it, the rows may have shared the key that the catalog shows.
        let may_have_made_key = old.lacks_declared_key()
            && !old.primary_key.is_empty()
            && alter.clauses.iter().flatten().any(|clause| matches!(clause, Clause::AddUnique(_)));
        match apply(&old, alter, query, tables) {
            _ if is_in_description && (may_have_made_key || !keeps_columns(alter)) => {
                tables.heal(&name, by(query, misread(&name))).map_err(Refusal::AndEarlierRows)?
            }
            Some((new, _)) if garbles_labels(&old, &new, alter) => {
                let why = "its ENUM or SET labels have kept their bytes in another character set";
                tables.server.as_ref().ok_or_else(|| by(query, not_followed(&name, why)))?;
                effects.push(Effect::Replace(name.clone(), why.to_owned()));
            }
            Some((new, unlogged)) => {
                effects.extend((new != old).then(|| Effect::Alter(new.clone())));
                effects.extend(unlogged.into_iter().map(|why| Effect::OutOfStep(name.clone(), why)));
                altered = Some(new);
            }
            None if alter.clauses.is_none() => {
                tables.heal(&name, by(query, not_followed(&name, "the statement isn't understood")))?
            }
            None => tables.heal(
                &name,
                by(query, not_followed(&name, "that doesn't fit its columns as we know them")),
            )?,
        }
    } else if let Some(old) = tables.shadows.get(&written.key()) {
        let shadow =
            |(definition, more)| Shadow { definition, unlogged: [old.unlogged.clone(), more].concat() };
        effects
            .push(Effect::Shadow(written.clone(), apply(&old.definition, alter, query, tables).map(shadow)));
    }

    if let Some(partner) = &alter.partner {
        tables.discovered.note_change(partner);
        let why = format!("its rows were exchanged with a partition of {written}");
        effects.extend(known(tables, partner).map(|partner| Effect::OutOfStep(partner, Unlogged::new(why))));
    }
    if let Some(new_name) = &alter.new_name {
        let renamed = rename::follow(&[(written, new_name.clone())], altered.as_ref(), tables)?;
        // The sink's table of the old name stays as it was.
        if renamed.iter().any(|effect| matches!(effect, Effect::Leave(..))) {
            effects.clear();
        }
        effects.extend(renamed);
    }
    Ok(effects)
}

pub fn keeps_columns(alter: &Alter) -> bool {
    let keeps = |clause: &Clause| {
        use Clause::*;
        matches!(
            clause,
            Options(_)
                | MayHash
                | AddUnique(_)
                | DropIndex(_)
                | RenameIndex(..)
                | SetDefault(_)
                | SetInvisible(..)
        )
    };
    alter.clauses.as_ref().is_some_and(|clauses| clauses.iter().all(keeps))
}

/// Also gives how the rows have changed without a log.
fn apply(
    old: &TableDefinition,
    alter: &Alter,
    query: &Query,
    tables: &Tables,
) -> Option<(TableDefinition, Vec<Unlogged>)> {
    let decode = |charset: &str, bytes: &[u8]| tables.charsets().decode_lossy(charset, bytes).ok();
    let (written, session) = (alter.clauses.as_ref()?, &query.session);
    // MySQL's CONVERT TO CHARACTER SET DEFAULT goes by the session's database.
    let converts = !session.is_mariadb && written.iter().any(|clause| matches!(clause, Clause::Convert(_)));
    let of_session = tables.collation_of(&session.database).filter(|_| converts);
    let of_database = of_session.or(tables.collation_of(&old.name.database));
    let (new, clauses) = ddl::apply_clauses(old, written, of_database, &decode)?;
    let mut unlogged = unlogged::changes(old, &new, &clauses, query.is_strict);
    unlogged.extend(alter.row_change.map(Unlogged::new));
    let may_await_key = new.may_await_key && new.primary_key.is_empty() && alter.row_change.is_none();
    Some((TableDefinition { may_await_key, ..new }, unlogged))
}

/// CONVERT TO doesn't convert labels. Only the catalog knows how they read afterwards.
fn garbles_labels(old: &TableDefinition, new: &TableDefinition, alter: &Alter) -> bool {
    let encoding = |column: &ColumnDefinition| {
        Some(charset_in(column.collation.as_ref()?).replace("mb3", "").replace("mb4", ""))
    };
    let is_garbled = |column: &ColumnDefinition| match &column.kind {
        ColumnKind::Enum(labels) | ColumnKind::Set(labels) => {
            !labels.iter().all(|label| label.is_ascii())
                && old.column_with_id(column.id).is_some_and(|was| encoding(was) != encoding(column))
        }
        _ => false,
    };
    alter.clauses.iter().flatten().any(|clause| matches!(clause, Clause::Convert(_)))
        && new.columns.iter().any(is_garbled)
}

fn misread(table: &TableName) -> Error {
    Error::fatal(format!("{table} was changed, and the binlog that we read doesn't say what it was before"))
        .with_fix(format!(
            "its rows before this were read with the columns that it has now, so any that a checkpoint has \
         committed may be wrong: start before its CREATE TABLE or after this change, or {RESNAPSHOT_AND_RERUN}"
        ))
}
