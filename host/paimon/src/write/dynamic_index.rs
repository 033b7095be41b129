//! Dynamic buckets: a key stays in the bucket that had room when its hash was first seen.

use std::collections::btree_map;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use inlet_core::{Error, Result};

use super::pending::IndexUpdate;
use crate::committed::Committed;
use crate::format::binary_row::StoredRow;
use crate::format::index::HashFile;
use crate::format::manifest::BucketId;
use crate::layout::Layout;

/// Java keeps bucket numbers in 16 bits.
const MAX_BUCKETS: usize = i16::MAX as usize;

/// One partition's index.
#[derive(Default)]
pub struct DynamicIndex {
    bucket_of: HashMap<i32, u16>,
    buckets: Vec<Bucket>,
    /// Those before it are full.
    first_open: usize,
}

#[derive(Default, Clone)]
struct Bucket {
    hashes: usize,
    /// The file that we last read or wrote.
    file: Option<String>,
    grown: bool,
}

impl DynamicIndex {
    pub fn load(layout: &Layout, committed: &Committed, partition: &StoredRow) -> Result<Self> {
        let files = || files_of(committed, partition);
        let mut index = Self::default();
        index.bucket_of.reserve(files().map(|(_, file)| file.hashes as usize).sum());
        for (id, file) in files() {
            let hashes = file.read(&layout.store)?;
            *index.bucket(id.number as usize) =
                Bucket { hashes: hashes.len(), file: Some(file.name.clone()), grown: false };
            index.bucket_of.extend(hashes.into_iter().map(|hash| (hash, id.number as u16)));
        }
        Ok(index)
    }

    /// Whether no other writer has added keys.
    pub fn is_current(&self, committed: &Committed, partition: &StoredRow) -> bool {
        files_of(committed, partition)
            .map(|(_, file)| &file.name)
            .eq(self.buckets.iter().filter_map(|bucket| bucket.file.as_ref()))
    }

    fn bucket(&mut self, number: usize) -> &mut Bucket {
        if number >= self.buckets.len() {
            self.buckets.resize(number + 1, Bucket::default());
        }
        &mut self.buckets[number]
    }

    #[inline]
    pub fn assign(&mut self, hash: i32, hashes_in_a_bucket: usize) -> Result<i32> {
        let vacant = match self.bucket_of.entry(hash) {
            Entry::Occupied(known) => return Ok((*known.get()).into()),
            Entry::Vacant(vacant) => vacant,
        };
        while self.buckets.get(self.first_open).is_some_and(|bucket| bucket.hashes >= hashes_in_a_bucket) {
            self.first_open += 1;
        }
        vacant.insert(checked_bucket(self.first_open)?);
        let bucket = self.bucket(self.first_open);
        bucket.hashes += 1;
        bucket.grown = true;
        Ok(self.first_open as i32)
    }

    /// Writes the whole index of each bucket that has grown.
    pub fn flush(&mut self, layout: &Layout, partition: &StoredRow) -> Result<Vec<IndexUpdate>> {
        if !self.buckets.iter().any(|bucket| bucket.grown) {
            return Ok(Vec::new());
        }
        let mut grown: Vec<_> = self
            .buckets
            .iter()
            .map(|bucket| bucket.grown.then(|| Vec::with_capacity(bucket.hashes)))
            .collect();
        for (&hash, &number) in &self.bucket_of {
            if let Some(hashes) = &mut grown[usize::from(number)] {
                hashes.push(hash);
            }
        }
        let mut updates = Vec::new();
        for ((number, bucket), hashes) in (0..).zip(&mut self.buckets).zip(grown) {
            let Some(hashes) = hashes else { continue };
            let file = HashFile::write(
                &layout.store,
                BucketId { partition: partition.clone(), number },
                hashes.into_iter(),
            )?;
            bucket.grown = false;
            updates.push(IndexUpdate { replaces: bucket.file.replace(file.name.clone()), file });
        }
        Ok(updates)
    }
}

pub fn checked_bucket(number: usize) -> Result<u16> {
    if number >= MAX_BUCKETS {
        return Err(Error::fatal(format!("a partition needs more than {MAX_BUCKETS} buckets"))
            .with_fix("raise `dynamic-bucket.target-row-num`"));
    }
    Ok(number as u16)
}

fn files_of<'a>(committed: &'a Committed, partition: &StoredRow) -> btree_map::Range<'a, BucketId, HashFile> {
    committed.indexes.hashes.range(BucketId::all_of(partition))
}
