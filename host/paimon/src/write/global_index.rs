//! Cross-partition upserts: the partition and the bucket that each primary key is in. Like Java's, it's never
//! stored, but read from the table's rows.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use inlet_core::Result;

use super::dynamic_index::checked_bucket;

/// A partition's place in the writer's list, and a bucket.
pub type Home = (u32, u16);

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
    home: Option<Home>,
}

impl Slot {
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.start..][..self.length as usize]
    }
}

impl GlobalIndex {
    pub fn get(&self, key: &[u8]) -> Option<Home> {
        self.slots.find(self.hasher.hash_one(key), |slot| slot.key(&self.keys) == key)?.home
    }

    /// Moves the key to the partition's first bucket with room.
    pub fn assign(&mut self, key: &[u8], partition: u32, keys_in_a_bucket: usize) -> Result<Home> {
        let counts = self.counts.get(partition as usize).map_or(&[][..], Vec::as_slice);
        let open = counts.iter().position(|&count| count < keys_in_a_bucket).unwrap_or(counts.len());
        let home = (partition, checked_bucket(open)?);
        self.set(key, home);
        Ok(home)
    }

    pub fn set(&mut self, key: &[u8], home: Home) {
        let Self { slots, hasher, keys, counts } = self;
        let start = keys.len();
        let slot = slots
            .entry(hasher.hash_one(key), |slot| slot.key(keys) == key, |slot| hasher.hash_one(slot.key(keys)))
            .or_insert(Slot { start, length: key.len() as u32, home: None })
            .into_mut();
        match slot.home.replace(home) {
            Some((partition, bucket)) => counts[partition as usize][usize::from(bucket)] -= 1,
            None => keys.extend_from_slice(key),
        }
        let (partition, bucket) = (home.0 as usize, usize::from(home.1));
        counts.resize_with(counts.len().max(partition + 1), Vec::new);
        let counts = &mut counts[partition];
        counts.resize(counts.len().max(bucket + 1), 0);
        counts[bucket] += 1;
    }
}
