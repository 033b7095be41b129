//! One record of the state log, as bytes.
//!
//! `INLT`, the format's version (u32) and the CRC-32 of the rest (u32); then the record's number
//! (u64), 1 for a base or 0 for a delta, and entries to the end. An entry is a key and a value,
//! each after its length (u32); a value's length of `u32::MAX` removes the key. All little-endian.

use std::io::{self, BufRead, Read, Write};

use inlet_core::{Error, ErrorCode, Result};

const MAGIC: &[u8; 4] = b"INLT";
/// Covers the values too: raise it, and migrate, when a source or a sink changes what it stores.
pub const VERSION: u32 = 2;
const REMOVED: u32 = u32::MAX;

/// Reads a record in pieces. Nothing that it says is sure until `read_entries` has succeeded.
pub struct Record<R> {
    file: R,
    pub version: u32,
    pub is_base: bool,
    expected_checksum: u32,
    checksum: crc32fast::Hasher,
    size: usize,
}

/// Gives its size. The entries are walked twice, for the checksum, so that a large record is never whole in memory.
pub fn write<'a>(
    file: &mut dyn Write,
    number: u64,
    is_base: bool,
    entries: impl Iterator<Item = (&'a String, Option<impl AsRef<[u8]>>)> + Clone,
) -> io::Result<usize> {
    let body = |take: &mut dyn FnMut(&[u8]) -> io::Result<()>| {
        take(&number.to_le_bytes())?;
        take(&[is_base.into()])?;
        entries.clone().try_for_each(|(key, value)| {
            let value = value.as_ref().map(AsRef::as_ref);
            take(&(key.len() as u32).to_le_bytes())?;
            take(key.as_bytes())?;
            take(&value.map_or(REMOVED, |value| value.len() as u32).to_le_bytes())?;
            take(value.unwrap_or_default())
        })
    };
    let (mut checksum, mut size) = (crc32fast::Hasher::new(), 0);
    body(&mut |bytes| {
        checksum.update(bytes);
        size += bytes.len();
        Ok(())
    })?;
    let header = [*MAGIC, VERSION.to_le_bytes(), checksum.finalize().to_le_bytes()].concat();
    file.write_all(&header)?;
    body(&mut |bytes| file.write_all(bytes)).map(|()| header.len() + size)
}

impl<R: BufRead> Record<R> {
    pub fn open(file: R, number: u64) -> Result<Self> {
        let mut record = Self {
            file,
            version: 0,
            is_base: false,
            expected_checksum: 0,
            checksum: crc32fast::Hasher::new(),
            size: 0,
        };
        let (magic, version) = (record.take(4)?, record.take_u32()?);
        if magic == MAGIC && version > VERSION {
            return Err(Error::fatal(format!(
                "the state has format {version}, and this release reads up to {VERSION}"
            ))
            .with_code(ErrorCode::NewerFormat)
            .with_fix("run the newer release of Inlet that wrote it"));
        }
        (record.version, record.expected_checksum) = (version, record.take_u32()?);
        record.checksum.reset();
        if magic != MAGIC || version == 0 || record.take(8)? != number.to_le_bytes() {
            return Err(corrupt());
        }
        record.is_base = record.take(1)? == [1];
        Ok(record)
    }

    /// Gives the record's size.
    pub fn read_entries(mut self, mut take: impl FnMut(String, Option<Vec<u8>>)) -> Result<usize> {
        while !self.file.fill_buf().map_err(unreadable)?.is_empty() {
            let length = self.take_u32()?;
            let key = String::from_utf8(self.take(length)?).map_err(|_| corrupt())?;
            let length = self.take_u32()?;
            take(key, (length != REMOVED).then(|| self.take(length)).transpose()?);
        }
        if self.checksum.finalize() == self.expected_checksum { Ok(self.size) } else { Err(corrupt()) }
    }

    fn take(&mut self, length: u32) -> Result<Vec<u8>> {
        // A damaged length mustn't decide what's allocated.
        let mut bytes = Vec::with_capacity(length.min(1 << 16) as usize);
        self.size += (&mut self.file).take(length.into()).read_to_end(&mut bytes).map_err(unreadable)?;
        self.checksum.update(&bytes);
        if bytes.len() == length as usize { Ok(bytes) } else { Err(corrupt()) }
    }

    fn take_u32(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.take(4)?.try_into().map_err(|_| corrupt())?))
    }
}

fn corrupt() -> Error {
    damaged("is damaged")
}

fn unreadable(cause: io::Error) -> Error {
    Error::fatal(format!("can't read it: {cause}")).with_fix("check that its disk is well, and run again")
}

pub fn damaged(how: &str) -> Error {
    Error::fatal(format!("this file {how}"))
        .with_fix("go on with a new --state, from a savepoint or by copying again, as \"A damaged state\" in docs/operating.md says")
}

#[cfg(test)]
mod tests {
    use inlet_core::StateDelta;

    use super::*;

    fn decode(bytes: &[u8], number: u64) -> Result<(bool, StateDelta)> {
        let (record, mut delta) = (Record::open(bytes, number)?, StateDelta::new());
        let is_base = record.is_base;
        record.read_entries(|key, value| _ = delta.insert(key, value)).map(|_| (is_base, delta))
    }

    #[test]
    fn every_flipped_byte_and_every_cut_is_noticed() {
        let delta: StateDelta = [("a".to_owned(), Some(vec![1, 2])), ("b".to_owned(), None)].into();
        let mut bytes = Vec::new();
        write(&mut bytes, 7, false, delta.iter().map(|(key, value)| (key, value.as_ref()))).unwrap();
        assert_eq!(decode(&bytes, 7).unwrap(), (false, delta));
        assert!(decode(&bytes, 8).is_err());
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(decode(&flipped, 7).is_err() && decode(&bytes[..at], 7).is_err(), "{at}");
        }
    }
}
