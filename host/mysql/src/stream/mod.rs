//! The source's own thread: it puts binlog events, copied chunks and barriers into one order.

mod schema_changes;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, after, at, never, select_biased};
use inlet_core::{
    ChangeBatch, Control, EncodedBatch, Error, Outlet, Progress, Result, RowKind, SchemaChange, StateDelta,
    encode_state, now_millis,
};

use crate::binlog::feed::{Block, Feed};
use crate::binlog::position::Position;
use crate::binlog::reader::Reader;
use crate::capture::Capture;
use crate::config::PATTERN_ADVICE;
use crate::live::Live;
use crate::survey::POSITION_KEY;

/// Row events are sent on in batches of about this many bytes, or at a barrier.
const BATCH_BYTES: usize = 1 << 20;
/// A barrier waits this long for the open transaction to end, so that readers seldom see half of one.
const TRANSACTION_GRACE: Duration = Duration::from_secs(1);

pub struct Stream {
    pub reader: Reader,
    pub capture: Capture,
    pub live: Option<Live>,
    pub outlet: Box<dyn Outlet>,
    pub progress: Arc<Progress>,
    /// Goes out with the next barrier.
    pub unsaved: StateDelta,
    pub saved_position: Option<Position>,
    pub barrier_wanted_since: Option<Instant>,
}

impl Stream {
    pub fn run(mut self, mut feed: Feed, control: &Receiver<Control>) -> Result<()> {
        let (mut retry, mut send_by, max_delay) = (never(), None, self.outlet.max_delay());
        while !self.advance_copy(feed.is_empty())? {
            let reports = self.live.as_ref().map_or_else(never, |live| live.copier.reports());
            let delay = max_delay.filter(|_| self.capture.gathered_bytes() > 0);
            send_by = delay.map(|delay| send_by.unwrap_or_else(|| Instant::now() + delay));
            let mut loss = None;
            select_biased! {
                recv(control) -> request => match request {
                    Ok(Control::Checkpoint) => drop(self.barrier_wanted_since.get_or_insert_with(Instant::now)),
                    Ok(Control::Stop) | Err(_) => break,
                },
                recv(reports) -> report => {
                    if let (Ok(report), Some(live)) = (report, &mut self.live) {
                        live.copier.receive(report);
                    }
                },
                recv(send_by.map_or_else(never, at)) -> _ => self.send_gathered()?,
                recv(feed) -> block => match block {
                    Ok(Ok(block)) => self.read_block(&block)?,
                    Ok(Err(error)) => loss = Some(error),
                    Err(_) => return self.end_of_files(),
                },
                recv(retry) -> _ => match self.live.as_mut().map(|live| live.reconnect(&mut self.reader)) {
                    Some(Ok(new_feed)) => feed = new_feed,
                    failed => loss = failed.and_then(Result::err),
                },
            }
            if let Some(error) = loss {
                (feed, retry) = (never(), after(self.pause_after(error)?));
            }
            self.barrier_if_due()?;
        }
        self.barrier()
    }

    fn read_block(&mut self, block: &Block) -> Result<()> {
        for event in block.events() {
            match self.reader.read(event, &mut self.capture) {
                Ok(None) => {}
                Ok(Some(statement)) => self.follow(&statement)?,
                Err(error) => return self.refuse_here(error),
            }
            if !self.reader.in_transaction() {
                self.capture.forget_old_table_ids();
                self.adopt_strangers()?;
                self.barrier_if_due()?;
                if self.has_reached_goal() {
                    break;
                }
            }
        }
        let lag = self.reader.last_commit_time().map_or(0, |time| now_millis() - time);
        self.progress.lag_millis.store(lag.max(0), Ordering::Relaxed);
        *self.progress.position.lock() = self.reader.describe_position();
        if self.capture.gathered_bytes() >= BATCH_BYTES { self.send_gathered() } else { Ok(()) }
    }

    fn adopt_strangers(&mut self) -> Result<()> {
        if let Some(live) = &mut self.live
            && !self.capture.tables.strangers.is_empty()
            && live.adopt_strangers(&mut self.capture.tables, self.reader.mark())?
        {
            self.capture.forget_table_ids();
            self.send_gathered()?;
        }
        Ok(())
    }

    fn refuse_here<T>(&mut self, error: Error) -> Result<T> {
        self.refuse(error.within(format!("after {}", self.reader.describe_position())))
    }

    /// Stops at something that we can't read, but first saves the whole transactions before it.
    fn refuse<T>(&mut self, error: Error) -> Result<T> {
        // A first run that got nowhere saves nothing, so that its start position can be corrected.
        let has_a_position = self.saved_position.is_some() || self.reader.has_finished_a_transaction();
        if has_a_position && !self.reader.has_half_a_transaction() {
            self.barrier()?;
        }
        Err(error)
    }

