//! Reads the protocol's numbers and strings from bytes that may be cut short.

use inlet_core::{Error, Result};

/// Small, so that the decoders' hot loops stay cheap.
#[derive(Debug, Clone, Copy)]
pub struct Malformed;

pub type Parsed<T> = Result<T, Malformed>;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Error::fatal("the data from MySQL is cut short or malformed")
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    #[inline]
    pub fn u8(&mut self) -> Parsed<u8> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    /// An unsigned little-endian number of 1 to 8 bytes.
    #[inline]
    pub fn le(&mut self, count: usize) -> Parsed<u64> {
        // One load and a mask, whenever the bytes beyond are there to be read.
        if let Some(word) = self.0.first_chunk()
            && (1..=8).contains(&count)
        {
            self.0 = &self.0[count..];
            return Ok(u64::from_le_bytes(*word) & (u64::MAX >> (64 - 8 * count)));
        }
        Ok(self.take(count)?.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    /// A signed little-endian number of 1 to 8 bytes.
    #[inline]
    pub fn signed_le(&mut self, count: usize) -> Parsed<i64> {
        let unused = 64 - 8 * count as u32;
        Ok((self.le(count)? as i64).wrapping_shl(unused).wrapping_shr(unused))
    }

    /// An unsigned big-endian number of 0 to 8 bytes.
    #[inline]
    pub fn be(&mut self, count: usize) -> Parsed<u64> {
        Ok(self.le(count)?.swap_bytes().unbounded_shr(64 - 8 * count as u32))
    }

    /// A length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Parsed<u64> {
        match self.u8()? {
            small @ ..=250 => Ok(small.into()),
            252 => self.le(2),
            253 => self.le(3),
            254 => self.le(8),
            _ => Err(Malformed),
        }
    }

    /// An integer of MySQL's newer serialization: the first byte's trailing ones count the bytes that follow.
    pub fn varying(&mut self) -> Parsed<u64> {
        match self.0.first().ok_or(Malformed)?.trailing_ones() {
            8 => self.u8().and_then(|_| self.le(8)),
            more => Ok(self.le(more as usize + 1)? >> (more + 1)),
        }
    }

    /// Bytes after their length-encoded length.
    #[inline]
    pub fn packed_bytes(&mut self) -> Parsed<&'a [u8]> {
        let length = self.packed()?;
        self.take(length as usize)
    }

    /// Bytes after a length of `prefix` bytes.
    #[inline]
    pub fn prefixed(&mut self, prefix: usize) -> Parsed<&'a [u8]> {
        let length = self.le(prefix)?;
        self.take(length as usize)
    }
}

#[inline]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] & (1 << (index % 8)) != 0
}
