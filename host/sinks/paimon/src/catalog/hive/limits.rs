//! What the metastore would refuse, found before a checkpoint depends on it.

use std::collections::BTreeSet;

use inlet_core::{Error, Result, TableName};

use super::columns;
use super::columns::{NAME, TYPE};
use super::metastore::Metastore;
use crate::catalog::{PARTITIONED_TABLE, TAG_PREVIEW, TAG_TO_PARTITION};
use crate::format::schema::Schema;

const MAX_NAME: usize = 128;
const MAX_PROPERTY_NAME: usize = 256;
const MAX_PARTITION_VALUE: usize = 256;
const MAX_PARTITION_NAME: usize = 767;

pub fn check_name(name: &TableName, metastore: &Metastore) -> Result<()> {
    let parts = [&name.database, &name.table];
    let takes_dashes = parts.iter().any(|part| part.contains('-')) && metastore.version()? >= 4;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || (c == '-' && takes_dashes);
    if parts.iter().all(|part| (1..=MAX_NAME).contains(&part.len()) && part.chars().all(is_allowed))
        && !name.database.eq_ignore_ascii_case("sys")
    {
        return Ok(());
    }
    Err(Error::unsupported(format!("`{name}` can't be a Paimon table's name in the Hive metastore"))
        .with_fix(format!(
            "add a `route` to a name of up to {MAX_NAME} ASCII letters, digits and `_`, outside `sys`"
        )))
}

pub fn check_options(schema: &Schema) -> Result<()> {
    if schema.options.get(TAG_PREVIEW).is_some_and(|mode| mode.trim().eq_ignore_ascii_case("watermark")) {
        return Err(Error::unsupported(format!(
            "`{TAG_PREVIEW}` can't be watermark: Inlet's commits have none"
        ))
        .with_fix("use process-time"));
    }
    if schema.options.contains_key(TAG_TO_PARTITION) && !schema.partition_keys.is_empty() {
        return Err(Error::unsupported(format!("a table with partitions can't have `{TAG_TO_PARTITION}`"))
            .with_fix(format!("remove it, or use `{PARTITIONED_TABLE}` to show its own partitions")));
    }
    if let Some(key) = schema.options.keys().find(|key| key.len() > MAX_PROPERTY_NAME) {
        return Err(Error::unsupported(format!("the table option `{key}` has too long a name for Hive"))
            .with_fix(format!("keep it within {MAX_PROPERTY_NAME} bytes")));
    }
    Ok(())
}

pub fn check_columns(schema: &Schema) -> Result<()> {
    let mut seen = BTreeSet::new();
    if let Some(field) = schema.fields.iter().find(|field| !seen.insert(field.name.to_lowercase())) {
        return Err(Error::unsupported(format!(
            "Hive can't tell the column `{}` from another: it ignores case",
            field.name
        ))
        .with_fix("rename one of them in a `projection`"));
    }
    if let Some(key) = schema.options.get(TAG_TO_PARTITION).filter(|key| seen.contains(&key.to_lowercase())) {
        return Err(Error::unsupported(format!(
            "`{TAG_TO_PARTITION}` names `{key}`, which is also a column"
        ))
        .with_fix("choose a name that no column has, or rename the column in a `projection`"));
    }
    columns::describe(schema, &columns::partition_key_names(schema)).map(drop)
}

pub fn check_change(old: &Schema, new: &Schema, checks_types: bool) -> Result<()> {
    let keys = columns::partition_key_names(old);
    if keys != columns::partition_key_names(new) {
        return Err(Error::unsupported("the Hive metastore can't change a table's partition keys").with_fix(
            format!("leave `{PARTITIONED_TABLE}` and `{TAG_TO_PARTITION}` as the table was made"),
        ));
    }
    if !checks_types {
        return Ok(());
    }
    for (was, now) in columns::describe(old, &keys)?.0.iter().zip(&columns::describe(new, &keys)?.0) {
        let [from, to, name] =
            [was.text(TYPE), now.text(TYPE), now.text(NAME)].map(Option::unwrap_or_default);
        if !columns::is_compatible(from, to) {
            return Err(Error::unsupported(format!(
                "the Hive metastore would refuse the column `{name}`, a {to}, in the place of a {from}"
            ))
            .with_fix(
                "set `hive.metastore.disallow.incompatible.col.type.changes` to false, in the pipeline file if \
                 it's there, and otherwise on the server",
            ));
        }
    }
    Ok(())
}

/// Whether the metastore has room for a partition's values, and for its folder's name.
pub fn holds_partition(values: &[String], folder: &str) -> bool {
    folder.encode_utf16().count() <= MAX_PARTITION_NAME
        && values.iter().all(|value| value.encode_utf16().count() <= MAX_PARTITION_VALUE)
}