    /// How long to wait before connecting again, if the run is to go on.
    fn pause_after(&mut self, error: Error) -> Result<Duration> {
        let error = error.within(format!("reading the binlog after {}", self.reader.describe_position()));
        let pause = match &mut self.live {
            Some(live) => live.note_loss(error, &self.reader),
            None => Err(error),
        };
        pause.or_else(|error| self.refuse(error))
    }

    fn end_of_files(mut self) -> Result<()> {
        if let Err(error) = self.reader.expect_no_transaction() {
            return self.refuse_here(error);
        }
        if !self.capture.tables.has_had_any {
            return Err(Error::definition(format!(
                "`source.tables`: no table in the binlog files matches {}",
                self.capture.tables.selection.describe()
            ))
            .with_fix(PATTERN_ADVICE));
        }
        self.barrier()
    }

    fn has_reached_goal(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.has_reached_goal(&self.reader, &self.capture.tables))
            && !self.reader.has_half_a_transaction()
    }

    /// Delivers the chunks that are ready and opens more. `true` when the run's goal is reached.
    fn advance_copy(&mut self, is_caught_up: bool) -> Result<bool> {
        while let Some(table) =
            self.live.as_ref().and_then(|live| live.copier.ready_table(self.reader.mark()))
        {
            if self.capture.gathered_bytes() > 0 {
                // That may discard the chunk, so ask again.
                self.send_gathered()?;
                continue;
            }
            let batches = self.live.as_mut().map_or(Ok(Vec::new()), |live| live.copier.take_chunk(&table))?;
            let place = self.capture.take_place();
            self.outlet.warn_of_copy()?;
            for mut batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
                batch.places.fill(place);
                self.outlet.send(vec![batch.into()])?;
            }
        }
        if let Some(live) = &mut self.live {
            live.copier.check_failures(self.reader.mark())?;
            live.copier.open_chunks(&self.reader, is_caught_up)?;
            live.announce_following(&self.reader, &self.capture.tables);
        }
        Ok(self.has_reached_goal())
    }

    fn send_gathered(&mut self) -> Result<()> {
        let created = self.capture.tables.take_unannounced();
        if !created.is_empty() {
            let _ = self.outlet.announce(SchemaChange::Create(created))?;
        }
        // Until a first checkpoint, even a table that was made in the binlog would be copied by the next run.
        if self.saved_position.is_none()
            && self.capture.tables.server.as_ref().is_some_and(|server| server.copies)
        {
            self.outlet.warn_of_copy()?;
        }
        let mut batches = Vec::new();
        let origin: Arc<str> = format!("in the binlog up to {}", self.reader.describe_position()).into();
        for rows in self.capture.take_gathered() {
            let (table, origin, progress) =
                (rows.format.table.table.name.clone(), origin.clone(), self.progress.clone());
            let batch = match self.live.as_mut().filter(|live| live.copier.is_copying(&table)) {
                Some(live) => counted(live.copier.filter(rows.decode(origin)?)?, &progress).into(),
                // Decoded, the rows take about twice their bytes.
                None => EncodedBatch {
                    table,
                    bytes: 2 * rows.bytes(),
                    decode: Box::new(move || Ok(counted(rows.decode(origin)?, &progress))),
                },
            };
            batches.push(batch);
        }
        self.outlet.send(batches)
    }

    fn barrier_if_due(&mut self) -> Result<()> {
        let is_due = |since: &mut Instant| {
            !self.reader.has_half_a_transaction() || since.elapsed() >= TRANSACTION_GRACE
        };
        if self.barrier_wanted_since.take_if(is_due).is_some() { self.barrier() } else { Ok(()) }
    }

    pub fn barrier(&mut self) -> Result<()> {
        self.send_gathered()?;
        let mut delta = std::mem::take(&mut self.unsaved);
        delta.append(&mut self.capture.tables.take_unsaved());
        delta.extend(self.live.iter_mut().flat_map(|live| live.copier.take_unsaved()));
        let position = self.reader.position();
        let is_between_transactions = position.partly_read.is_empty();
        if self.saved_position.as_ref() != Some(&position) {
            delta.insert(POSITION_KEY.to_owned(), Some(encode_state(&position)?));
            self.saved_position = Some(position);
        }
        self.outlet.barrier(delta, is_between_transactions)
    }
}

/// An update of the key counts twice: it's a delete and an insert by now.
fn counted(batch: ChangeBatch, progress: &Progress) -> ChangeBatch {
    let changes = batch.kinds.iter().filter(|&&kind| kind != RowKind::UpdateBefore).count();
    progress.changes.fetch_add(changes as u64, Ordering::Relaxed);
    batch
}
