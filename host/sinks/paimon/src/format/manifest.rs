//! Manifests, which add and remove data files, and the lists of them.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use apache_avro::types::Value;
use inlet_core::{DataType, Error, Result};
use inlet_store::{ReadAhead, Store};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::avro::{self, AvroFile, Fields, array, nullable, optional};
use super::binary_row::StoredRow;
use super::stats::Stats;
use crate::format::datum::Datum;
use crate::format::stats::ColumnStats;

pub use super::avro::{WrittenFile, path};

const VERSION: i32 = 2;
/// About 8 MB, Paimon's usual size for a manifest.
pub const ENTRIES_IN_A_MANIFEST: usize = 20_000;

static MANIFEST: LazyLock<AvroFile> = LazyLock::new(|| {
    let file = avro::record(
        "record__FILE",
        [
            ("_FILE_NAME", json!("string")),
            ("_FILE_SIZE", json!("long")),
            ("_ROW_COUNT", json!("long")),
            ("_MIN_KEY", json!("bytes")),
            ("_MAX_KEY", json!("bytes")),
            ("_KEY_STATS", Stats::avro_type("record__FILE__KEY_STATS")),
            ("_VALUE_STATS", Stats::avro_type("record__FILE__VALUE_STATS")),
            ("_MIN_SEQUENCE_NUMBER", json!("long")),
            ("_MAX_SEQUENCE_NUMBER", json!("long")),
            ("_SCHEMA_ID", json!("long")),
            ("_LEVEL", json!("int")),
            ("_EXTRA_FILES", array("string")),
            ("_CREATION_TIME", nullable(json!({"type": "long", "logicalType": "timestamp-millis"}))),
            ("_DELETE_ROW_COUNT", nullable("long")),
            ("_EMBEDDED_FILE_INDEX", nullable("bytes")),
            ("_FILE_SOURCE", nullable("int")),
            ("_VALUE_STATS_COLS", nullable(array("string"))),
            ("_EXTERNAL_PATH", nullable("string")),
        ],
    );
    AvroFile::new([
        ("_VERSION", json!("int")),
        ("_KIND", json!("int")),
        ("_PARTITION", json!("bytes")),
        ("_BUCKET", json!("int")),
        ("_TOTAL_BUCKETS", json!("int")),
        ("_FILE", file),
    ])
});

static MANIFEST_LIST: LazyLock<AvroFile> = LazyLock::new(|| {
    AvroFile::new([
        ("_VERSION", json!("int")),
        ("_FILE_NAME", json!("string")),
        ("_FILE_SIZE", json!("long")),
        ("_NUM_ADDED_FILES", json!("long")),
        ("_NUM_DELETED_FILES", json!("long")),
        ("_PARTITION_STATS", Stats::avro_type("record__PARTITION_STATS")),
        ("_SCHEMA_ID", json!("long")),
        ("_MIN_BUCKET", nullable("int")),
        ("_MAX_BUCKET", nullable("int")),
        ("_MIN_LEVEL", nullable("int")),
        ("_MAX_LEVEL", nullable("int")),
        ("_EXTRA_FILES", nullable(array("string"))),
    ])
});

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BucketId {
    pub partition: StoredRow,
    pub number: i32,
}

impl BucketId {
    pub fn all_of(partition: &StoredRow) -> RangeInclusive<Self> {
        let bucket = |number| Self { partition: partition.clone(), number };
        bucket(i32::MIN)..=bucket(i32::MAX)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub bucket: BucketId,
    /// The table's `bucket` option when the file was written; once drained, its partition's number of buckets.
    pub total_buckets: i32,
    pub name: String,
    pub size: i64,
    pub rows: i64,
    pub min_key: StoredRow,
    pub max_key: StoredRow,
    pub key_stats: Stats,
    pub value_stats: Stats,
    pub min_sequence: i64,
    pub max_sequence: i64,
    pub schema_id: i64,
    pub level: i32,
    pub extra_files: Vec<String>,
    pub created_at: Option<i64>,
    pub retractions: Option<i64>,
    pub embedded_index: Option<Vec<u8>>,
    /// 0 for a writer's file, 1 for a compaction's.
    pub source: Option<i32>,
    /// `None` is all of them.
    pub value_stats_columns: Option<Vec<String>>,
}

impl DataFile {
    /// Its own, and those of the files that go with it.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.extra_files.iter().chain([&self.name])
    }

    /// An estimate.
    pub fn memory_size(&self) -> usize {
        const FOR_SMALL_PARTS: usize = 450;
        let Stats { min, max, null_counts } = &self.value_stats;
        let bounds = min.0.len() + max.0.len() + null_counts.as_deref().map_or(0, size_of_val);
        size_of::<Self>()
            + FOR_SMALL_PARTS
            + bounds
            + 4 * self.max_key.0.len()
            + self.embedded_index.as_ref().map_or(0, Vec::len)
    }

