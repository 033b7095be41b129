//! The hash that decides a key's bucket.

const SEED: u32 = 42;

/// Murmur3 of a binary row, whose length is always a multiple of four.
#[inline]
pub fn hash_row(row: &[u8]) -> i32 {
    let mut hash = SEED;
    for word in row.as_chunks::<4>().0 {
        let mixed =
            u32::from_le_bytes(*word).wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        hash = (hash ^ mixed).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= row.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    (hash ^ (hash >> 16)) as i32
}

/// Among a fixed number.
#[inline]
pub fn bucket_of(row: &[u8], buckets: i32) -> i32 {
    (hash_row(row) % buckets).abs()
}
