//! The files that say which key hashes a dynamic bucket holds, and the manifest that lists them.

use std::sync::LazyLock;

use apache_avro::types::Value;
use inlet_core::{Error, Result};
use inlet_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::avro::{self, AvroFile, Fields, nullable, record};
use super::binary_row::StoredRow;
use super::manifest::BucketId;
use super::unique_name;

const INDEX_TYPE: &str = "HASH";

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
        ("_DELETIONS_VECTORS_RANGES", nullable(avro::array(nullable(range)))),
    ])
});

/// All the hashes of one bucket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexFile {
    pub bucket: BucketId,
    pub name: String,
    pub hashes: i64,
}

impl IndexFile {
    pub fn write(table: &Store, bucket: BucketId, hashes: impl Iterator<Item = i32>) -> Result<Self> {
        let bytes: Vec<u8> = hashes.flat_map(i32::to_be_bytes).collect();
        let file = Self { bucket, name: unique_name("index"), hashes: bytes.len() as i64 / 4 };
        table.write(&file.path(), &bytes)?;
        Ok(file)
    }

    pub fn read(&self, table: &Store) -> Result<Vec<i32>> {
        let bytes = table.read(&self.path())?;
        if bytes.len() as i64 != self.hashes * 4 {
            return Err(Error::fatal(format!(
                "{} isn't as long as its manifest says",
                table.describe(&self.path())
            )));
        }
        Ok(bytes.as_chunks().0.iter().map(|hash| i32::from_be_bytes(*hash)).collect())
    }

    pub fn path(&self) -> String {
        format!("index/{}", self.name)
    }
}

/// Gives the manifest's name.
pub fn write_index_manifest<'a>(table: &Store, files: impl Iterator<Item = &'a IndexFile>) -> Result<String> {
    let row = |file: &IndexFile| {
        avro::row([
            ("_VERSION", Value::Int(1)),
            ("_KIND", Value::Int(0)),
            ("_PARTITION", Value::Bytes(file.bucket.partition.0.clone())),
            ("_BUCKET", Value::Int(file.bucket.number)),
            ("_INDEX_TYPE", INDEX_TYPE.into()),
            ("_FILE_NAME", file.name.as_str().into()),
            ("_FILE_SIZE", Value::Long(file.hashes * 4)),
            ("_ROW_COUNT", Value::Long(file.hashes)),
            ("_DELETIONS_VECTORS_RANGES", avro::optional(None)),
        ])
    };
    Ok(INDEX_MANIFEST.write(table, "index-manifest", files.map(row))?.name)
}

pub fn read_index_manifest(table: &Store, name: &str) -> Result<Vec<IndexFile>> {
    avro::read(table, name, |mut fields: Fields| {
        let index_type: String = fields.take("_INDEX_TYPE")?;
        if index_type != INDEX_TYPE {
            return Err(Error::fatal(format!("an index of type {index_type} isn't supported yet")));
        }
        Ok(IndexFile {
            bucket: BucketId {
                partition: StoredRow(fields.take("_PARTITION")?),
                number: fields.take("_BUCKET")?,
            },
            name: fields.take("_FILE_NAME")?,
            hashes: fields.take("_ROW_COUNT")?,
        })
    })
}
