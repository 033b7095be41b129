//! Compressed events: MySQL's whole transactions, and MariaDB's single statements and rows.

use std::io::Read;

use inlet_core::{Context, Error, Result};

use super::event::{self, Event, HEADER_LENGTH, KIND_AT, RowsEvent};
use super::query::LoggedQuery;
use crate::MAX_EVENT_BYTES;
use crate::cursor::{Cursor, Malformed, Parsed};
use crate::values::mariadb;

/// Hands over the events one by one, so that the transaction is never in memory.
pub fn transaction(mut body: Cursor<'_>, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    const END_OF_FIELDS: u64 = 0;
    const COMPRESSION_FIELD: u64 = 2;
    const ZSTD: u64 = 0;
    let mut compression = ZSTD;
    loop {
        match body.packed()? {
            END_OF_FIELDS => break,
            COMPRESSION_FIELD => compression = Cursor(body.packed_bytes()?).packed()?,
            _ => drop(body.packed_bytes()?),
        }
    }
    let mut events: Box<dyn Read> = match compression {
        ZSTD => Box::new(zstd::Decoder::with_buffer(body.0).context(|| "can't inflate a transaction")?),
        _ => Box::new(body.0),
    };
    let mut event = Vec::new();
    while read_event(&mut events, &mut event).map_err(|error| error.within("in a compressed transaction"))? {
        take(&event)?;
    }
    Ok(())
}

/// Gives the plain event. Only its statement or its images are compressed.
pub fn mariadb_event(bytes: &[u8]) -> Parsed<Vec<u8>> {
    let compressed = Event::parse(bytes)?;
    let kind = match compressed.kind.checked_sub(*event::MARIADB_COMPRESSED_ROWS.start()) {
        None => event::QUERY,
        Some(index @ ..3) => event::WRITE_ROWS_V1 + index,
        Some(index) => event::WRITE_ROWS + (index - 3),
    };
    let plain = Event { kind, ..compressed };
    let tail = match kind {
        event::QUERY => LoggedQuery::read(&plain)?.sql,
        _ => RowsEvent::read(&plain)?.ok_or(Malformed)?.images,
    };
    let mut event = bytes[..bytes.len() - tail.len()].to_vec();
    event[KIND_AT] = kind;
    mariadb::inflate(tail, &mut event).map(|()| event)
}

/// `false` at a clean end. The buffer grows only as bytes arrive, so a damaged length costs nothing.
pub fn read_event(input: &mut impl Read, event: &mut Vec<u8>) -> Result<bool> {
    let cut_short = || {
        Error::fatal("an event is cut short or has a damaged length")
            .with_fix("use a whole, sound copy of the binlog")
    };
    event.clear();
    match input.take(HEADER_LENGTH as u64).read_to_end(event).context(|| "can't read an event")? {
        0 => return Ok(false),
        HEADER_LENGTH => {}
        _ => return Err(cut_short()),
    }
    let length = Some(Event::parse(event)?.length)
        .filter(|length| (HEADER_LENGTH..=MAX_EVENT_BYTES).contains(length))
        .ok_or_else(cut_short)?;
    input.take((length - HEADER_LENGTH) as u64).read_to_end(event).context(|| "can't read an event")?;
    if event.len() == length { Ok(true) } else { Err(cut_short()) }
}
