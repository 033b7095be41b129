//! Puts copied rows into the stream, and lets new tables join it.

use std::sync::atomic::Ordering;

use inlet_connector::{EncodedBatch, Next, ReaderProgress, SchemaChange};
use inlet_core::{ErrorKind, Result, TableName};

use super::Stream;

impl Stream {
    /// Call it between transactions.
    pub(super) fn adopt_discovered(&mut self) -> Result<()> {
        if self.capture.tables.discovered.is_empty() {
            return Ok(());
        }
        if !self.capture.tables.newly_unknown_schemas.is_empty() {
            self.send_gathered()?;
        }
        let Some(live) = &mut self.live else { return Ok(()) };
        let Some(effects) = live.adopt_discovered(&mut self.capture.tables, self.reader.mark())? else {
            return Ok(());
        };
        self.capture.forget_table_ids();
        self.send_gathered()?;
        let mut next = self.carry_out_all(effects)?;
        if let Some(live) = &mut self.live {
            for name in std::mem::take(&mut live.newly_copied) {
                if !self.collector.needs_first_copy(&name)? {
                    live.copier.stop(&name);
                    next = Next::Barrier;
                }
            }
        }
        if next == Next::Barrier { self.barrier() } else { Ok(()) }
    }

    /// Whether the engine wants a resnapshot of any table. Call it with nothing gathered.
    pub(super) fn take_wanted_copies(&mut self, is_ending: bool) -> Result<bool> {
        let Some(live) = &mut self.live else { return Ok(false) };
        let wanted = self.collector.due_resnapshots(is_ending)?;
        if wanted.is_empty() {
            return Ok(false);
        }
        wanted.iter().for_each(|name| live.copier.want_resnapshot(name.clone()));
        self.collector.announce(SchemaChange::ResnapshotsStarted(wanted)).map(|_| true)
    }

    /// Delivers the rows that are ready, and asks for more.
    pub(super) fn advance_copy(&mut self, is_caught_up: bool) -> Result<()> {
        while let Some(table) =
            self.live.as_ref().and_then(|live| live.copier.ready_table(self.reader.mark()))
        {
            // Sending may discard the chunk, so then we ask again.
            if self.capture.gathered_bytes() > 0 { self.send_gathered()? } else { self.deliver(table)? }
        }
        while let Some(Err(error)) =
            self.live.as_ref().map(|live| live.copier.check_failures(self.reader.mark()))
        {
            // No row with such a value has left the source, so the run needn't go back.
            if error.kind() != ErrorKind::Widened || self.reader.in_transaction() || !self.widen_flags()? {
                return Err(error);
            }
        }
        if let Some(live) = &mut self.live {
            live.start_resnapshots(&mut self.capture.tables, self.reader.mark())?;
            live.copier.open_jobs(&self.reader, is_caught_up)?;
            live.announce_following(&self.reader, &self.capture.tables);
        }
        Ok(())
    }

    fn deliver(&mut self, table: TableName) -> Result<()> {
        let Some(live) = &mut self.live else { return Ok(()) };
        let is_resnapshot = live.copier.is_resnapshot(&table);
        let (delivery, place) = (live.copier.advance(&table)?, self.capture.take_place());
        self.collector.hold_until_barrier()?;
        self.tell(ReaderProgress::note_sent_now);
        for batch in delivery.batches {
            let mut batch = batch?;
            batch.places.fill(place);
            self.progress.rows_copied.fetch_add(batch.len() as u64, Ordering::Relaxed);
            if !batch.is_empty() {
                self.collector.send(vec![EncodedBatch { is_resnapshot, ..batch.into() }])?;
            }
        }
        let has_ended = delivery.is_last && is_resnapshot;
        match has_ended.then(|| self.collector.announce(SchemaChange::ResnapshotEnded(table))).transpose()? {
            Some(Next::Barrier) => self.barrier(),
            _ => Ok(()),
        }
    }
}
