//! One record of the state log, as bytes.
//!
//! `INLT`, the format's version (u32) and the CRC-32 of the rest (u32); then the record's number
//! (u64), 1 for a base or 0 for a delta, and entries to the end. An entry is a key and a value,
//! each after its length (u32); a value's length of `u32::MAX` removes the key. All little-endian.

use std::io::{self, Write};

use inlet_core::{Error, Result, StateDelta};

const MAGIC: &[u8; 4] = b"INLT";
/// Covers the values too: raise it, and migrate, when a source or a sink changes what it stores.
const VERSION: u32 = 1;
const REMOVED: u32 = u32::MAX;

#[derive(Debug, PartialEq)]
pub struct Record {
    pub is_base: bool,
    pub delta: StateDelta,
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

impl Record {
    pub fn decode(bytes: &[u8], number: u64) -> Result<Self> {
        let corrupt = || damaged("is damaged");
        let mut rest = bytes.strip_prefix(MAGIC).ok_or_else(corrupt)?;
        let version = take_u32(&mut rest).ok_or_else(corrupt)?;
        if version > VERSION {
            return Err(Error::fatal(format!(
                "the state has format {version}, and this release reads up to {VERSION}"
            ))
            .with_fix("run the newer release of Inlet that wrote it"));
        }
        let checksum = take_u32(&mut rest).ok_or_else(corrupt)?;
        if version == 0 || checksum != crc32fast::hash(rest) {
            return Err(corrupt());
        }
        rest.strip_prefix(&number.to_le_bytes()).and_then(Self::decode_body).ok_or_else(corrupt)
    }

    fn decode_body(mut rest: &[u8]) -> Option<Self> {
        let is_base = *rest.split_off_first()? == 1;
        let mut delta = StateDelta::new();
        while !rest.is_empty() {
            let length = take_u32(&mut rest)?;
            let key = str::from_utf8(rest.split_off(..length as usize)?).ok()?;
            let value = match take_u32(&mut rest)? {
                REMOVED => None,
                length => Some(rest.split_off(..length as usize)?.to_vec()),
            };
            delta.insert(key.to_owned(), value);
        }
        Some(Self { is_base, delta })
    }
}

fn take_u32(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?))
}

pub fn damaged(how: &str) -> Error {
    Error::fatal(format!("this file of the state {how}"))
        .with_fix("restore the state from a backup, or start over with a new --state and empty sink tables")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_byte_and_every_cut_is_noticed() {
        let delta: StateDelta = [("a".to_owned(), Some(vec![1, 2])), ("b".to_owned(), None)].into();
        let mut bytes = Vec::new();
        write(&mut bytes, 7, false, delta.iter().map(|(key, value)| (key, value.as_ref()))).unwrap();
        assert_eq!(Record::decode(&bytes, 7).unwrap(), Record { is_base: false, delta });
        assert!(Record::decode(&bytes, 8).is_err());
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(Record::decode(&flipped, 7).is_err() && Record::decode(&bytes[..at], 7).is_err(), "{at}");
        }
    }
}
