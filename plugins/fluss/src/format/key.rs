//! Keys, and the buckets that Java's client looks for them in. The server trusts a writer on both.

use super::{aligned, row};
use crate::data::{Column, Output};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyFormat {
    /// A compacted row without its bitmap, so it can't hold a NULL.
    Compacted,
    Paimon,
}

impl KeyFormat {
    /// `key` has indexes into `columns`.
    pub fn write(self, out: &mut Output, columns: &[Column], key: &[usize], row: usize) {
        match self {
            Self::Compacted => key.iter().for_each(|&index| row::compacted_value(out, &columns[index], row)),
            Self::Paimon => aligned::paimon_row(out, columns, key, row),
        }
    }

    pub fn bucket(self, key: &[u8], bucket_count: u32) -> u32 {
        let hash = murmur(key, 42);
        let spread = match self {
            // The lowest number has no absolute value, and counts as 0.
            Self::Compacted => murmur(&hash.to_le_bytes(), 0).checked_abs().unwrap_or(0) as u32,
            Self::Paimon => hash.unsigned_abs(),
        };
        spread % bucket_count
    }
}

/// Murmur3, except that each byte after the last whole word is a word of its own, with its sign extended.
#[inline(always)]
fn murmur(bytes: &[u8], seed: u32) -> i32 {
    let mix = |hash: u32, word: u32| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    };
    let (words, tail) = bytes.as_chunks();
    let hash = words.iter().fold(seed, |hash, &word| mix(hash, u32::from_le_bytes(word)));
    let hash = tail.iter().fold(hash, |hash, &byte| mix(hash, byte as i8 as u32)) ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::nested::tests::column;

    #[test]
    fn keys_land_where_java_puts_them() {
        for (type_name, json, bucket) in [
            ("INT", "1", 4),
            ("INT", "127", 2),
            ("INT", "128", 2),
            ("BIGINT", "300", 5),
            ("BIGINT", "1000", 3),
            ("INT", "-1", 2),
            ("BIGINT", "-1", 7),
            ("STRING", r#""300é""#, 5),
        ] {
            let mut key = Output::default();
            KeyFormat::Compacted.write(&mut key, &[column(type_name, &[json])], &[0], 0);
            assert_eq!(KeyFormat::Compacted.bucket(key.bytes(), 8), bucket, "{type_name} {json}");
        }
    }

    #[test]
    fn a_paimon_key_keeps_short_text_in_its_slot() {
        let columns =
            [column("STRING", &[r#""ab""#]), column("STRING", &[r#""123456789""#]), column("INT", &["-1"])];
        let mut key = Output::default();
        KeyFormat::Paimon.write(&mut key, &columns, &[0, 1, 2], 0);
        let words: [&[u8]; 5] = [
            &[0; 8],
            b"ab\0\0\0\0\0\x82",
            &[9, 0, 0, 0, 32, 0, 0, 0],
            &[255, 255, 255, 255, 0, 0, 0, 0],
            b"123456789\0\0\0\0\0\0\0",
        ];
        assert_eq!(key.bytes(), words.concat());
    }
}
