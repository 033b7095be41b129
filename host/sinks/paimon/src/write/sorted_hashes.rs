//! Key hashes in order, each with its bucket. A lookup reads one small block.

use std::sync::Arc;

use inlet_core::Result;

use super::pages::{PAGE_BYTES, Page};
use crate::quota::Quota;

const ENTRY_BYTES: usize = 6;
const BLOCK_BYTES: usize = 128 * ENTRY_BYTES;
const BLOCKS_IN_A_PAGE: usize = PAGE_BYTES / BLOCK_BYTES;

type Entry = [u8; ENTRY_BYTES];

#[derive(Default)]
pub struct SortedHashes {
    /// All are full but the last.
    pages: Vec<Page>,
    /// Each block's first hash.
    firsts: Vec<i32>,
}

fn hash_of(&[a, b, c, d, ..]: &Entry) -> i32 {
    i32::from_le_bytes([a, b, c, d])
}

impl SortedHashes {
    pub fn new(quota: &Arc<Quota>, mut entries: Vec<(i32, u16)>) -> Result<Self> {
        entries.sort_unstable_by_key(|&(hash, _)| hash);
        entries.dedup_by_key(|&mut (hash, _)| hash);
        let (mut sorted, mut page) = (Self::default(), Vec::new());
        for entries in entries.chunks(PAGE_BYTES / ENTRY_BYTES) {
            page.extend(entries.iter().map(|(hash, bucket)| {
                let ([a, b, c, d], [e, f]) = (hash.to_le_bytes(), bucket.to_le_bytes());
                [a, b, c, d, e, f]
            }));
            sorted.add_page(quota, &mut page)?;
        }
        Ok(sorted)
    }

    pub fn blocks(&self) -> usize {
        self.firsts.len()
    }

    #[inline]
    pub fn get(&self, hash: i32) -> Result<Option<u16>> {
        let Some(block) = self.firsts.partition_point(|&first| first <= hash).checked_sub(1) else {
            return Ok(None);
        };
        let (page, mut buffer) = (&self.pages[block / BLOCKS_IN_A_PAGE], [0; BLOCK_BYTES]);
        let entries: &[Entry] = page.read(block % BLOCKS_IN_A_PAGE * BLOCK_BYTES, &mut buffer)?.as_chunks().0;
        let found = entries.binary_search_by_key(&hash, hash_of).ok();
        Ok(found.map(|index| entries[index]).map(|[.., low, high]| u16::from_le_bytes([low, high])))
    }

    /// Their pages are freed as it goes. Two writers may have given a hash different buckets: `other`'s stands.
    pub fn merge(self, other: Self, quota: &Arc<Quota>) -> Result<Self> {
        if self.pages.is_empty() {
            return Ok(other);
        }
        let (mut merged, mut page) = (Self::default(), Vec::new());
        let (mut ours, mut theirs) = (Cursor::new(self)?, Cursor::new(other)?);
        while ours.hash().min(theirs.hash()) < Cursor::END {
            if ours.hash() == theirs.hash() {
                ours.take()?;
            }
            let next = if ours.hash() <= theirs.hash() { &mut ours } else { &mut theirs };
            page.push(next.take()?);
            if page.len() == PAGE_BYTES / ENTRY_BYTES {
                merged.add_page(quota, &mut page)?;
            }
        }
        merged.add_page(quota, &mut page).map(|()| merged)
    }

    /// Empties `entries`.
    fn add_page(&mut self, quota: &Arc<Quota>, entries: &mut Vec<Entry>) -> Result<()> {
        if !entries.is_empty() {
            self.pages.push(Page::new(quota, entries.as_flattened())?);
            self.firsts.extend(entries.iter().step_by(BLOCK_BYTES / ENTRY_BYTES).map(hash_of));
            entries.clear();
        }
        Ok(())
    }
}

struct Cursor {
    pages: std::vec::IntoIter<Page>,
    entries: Vec<Entry>,
    next: usize,
}

impl Cursor {
    /// Above every hash.
    const END: i64 = i64::MAX;

    fn new(sorted: SortedHashes) -> Result<Self> {
        let mut cursor = Self { pages: sorted.pages.into_iter(), entries: Vec::new(), next: 0 };
        cursor.turn_page().map(|()| cursor)
    }

    #[inline]
    fn hash(&self) -> i64 {
        self.entries.get(self.next).map_or(Self::END, |entry| hash_of(entry).into())
    }

    #[inline]
    fn take(&mut self) -> Result<Entry> {
        let entry = self.entries[self.next];
        self.next += 1;
        if self.next == self.entries.len() {
            self.turn_page()?;
        }
        Ok(entry)
    }

    fn turn_page(&mut self) -> Result<()> {
        self.entries.clear();
        self.next = 0;
        if let Some(page) = self.pages.next() {
            self.entries.extend_from_slice(page.read(0, &mut [0; PAGE_BYTES])?.as_chunks().0);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use inlet_core::MemoryBudget;

    use super::*;

    #[test]
    fn merged_hashes_are_all_found_in_memory_and_on_disk_and_give_their_room_back() {
        let quota = Quota::new(MemoryBudget { bytes: 200_000 });
        let (room, mut random) = (quota.room_for_keys(), fastrand::Rng::with_seed(1));
        let (mut model, mut sorted) = (BTreeMap::new(), SortedHashes::default());
        for (bucket, count) in (0..).zip([1, 1023, 0, 1, 128, 5000, 2047, 3]) {
            let hashes = [i32::MIN, i32::MAX].into_iter().chain(std::iter::repeat_with(|| random.i32(..)));
            let new: Vec<_> = hashes
                .filter(|hash| !model.contains_key(hash))
                .take(count)
                .map(|hash| (hash, bucket))
                .collect();
            model.extend(new.iter().copied());
            sorted = sorted.merge(SortedHashes::new(&quota, new).unwrap(), &quota).unwrap();
            for hash in model.keys().flat_map(|&hash| [hash, hash.wrapping_add(1), hash.wrapping_sub(1)]) {
                assert_eq!(sorted.get(hash).unwrap(), model.get(&hash).copied());
            }
        }
        assert!(model.len() * ENTRY_BYTES > room && quota.room_for_keys() < room);
        let moved = SortedHashes::new(&quota, model.keys().map(|&hash| (hash, 9)).collect()).unwrap();
        sorted = sorted.merge(moved, &quota).unwrap();
        assert!(model.keys().all(|&hash| sorted.get(hash).unwrap() == Some(9)));
        drop(sorted);
        assert_eq!(quota.room_for_keys(), room);
    }
}
