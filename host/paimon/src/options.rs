//! A table's options, by Paimon's names and with its defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use inlet_core::units::{number_in, parse_bool, parse_duration, parse_size, split_list};
use inlet_core::{Error, Result, Within};
use parquet::basic::{Compression, ZstdLevel};

/// Options that change what rows a reader sees, and the value of each that Inlet implements.
/// With "" the option must be absent. A key that ends in `.` stands for all that start so.
const MEANING: &[(&str, &str)] = &[
    ("type", "table"),
    ("merge-engine", "deduplicate"),
    ("deletion-vectors.enabled", "false"),
    ("sequence.field", ""),
    ("rowkind.field", ""),
    ("ignore-delete", "false"),
    ("deduplicate.ignore-delete", "false"),
    ("ignore-update-before", "false"),
    ("fields.", ""),
    ("row-tracking.enabled", "false"),
    ("data-evolution.enabled", "false"),
    ("data-file.path-directory", ""),
    ("index-file-in-data-file-dir", "false"),
    ("manifest.format", "avro"),
    ("branch", "main"),
    ("scan.fallback-branch", ""),
    ("pk-clustering-override", "false"),
    ("chain-table.enabled", "false"),
];

/// Likewise, for options that ask a writer for work that Inlet doesn't do.
const DUTIES: &[(&str, &str)] = &[
    ("file.format", "parquet"),
    ("file.format.per.level", ""),
    ("bucket-function.type", "default"),
    ("data-file.external-paths", ""),
    ("force-lookup", "false"),
    ("full-compaction.delta-commits", ""),
    ("tag.automatic-creation", "none"),
    ("metastore.tag-to-partition", ""),
    ("partition.expiration-time", ""),
    ("record-level.expire-time", ""),
    ("changelog.time-retained", ""),
    ("changelog.num-retained.", ""),
    ("metadata.iceberg.storage", "disabled"),
    ("commit.callbacks", ""),
    ("file-index.", ""),
];

pub const DYNAMIC_BUCKETS: i32 = -1;
const MAX_SNAPSHOTS: &str = "snapshot.num-retained.max";

#[derive(Debug, Clone)]
pub struct TableOptions {
    /// Their number, or `DYNAMIC_BUCKETS`.
    pub buckets: i32,
    pub bucket_key: Vec<String>,
    pub rows_in_dynamic_bucket: usize,
    pub input_changelog: bool,
    pub compression: Compression,
    pub target_file_size: usize,
    pub default_partition_name: String,
    pub legacy_partition_names: bool,
    pub write_only: bool,
    pub compaction_trigger: usize,
    pub stop_trigger: usize,
    pub top_level: i32,
    pub max_size_amplification_percent: i64,
    pub size_ratio_percent: i64,
    pub manifest_merge_count: usize,
    pub min_snapshots: i64,
    pub max_snapshots: i64,
    pub snapshot_age: Duration,
    pub expire_limit: i64,
    changelog_producer: String,
    /// The keys that Inlet neither uses nor refuses.
    pub unused: Vec<String>,
}

impl TableOptions {
    /// Enough to read the table; writing needs `check_writable` too.
    pub fn parse(all: &BTreeMap<String, String>) -> Result<Self> {
        refuse_unless(MEANING, all)?;
        let mut options = Unread(all.clone());
        let mut count = |key, min: i32| options.parsed(key, number_in(min, i32::MAX));
        let trigger = count("num-sorted-run.compaction-trigger", 1)?.unwrap_or(5);
        let changelog_producer =
            all.get("changelog-producer").map_or("none".into(), |name| name.to_ascii_lowercase());
        let mut parsed = Self {
            buckets: count("bucket", -2)?.unwrap_or(DYNAMIC_BUCKETS),
            rows_in_dynamic_bucket: count("dynamic-bucket.target-row-num", 1)?.unwrap_or(2_000_000) as usize,
            compaction_trigger: trigger as usize,
            stop_trigger: count("num-sorted-run.stop-trigger", 1)?
                .unwrap_or(trigger.saturating_add(3))
                .max(trigger) as usize,
            top_level: count("num-levels", 2)?.map_or(trigger, |levels| levels - 1),
            max_size_amplification_percent: count("compaction.max-size-amplification-percent", 0)?
                .unwrap_or(200)
                .into(),
            size_ratio_percent: count("compaction.size-ratio", 0)?.unwrap_or(1).into(),
            manifest_merge_count: count("manifest.merge-min-count", 1)?.unwrap_or(30) as usize,
            min_snapshots: count("snapshot.num-retained.min", 1)?.unwrap_or(10).into(),
            max_snapshots: count(MAX_SNAPSHOTS, 1)?.unwrap_or(i32::MAX).into(),
            expire_limit: count("snapshot.expire.limit", 1)?.unwrap_or(50).into(),
            snapshot_age: options
                .parsed("snapshot.time-retained", parse_duration)?
                .unwrap_or(Duration::from_secs(3600)),
            bucket_key: split_list(&options.text("bucket-key").unwrap_or_default(), ","),
            input_changelog: options.text("changelog-producer").is_some() && changelog_producer == "input",
            compression: read_compression(&mut options)?,
            target_file_size: options.parsed("target-file-size", parse_size)?.unwrap_or(128 << 20),
            default_partition_name: options
                .text("partition.default-name")
                .unwrap_or("__DEFAULT_PARTITION__".into()),
            legacy_partition_names: options.parsed("partition.legacy-name", parse_bool)?.unwrap_or(true),
            write_only: options.parsed("write-only", parse_bool)?.unwrap_or(false),
            changelog_producer,
            unused: Vec::new(),
        };
        let is_checked =
            |key: &str| MEANING.iter().chain(DUTIES).any(|(pattern, _)| key_matches(pattern, key));
        parsed.unused =
            all.keys().filter(|key| options.0.contains_key(*key) && !is_checked(key)).cloned().collect();
        match parsed.buckets {
            -2 => Err(not_built("bucket", "-2", "use a number of buckets, or -1 for dynamic ones")),
            0 => Err(Error::definition("`bucket` can't be 0")
                .with_fix("use a number of buckets, or -1 for dynamic ones")),
            _ => Ok(parsed),
        }
    }

