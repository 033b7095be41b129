//! The source's own thread: it puts binlog events, copied chunks and barriers into one order.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, never, select_biased};
use inlet_core::{
    ChangeBatch, Control, EncodedBatch, Error, ErrorKind, Event, Outlet, Progress, Result, RowKind,
    SchemaChange, StateDelta, encode_state, now_millis,
};

use crate::binlog::feed::{self, Block, Feed};
use crate::binlog::position::{Mark, Position};
use crate::binlog::reader::Reader;
use crate::capture::Capture;
use crate::client::Link;
use crate::copy::Copier;

pub const POSITION_KEY: &str = "position";
/// Row events are sent on in batches of about this many bytes, or at a barrier.
const BATCH_BYTES: usize = 1 << 20;
/// A barrier waits this long for the open transaction to end, so that readers seldom see half of one.
const TRANSACTION_GRACE: Duration = Duration::from_secs(1);

/// What a stream from a server has, and a replay of files hasn't.
pub struct Live {
    pub link: Link,
    pub server_id: u32,
    pub copier: Copier,
    /// Where to end, once the copy is done.
    pub end: Option<Mark>,
}

pub struct Stream {
    pub reader: Reader,
    pub capture: Capture,
    pub live: Option<Live>,
    pub outlet: Box<dyn Outlet>,
    pub progress: Arc<Progress>,
    /// Goes out with the next barrier.
    pub unsaved: StateDelta,
    pub saved_position: Option<Position>,
}

#[derive(Default)]
struct Pace {
    barrier_wanted_since: Option<Instant>,
    /// Lost connections since the stream last got further.
    losses: u32,
    mark_at_loss: Mark,
    has_announced_following: bool,
}

impl Stream {
    pub fn run(mut self, mut feed: Feed, control: &Receiver<Control>) -> Result<()> {
        let mut pace = Pace::default();
        self.send_gathered()?;
        while !self.advance_copy(&mut pace, feed.is_empty())? {
            let reports = self.live.as_ref().map_or_else(never, |live| live.copier.reports());
            select_biased! {
                recv(control) -> request => match request {
                    Ok(Control::Checkpoint) => drop(pace.barrier_wanted_since.get_or_insert_with(Instant::now)),
                    Ok(Control::Stop) | Err(_) => break,
                },
                recv(reports) -> report => {
                    if let (Ok(report), Some(live)) = (report, &mut self.live) {
                        live.copier.receive(report)?;
                    }
                },
                recv(feed) -> block => match block {
                    Ok(Ok(block)) => self.read_block(&block, &mut pace)?,
                    Ok(Err(error)) => feed = self.reconnect(error, &mut pace).or_else(|error| self.refuse(error))?,
                    Err(_) => return self.end_of_files(),
                },
            }
            self.barrier_if_due(&mut pace)?;
        }
        self.barrier()
    }

    fn read_block(&mut self, block: &Block, pace: &mut Pace) -> Result<()> {
        for event in block.events() {
            if let Err(error) = self.reader.read(event, &mut self.capture) {
                return self.refuse(error.within(format!("after {}", self.reader.describe_position())));
            }
            if !self.reader.in_transaction() {
                self.capture.forget_old_table_ids();
                self.barrier_if_due(pace)?;
                if self.has_reached_end() {
                    break;
                }
            }
        }
        let lag = self.reader.last_commit_time().map_or(0, |time| now_millis() - time);
        self.progress.lag_millis.store(lag.max(0), Ordering::Relaxed);
        *self.progress.position.lock() = self.reader.describe_position();
        if self.capture.gathered_bytes() >= BATCH_BYTES { self.send_gathered() } else { Ok(()) }
    }

    /// Stops at something that we can't read, but first saves the whole transactions before it.
    fn refuse<T>(&mut self, error: Error) -> Result<T> {
        if !self.reader.has_half_a_transaction() {
            self.barrier()?;
        }
        Err(error)
    }

