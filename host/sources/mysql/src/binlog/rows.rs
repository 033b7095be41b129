//! One table's row events, gathered undecoded so that the worker pool can decode them.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Error, Result, RowKind};

use super::event::RowsEvent;
use super::row_format::RowFormat;
use crate::cursor::{Cursor, Parsed};
use crate::values::BatchBuilder;

pub struct RawRows {
    pub format: Arc<RowFormat>,
    images: Vec<u8>,
    events: Vec<Span>,
    bytes: usize,
}

struct Span {
    kind: RowKind,
    is_partial_json: bool,
    /// The number of hidden columns in each of a row's images.
    hidden: [u8; 2],
    length: usize,
    place: u64,
    commit_time: i64,
}

impl RawRows {
    pub fn new(format: Arc<RowFormat>) -> Self {
        Self { format, images: Vec::new(), events: Vec::new(), bytes: 0 }
    }

    /// Of its images, as if no value in a wide table were NULL.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn has_only_inserts(&self) -> bool {
        self.events.iter().all(|event| event.kind == RowKind::Insert)
    }

    /// The event's rows take the places from `place` on, one for each of their bytes. Gives what it adds to `bytes`.
    pub fn push(&mut self, event: RowsEvent<'_>, place: u64, commit_time: i64) -> usize {
        let RowsEvent { kind, is_partial_json, images, .. } = event;
        self.images.extend_from_slice(images);
        self.events.push(Span {
            kind,
            is_partial_json,
            hidden: self.format.hidden_in(&event),
            length: images.len(),
            place,
            commit_time,
        });
        let bytes = images.len() * growth(&event);
        self.bytes += bytes;
        bytes
    }

    /// An update of the key comes out as a delete and an insert.
    pub fn decode(self, origin: Arc<str>) -> Result<ChangeBatch> {
        let table = &self.format.table;
        let mut builder = BatchBuilder::new(table, self.images.len() / (8 * self.format.columns()).max(1));
        self.decode_into(&mut builder)
            .map_err(|malformed| Error::from(malformed).within(format!("{} ({origin})", table.table.name)))?;
        let mut batch = builder.finish(origin)?;
        batch.split_updates_of(&table.table.primary_key)?;
        Ok(batch)
    }

    fn decode_into(&self, builder: &mut BatchBuilder<'_>) -> Parsed<()> {
        let mut images = Cursor(&self.images);
        for span in &self.events {
            let mut event = Cursor(images.take(span.length)?);
            while !event.is_empty() {
                let place = span.place + (span.length - event.0.len()) as u64;
                let (is_update, columns) = (span.kind == RowKind::UpdateBefore, &mut builder.columns);
                if span.is_partial_json {
                    self.format.decode_partial_update(&mut event, columns)?;
                } else {
                    let images = &span.hidden[..=usize::from(is_update)];
                    images
                        .iter()
                        .try_for_each(|&hidden| self.format.decode_image(&mut event, hidden, columns))?;
                }
                builder.end_row(span.kind, place, span.commit_time);
                if is_update {
                    builder.end_row(RowKind::UpdateAfter, place, span.commit_time);
                }
            }
        }
        Ok(())
    }
}

/// A NULL takes a bit in an image, and as much as any value in a batch. The first row stands for all.
fn growth(&RowsEvent { columns, images, .. }: &RowsEvent<'_>) -> usize {
    const MANY_COLUMNS: usize = 64;
    const MAX_GROWTH: usize = 32;
    if columns < MANY_COLUMNS {
        return 1;
    }
    let nulls: u32 = images.iter().take(columns / 8).map(|bits| bits.count_ones()).sum();
    MAX_GROWTH.min(columns / (columns - nulls as usize).max(1))
}
