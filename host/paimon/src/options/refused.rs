//! The options that Inlet doesn't implement, and can't pass over.

use std::collections::BTreeMap;

use inlet_core::{Error, Result};

/// Each option with the values that Inlet implements. With none, it must be absent. A key that ends in `.` stands
/// for all that start so.
type Allowed = &'static [(&'static str, &'static [&'static str])];

/// They change what rows a reader sees.
pub const MEANING: Allowed = &[
    ("type", &["table", "materialized-table"]),
    ("deletion-vectors.bitmap64", &["false"]),
    ("sequence.snapshot-ordering", &["false"]),
    ("sequence.auto-padding", &["none"]),
    ("primary-key.nullable", &["false"]),
    ("row-tracking.enabled", &["false"]),
    ("data-evolution.enabled", &["false"]),
    ("data-file.path-directory", &[]),
    ("index-file-in-data-file-dir", &["false"]),
    ("manifest.format", &["avro"]),
    ("branch", &["main"]),
    ("scan.fallback-branch", &[]),
    ("pk-clustering-override", &["false"]),
    ("chain-table.enabled", &["false"]),
];

/// They ask a writer for work.
pub const DUTIES: Allowed = &[
    ("bucket-function.type", &["default"]),
    ("data-file.external-paths", &[]),
    ("primary-key", &[]),
    ("partition", &[]),
    ("upsert-key", &[]),
    ("clustering.incremental", &["false"]),
    ("cross-partition-upsert.index-ttl", &[]),
    ("record-level.expire-time", &[]),
    ("changelog.time-retained", &[]),
    ("changelog.num-retained.", &[]),
    ("metadata.iceberg.storage", &["disabled"]),
    ("commit.callbacks", &[]),
    ("tag.callbacks", &[]),
    ("file-index.", &[]),
];

pub fn is_checked(key: &str) -> bool {
    MEANING.iter().chain(DUTIES).any(|(pattern, _)| matches(pattern, key))
}

fn matches(pattern: &str, key: &str) -> bool {
    key == pattern || (pattern.ends_with('.') && key.starts_with(pattern))
}

pub fn refuse_unless(allowed: Allowed, all: &BTreeMap<String, String>) -> Result<()> {
    for (key, value) in all {
        match allowed.iter().find(|(pattern, _)| matches(pattern, key)) {
            Some((_, [])) => return Err(not_built(key, value, "remove it")),
            Some((_, values)) if !values.iter().any(|only| value.eq_ignore_ascii_case(only)) => {
                return Err(not_built(key, value, &format!("remove it, or set it to {}", values[0])));
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn not_built(key: &str, value: &str, fix: &str) -> Error {
    Error::definition(format!("the table option `{key}` = `{value}` isn't supported yet")).with_fix(fix)
}
