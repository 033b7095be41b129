//! Cross-partition upserts: the partition and the bucket that each primary key is in. Like Java's, it's never
//! stored, but read from the table's rows.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use inlet_core::Result;

use super::dynamic_index::checked_bucket;

/// A partition's place in the writer's list, and a bucket.
pub type RowLocation = (u32, u16);

#[derive(Default)]
pub struct GlobalIndex {
    slots: HashTable<Slot>,
    hasher: RandomState,
    /// The keys' binary rows, one after another.
    keys: Vec<u8>,
    /// For each partition, how many keys each of its buckets has.
    counts: Vec<Vec<usize>>,
}

struct Slot {
    start: usize,
    length: u32,
    /// `None` only while the slot is being filled.
    location: Option<RowLocation>,
}

impl Slot {
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.start..][..self.length as usize]
    }
}

impl GlobalIndex {
    pub fn get(&self, key: &[u8]) -> Option<RowLocation> {
        self.slots.find(self.hasher.hash_one(key), |slot| slot.key(&self.keys) == key)?.location
    }

    /// Moves the key to the partition's first bucket with room.
    pub fn assign(&mut self, key: &[u8], partition: u32, keys_in_a_bucket: usize) -> Result<RowLocation> {
        let counts = self.counts.get(partition as usize).map_or(&[][..], Vec::as_slice);
        let open = counts.iter().position(|&count| count < keys_in_a_bucket).unwrap_or(counts.len());
        let location = (partition, checked_bucket(open)?);
        self.set(key, location);
        Ok(location)
    }

    pub fn set(&mut self, key: &[u8], location: RowLocation) {
        let Self { slots, hasher, keys, counts } = self;
        let start = keys.len();
        let slot = slots
            .entry(hasher.hash_one(key), |slot| slot.key(keys) == key, |slot| hasher.hash_one(slot.key(keys)))
            .or_insert(Slot { start, length: key.len() as u32, location: None })
            .into_mut();
        match slot.location.replace(location) {
            Some((partition, bucket)) => counts[partition as usize][usize::from(bucket)] -= 1,
            None => keys.extend_from_slice(key),
        }
        let (partition, bucket) = (location.0 as usize, usize::from(location.1));
        counts.resize_with(counts.len().max(partition + 1), Vec::new);
        let counts = &mut counts[partition];
        counts.resize(counts.len().max(bucket + 1), 0);
        counts[bucket] += 1;
    }
}