    /// Every option that a table to write can't have, each with its key.
    pub fn mistakes(all: &BTreeMap<String, String>) -> Vec<(String, Error)> {
        let alone = |(key, value): (&String, &String)| {
            let only = BTreeMap::from([(key.clone(), value.clone())]);
            Some((key.clone(), Self::parse(&only).and_then(|parsed| parsed.check_duties(&only)).err()?))
        };
        let together = Self::parse(all).ok().and_then(|parsed| parsed.check_retention().err());
        all.iter().filter_map(alone).chain(together.map(|error| (MAX_SNAPSHOTS.to_owned(), error))).collect()
    }

    pub fn check_writable(&self, all: &BTreeMap<String, String>) -> Result<()> {
        self.check_duties(all).and(self.check_retention())
    }

    fn check_duties(&self, all: &BTreeMap<String, String>) -> Result<()> {
        refuse_unless(DUTIES, all)?;
        if !["none", "input"].contains(&self.changelog_producer.as_str()) {
            return Err(not_built("changelog-producer", &self.changelog_producer, "use none or input"));
        }
        Ok(())
    }

    fn check_retention(&self) -> Result<()> {
        if self.max_snapshots < self.min_snapshots {
            return Err(Error::definition(format!(
                "`snapshot.num-retained.max` is below `snapshot.num-retained.min`, {}",
                self.min_snapshots
            ))
            .with_fix("lower `snapshot.num-retained.min` too"));
        }
        Ok(())
    }
}

/// The options that nothing has asked for yet.
struct Unread(BTreeMap<String, String>);

impl Unread {
    fn text(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    fn parsed<T>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.text(key).map(|text| parse(&text).within(|| format!("the table option `{key}`"))).transpose()
    }
}

fn key_matches(pattern: &str, key: &str) -> bool {
    key == pattern || (pattern.ends_with('.') && key.starts_with(pattern))
}

fn read_compression(options: &mut Unread) -> Result<Compression> {
    let level = options.parsed("file.compression.zstd-level", number_in(1, 22))?.unwrap_or(1);
    match options.text("file.compression").unwrap_or("zstd".into()).to_ascii_lowercase().as_str() {
        "zstd" => Ok(Compression::ZSTD(ZstdLevel::try_new(level).map_err(Error::definition)?)),
        "snappy" => Ok(Compression::SNAPPY),
        "none" | "uncompressed" => Ok(Compression::UNCOMPRESSED),
        other => Err(not_built("file.compression", other, "use zstd, snappy or none")),
    }
}

fn refuse_unless(allowed: &[(&str, &str)], all: &BTreeMap<String, String>) -> Result<()> {
    for (key, value) in all {
        match allowed.iter().find(|(pattern, _)| key_matches(pattern, key)) {
            Some((_, "")) => return Err(not_built(key, value, "remove it")),
            Some((_, only)) if !value.eq_ignore_ascii_case(only) => {
                return Err(not_built(key, value, &format!("remove it, or set it to {only}")));
            }
            _ => {}
        }
    }
    Ok(())
}

fn not_built(key: &str, value: &str, fix: &str) -> Error {
    Error::definition(format!("the table option `{key}` = `{value}` isn't supported yet")).with_fix(fix)
}