    /// With bounds that say nothing, for a key of so many columns or fewer.
    pub fn without_key_bounds(&self, columns: usize) -> Self {
        let unknown = ColumnStats { min: Datum::Null, max: Datum::Null, nulls: None };
        let key_stats = Stats::new(&vec![DataType::Int; columns], &vec![unknown; columns]);
        Self { min_key: key_stats.min.clone(), max_key: key_stats.max.clone(), key_stats, ..self.clone() }
    }

    pub fn all_rows(&self) -> RoaringBitmap {
        let mut rows = RoaringBitmap::new();
        rows.insert_range(0..self.rows as u32);
        rows
    }
}

/// A file that moves to another level is removed and added again.
#[derive(Debug, Clone)]
pub struct Entry {
    pub removes: bool,
    pub file: Arc<DataFile>,
}

impl Entry {
    pub fn add(file: Arc<DataFile>) -> Self {
        Self { removes: false, file }
    }

    pub fn remove(file: Arc<DataFile>) -> Self {
        Self { removes: true, file }
    }

    fn to_avro(&self) -> Value {
        let file = &*self.file;
        let file_row = avro::row([
            ("_FILE_NAME", file.name.as_str().into()),
            ("_FILE_SIZE", Value::Long(file.size)),
            ("_ROW_COUNT", Value::Long(file.rows)),
            ("_MIN_KEY", Value::Bytes(file.min_key.0.clone())),
            ("_MAX_KEY", Value::Bytes(file.max_key.0.clone())),
            ("_KEY_STATS", file.key_stats.to_avro()),
            ("_VALUE_STATS", file.value_stats.to_avro()),
            ("_MIN_SEQUENCE_NUMBER", Value::Long(file.min_sequence)),
            ("_MAX_SEQUENCE_NUMBER", Value::Long(file.max_sequence)),
            ("_SCHEMA_ID", Value::Long(file.schema_id)),
            ("_LEVEL", Value::Int(file.level)),
            ("_EXTRA_FILES", strings(&file.extra_files)),
            ("_CREATION_TIME", optional(file.created_at.map(Value::TimestampMillis))),
            ("_DELETE_ROW_COUNT", optional(file.retractions.map(Value::Long))),
            ("_EMBEDDED_FILE_INDEX", optional(file.embedded_index.clone().map(Value::Bytes))),
            ("_FILE_SOURCE", optional(file.source.map(Value::Int))),
            ("_VALUE_STATS_COLS", optional(file.value_stats_columns.as_deref().map(strings))),
            ("_EXTERNAL_PATH", optional(None)),
        ]);
        avro::row([
            ("_VERSION", Value::Int(VERSION)),
            ("_KIND", Value::Int(self.removes.into())),
            ("_PARTITION", Value::Bytes(file.bucket.partition.0.clone())),
            ("_BUCKET", Value::Int(file.bucket.number)),
            ("_TOTAL_BUCKETS", Value::Int(file.total_buckets)),
            ("_FILE", file_row),
        ])
    }

    fn from_avro(mut entry: Fields) -> Result<Self> {
        let mut file: Fields = entry.take("_FILE")?;
        if file.take::<Option<String>>("_EXTERNAL_PATH")?.is_some() {
            return Err(Error::fatal("data files outside the table's folder aren't supported yet"));
        }
        let file = DataFile {
            bucket: BucketId {
                partition: StoredRow(entry.take("_PARTITION")?),
                number: entry.take("_BUCKET")?,
            },
            total_buckets: entry.take("_TOTAL_BUCKETS")?,
            name: file.take("_FILE_NAME")?,
            size: file.take("_FILE_SIZE")?,
            rows: file.take("_ROW_COUNT")?,
            min_key: StoredRow(file.take("_MIN_KEY")?),
            max_key: StoredRow(file.take("_MAX_KEY")?),
            key_stats: Stats::from_avro(file.take("_KEY_STATS")?)?,
            value_stats: Stats::from_avro(file.take("_VALUE_STATS")?)?,
            min_sequence: file.take("_MIN_SEQUENCE_NUMBER")?,
            max_sequence: file.take("_MAX_SEQUENCE_NUMBER")?,
            schema_id: file.take("_SCHEMA_ID")?,
            level: file.take("_LEVEL")?,
            extra_files: file.take("_EXTRA_FILES")?,
            created_at: file.take("_CREATION_TIME")?,
            retractions: file.take("_DELETE_ROW_COUNT")?,
            embedded_index: file.take("_EMBEDDED_FILE_INDEX")?,
            source: file.take("_FILE_SOURCE")?,
            value_stats_columns: file.take("_VALUE_STATS_COLS")?,
        };
        Ok(Self { removes: entry.take::<i32>("_KIND")? == 1, file: Arc::new(file) })
    }
}

