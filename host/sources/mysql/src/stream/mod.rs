//! The source's own thread: it puts binlog events, copied chunks and barriers into one order.

mod copies;
mod progress;
mod schema_changes;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, after, at, never, select_biased};
use inlet_connector::{Collector, Control, EncodedBatch, Progress, ReaderProgress, SchemaChange};
use inlet_core::{
    ChangeBatch, Error, ErrorKind, ReaderId, Result, RowKind, StateDelta, Within, encode_state,
};

use crate::binlog::feed::{Block, BlockReceiver};
use crate::binlog::position::{Landmark, Mark, Position};
use crate::binlog::reader::{Found, Reader};
use crate::capture::Capture;
use crate::config::PATTERN_ADVICE;
use crate::live::Live;
use crate::survey::{LANDMARK_KEY, POSITION_KEY};

/// A barrier waits this long for the open transaction to end, so that readers seldom see half of one.
const TRANSACTION_GRACE: Duration = Duration::from_secs(1);

pub struct Stream {
    pub reader: Reader,
    pub capture: Capture,
    pub live: Option<Live>,
    pub collector: Box<dyn Collector>,
    pub progress: Arc<Progress>,
    /// The most bytes of row events that wait for their batches to fill.
    pub gathering_limit: usize,
    pub id: ReaderId,
    /// Goes out with the next barrier.
    pub unsaved: StateDelta,
    pub saved_position: Option<Position>,
    pub saved_landmark: Option<Landmark>,
    pub barrier_wanted_since: Option<Instant>,
    /// The commit time of the oldest change that waits for its batch.
    pub gathered_since: Option<i64>,
    /// Where a catch-up reader ends.
    pub end: Option<Mark>,
    /// Once it's been asked to stop within a transaction.
    pub stop_by: Option<Instant>,
}

