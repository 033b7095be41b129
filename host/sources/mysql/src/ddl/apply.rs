//! The table that ALTER TABLE's clauses make.

use inlet_core::Position;

use super::Clause;
use super::column::Decode;
use crate::schema::{ColumnDefinition, TableDefinition, UniqueKey};

/// As the server does it: clauses name the old columns, and positions the new ones, in the order written.
/// Also gives the clauses that took effect. `None` when one doesn't fit the table as we know it.
pub fn apply<'a>(
    old: &TableDefinition,
    clauses: &'a [Clause],
    of_database: Option<&String>,
    decode: Decode<'_>,
) -> Option<(TableDefinition, Vec<&'a Clause>)> {
    let (mut table, clauses) = (old.clone(), effective(old, clauses));
    // An option in the same statement sets the default, and leaves the conversion as it is.
    for clause in &clauses {
        if let Clause::Convert(options) = clause {
            options.apply_to(&mut table, of_database);
        }
    }
    let converted = table.collation.clone();
    for clause in &clauses {
        match clause {
            Clause::Options(options) => options.apply_to(&mut table, of_database),
            Clause::MayHash => table.may_have_hashes = true,
            _ => {}
        }
    }
    let default = table.collation.clone();
    let id_of = |name: &str| Some(old.columns[old.find_column(name)?].id);
    let index_of = |table: &TableDefinition, id| table.columns.iter().position(|column| column.id == id);
    let mut key = if old.lacks_declared_key() { Vec::new() } else { old.key_ids() };
    for clause in &clauses {
        let index = |name| index_of(&table, id_of(name)?);
        match clause {
            Clause::Drop(name) => drop(table.columns.remove(index(name)?)),
            Clause::Rename(from, to) => index(from).map(|index| table.columns[index].name = to.clone())?,
            Clause::Replace(name, written) => {
                let index = index(name)?;
                let new = written.define(table.columns[index].id, default.as_ref(), decode)?;
                table.columns[index] = new.succeeding(&table.columns[index]);
            }
            Clause::SetInvisible(name, is_invisible) => {
                index(name).into_iter().for_each(|index| table.columns[index].is_invisible = *is_invisible)
            }
            Clause::DropKey => key.clear(),
            _ => {}
        }
    }

    for clause in &clauses {
        let (column, written) = match clause {
            Clause::Add(written) => (written.define(table.take_id(), default.as_ref(), decode)?, written),
            Clause::Replace(name, written) if written.position != Position::Last => {
                (table.columns.remove(index_of(&table, id_of(name)?)?), written)
            }
            _ => continue,
        };
        let index = match &written.position {
            Position::First => {
                let is_kept_first =
                    |first: &ColumnDefinition| old.has_generated_key() && first.id == old.columns[0].id;
                usize::from(table.columns.first().is_some_and(is_kept_first))
            }
            Position::After(name) => table.find_column(name)? + 1,
            Position::Last => table.columns.len(),
        };
        table.columns.insert(index, column);
    }

    // The server takes the first that's either the key's column or a new one with its former name.
    let successor = |id: u32| {
        let name = old.column_with_id(id)?.name.to_lowercase();
        let is_namesake = |column: &ColumnDefinition| {
            old.column_with_id(column.id).is_none() && column.name.to_lowercase() == name
        };
        table.columns.iter().find(|column| column.id == id || is_namesake(column)).map(|column| column.id)
    };
    key = key.into_iter().filter_map(successor).collect();
    let renamed = |name: &String| Some(table.column_with_id(successor(id_of(name)?)?)?.name.clone());
    table.unique_keys = unique_keys_after(old, &clauses, renamed);
    for clause in &clauses {
        let names = match clause {
            Clause::Add(written) | Clause::Replace(_, written) if written.is_key => {
                std::slice::from_ref(&written.definition.name)
            }
            Clause::AddKey(names) => names,
            Clause::Convert(_) => {
                table.columns.iter_mut().for_each(|column| column.set_collation(converted.as_ref()));
                continue;
            }
            _ => continue,
        };
        key = names
            .iter()
            .map(|name| Some(table.columns[table.find_column(name)?].id))
            .collect::<Option<_>>()?;
    }
    table.set_primary_key(key.into_iter().filter_map(|id| index_of(&table, id)).collect());
    table.choose_key(&old.key_ids());
    let is_unique = |index: usize| table.find_column(&table.columns[index].name) == Some(index);
    (!table.columns.is_empty() && (0..table.columns.len()).all(is_unique)).then_some((table, clauses))
}

/// A key whose name is in doubt counts as dropped: the table is right without it.
fn unique_keys_after(
    old: &TableDefinition,
    clauses: &[&Clause],
    renamed: impl Fn(&String) -> Option<String>,
) -> Vec<UniqueKey> {
    let follow = |key: &UniqueKey| {
        let mut new = UniqueKey { columns: key.columns.iter().filter_map(&renamed).collect(), ..key.clone() };
        for clause in clauses {
            match clause {
                Clause::RenameIndex(from, to) if key.may_be_called(from) && !key.may_be_numbered => {
                    new.name.clone_from(to)
                }
                Clause::DropIndex(name) | Clause::RenameIndex(name, _) if key.may_be_called(name) => {
                    return None;
                }
                _ => {}
            }
        }
        Some(new).filter(|new| !new.columns.is_empty())
    };
    let added = clauses.iter().filter_map(|clause| match clause {
        Clause::AddUnique(key) => Some(key.clone()),
        Clause::Add(written) | Clause::Replace(_, written) => written.unique_key(),
        _ => None,
    });
    old.unique_keys.iter().filter_map(follow).chain(added).collect()
}

fn effective<'a>(old: &TableDefinition, written: &'a [Clause]) -> Vec<&'a Clause> {
    let mut clauses: Vec<&Clause> = Vec::new();
    for clause in written {
        let Clause::IfItFits(optional) = clause else {
            clauses.push(clause);
            continue;
        };
        let is_same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let fits = match &**optional {
            Clause::Add(new) => {
                let name = &new.definition.name;
                let adds_it = |earlier: &&Clause| matches!(earlier, Clause::Add(it) if is_same(&it.definition.name, name));
                old.find_column(name).is_none() && !clauses.iter().any(adds_it)
            }
            Clause::Drop(name) | Clause::Rename(name, _) | Clause::Replace(name, _) => {
                let drops_it = |earlier: &&Clause| matches!(earlier, Clause::Drop(it) if is_same(it, name));
                old.find_column(name).is_some() && !clauses.iter().any(drops_it)
            }
            Clause::AddKey(_) => old.lacks_declared_key(),
            // Any index may have its name.
            Clause::AddUnique(_) => false,
            _ => true,
        };
        clauses.extend(fits.then_some(&**optional));
    }
    clauses
}
