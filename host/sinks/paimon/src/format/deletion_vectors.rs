//! For each data file, the positions of the rows that no longer count.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_core::{Context, Error, Result};
use inlet_store::Store;
use roaring::RoaringBitmap;

use super::index::path;
use super::manifest::DataFile;
use super::unique_name;

const VERSION: u8 = 1;
const MAGIC: [u8; 4] = 1_581_511_376_u32.to_be_bytes();

/// Row positions, by data file's name.
pub type RowSets = BTreeMap<String, RoaringBitmap>;

#[derive(Debug, Clone, PartialEq)]
pub struct DeletionFile {
    pub name: String,
    pub size: i64,
    pub ranges: Vec<Range>,
}

/// One vector. At `offset` is its length, then that many bytes, then their checksum.
#[derive(Debug, Clone, PartialEq)]
pub struct Range {
    pub data_file: String,
    pub offset: i32,
    pub length: i32,
    pub rows: Option<i64>,
}

impl DeletionFile {
    /// `None` when there are no vectors. The file is then still to be made durable.
    pub fn write(table: &Store, vectors: RowSets) -> Result<Option<Arc<Self>>> {
        let (mut bytes, mut ranges) = (vec![VERSION], Vec::new());
        for (data_file, mut rows) in vectors.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            rows.optimize();
            let mut vector = MAGIC.to_vec();
            rows.serialize_into(&mut vector).context(|| "can't encode a deletion vector")?;
            let (offset, length) = (bytes.len() as i32, vector.len() as i32);
            ranges.push(Range { data_file, offset, length, rows: Some(rows.len() as i64) });
            bytes.extend(length.to_be_bytes().iter().chain(&vector));
            bytes.extend(crc32fast::hash(&vector).to_be_bytes());
        }
        if ranges.is_empty() {
            return Ok(None);
        }
        let name = unique_name("index");
        table.write_unsynced(&path(&name), &bytes)?;
        Ok(Some(Arc::new(Self { name, size: bytes.len() as i64, ranges })))
    }

    pub fn covers(&self, file: &DataFile) -> bool {
        self.ranges.iter().any(|range| range.data_file == file.name)
    }

    pub fn read_all(table: &Store, files: &[Arc<Self>]) -> Result<RowSets> {
        let mut vectors = RowSets::new();
        for file in files {
            let damage = |what: String| {
                super::replaceable(Error::fatal(format!("{}: {what}", table.describe(&path(&file.name)))))
            };
            let bytes = table
                .read_if_exists(&path(&file.name))?
                .ok_or_else(|| damage("the file is gone".to_owned()))?;
            for range in &file.ranges {
                let rows = range.decode(&bytes).ok_or_else(|| {
                    damage(format!("the deletion vector of {} is damaged", range.data_file))
                })?;
                vectors.insert(range.data_file.clone(), rows);
            }
        }
        Ok(vectors)
    }
}

impl Range {
    fn decode(&self, file: &[u8]) -> Option<RoaringBitmap> {
        let (length, rest) = file.get(self.offset as usize..)?.split_first_chunk()?;
        let (vector, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        rest.starts_with(&crc32fast::hash(vector).to_be_bytes()).then_some(())?;
        RoaringBitmap::deserialize_from(vector.strip_prefix(&MAGIC)?).ok()
    }
}
