//! Dynamic buckets: a key stays in the bucket that had room when its hash was first seen.

use std::collections::btree_map;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use inlet_core::{Error, Result, Tally};

use super::pages::{PAGE_BYTES, Page};
use super::pending::IndexUpdate;
use super::sorted_hashes::SortedHashes;
use crate::committed::Committed;
use crate::format::binary_row::StoredRow;
use crate::format::index::{HashFile, HashWriter};
use crate::format::manifest::BucketId;
use crate::layout::Layout;
use crate::options::{MAX_BUCKETS, TableOptions};
use crate::quota::Quota;

/// In a hash map that has just grown.
const BYTES_FOR_A_NEW_KEY: usize = 20;

/// One partition's index.
pub struct DynamicIndex {
    quota: Arc<Quota>,
    /// Those since the last `sort_new_keys`.
    new: HashMap<i32, u16>,
    new_bytes: Tally,
    sorted: SortedHashes,
    buckets: Vec<Bucket>,
    /// Those before it are full.
    first_open: usize,
}

#[derive(Default)]
struct Bucket {
    hashes: usize,
    /// The file that we last read or wrote.
    file: Option<String>,
    grown: bool,
    /// Its file will never be written again.
    is_closed: bool,
    /// Until then, its hashes but for the new ones, as a file has them.
    pages: Vec<Page>,
}

impl Bucket {
    fn keep(&mut self, quota: &Arc<Quota>, hashes: &[[u8; 4]]) -> Result<()> {
        for bytes in hashes.as_flattened().chunks(PAGE_BYTES).filter(|_| !self.is_closed) {
            self.pages.push(Page::new(quota, bytes)?);
        }
        Ok(())
    }
}

impl DynamicIndex {
    pub fn new(quota: &Arc<Quota>) -> Self {
        Self {
            quota: quota.clone(),
            new: HashMap::default(),
            new_bytes: quota.new_keys.tally(),
            sorted: SortedHashes::default(),
            buckets: Vec::new(),
            first_open: 0,
        }
    }

    pub fn load(
        quota: &Arc<Quota>,
        layout: &Layout,
        committed: &Committed,
        partition: &StoredRow,
    ) -> Result<Self> {
        let (mut index, mut parts) = (Self::new(quota), Vec::<SortedHashes>::new());
        for (id, file) in files_of(committed, partition) {
            let (bucket, hashes) = (index.bucket(id.number as usize), file.hashes as usize);
            let is_closed = is_final(hashes, &layout.options);
            *bucket = Bucket { hashes, file: Some(file.name.clone()), is_closed, ..Bucket::default() };
            file.read_in_pieces(&layout.store, |hashes| {
                bucket.keep(quota, hashes)?;
                let entries = hashes.iter().map(|hash| (i32::from_be_bytes(*hash), id.number as u16));
                let mut part = SortedHashes::new(quota, entries.collect())?;
                // Like with like, so that each hash is merged only a few times.
                while let Some(earlier) = parts.pop_if(|earlier| earlier.blocks() < 2 * part.blocks()) {
                    part = earlier.merge(part, quota)?;
                }
                parts.push(part);
                Ok(())
            })?;
        }
        index.sorted =
            parts.into_iter().try_rfold(SortedHashes::default(), |all, part| all.merge(part, quota))?;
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
            self.buckets.resize_with(number + 1, Bucket::default);
        }
        &mut self.buckets[number]
    }

    #[inline]
    pub fn assign(&mut self, hash: i32, options: &TableOptions) -> Result<i32> {
        let vacant = match self.new.entry(hash) {
            Entry::Occupied(known) => return Ok((*known.get()).into()),
            Entry::Vacant(vacant) => vacant,
        };
        if let Some(known) = self.sorted.get(hash)? {
            return Ok(known.into());
        }
        let is_full = |bucket: &Bucket| bucket.is_closed || bucket.hashes >= options.rows_in_dynamic_bucket;
        while self.buckets.get(self.first_open).is_some_and(is_full) {
            self.first_open += 1;
        }
        let number = match options.max_dynamic_buckets {
            Some(max) if self.first_open >= max => hash.unsigned_abs() as usize % max,
            _ => self.first_open,
        };
        vacant.insert(checked_bucket(number)?);
        self.new_bytes.set(self.new.len() * BYTES_FOR_A_NEW_KEY);
        let bucket = self.bucket(number);
        bucket.hashes += 1;
        bucket.grown = true;
        Ok(number as i32)
    }

    pub fn new_bytes(&self) -> usize {
        self.new_bytes.bytes()
    }

    /// Moves them where they take less memory, or none.
    pub fn sort_new_keys(&mut self) -> Result<()> {
        let by_bucket = self.new_by_bucket(|bucket| !bucket.is_closed);
        for (bucket, hashes) in self.buckets.iter_mut().zip(by_bucket) {
            bucket.keep(&self.quota, &hashes)?;
        }
        let new = SortedHashes::new(&self.quota, std::mem::take(&mut self.new).into_iter().collect())?;
        self.new_bytes.set(0);
        self.sorted = std::mem::take(&mut self.sorted).merge(new, &self.quota)?;
        Ok(())
    }

    fn new_by_bucket(&self, is_wanted: impl Fn(&Bucket) -> bool) -> Vec<Vec<[u8; 4]>> {
        let mut by_bucket = vec![Vec::new(); self.buckets.len()];
        for (hash, &number) in
            self.new.iter().filter(|(_, number)| is_wanted(&self.buckets[usize::from(**number)]))
        {
            by_bucket[usize::from(number)].push(hash.to_be_bytes());
        }
        by_bucket
    }

    /// Writes the whole index of each bucket that has grown. The files are then still to be made durable.
    pub fn flush(&mut self, layout: &Layout, partition: &StoredRow) -> Result<Vec<IndexUpdate>> {
        if !self.buckets.iter().any(|bucket| bucket.grown) {
            return Ok(Vec::new());
        }
        let (by_bucket, mut updates) = (self.new_by_bucket(|bucket| bucket.grown), Vec::new());
        for ((number, bucket), new) in (0..).zip(&mut self.buckets).zip(by_bucket) {
            if !std::mem::take(&mut bucket.grown) {
                continue;
            }
            let mut writer =
                HashWriter::new(&layout.store, BucketId { partition: partition.clone(), number })?;
            for page in &bucket.pages {
                writer.write(page.read(0, &mut [0; PAGE_BYTES])?.as_chunks().0)?;
            }
            writer.write(&new)?;
            let file = writer.finish();
            if is_final(bucket.hashes, &layout.options) {
                (bucket.is_closed, bucket.pages) = (true, Vec::new());
            }
            updates.push(IndexUpdate { replaces: bucket.file.replace(file.name.clone()), file });
        }
        Ok(updates)
    }
}

/// Whether a bucket with so many hashes will never get another.
fn is_final(hashes: usize, options: &TableOptions) -> bool {
    hashes >= options.rows_in_dynamic_bucket && options.max_dynamic_buckets.is_none()
}

pub fn checked_bucket(number: usize) -> Result<u16> {
    if number >= MAX_BUCKETS as usize {
        return Err(Error::fatal(format!("a partition needs more than {MAX_BUCKETS} buckets"))
            .with_fix("raise `dynamic-bucket.target-row-num`"));
    }
    Ok(number as u16)
}

fn files_of<'a>(committed: &'a Committed, partition: &StoredRow) -> btree_map::Range<'a, BucketId, HashFile> {
    committed.indexes.hashes.range(BucketId::all_of(partition))
}
