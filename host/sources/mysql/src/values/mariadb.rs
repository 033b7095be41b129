//! What only MariaDB's binlog has: addresses, UUIDs, and compressed bytes.

use std::io::{Read, Write};
use std::net::Ipv4Addr;

use flate2::bufread::{DeflateDecoder, ZlibDecoder};

use crate::MAX_EVENT_BYTES;
use crate::cursor::{Cursor, Malformed, Parsed};
use crate::schema::ColumnKind;

/// Appends what a compressed column or event holds.
pub fn inflate(compressed: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    const NO_WRAPPER: u8 = 8;
    let mut input = Cursor(compressed);
    let header = input.u8().unwrap_or(0);
    if header == 0 {
        out.extend_from_slice(input.0);
        return Ok(());
    }
    let length = Some(input.be((header & 7).into())?).filter(|&length| length <= MAX_EVENT_BYTES as u64);
    let length = length.ok_or(Malformed)?;
    let inflated = match header & NO_WRAPPER {
        0 => ZlibDecoder::new(input.0).take(length).read_to_end(out),
        _ => DeflateDecoder::new(input.0).take(length).read_to_end(out),
    };
    if inflated.is_ok_and(|count| count as u64 == length) { Ok(()) } else { Err(Malformed) }
}

/// An INET4, an INET6 or a UUID, as a SELECT shows it. The log leaves out its trailing zero bytes.
pub fn write_identifier(kind: &ColumnKind, logged: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    let mut bytes = [0; 16];
    bytes.get_mut(..logged.len()).ok_or(Malformed)?.copy_from_slice(logged);
    let written = match kind {
        ColumnKind::Inet4 => write!(out, "{}", Ipv4Addr::new(bytes[0], bytes[1], bytes[2], bytes[3])),
        ColumnKind::Inet6 => write!(out, "{}", inet6(bytes)),
        _ => write!(out, "{}", uuid::Uuid::from_bytes(bytes)),
    };
    written.map_err(|_| Malformed)
}

/// Unlike the standard's text, it shortens a single zero group, and shows any IPv4 address in dots.
fn inet6(bytes: [u8; 16]) -> String {
    let groups: Vec<_> = bytes.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect();
    let zeros_from = |start: usize| groups[start..].iter().take_while(|&&group| group == 0).count();
    let start = (0..8).rev().max_by_key(|&start| zeros_from(start)).unwrap_or(0);
    let join = |part: &[u16]| part.iter().map(|group| format!("{group:x}")).collect::<Vec<_>>().join(":");
    let tail = Ipv4Addr::new(bytes[12], bytes[13], bytes[14], bytes[15]);
    match (start, zeros_from(start)) {
        (_, 0) => join(&groups),
        (0, 6) => format!("::{tail}"),
        (0, 5) if groups[5] == 0xffff => format!("::ffff:{tail}"),
        (_, zeros) => format!("{}::{}", join(&groups[..start]), join(&groups[start + zeros..])),
    }
}