fn strings(items: &[String]) -> Value {
    Value::Array(items.iter().cloned().map(Value::String).collect())
}

/// A manifest, as a list describes it.
#[derive(Debug, Clone)]
pub struct Manifest {
    pub name: String,
    size: i64,
    added: i64,
    removed: i64,
    partition_stats: Stats,
    schema_id: i64,
    buckets: [Option<i32>; 2],
    levels: [Option<i32>; 2],
    /// Paimon 2.1 may keep an index beside it.
    extra_files: Option<Vec<String>>,
}

impl Manifest {
    pub fn read_ahead<'a>(table: &Store, manifests: impl IntoIterator<Item = &'a Self>) -> Option<ReadAhead> {
        table.read_ahead(manifests.into_iter().map(|manifest| (path(&manifest.name), manifest.size as u64)))
    }

    /// Writes as many manifests as the entries need.
    pub fn write_all(table: &Store, partition_types: &[DataType], entries: &[Entry]) -> Result<Vec<Self>> {
        entries
            .chunks(ENTRIES_IN_A_MANIFEST)
            .map(|entries| Self::write(table, partition_types, entries))
            .collect()
    }

    fn write(table: &Store, partition_types: &[DataType], entries: &[Entry]) -> Result<Self> {
        let files = || entries.iter().map(|entry| &*entry.file);
        let range = |of: fn(&DataFile) -> i32| [files().map(of).min(), files().map(of).max()];
        let removed = entries.iter().filter(|entry| entry.removes).count();
        let WrittenFile { name, size } =
            MANIFEST.write(table, "manifest", entries.iter().map(Entry::to_avro))?;
        Ok(Self {
            name,
            size,
            added: (entries.len() - removed) as i64,
            removed: removed as i64,
            partition_stats: Stats::of_rows(partition_types, files().map(|file| &file.bucket.partition))?,
            schema_id: files().map(|file| file.schema_id).max().unwrap_or(0),
            buckets: range(|file| file.bucket.number),
            levels: range(|file| file.level),
            extra_files: None,
        })
    }

    /// Those of the files that go with it, and its own.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.extra_files.iter().flatten().chain([&self.name])
    }

    pub fn count(&self) -> usize {
        (self.added + self.removed) as usize
    }

    pub fn entries(&self, table: &Store) -> Result<Vec<Entry>> {
        avro::read(table, &self.name, Some(self.size), Entry::from_avro)
    }

    pub fn write_list(table: &Store, manifests: &[Self]) -> Result<WrittenFile> {
        let row = |manifest: &Self| {
            avro::row([
                ("_VERSION", Value::Int(VERSION)),
                ("_FILE_NAME", manifest.name.as_str().into()),
                ("_FILE_SIZE", Value::Long(manifest.size)),
                ("_NUM_ADDED_FILES", Value::Long(manifest.added)),
                ("_NUM_DELETED_FILES", Value::Long(manifest.removed)),
                ("_PARTITION_STATS", manifest.partition_stats.to_avro()),
                ("_SCHEMA_ID", Value::Long(manifest.schema_id)),
                ("_MIN_BUCKET", optional(manifest.buckets[0].map(Value::Int))),
                ("_MAX_BUCKET", optional(manifest.buckets[1].map(Value::Int))),
                ("_MIN_LEVEL", optional(manifest.levels[0].map(Value::Int))),
                ("_MAX_LEVEL", optional(manifest.levels[1].map(Value::Int))),
                ("_EXTRA_FILES", optional(manifest.extra_files.as_deref().map(strings))),
            ])
        };
        MANIFEST_LIST.write(table, "manifest-list", manifests.iter().map(row))
    }

    pub fn read_list(table: &Store, name: &str, size: Option<i64>) -> Result<Vec<Self>> {
        avro::read(table, name, size, |mut fields| {
            Ok(Self {
                name: fields.take("_FILE_NAME")?,
                size: fields.take("_FILE_SIZE")?,
                added: fields.take("_NUM_ADDED_FILES")?,
                removed: fields.take("_NUM_DELETED_FILES")?,
                partition_stats: Stats::from_avro(fields.take("_PARTITION_STATS")?)?,
                schema_id: fields.take("_SCHEMA_ID")?,
                buckets: [fields.take("_MIN_BUCKET")?, fields.take("_MAX_BUCKET")?],
                levels: [fields.take("_MIN_LEVEL")?, fields.take("_MAX_LEVEL")?],
                extra_files: fields.take("_EXTRA_FILES")?,
            })
        })
    }
}
