//! What Paimon asks of a table's keys, names and options together.

use inlet_core::{Error, Result};

use super::{Buckets, KEY_PREFIX, KIND_COLUMN, Layout, SEQUENCE_COLUMN};
use crate::format::schema::Schema;
use crate::options::merging::MergeEngine;
use crate::options::{Changelog, DYNAMIC_BUCKETS, TableOptions};

const RESERVED_COLUMNS: [&str; 5] = [SEQUENCE_COLUMN, KIND_COLUMN, "_LEVEL", "rowkind", "_ROW_ID"];

pub fn is_reserved_column(name: &str) -> bool {
    name.starts_with(KEY_PREFIX) || RESERVED_COLUMNS.contains(&name)
}

fn first_broken<const N: usize>(rules: [(bool, &str, &str); N]) -> Result<()> {
    match rules.into_iter().find(|(is_broken, ..)| *is_broken) {
        Some((_, problem, fix)) => Err(Error::definition(problem).with_fix(fix)),
        None => Ok(()),
    }
}

/// `key` is the primary key without the partition columns.
pub fn check_keys(schema: &Schema, key: &[String], options: &TableOptions) -> Result<()> {
    let repeats =
        |names: &[String]| names.iter().enumerate().any(|(index, name)| names[..index].contains(name));
    let (has_key, bucket_key) = (!schema.primary_keys.is_empty(), &options.bucket_key);
    first_broken([
        (
            repeats(&schema.primary_keys) || repeats(&schema.partition_keys) || repeats(bucket_key),
            "a key names the same column twice",
            "name each column once",
        ),
        (
            has_key && key.is_empty(),
            "every column of the primary key is a partition column, so a partition could hold one row",
            "partition by other columns",
        ),
        (
            !bucket_key.is_empty() && options.buckets == DYNAMIC_BUCKETS,
            "`bucket-key` needs a fixed number of buckets",
            "set `bucket`, or remove `bucket-key`",
        ),
        (
            has_key && !bucket_key.iter().all(|name| key.contains(name)),
            "`bucket-key` may name only primary-key columns that aren't partition columns",
            &format!("choose among: {}", key.join(", ")),
        ),
        (
            bucket_key.iter().any(|name| schema.partition_keys.contains(name)),
            "`bucket-key` can't name a partition column",
            "choose other columns",
        ),
    ])
}

pub fn check_writable(layout: &Layout) -> Result<()> {
    let reserved =
        layout.columns.iter().map(|column| column.name.as_str()).find(|name| is_reserved_column(name));
    let (options, is_keyless) = (&layout.options, !layout.has_key());
    let is_cross_partition = !is_keyless
        && !layout.partition.columns.iter().all(|index| layout.primary_key.columns.contains(index));
    let give_key = "remove the option, or give the table a key with a transform's `primary-keys`";
    first_broken([
        (
            reserved.is_some(),
            &format!("Paimon reserves the column name `{}`", reserved.unwrap_or_default()),
            "list the columns in a projection, and rename this one with AS",
        ),
        (is_keyless && layout.buckets == Buckets::Postponed, "`bucket` = -2 needs a primary key", give_key),
        (
            is_keyless && options.buckets > 0 && options.bucket_key.is_empty() && options.buckets != 1,
            "a table with several buckets and no primary key needs `bucket-key`",
            "set `bucket-key`, or `bucket` = -1",
        ),
        (
            is_keyless && options.changelog != Changelog::None,
            "`changelog-producer` needs a primary key",
            give_key,
        ),
        (
            is_keyless && options.merging.engine != MergeEngine::Deduplicate,
            "`merge-engine` needs a primary key",
            give_key,
        ),
        (
            layout.buckets == Buckets::Single && options.compaction.delta_commits.is_some(),
            "`full-compaction.delta-commits` needs a primary key or fixed buckets",
            give_key,
        ),
        (
            is_cross_partition && !options.merging.sequence_fields.is_empty(),
            "`sequence.field` needs the partition columns in the primary key",
            "remove it",
        ),
        (
            layout.buckets == Buckets::CrossPartition
                && options.merging.ignores_deletes
                && options.merging.engine == MergeEngine::Deduplicate,
            "with `ignore-delete`, a key that moves to another partition would also stay in its old one",
            "use the converter IGNORE_DELETE on a table without that option",
        ),
        (
            options.partitions.is_some() && layout.partition.columns.is_empty(),
            "`partition.expiration-time` needs a partitioned table",
            "move it to the `table-options` of the transforms that have `partition-keys`",
        ),
    ])
}
