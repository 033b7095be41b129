//! How an ALTER TABLE changes the rows that are there. The binlog has none of it.

use inlet_connector::Unlogged;

use crate::ddl::Clause;
use crate::schema::{ColumnDefinition, ColumnKind, TableDefinition};
use crate::values::charset::charset_in;

/// Without `is_strict`, the server cuts a value that doesn't fit.
pub fn changes(
    old: &TableDefinition,
    new: &TableDefinition,
    clauses: &[&Clause],
    is_strict: bool,
) -> Vec<Unlogged> {
    let mut found = Vec::new();
    // A generated column may read it.
    let has_retyped_any = new
        .columns
        .iter()
        .any(|column| old.column_with_id(column.id).is_some_and(|was| was.kind != column.kind));
    for column in &new.columns {
        let is_it = |name: &String| name.to_lowercase() == column.name.to_lowercase();
        let (mut has_default, mut is_written) = (false, false);
        for clause in clauses {
            match clause {
                Clause::Add(written) | Clause::Replace(_, written) if is_it(&written.definition.name) => {
                    has_default |= written.has_default;
                    is_written = true;
                }
                Clause::SetDefault(name) => has_default |= is_it(name),
                _ => {}
            }
        }
        let (name, of_column) =
            (&column.name, |why| Unlogged { column: Some(column.id), ..Unlogged::new(why) });
        match old.column_with_id(column.id) {
            None if has_default || column.is_generated || !column.nullable => found
                .push(of_column(format!("MySQL gave the old rows a value for `{name}` without logging it"))),
            None if old
                .find_column(name)
                .is_some_and(|index| new.column_with_id(old.columns[index].id).is_none()) =>
            {
                found.push(of_column(format!(
                    "`{name}` was dropped and added again, and the sink may keep its old values"
                )))
            }
            Some(was)
                if column.is_generated && (is_written || has_retyped_any)
                    || !keeps_values(was, column, is_written, is_strict) =>
            {
                found.push(of_column(format!(
                    "MySQL may have changed the values of `{name}` without logging it"
                )))
            }
            _ => {}
        }
    }
    if new.key_ids() != old.key_ids() {
        let [was, now] = [old, new].map(|table| {
            table
                .primary_key
                .iter()
                .map(|&index| table.columns[index].name.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        });
        found.push(Unlogged {
            keeps_rows: true,
            ..Unlogged::new(match (was.is_empty(), now.is_empty()) {
                (true, _) => format!("it had no primary key, and now has ({now})"),
                (_, true) => format!("its primary key was ({was}), and is gone"),
                _ => format!("its primary key was ({was}), and is now ({now})"),
            })
        });
    }
    found
}

/// Whether every value is known to be what the sink makes of the old one. `is_written` says that the statement has
/// defined the column anew.
fn keeps_values(old: &ColumnDefinition, new: &ColumnDefinition, is_written: bool, is_strict: bool) -> bool {
    use ColumnKind::*;
    let charsets = [old, new].map(|column| column.collation.as_deref().map(charset_in));
    let keeps_characters =
        is_strict || charsets[0] == charsets[1] || matches!(charsets[1], None | Some("utf8mb4"));
    // Even in strict mode, these put a value in the place of NULL, and the second in that of 0.
    let keeps_nulls = (is_strict && !matches!(new.kind, Timestamp(_)) || new.nullable || !old.nullable)
        && (old.is_auto_increment || !new.is_auto_increment);
    let as_integer = |kind: &ColumnKind| {
        if *kind == TinyFlag { Integer { bytes: 1, unsigned: false } } else { kind.clone() }
    };
    let keeps_kind = match (as_integer(&old.kind), as_integer(&new.kind)) {
        // We don't track these types' sizes and signs.
        (Text | Blob | Decimal { .. } | Float { .. } | Double | RoundedDouble(_), _)
            if is_written && !is_strict && old.kind == new.kind =>
        {
            false
        }
        _ if old.kind == new.kind => true,
        // The sink may have only `true` for the numbers so far.
        _ if old.kind == TinyFlag => false,
        (Integer { bytes, unsigned }, Integer { bytes: wider, unsigned: now }) => {
            is_strict || if unsigned == now { wider >= bytes } else { unsigned && wider > bytes }
        }
        (Integer { .. }, Decimal { .. }) => is_strict,

        (Decimal { precision, scale }, Decimal { precision: digits, scale: finer }) => {
            finer >= scale && (is_strict || digits - finer >= precision - scale)
        }
        (Float { scale: None }, Double) => true,
        (Time(digits), Time(finer))
        | (DateTime(digits), DateTime(finer))
        | (Timestamp(digits), Timestamp(finer)) => finer >= digits,
        // Even a TINYTEXT has room for these.
        (Char(..=63) | VarChar(..=63), Text) | (Binary(..=255) | VarBinary(..=255), Blob) => true,
        (Char(_) | VarChar(_) | Enum(_) | Set(_), Text) | (Binary(_) | VarBinary(_), Blob) => is_strict,
        // Strict mode too cuts spaces off a text's end.
        (VarChar(length), VarChar(longer)) => longer >= length,
        (Char(length), Char(longer))
        | (Char(length), VarChar(longer))
        | (Binary(length) | VarBinary(length), VarBinary(longer)) => is_strict || longer >= length,
        (Enum(_) | Set(_), VarChar(_)) | (Blob, VarBinary(_)) => is_strict,
        // A label that's gone may have matched a new one under the column's collation.
        (Enum(labels), Enum(now)) => labels.iter().all(|label| now.contains(label)),
        (Set(labels), Set(now)) => now.starts_with(&labels),
        _ => false,
    };
    keeps_kind && keeps_characters && keeps_nulls
}
