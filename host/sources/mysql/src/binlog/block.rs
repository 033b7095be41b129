//! Checks events, inflates them, leaves out what was rolled back, and packs the rest into blocks for the
//! stream's thread.

use std::sync::Arc;

use crossbeam_channel::Sender;
use inlet_core::{Error, MemoryPool, Reservation, Result};

use super::event::{self, END_AT, Event, HEADER_LENGTH};
use super::inflate;
use super::rollbacks::{Boundary, Savepoints};
use crate::cursor::Malformed;

const BLOCK_BYTES: usize = 256 << 10;
/// A larger transaction is passed on before its end.
const WHOLE_TRANSACTION_BYTES: usize = 1 << 20;
const BYTES_AHEAD: usize = 4 << 20;
const CHECKSUM_LENGTH: usize = 4;

/// Events without their checksums.
#[derive(Default)]
pub struct Block {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    _room: Option<Reservation>,
}

impl Block {
    pub fn events(&self) -> impl Iterator<Item = &[u8]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }

    fn bytes_before(&self, event: usize) -> usize {
        self.ends[..event].last().copied().unwrap_or(0)
    }
}

pub struct BlockWriter {
    block: Block,
    has_checksums: bool,
    /// How many of the block's events came before the open transaction's changes, while it has them all.
    changes_from: Option<usize>,
    savepoints: Savepoints,
    room: Arc<MemoryPool>,
    blocks: Sender<Result<Block>>,
}

impl BlockWriter {
    /// `has_checksums` holds until the first format description says otherwise.
    pub fn new(blocks: Sender<Result<Block>>, has_checksums: bool) -> Self {
        Self {
            block: Block::default(),
            has_checksums,
            changes_from: None,
            savepoints: Savepoints::default(),
            room: MemoryPool::new(BYTES_AHEAD),
            blocks,
        }
    }

    /// Takes an event as the server logged it.
    pub fn push_logged(&mut self, bytes: &[u8]) -> Result<()> {
        let event = Event::parse(bytes)?;
        if event.kind == event::FORMAT_DESCRIPTION {
            // Its own checksum doesn't cover the flag that marks a file as open, so it isn't checked.
            self.has_checksums = event.body.0.iter().nth_back(CHECKSUM_LENGTH).ok_or(Malformed)? != &0;
            // It's sent wherever we start, so its end says nothing.
            return self.push(&[&bytes[..END_AT], &[0; 4], &bytes[END_AT + 4..]].concat());
        }
        let bytes = if self.has_checksums { verified(bytes)? } else { bytes };
        match event.kind {
            event::COMPRESSED_TRANSACTION => {
                // The header goes first, alone: it says where the transaction ends.
                self.push(&bytes[..HEADER_LENGTH.min(bytes.len())])?;
                inflate::transaction(Event::parse(bytes)?.body, |event| self.sift(event))
            }
            kind if kind == event::MARIADB_COMPRESSED_QUERY
                || event::MARIADB_COMPRESSED_ROWS.contains(&kind) =>
            {
                self.sift(&inflate::mariadb_event(bytes)?)
            }
            _ => self.sift(bytes),
        }
    }

    /// The server logs rolled-back rows when their transaction also wrote a table that can't roll back.
    fn sift(&mut self, event: &[u8]) -> Result<()> {
        match Boundary::of(event)? {
            None if self.savepoints.is_empty() => self.push(event),
            None => self.savepoints.hold(event),
            Some(Boundary::Begin { may_roll_back }) => {
                self.push(event)?;
                self.changes_from = Some(self.block.ends.len());
                if may_roll_back {
                    self.savepoints.set(String::new());
                }
                Ok(())
            }
            Some(Boundary::Savepoint(name)) => {
                self.savepoints.set(name);
                Ok(())
            }
            Some(Boundary::RollbackTo(name)) if self.savepoints.roll_back_to(&name)? => Ok(()),
            Some(Boundary::RollbackTo(_)) => self.release().and_then(|()| self.push(event)),
            Some(Boundary::End { is_rollback }) => {
                if is_rollback {
                    self.retract();
                }
                self.release()?;
                let is_whole = self.changes_from.take().is_some();
                self.push(event)?;
                // So that the stream pauses between two large transactions.
                if is_whole { Ok(()) } else { self.flush() }
            }
        }
    }

    fn release(&mut self) -> Result<()> {
        match self.savepoints.is_empty() {
            true => Ok(()),
            false => std::mem::take(&mut self.savepoints).release(|held| self.push(held)),
        }
    }

    /// Changes that have gone on already are the reader's to refuse.
    fn retract(&mut self) {
        self.savepoints = Savepoints::default();
        if let Some(first) = self.changes_from {
            self.block.bytes.truncate(self.block.bytes_before(first));
            self.block.ends.truncate(first);
        }
    }

    pub fn push(&mut self, event: &[u8]) -> Result<()> {
        self.block.bytes.extend_from_slice(event);
        self.block.ends.push(self.block.bytes.len());
        if self.block.bytes.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Waits for the end of a small transaction.
    pub fn flush(&mut self) -> Result<()> {
        let block = &self.block;
        self.changes_from
            .take_if(|first| block.bytes.len() - block.bytes_before(*first) > WHOLE_TRANSACTION_BYTES);
        if block.ends.is_empty() || self.changes_from.is_some() {
            return Ok(());
        }
        self.block._room = Some(self.room.reserve(self.block.bytes.len()));
        let next = Block {
            bytes: Vec::with_capacity(self.block.bytes.len().min(2 * BLOCK_BYTES) + 4096),
            ends: Vec::with_capacity(self.block.ends.len()),
            _room: None,
        };
        self.blocks
            .send(Ok(std::mem::replace(&mut self.block, next)))
            .map_err(|_| Error::fatal("the stream has stopped"))
    }

    /// Hands over the events that came before the failure, and then the failure.
    pub fn end(mut self, outcome: Result<()>) {
        self.retract();
        self.changes_from = None;
        // Nobody listens when the stream has stopped.
        let _ = self.flush();
        let _ = outcome.map_err(|error| self.blocks.send(Err(error)));
    }
}

fn verified(bytes: &[u8]) -> Result<&[u8]> {
    match bytes.split_last_chunk::<CHECKSUM_LENGTH>() {
        Some((covered, checksum)) if crc32fast::hash(covered) == u32::from_le_bytes(*checksum) => Ok(covered),
        _ => Err(Error::fatal("an event's checksum is wrong: the binlog is damaged")
            .with_fix("read from a sound copy of it, or copy the tables again")),
    }
}
