//! What a server that's built on Java Paimon refuses. Once a checkpoint holds a schema, a refusal would stop every run.

use inlet_core::{Error, Result};

use super::changes::{Change, is_nullable, type_name};
use super::{casts, changes};
use crate::format::schema::Schema;

/// The options that are fixed once a table has a snapshot.
const FIXED: [&str; 15] = [
    "aggregation.remove-record-on-delete",
    "bucket-function.type",
    "bucket-key",
    "data-evolution.enabled",
    "data-file.path-directory",
    "dynamic-bucket.initial-buckets",
    "force-lookup",
    "index-file-in-data-file-dir",
    "merge-engine",
    "partial-update.remove-record-on-delete",
    "partial-update.remove-record-on-sequence-group",
    "row-tracking.enabled",
    "rowkind.field",
    "sequence.snapshot-ordering",
    "type",
];

pub fn check_new(new: &Schema) -> Result<()> {
    match new.fields.iter().find(|field| new.primary_keys.contains(&field.name) && is_nullable(field)) {
        Some(field) => Err(refusal(format!("let the key column `{}` be NULL", field.name))),
        None => Ok(()),
    }
}

/// `has_snapshots` is asked only when the answer matters.
pub fn check_change(old: &Schema, new: &Schema, has_snapshots: impl Fn() -> Result<bool>) -> Result<()> {
    let ids = |schema: &Schema, names: &[String]| -> Vec<_> {
        names
            .iter()
            .map(|name| schema.fields.iter().find(|field| field.name == *name).map(|field| field.id))
            .collect()
    };
    if ids(old, &old.primary_keys) != ids(new, &new.primary_keys) {
        return Err(refusal("change a table's primary key".into()));
    }
    if ids(old, &old.partition_keys) != ids(new, &new.partition_keys) {
        return Err(refusal("change a table's partition columns".into()));
    }
    if !old.fields.iter().any(|field| new.fields.iter().any(|kept| kept.id == field.id)) {
        return Err(refusal("replace all of a table's columns".into()));
    }
    for change in changes::between(old, new) {
        if let Some(problem) = column_problem(old, &change) {
            return Err(refusal(problem));
        }
        if let Some(key) = fixed_option(old, &change)
            && has_snapshots()?
        {
            return Err(refusal(format!("make this change to `{key}` once the table has had rows")));
        }
    }
    Ok(())
}

fn column_problem(table: &Schema, change: &Change) -> Option<String> {
    let is_key = |name: &String| table.primary_keys.contains(name) || table.partition_keys.contains(name);
    let may_narrow = switch(table, "disable-explicit-type-casting") != Some(true);
    let may_forbid_null = switch(table, "alter-column-null-to-not-null.disabled") == Some(false);
    Some(match *change {
        Change::Add(field, _) if !is_nullable(field) => {
            format!("add the column `{}` as NOT NULL", field.name)
        }
        Change::Rename { old, .. } if table.partition_keys.contains(&old.name) => {
            format!("rename the partition column `{}`", old.name)
        }
        Change::Retype { old, .. } if is_key(&old.name) => {
            format!("change the type of the key column `{}`", old.name)
        }
        Change::Retype { old, new } if !casts::is_allowed(type_name(old), type_name(new), may_narrow) => {
            format!("change `{}` from {} to {}", old.name, type_name(old), type_name(new))
        }
        Change::SetNullability { old, new } if is_nullable(new) && table.primary_keys.contains(&old.name) => {
            format!("let the key column `{}` be NULL", old.name)
        }
        Change::SetNullability { new, .. } if !is_nullable(new) && !may_forbid_null => {
            format!("make `{}` NOT NULL", new.name)
        }
        _ => return None,
    })
}

fn fixed_option<'a>(table: &Schema, change: &Change<'a>) -> Option<&'a str> {
    let (key, value) = match *change {
        Change::SetOption(key, value) => (key, Some(value)),
        Change::RemoveOption(key) => (key, None),
        _ => return None,
    };
    let was_on = switch(table, key) == Some(true);
    let is_on = value.is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let is_fixed = match key {
        "bucket" => {
            [table.options.get(key).map(String::as_str), value].iter().any(|n| n.is_none_or(|n| n == "-1"))
        }
        "deletion-vectors.enabled" => {
            was_on != is_on && switch(table, "deletion-vectors.modifiable") != Some(true)
        }
        "ignore-delete" | "ignore-update-before" => was_on && !is_on,
        _ => FIXED.contains(&key),
    };
    is_fixed.then_some(key)
}

fn switch(table: &Schema, key: &str) -> Option<bool> {
    table.options.get(key).map(|value| value.eq_ignore_ascii_case("true"))
}

fn refusal(what: String) -> Error {
    Error::unsupported(format!("a REST catalog can't {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::rest::changes::tests::definition;

    #[test]
    fn a_key_may_be_renamed_but_not_retyped_or_replaced() {
        let old = definition(&[(0, "id", "VARCHAR(5) NOT NULL"), (1, "n", "INT")], &[]);
        let check = |new: &Schema| check_change(&old, new, || Ok(true)).is_ok();
        assert!(check(&definition(&[(0, "code", "VARCHAR(5) NOT NULL"), (1, "n", "BIGINT")], &[])));
        assert!(!check(&definition(&[(0, "id", "VARCHAR(9) NOT NULL"), (1, "n", "INT")], &[])));
        assert!(!check(&definition(&[(0, "id", "VARCHAR(5) NOT NULL"), (1, "n", "DATE")], &[])));
        let mut rekeyed = old.clone();
        rekeyed.primary_keys = vec!["n".into()];
        assert!(!check(&rekeyed));
    }

    #[test]
    fn some_options_are_fixed_by_the_first_snapshot() {
        let with = |options| definition(&[(0, "id", "INT NOT NULL")], options);
        let (old, new) = (with(&[("bucket", "2")]), with(&[("bucket", "2"), ("merge-engine", "first-row")]));
        assert!(check_change(&old, &new, || Ok(false)).is_ok());
        assert!(check_change(&old, &new, || Ok(true)).is_err());
        assert!(check_change(&old, &with(&[("bucket", "4")]), || Ok(true)).is_ok());
    }
}
