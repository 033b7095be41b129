//! Schema changes and existing tables, between the host's types and a sink's.

use inlet_core::{Alteration, Column, Error, Position, Result, Table, TableChange};

use super::wit::{self, Change, ChangeKind};
use crate::bindings::exports::inlet::plugin::schema::OutputColumn;
use crate::{lift, lower};

pub fn kind(change: &TableChange) -> ChangeKind {
    match change {
        TableChange::Alter(Alteration::Add(..)) => ChangeKind::AddColumn,
        TableChange::Alter(Alteration::Drop(_)) => ChangeKind::DropColumn,
        TableChange::Alter(Alteration::Rename { .. }) => ChangeKind::RenameColumn,
        TableChange::Alter(Alteration::Retype(..)) => ChangeKind::RetypeColumn,
        TableChange::Alter(Alteration::AllowNull(_)) => ChangeKind::AllowNull,
        TableChange::Alter(Alteration::Move(..)) => ChangeKind::MoveColumn,
        TableChange::Alter(Alteration::CommentColumn(..)) => ChangeKind::CommentColumn,
        TableChange::Alter(Alteration::CommentTable(_)) => ChangeKind::CommentTable,
        TableChange::Truncate => ChangeKind::TruncateTable,
        TableChange::Drop => ChangeKind::DropTable,
    }
}

pub fn lower(change: &TableChange, table: &Table) -> Result<Change> {
    let position = |position| match position {
        Position::First => wit::Position::First,
        Position::After(name) => wit::Position::After(name),
        Position::Last => wit::Position::Last,
    };
    let alteration = match change {
        TableChange::Alter(alteration) => alteration.clone(),
        TableChange::Truncate => return Ok(Change::TruncateTable),
        TableChange::Drop => return Ok(Change::DropTable),
    };
    Ok(match alteration {
        Alteration::Add(column, at) => Change::AddColumn((lower::column_of(&column), position(at))),
        Alteration::Drop(name) => Change::DropColumn(name),
        Alteration::Rename { from, to } => Change::RenameColumn((from, to)),
        Alteration::Retype(name, data_type) => {
            let column = table.columns[table.require_column(&name)?].clone();
            Change::RetypeColumn(lower::column_of(&Column { data_type, ..column }))
        }
        Alteration::AllowNull(name) => Change::AllowNull(name),
        Alteration::Move(name, to) => Change::MoveColumn((name, position(to))),
        Alteration::CommentColumn(name, text) => Change::CommentColumn((name, text.unwrap_or_default())),
        Alteration::CommentTable(text) => Change::CommentTable(text.unwrap_or_default()),
    })
}

/// A sink may change a column's type, place and nullability in a change, and nothing else.
pub fn amended(asked: &TableChange, answer: Change) -> Result<TableChange> {
    let position = |position| match position {
        wit::Position::First => Position::First,
        wit::Position::After(name) => Position::After(name),
        wit::Position::Last => Position::Last,
    };
    let TableChange::Alter(alteration) = asked else { return Ok(asked.clone()) };
    Ok(TableChange::Alter(match (alteration.clone(), answer) {
        (Alteration::Add(ours, _), Change::AddColumn((theirs, at))) if ours.name == theirs.name => {
            let data_type = lift::data_type(&theirs.data_type.name)?;
            Alteration::Add(Column { data_type, nullable: theirs.nullable, ..ours }, position(at))
        }
        (Alteration::Retype(name, _), Change::RetypeColumn(theirs)) if name == theirs.name => {
            Alteration::Retype(name, lift::data_type(&theirs.data_type.name)?)
        }
        (Alteration::Move(name, _), Change::MoveColumn((theirs, to))) if name == theirs => {
            Alteration::Move(name, position(to))
        }
        (Alteration::Add(..) | Alteration::Retype(..) | Alteration::Move(..), _) => {
            return Err(Error::fatal(format!("asked to {alteration}, it offers another change")));
        }
        (unchanged, _) => unchanged,
    }))
}

pub fn existing(found: wit::ExistingTable, wanted: &Table) -> Result<Table> {
    let column =
        |wit::ExistingColumn { name, type_name, nullable }| OutputColumn { name, type_name, nullable };
    let columns = found.columns.into_iter().map(column).collect();
    lift::table(columns, [found.primary_key, found.partition_keys], wanted)
}
