//! What it means that Inlet doesn't read an option.

use inlet_core::{Error, Severity, closest};

use super::merging::{FIELDS, REMOVING_GROUPS};
use super::refused::matches;
use crate::catalog::{PARTITIONED_TABLE, TAG_PREVIEW, TAG_TO_PARTITION};

/// Paimon 2.1's options that change no row for any reader when a writer ignores them, and that nobody waits for. A
/// key that ends in `.` stands for all that start so.
const HARMLESS: &str = include_str!("harmless.txt");
/// They're read only under their own merge engine.
const OF_OTHER_ENGINES: [&str; 4] = [
    FIELDS,
    REMOVING_GROUPS,
    "partial-update.remove-record-on-delete",
    "aggregation.remove-record-on-delete",
];
/// The first words of Paimon's options that decide what's written or read.
const FAMILIES: &[&str] = &[
    "aggregation",
    "bucket",
    "bucket-function",
    "changelog",
    "changelog-file",
    "changelog-producer",
    "commit",
    "compaction",
    "data-file",
    "deduplicate",
    "deletion-vectors",
    "dynamic-bucket",
    "file",
    "first-row",
    "full-compaction",
    "manifest",
    "metadata",
    "num-sorted-run",
    "partial-update",
    "partition",
    "postpone",
    "primary-key",
    "record-level",
    "rowkind",
    "scan",
    "sequence",
    "snapshot",
    "tag",
    "write",
];

/// For a key that's neither read nor refused.
pub fn judge(key: &str) -> (Severity, Error) {
    let says = |what: &str| Error::definition(format!("the table option `{key}` {what}"));
    if [PARTITIONED_TABLE, TAG_TO_PARTITION, TAG_PREVIEW].contains(&key) {
        return (Severity::Note, says("has no effect without `metastore: hive`"));
    }
    if key.starts_with("file.format") {
        return (
            Severity::Note,
            says("has no effect on Inlet, which writes Parquet. Readers take a mix of formats"),
        );
    }
    if HARMLESS.lines().chain(OF_OTHER_ENGINES).any(|pattern| matches(pattern, key)) {
        return (Severity::Note, says("has no effect on Inlet: it's stored for other engines"));
    }
    let fix = closest(key, HARMLESS.lines())
        .map_or("check its spelling, or remove it".to_owned(), |known| format!("did you mean `{known}`?"));
    match FAMILIES.contains(&key.split('.').next().unwrap_or(key)) {
        true => (
            Severity::Error,
            says("isn't known to Inlet or to Paimon 2.1, and may be meant to change the rows").with_fix(fix),
        ),
        false => (
            Severity::Warning,
            says("isn't known to Inlet or to Paimon 2.1, so it's only stored").with_fix(fix),
        ),
    }
}