impl Stream {
    pub fn run(mut self, feed: BlockReceiver, control: &Receiver<Control>) -> Result<()> {
        self.tell_position();
        let outcome = self.follow_feed(feed, control);
        self.tell_end(&outcome);
        // The supervisor decides whether to look for a server that we've had.
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Transient if self.live.is_some() => error.with_kind(ErrorKind::Interrupted),
            _ => error,
        })
    }

    fn follow_feed(&mut self, mut feed: BlockReceiver, control: &Receiver<Control>) -> Result<()> {
        let (mut retry, mut send_by, max_delay) = (never(), None, self.collector.max_delay());
        let mut is_connected = true;
        while !self.is_at_its_end() {
            self.advance_copy(feed.is_empty())?;
            self.tell_state(is_connected);
            if self.has_reached_goal() {
                self.note_state()?;
                if !self.take_wanted_copies(true)? {
                    break;
                }
                continue;
            }
            if self.collector.awaits_state() {
                self.note_state()?;
            }
            let reports = self.live.as_ref().map_or_else(never, |live| live.copier.reports());
            let delay = max_delay.filter(|_| self.capture.gathered_bytes() > 0);
            send_by = delay.map(|delay| send_by.unwrap_or_else(|| Instant::now() + delay));
            let mut loss = None;
            select_biased! {
                recv(control) -> request => match request {
                    Ok(Control::Checkpoint) => drop(self.barrier_wanted_since.get_or_insert_with(Instant::now)),
                    // The server keeps its binlog by age alone.
                    Ok(Control::Stored(_)) => {}
                    Ok(Control::Stop) if self.reader.has_half_a_transaction() => {
                        self.stop_by.get_or_insert_with(|| Instant::now() + TRANSACTION_GRACE);
                    }
                    Ok(Control::Stop) | Err(_) => break,
                },
                recv(self.stop_by.map_or_else(never, at)) -> _ => break,
                recv(reports) -> report => {
                    if let (Ok(report), Some(live)) = (report, &mut self.live) {
                        live.copier.receive(report)?;
                    }
                },
                recv(send_by.map_or_else(never, at)) -> _ => self.send_gathered()?,
                recv(feed) -> block => match block {
                    Ok(Ok(block)) => self.read_block(&block)?,
                    Ok(Err(error)) => loss = Some(error),
                    Err(_) => return self.end_of_files(),
                },
                recv(retry) -> _ => match self.live.as_mut().map(|live| live.reconnect(&mut self.reader)) {
                    Some(Ok(new_feed)) => (feed, is_connected) = (new_feed, true),
                    failed => loss = failed.and_then(Result::err),
                },
            }
            if let Some(error) = loss {
                (feed, retry, is_connected) = (never(), after(self.pause_after(error)?), false);
            }
            self.barrier_if_due()?;
        }
        self.barrier()
    }

    fn read_block(&mut self, block: &Block) -> Result<()> {
        for event in block.events() {
            match self.reader.read(event, &mut self.capture) {
                Ok(None) => {}
                Ok(Some(Found::Statement(logged))) => self.follow(&logged)?,
                Ok(Some(Found::Commit(id))) => {
                    self.commit_prepared(&id).within(|| format!("the XA transaction {id}"))?
                }
                Err(error) => return self.refuse_here(error),
            }
            self.note_first_gathered();
            if self.capture.has_gathered_enough(self.gathering_limit) {
                self.send_gathered()?;
            }
            if !self.reader.in_transaction() {
                self.capture.tables.mark = self.reader.mark();
                self.capture.forget_old_table_ids();
                self.settle_foreign_keys()?;
                self.adopt_discovered()?;
                self.barrier_if_due()?;
                if self.is_at_its_end() {
                    break;
                }
            }
        }
        self.tell_position();
        Ok(())
    }

    fn settle_foreign_keys(&mut self) -> Result<()> {
        if let Some(live) = self.live.as_mut().filter(|_| !self.capture.tables.foreign_keys.is_settled()) {
            // What has cascaded so far did so through the keys as they were.
            self.capture.tables.resolve_cascades();
            if live.settle_foreign_keys(&mut self.capture.tables, self.reader.mark())? {
                self.capture.forget_table_ids();
            }
        }
        Ok(())
    }

    /// Its rows enter the stream here, where other sessions first see them.
    fn commit_prepared(&mut self, id: &str) -> Result<()> {
        let mut events = self.reader.prepared.take(id);
        if let (None, Some(live)) = (&events, &mut self.live) {
            events = live.prepared_events(id, self.reader.mark(), &self.capture.tables)?;
        }
        match events {
            Some(events) => events.for_each(|event| {
                self.reader.read_prepared(event, &mut self.capture)?;
                self.note_first_gathered();
                if self.capture.has_gathered_enough(self.gathering_limit) {
                    self.send_gathered()
                } else {
                    Ok(())
                }
            })?,
            None => {
                let why = format!(
                    "the XA transaction {id} was committed, and its rows are in an older binlog file than we have"
                );
                self.capture.tables.note_unseen_write(None, &why);
            }
        }
        self.reader.pass_commit();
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

    fn end_of_files(&mut self) -> Result<()> {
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

    fn is_at_its_end(&self) -> bool {
        !self.reader.in_transaction()
            && (self.stop_by.is_some() || self.end.is_some_and(|end| self.reader.mark() >= end))
    }

    fn has_reached_goal(&self) -> bool {
        self.end.is_none()
            && self
                .live
                .as_ref()
                .is_some_and(|live| live.has_reached_goal(&self.reader, &self.capture.tables))
            && !self.reader.has_half_a_transaction()
    }

    fn send_gathered(&mut self) -> Result<()> {
        self.tell(|shown| shown.note_held(self.gathered_since));
        let created = self.capture.tables.take_unannounced();
        if !created.is_empty() {
            let _ = self.collector.announce(SchemaChange::Create(created))?;
        }
        // Until a first checkpoint, even a table that was made in the binlog would be copied by the next run.
        if self.saved_position.is_none()
            && self.capture.tables.server.as_ref().is_some_and(|server| server.copies)
        {
            self.collector.hold_until_barrier()?;
        }
        let mut batches = Vec::new();
        let origin: Arc<str> = format!("in the binlog up to {}", self.reader.describe_position()).into();
        for rows in self.capture.take_gathered() {
            let (table, origin, progress) =
                (rows.format.table.table.name.clone(), origin.clone(), self.progress.clone());
            if rows.format.table.definition.may_await_key && !rows.has_only_inserts() {
                self.capture.tables.stop_awaiting_key(&table)?;
            }
            let Some(live) = self.live.as_mut().filter(|live| {
                live.copier.is_copying(&table) || self.capture.tables.covered_by_resnapshot.contains(&table)
            }) else {
                // Decoded, the rows take about twice their bytes.
                let (bytes, decode) =
                    (2 * rows.bytes(), Box::new(move || Ok(counted(rows.decode(origin)?, &progress))));
                batches.push(EncodedBatch { table, bytes, is_resnapshot: false, decode });
                continue;
            };
            match rows.decode(origin) {
                Ok(batch) if live.copier.is_resnapshot(&table) => {
                    batches.push(counted(batch.clone(), &progress).into());
                    batches.push(EncodedBatch { is_resnapshot: true, ..live.copier.filter(batch)?.into() });
                }
                Ok(batch) => batches.push(counted(live.copier.filter(batch)?, &progress).into()),
                Err(error) => self
                    .capture
                    .tables
                    .cover_by_resnapshot(&table, error)
                    .map(|()| self.capture.skip_unknown_schemas())?,
            }
        }
        self.collector.send(batches)?;
        self.gathered_since = None;
        self.tell(ReaderProgress::note_sent);
        for (table, unlogged) in self.capture.tables.take_unlogged() {
            let _ = self.collector.announce(SchemaChange::OutOfStep(table, unlogged))?;
        }
        self.report_unknown_schemas()
    }

    fn barrier_if_due(&mut self) -> Result<()> {
        let is_due = |since: &mut Instant| {
            !self.reader.has_half_a_transaction() || since.elapsed() >= TRANSACTION_GRACE
        };
        if self.barrier_wanted_since.take_if(is_due).is_some() { self.barrier() } else { Ok(()) }
    }

    pub fn barrier(&mut self) -> Result<()> {
        self.send_gathered()?;
        self.take_wanted_copies(false)?;
        let (delta, is_between_transactions) = self.take_state()?;
        self.collector.barrier(delta, is_between_transactions).map(drop)
    }

    fn note_state(&mut self) -> Result<()> {
        self.send_gathered()?;
        let (delta, is_between_transactions) = self.take_state()?;
        self.collector.note_state(delta, is_between_transactions).map(drop)
    }

    /// What has changed, and whether the stream is between transactions. Nothing may be gathered.
    fn take_state(&mut self) -> Result<(StateDelta, bool)> {
        let mut delta = std::mem::take(&mut self.unsaved);
        delta.append(&mut self.capture.tables.take_unsaved());
        delta.append(&mut self.reader.prepared.take_unsaved()?);
        delta.extend(self.live.iter_mut().flat_map(|live| live.copier.take_unsaved()));
        let position = self.reader.position();
        let is_between_transactions = position.partly_read.is_empty();
        if let Some(landmark) =
            self.reader.landmark().filter(|landmark| self.saved_landmark.as_ref() != Some(landmark))
        {
            delta.insert(LANDMARK_KEY.to_owned(), Some(encode_state(&landmark)?));
            self.saved_landmark = Some(landmark);
        }
        if self.saved_position.as_ref() != Some(&position) {
            delta.insert(POSITION_KEY.to_owned(), Some(encode_state(&position)?));
            self.saved_position = Some(position);
        }
        Ok((delta, is_between_transactions))
    }
}

/// An update of the key counts twice: it's a delete and an insert by now.
fn counted(batch: ChangeBatch, progress: &Progress) -> ChangeBatch {
    let changes = batch.kinds.iter().filter(|&&kind| kind != RowKind::UpdateBefore).count();
    progress.changes.fetch_add(changes as u64, Ordering::Relaxed);
    batch
}
