//! Checks events, inflates compressed transactions, and packs the result into blocks for the stream's thread.

use std::io::Read;

use crossbeam_channel::Sender;
use inlet_core::{Context, Error, Result};

use super::event::{self, Event, HEADER_LENGTH};
use crate::MAX_EVENT_BYTES;
use crate::cursor::{Cursor, Malformed};

const BLOCK_BYTES: usize = 256 << 10;
const CHECKSUM_LENGTH: usize = 4;

/// Events without their checksums.
#[derive(Default)]
pub struct Block {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Block {
    pub fn events(&self) -> impl Iterator<Item = &[u8]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }
}

pub struct BlockWriter {
    block: Block,
    has_checksums: bool,
    blocks: Sender<Result<Block>>,
}

impl BlockWriter {
    /// `has_checksums` holds until the first format description says otherwise.
    pub fn new(blocks: Sender<Result<Block>>, has_checksums: bool) -> Self {
        Self { block: Block::default(), has_checksums, blocks }
    }

    /// Takes an event as the server logged it.
    pub fn push_logged(&mut self, bytes: &[u8]) -> Result<()> {
        let event = Event::parse(bytes)?;
        if event.kind == event::FORMAT_DESCRIPTION {
            // Its own checksum doesn't cover the flag that marks a file as open, so it isn't checked.
            self.has_checksums = event.body.0.iter().nth_back(CHECKSUM_LENGTH).ok_or(Malformed)? != &0;
            return self.push(bytes);
        }
        let bytes = if self.has_checksums { verified(bytes)? } else { bytes };
        if event.kind != event::COMPRESSED_TRANSACTION {
            return self.push(bytes);
        }
        // The header goes first, alone: it says where the transaction ends.
        self.push(&bytes[..HEADER_LENGTH.min(bytes.len())])?;
        self.inflate(Event::parse(bytes)?.body)
    }

    pub fn push(&mut self, event: &[u8]) -> Result<()> {
        self.block.bytes.extend_from_slice(event);
        self.block.ends.push(self.block.bytes.len());
        if self.block.bytes.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.block.ends.is_empty() {
            return Ok(());
        }
        let next = Block {
            bytes: Vec::with_capacity(self.block.bytes.len().min(2 * BLOCK_BYTES) + 4096),
            ends: Vec::with_capacity(self.block.ends.len()),
        };
        self.blocks
            .send(Ok(std::mem::replace(&mut self.block, next)))
            .map_err(|_| Error::fatal("the stream has stopped"))
    }

    /// Hands over the events that came before the failure, and then the failure.
    pub fn end(mut self, outcome: Result<()>) {
        // Nobody listens when the stream has stopped.
        let _ = self.flush();
        let _ = outcome.map_err(|error| self.blocks.send(Err(error)));
    }

    fn inflate(&mut self, mut body: Cursor<'_>) -> Result<()> {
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
        while read_event(&mut events, &mut event)
            .map_err(|error| error.within("in a compressed transaction"))?
        {
            self.push(&event)?;
        }
        Ok(())
    }
}

fn verified(bytes: &[u8]) -> Result<&[u8]> {
    match bytes.split_last_chunk::<CHECKSUM_LENGTH>() {
        Some((covered, checksum)) if crc32fast::hash(covered) == u32::from_le_bytes(*checksum) => Ok(covered),
        _ => Err(Error::fatal("an event's checksum is wrong: the binlog is damaged")
            .with_fix("read from a sound copy of it, or copy the tables again")),
    }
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
