//! The files beside the data: dynamic buckets' key hashes, deletion vectors, and the manifest that lists both.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Arc, LazyLock};

use apache_avro::types::Value;
use inlet_core::{Context, Error, Result};
use inlet_store::{NewFile, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::avro::{self, AvroFile, Fields, nullable, optional, record};
use super::binary_row::StoredRow;
use super::deletion_vectors::{DeletionFile, Range};
use super::manifest::BucketId;
use super::unique_name;
use crate::format::manifest::WrittenFile;

const HASHES_IN_A_PIECE: usize = 1 << 20;
const HASH: &str = "HASH";
const DELETION_VECTORS: &str = "DELETION_VECTORS";
const RANGES: &str = "_DELETIONS_VECTORS_RANGES";

static INDEX_MANIFEST: LazyLock<AvroFile> = LazyLock::new(|| {
    let range = record(
        "record__DELETIONS_VECTORS_RANGES",
        [
            ("f0", json!("string")),
            ("f1", json!("int")),
            ("f2", json!("int")),
            ("_CARDINALITY", nullable("long")),
        ],
    );
    AvroFile::new([
        ("_VERSION", json!("int")),
        ("_KIND", json!("int")),
        ("_PARTITION", json!("bytes")),
        ("_BUCKET", json!("int")),
        ("_INDEX_TYPE", json!("string")),
        ("_FILE_NAME", json!("string")),
        ("_FILE_SIZE", json!("long")),
        ("_ROW_COUNT", json!("long")),
        (RANGES, nullable(avro::array(nullable(range)))),
    ])
});

pub fn path(name: &str) -> String {
    format!("index/{name}")
}

/// All the hashes of one bucket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HashFile {
    pub bucket: BucketId,
    pub name: String,
    pub hashes: i64,
}

impl HashFile {
    pub fn write(table: &Store, bucket: BucketId, hashes: impl Iterator<Item = i32>) -> Result<Self> {
        let mut writer = HashWriter::new(table, bucket)?;
        writer.write(&hashes.map(i32::to_be_bytes).collect::<Vec<_>>())?;
        let file = writer.finish();
        table.sync(&[path(&file.name)]).map(|()| file)
    }

    pub fn read(&self, table: &Store) -> Result<Vec<i32>> {
        let mut all = Vec::new();
        self.read_in_pieces(table, |hashes| {
            all.extend(hashes.iter().copied().map(i32::from_be_bytes));
            Ok(())
        })?;
        Ok(all)
    }

    /// The hashes are big-endian.
    pub fn read_in_pieces(
        &self,
        table: &Store,
        mut take: impl FnMut(&[[u8; 4]]) -> Result<()>,
    ) -> Result<()> {
        let (mut file, name) =
            (super::open_replaceable(table, &path(&self.name))?, || table.describe(&path(&self.name)));
        if file.metadata().context(name)?.len() as i64 != self.hashes * 4 {
            return Err(super::replaceable(Error::fatal(format!(
                "{} isn't as long as its manifest says",
                name()
            ))));
        }
        for first in (0..self.hashes as usize).step_by(HASHES_IN_A_PIECE) {
            let mut piece = vec![[0; 4]; HASHES_IN_A_PIECE.min(self.hashes as usize - first)];
            file.read_exact(piece.as_flattened_mut()).context(name)?;
            take(&piece)?;
        }
        Ok(())
    }
}

pub struct HashWriter<'a> {
    table: &'a Store,
    output: Box<dyn NewFile>,
    file: HashFile,
}

impl<'a> HashWriter<'a> {
    pub fn new(table: &'a Store, bucket: BucketId) -> Result<Self> {
        let file = HashFile { bucket, name: unique_name("index"), hashes: 0 };
        Ok(Self { table, output: table.create(&path(&file.name))?, file })
    }

