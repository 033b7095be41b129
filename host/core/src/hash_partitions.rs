//! Groups any number of records by key in bounded memory: they're spilled to temporary files by a hash of the key.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use foldhash::HashMap;
use tempfile::SpooledTempFile;

use crate::error::{Context, Result};

/// Each may be an open file.
const PARTITIONS: usize = 128;
pub const PARTITION_IN_MEMORY: usize = 64 << 10;
/// A key's entry in a hash table that has just grown, and its allocations.
const BYTES_FOR_A_RECORD: usize = 200;
/// The key's hash, its length and the value's, and the tag.
const HEADER_BYTES: usize = 13;

pub struct HashPartitions(Vec<HashPartition>);

struct HashPartition {
    file: BufWriter<SpooledTempFile>,
    records: usize,
    bytes: usize,
}

/// Adds a record, as `spill` takes them.
pub fn frame(tag: u8, key: &[u8], value: &[u8], records: &mut Vec<u8>) {
    let hash = twox_hash::XxHash3_128::oneshot(key) as u32;
    let numbers = [hash, key.len() as u32, value.len() as u32].map(u32::to_le_bytes);
    [numbers.as_flattened(), &[tag], key, value].iter().for_each(|part| records.extend_from_slice(part));
}

fn numbers_in(header: &[u8; HEADER_BYTES]) -> [usize; 3] {
    std::array::from_fn(|index| u32::from_le_bytes(header.as_chunks().0[index]) as usize)
}

pub fn trouble() -> String {
    format!("can't use a temporary file in {} (TMPDIR)", std::env::temp_dir().display())
}

impl Default for HashPartitions {
    fn default() -> Self {
        let hash_partition = |_| HashPartition {
            file: BufWriter::new(SpooledTempFile::new(PARTITION_IN_MEMORY)),
            records: 0,
            bytes: 0,
        };
        Self((0..PARTITIONS).map(hash_partition).collect())
    }
}

impl HashPartitions {
    pub fn spill(&mut self, mut records: &[u8]) -> Result<()> {
        while let Some([hash, key, value]) = records.first_chunk().map(numbers_in) {
            let (record, rest) = records.split_at(HEADER_BYTES + key + value);
            let hash_partition = &mut self.0[hash % PARTITIONS];
            hash_partition.file.write_all(record).context(trouble)?;
            (hash_partition.records, hash_partition.bytes, records) =
                (hash_partition.records + 1, hash_partition.bytes + record.len(), rest);
        }
        Ok(())
    }

    /// Gives `add` each key's tags and values in the order that they were spilled, and then the sum to `take`.
    pub fn fold<T: Default>(
        self,
        memory: usize,
        mut add: impl FnMut(&mut T, u8, &[u8]),
        mut take: impl FnMut(&[u8], T),
    ) -> Result<()> {
        for HashPartition { file, records, bytes } in self.0 {
            let mut file = file.into_inner().map_err(|error| error.into_error()).context(trouble)?;
            // A hash partition that's too large is read several times, each for a part of its keys.
            let passes = (bytes + records * BYTES_FOR_A_RECORD).div_ceil(memory);
            for pass in 0..passes {
                let mut sums = HashMap::<Box<[u8]>, T>::default();
                let note = |hash: usize, tag, key: &[u8], value: &[u8]| match sums.get_mut(key) {
                    _ if hash / PARTITIONS % passes != pass => {}
                    Some(sum) => add(sum, tag, value),
                    None => add(sums.entry(key.into()).or_default(), tag, value),
                };
                read(&mut file, records, note).context(trouble)?;
                sums.into_iter().for_each(|(key, sum)| take(&key, sum));
            }
        }
        Ok(())
    }
}

fn read(
    file: &mut SpooledTempFile,
    records: usize,
    mut take: impl FnMut(usize, u8, &[u8], &[u8]),
) -> io::Result<()> {
    file.rewind()?;
    let (mut input, mut header, mut body) = (BufReader::new(file), [0; HEADER_BYTES], Vec::new());
    for _ in 0..records {
        input.read_exact(&mut header)?;
        let [hash, key, value] = numbers_in(&header);
        body.resize(key + value, 0);
        input.read_exact(&mut body)?;
        take(hash, header[HEADER_BYTES - 1], &body[..key], &body[key..]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_is_folded_once_and_in_order_however_little_memory_there_is() {
        for memory in [2_000, 1 << 30] {
            let (mut hash_partitions, mut records) = (HashPartitions::default(), Vec::new());
            for tag in 0..3 {
                (0..5_000u32).for_each(|key| frame(tag, &key.to_be_bytes(), &[tag; 2], &mut records));
            }
            hash_partitions.spill(&records).unwrap();
            let mut keys = Vec::new();
            let add = |sum: &mut Vec<u8>, tag, value: &[u8]| sum.extend([tag, value[1]]);
            let take = |key: &[u8], sum: Vec<u8>| {
                assert_eq!(sum, [0, 0, 1, 1, 2, 2]);
                keys.push(u32::from_be_bytes(key.try_into().unwrap()));
            };
            hash_partitions.fold(memory, add, take).unwrap();
            keys.sort_unstable();
            assert!(keys.into_iter().eq(0..5_000));
        }
    }
}
