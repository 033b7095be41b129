//! One table's row events, gathered undecoded so that the worker pool can decode them.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Error, Result, RowKind, Within};

use super::reader::RowsEvent;
use super::row_format::RowFormat;
use crate::START_OVER;
use crate::cursor::{Cursor, Malformed, Parsed, bit};
use crate::values::BatchBuilder;

pub struct RawRows {
    pub format: Arc<RowFormat>,
    images: Vec<u8>,
    events: Vec<Span>,
}

struct Span {
    kind: RowKind,
    length: usize,
    place: u64,
    commit_time: i64,
}

impl RawRows {
    pub fn new(format: Arc<RowFormat>) -> Self {
        Self { format, images: Vec::new(), events: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.images.len()
    }

    /// The event's rows take the places from `place` on, one for each of their bytes. Gives that count.
    pub fn push(&mut self, mut event: RowsEvent<'_>, place: u64) -> Result<usize> {
        self.check_whole_rows(&mut event).within(|| &self.format.table.table.name)?;
        let images = event.body.0;
        self.images.extend_from_slice(images);
        self.events.push(Span {
            kind: event.kind,
            length: images.len(),
            place,
            commit_time: event.commit_time,
        });
        Ok(images.len())
    }

    fn check_whole_rows(&self, event: &mut RowsEvent<'_>) -> Result<()> {
        let refuse = |problem: &str, fix: &str| {
            Err(Error::fatal(problem).with_fix(format!("{fix}, and {START_OVER}")))
        };
        if event.in_xa {
            return refuse(
                "XA transactions aren't supported yet",
                "write the table in ordinary transactions",
            );
        }
        if event.is_partial_json {
            return refuse("partial JSON updates aren't supported yet", "set binlog_row_value_options = ''");
        }
        let columns = self.format.columns();
        if event.body.packed()? != columns as u64 {
            return Err(Malformed.into());
        }
        for _ in 0..if event.kind == RowKind::UpdateBefore { 2 } else { 1 } {
            let present = event.body.take(columns.div_ceil(8))?;
            if !(0..columns).all(|column| bit(present, column)) {
                return refuse(
                    "a change was logged without all its columns",
                    "set binlog_row_image = FULL in every session",
                );
            }
        }
        Ok(())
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
                self.format.decode_image(&mut event, &mut builder.columns)?;
                builder.end_row(span.kind, place, span.commit_time);
                if span.kind == RowKind::UpdateBefore {
                    self.format.decode_image(&mut event, &mut builder.columns)?;
                    builder.end_row(RowKind::UpdateAfter, place, span.commit_time);
                }
            }
        }
        Ok(())
    }
}