    /// The hashes are big-endian.
    pub fn write(&mut self, hashes: &[[u8; 4]]) -> Result<()> {
        self.file.hashes += hashes.len() as i64;
        let writing = || format!("can't write {}", self.table.describe(&path(&self.file.name)));
        self.output.write_all(hashes.as_flattened()).context(writing)
    }

    /// The file is then still to be made durable.
    pub fn finish(mut self) -> HashFile {
        self.output.keep();
        self.file
    }
}

#[derive(Debug, Clone, Default)]
pub struct Indexes {
    pub hashes: BTreeMap<BucketId, HashFile>,
    pub deletions: BTreeMap<BucketId, Vec<Arc<DeletionFile>>>,
}

impl Indexes {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let deletions = self.deletions.values().flatten().map(|file| &file.name);
        self.hashes.values().map(|file| &file.name).chain(deletions)
    }

    pub fn deletions_of(&self, bucket: &BucketId) -> &[Arc<DeletionFile>] {
        self.deletions.get(bucket).map_or(&[], Vec::as_slice)
    }

    /// Gives the manifest's name.
    pub fn write(&self, table: &Store) -> Result<WrittenFile> {
        let row = |bucket: &BucketId, kind: &str, name: &str, size, rows, ranges| {
            avro::row([
                ("_VERSION", Value::Int(1)),
                ("_KIND", Value::Int(0)),
                ("_PARTITION", Value::Bytes(bucket.partition.0.clone())),
                ("_BUCKET", Value::Int(bucket.number)),
                ("_INDEX_TYPE", kind.into()),
                ("_FILE_NAME", name.into()),
                ("_FILE_SIZE", Value::Long(size)),
                ("_ROW_COUNT", Value::Long(rows)),
                (RANGES, optional(ranges)),
            ])
        };
        let range = |range: &Range| {
            optional(Some(avro::row([
                ("f0", range.data_file.as_str().into()),
                ("f1", Value::Int(range.offset)),
                ("f2", Value::Int(range.length)),
                ("_CARDINALITY", optional(range.rows.map(Value::Long))),
            ])))
        };
        let hashes = self
            .hashes
            .values()
            .map(|file| row(&file.bucket, HASH, &file.name, file.hashes * 4, file.hashes, None));
        let deletions = self.deletions.iter().flat_map(|(bucket, files)| {
            files.iter().map(|file| {
                let ranges = Value::Array(file.ranges.iter().map(range).collect());
                row(bucket, DELETION_VECTORS, &file.name, file.size, file.ranges.len() as i64, Some(ranges))
            })
        });
        INDEX_MANIFEST.write(table, "index-manifest", hashes.chain(deletions))
    }

    pub fn read(table: &Store, name: &str, size: Option<i64>) -> Result<Self> {
        let range = |mut fields: Fields| {
            Ok(Range {
                data_file: fields.take("f0")?,
                offset: fields.take("f1")?,
                length: fields.take("f2")?,
                rows: fields.take("_CARDINALITY")?,
            })
        };
        let mut indexes = Self::default();
        avro::read(table, name, size, |mut fields: Fields| {
            let bucket = BucketId {
                partition: StoredRow(fields.take("_PARTITION")?),
                number: fields.take("_BUCKET")?,
            };
            let name = fields.take("_FILE_NAME")?;
            match fields.take::<String>("_INDEX_TYPE")?.as_str() {
                HASH => {
                    let hashes = fields.take("_ROW_COUNT")?;
                    indexes.hashes.insert(bucket.clone(), HashFile { bucket, name, hashes });
                }
                DELETION_VECTORS => {
                    let ranges = fields.take::<Vec<Fields>>(RANGES)?.into_iter().map(range);
                    let (size, ranges) = (fields.take("_FILE_SIZE")?, ranges.collect::<Result<_>>()?);
                    indexes
                        .deletions
                        .entry(bucket)
                        .or_default()
                        .push(DeletionFile { name, size, ranges }.into());
                }
                other => return Err(Error::fatal(format!("an index of type {other} isn't supported yet"))),
            }
            Ok(())
        })?;
        Ok(indexes)
    }
}