    fn reconnect(&mut self, error: Error, pace: &mut Pace) -> Result<Feed> {
        let error = error.within(format!("reading the binlog after {}", self.reader.describe_position()));
        pace.losses = if self.reader.mark() > pace.mark_at_loss { 1 } else { pace.losses + 1 };
        pace.mark_at_loss = pace.mark_at_loss.max(self.reader.mark());
        let Some(live) = self
            .live
            .as_ref()
            .filter(|live| error.kind() == ErrorKind::Transient && live.link.max_retries() > 0)
        else {
            return Err(error);
        };
        tracing::warn!("{error}; connecting again");
        // A server that takes us and drops us at once mustn't be hammered.
        std::thread::sleep(Duration::from_millis(100) * (pace.losses - 1).min(50));
        if live.end.is_some() && pace.losses > live.link.max_retries() {
            return Err(error);
        }
        let position = self.reader.position();
        let feed =
            live.link.run_detached(|connection| feed::from_server(connection, live.server_id, &position))?;
        self.reader.rewind();
        Ok(feed)
    }

    fn end_of_files(mut self) -> Result<()> {
        if let Err(error) = self.reader.expect_no_transaction() {
            return self.refuse(error.within(format!("after {}", self.reader.describe_position())));
        }
        if self.capture.tables.names().next().is_none() {
            return Err(Error::definition(format!(
                "`source.tables`: no table in the binlog files matches {}",
                self.capture.tables.selection.describe()
            ))
            .with_fix(
                r"check the pattern: `.` separates the database from the table, and `\.*` is any name",
            ));
        }
        self.barrier()
    }

    fn has_reached_end(&self) -> bool {
        let is_done = |live: &Live| {
            live.copier.tables_left() == 0 && live.end.is_some_and(|end| self.reader.mark() >= end)
        };
        self.live.as_ref().is_some_and(is_done) && !self.reader.has_half_a_transaction()
    }

    /// Delivers the chunks that are ready and opens more. `true` when the run's goal is reached.
    fn advance_copy(&mut self, pace: &mut Pace, is_caught_up: bool) -> Result<bool> {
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
            for mut batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
                batch.places.fill(place);
                self.outlet.send(Event::Changes(batch.into()))?;
            }
        }
        if let Some(live) = &mut self.live {
            live.copier.open_chunks(&self.reader, is_caught_up)?;
            if live.copier.tables_left() == 0 && !std::mem::replace(&mut pace.has_announced_following, true) {
                tracing::info!(
                    routine = true,
                    "following the binlog from {}",
                    self.reader.describe_position()
                );
            }
        }
        Ok(self.has_reached_end())
    }

    fn send_gathered(&mut self) -> Result<()> {
        for table in self.capture.tables.take_unannounced() {
            self.outlet.send(Event::Schema(SchemaChange::Create(table.table.clone())))?;
        }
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
            self.outlet.send(Event::Changes(batch))?;
        }
        Ok(())
    }

    fn barrier_if_due(&mut self, pace: &mut Pace) -> Result<()> {
        let is_due = |since: &mut Instant| {
            !self.reader.has_half_a_transaction() || since.elapsed() >= TRANSACTION_GRACE
        };
        if pace.barrier_wanted_since.take_if(is_due).is_some() { self.barrier() } else { Ok(()) }
    }

    pub fn barrier(&mut self) -> Result<()> {
        self.send_gathered()?;
        let mut delta = std::mem::take(&mut self.unsaved);
        delta.append(&mut self.capture.tables.take_unsaved());
        delta.extend(self.live.iter_mut().flat_map(|live| live.copier.take_unsaved()));
        let position = self.reader.position();
        if self.saved_position.as_ref() != Some(&position) {
            delta.insert(POSITION_KEY.to_owned(), Some(encode_state(&position)?));
            self.saved_position = Some(position);
        }
        self.outlet.send(Event::Barrier(delta))
    }
}

/// An update of the key counts twice: it's a delete and an insert by now.
fn counted(batch: ChangeBatch, progress: &Progress) -> ChangeBatch {
    let changes = batch.kinds.iter().filter(|&&kind| kind != RowKind::UpdateBefore).count();
    progress.changes.fetch_add(changes as u64, Ordering::Relaxed);
    batch
}
