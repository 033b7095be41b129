//! A copy in one scan, for a table that has no key to cut it by.
//!
//! Without a key, we can't tell whether a scan has seen a change. So its snapshot must be taken while the table
//! is still: the stream must meet no change to it from the job's start to a watermark after the snapshot. Where that
//! never happens, the worker holds writers off until the stream is at the watermark. From there on, changes wait on
//! disk, as the scan's rows do. What they come to enters the stream at once, so that no checkpoint has part.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use inlet_core::{ChangeBatch, Diagnostic, Error, ErrorKind, Result};

use super::batch_spool::BatchSpool;
use super::held_rows::HeldRows;
use super::method::{Delivery, Extent, Limits, Method};
use super::worker::{Work, Worker, WorkerMessage, select};
use crate::binlog::position::Mark;
use crate::client::{Connection, Link, quote_table, quote_text};
use crate::schema::CapturedTable;
use crate::server::Head;

const TRIES_WITHOUT_LOCK: u32 = 30;
const TRIES: u32 = TRIES_WITHOUT_LOCK + 20;
/// How long writers may wait for the stream, and we for their locks.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

pub struct WholeCopy {
    table: Arc<CapturedTable>,
    extent: Extent,
    tries: u32,
    attempt: Option<Attempt>,
}

struct Attempt {
    id: u64,
    _wanted: Arc<()>,
    locks: bool,
    has_met_changes: bool,
    /// Until the stream is at the watermark. The worker waits for the word to go on.
    cut: Option<(Mark, Sender<()>)>,
    /// From the cut on.
    changes: Option<HeldRows>,
    rows: Option<BatchSpool>,
}

pub struct Scan {
    pub table: Arc<CapturedTable>,
    locks: bool,
    batch_rows: u64,
    pub is_wanted: Weak<()>,
}

impl WholeCopy {
    pub fn new(table: Arc<CapturedTable>, extent: Extent) -> Self {
        Self { table, extent, tries: 0, attempt: None }
    }
}

impl Method for WholeCopy {
    fn extent(&self) -> &Extent {
        &self.extent
    }

    fn open_jobs(&self) -> usize {
        self.attempt.iter().count()
    }

    fn has_job(&self, id: u64) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.id == id)
    }

    fn has_opened_last_job(&self) -> bool {
        self.attempt.is_some()
    }

    fn open_job(&mut self, id: u64, limits: Limits) -> Option<Work> {
        // A stream that's behind would keep writers waiting.
        if self.tries > 0 && !limits.is_caught_up {
            return None;
        }
        self.tries += 1;
        let (wanted, locks) = (Arc::new(()), self.tries > TRIES_WITHOUT_LOCK);
        let scan = Scan {
            table: self.table.clone(),
            locks,
            batch_rows: limits.rows,
            is_wanted: Arc::downgrade(&wanted),
        };
        self.attempt = Some(Attempt {
            id,
            _wanted: wanted,
            locks,
            has_met_changes: false,
            cut: None,
            changes: None,
            rows: None,
        });
        Some(Work::Whole(scan))
    }

    fn receive(&mut self, _id: u64, news: WorkerMessage) -> Result<()> {
        match (&mut self.attempt, news) {
            (Some(attempt), WorkerMessage::Cut(mark, go_on)) => attempt.cut = Some((mark, go_on)),
            (Some(attempt), WorkerMessage::Spooled(rows)) => attempt.rows = Some(*rows),
            _ if self.tries < TRIES => self.attempt = None,
            _ => {
                return Err(Error::fatal(format!(
                    "{} has no key to copy it by, and was never still for a moment",
                    self.table.table.name
                ))
                .with_fix("give it a primary key, or run again when it has no long transactions"));
            }
        }
        Ok(())
    }

    fn filter(&mut self, batch: ChangeBatch, _next_job: u64, _link: &mut Link) -> Result<ChangeBatch> {
        let none = batch.take(Vec::new())?;
        if let Some(attempt) = &mut self.attempt {
            attempt.has_met_changes = true;
            attempt.changes.as_mut().map(|changes| changes.push(batch)).transpose()?;
        }
        Ok(none)
    }

    fn held_bytes(&self) -> usize {
        self.attempt.iter().flat_map(|attempt| &attempt.changes).map(HeldRows::bytes).sum()
    }

    fn discard_open_jobs(&mut self) {
        self.attempt = None;
    }

    fn is_ready(&self, mark: Mark) -> bool {
        let is_ready = |attempt: &Attempt| {
            attempt.rows.is_some() || attempt.cut.as_ref().is_some_and(|cut| cut.0 <= mark)
        };
        self.attempt.as_ref().is_some_and(is_ready)
    }

    fn advance(&mut self, _link: &mut Link) -> Result<Delivery> {
        match self.attempt.take() {
            Some(Attempt { rows: Some(rows), changes: Some(changes), .. }) => {
                return Ok(Delivery { batches: Box::new(changes.applied_to(rows)?), is_last: true });
            }
            Some(mut attempt) if attempt.locks || !attempt.has_met_changes => {
                attempt.changes = Some(HeldRows::new(self.table.table.clone())?);
                // A worker that has stopped waiting says so.
                attempt.cut.take().map(|(_, go_on)| go_on.send(()));
                self.attempt = Some(attempt);
            }
            _ => {}
        }
        Ok(Delivery { batches: Box::new(std::iter::empty()), is_last: false })
    }
}

impl Scan {
    pub fn run(&self, worker: &Worker<'_>, link: &mut Link) -> Result<WorkerMessage> {
        match link.once(|connection| self.try_once(worker, link, connection)) {
            _ if self.is_wanted.strong_count() == 0 => Ok(WorkerMessage::GivenUp),
            // A lock that wasn't had, or a connection that was cut while the server is well.
            Err(error) if error.kind() == ErrorKind::Transient => {
                link.run(Head::read).map(|_| WorkerMessage::GivenUp)
            }
            outcome => outcome,
        }
    }

    fn try_once(
        &self,
        worker: &Worker<'_>,
        link: &Link,
        mut connection: Connection,
    ) -> Result<WorkerMessage> {
        let name = &self.table.table.name;
        worker.wait_for_low_watermark(&mut connection)?;
        let has_snapshots = connection.query(&format!(
            "SELECT 1 FROM information_schema.TABLES JOIN information_schema.ENGINES USING (ENGINE) \
             WHERE TRANSACTIONS = 'YES' AND TABLE_SCHEMA = {} AND TABLE_NAME = {}",
            quote_text(name.database.as_bytes()),
            quote_text(name.table.as_bytes())
        ))?;
        if has_snapshots.is_empty() {
            self.locks
                .then(|| connection.query(&format!("LOCK TABLES {} READ", quote_table(name))))
                .transpose()?;
            let rows = self.spool(worker, &mut connection)?;
            return Ok(if self.cut(worker, &mut connection)? { rows } else { WorkerMessage::GivenUp });
        }
        let lock = self.locks.then(|| link.once(|other| self.lock(other))).transpose()?;
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
        let is_cut = self.cut(worker, &mut connection)?;
        drop(lock);
        if is_cut { self.spool(worker, &mut connection) } else { Ok(WorkerMessage::GivenUp) }
    }

    /// Until the connection is dropped. Unlike LOCK TABLES, it needs no more than SELECT.
    fn lock(&self, mut connection: Connection) -> Result<Connection> {
        let name = &self.table.table.name;
        Diagnostic::new(format!(
            "{name} has no key to copy it by, and keeps changing: holding its writers off for a moment"
        ))
        .with_fix("give it a primary key")
        .log();
        connection.query(&format!("SET innodb_lock_wait_timeout = {}", LOCK_TIMEOUT.as_secs()))?;
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        connection.query("START TRANSACTION")?;
        // With a condition, so that the engine visits and locks each row and gap.
        let count = format!("SELECT COUNT(*) FROM {} USE INDEX () WHERE RAND() < 2", quote_table(name));
        connection.query(&format!("{count} LOCK IN SHARE MODE")).map(|_| connection)
    }

    /// Whether the stream agrees that the table has been still.
    fn cut(&self, worker: &Worker<'_>, connection: &mut Connection) -> Result<bool> {
        let (go_on, word) = bounded(1);
        worker.report(WorkerMessage::Cut(Head::read(connection)?.mark(), go_on));
        Ok(if self.locks { word.recv_timeout(LOCK_TIMEOUT).is_ok() } else { word.recv().is_ok() })
    }

    fn spool(&self, worker: &Worker<'_>, connection: &mut Connection) -> Result<WorkerMessage> {
        let mut rows = Box::new(BatchSpool::new(self.table.table.clone())?);
        select(
            &self.table,
            &format!("WHERE {}", worker.on_own_server()),
            self.batch_rows,
            connection,
            |batch| {
                worker.throttle.take(batch.len() as u64);
                self.is_wanted.upgrade().ok_or_else(|| Error::fatal("the scan was given up"))?;
                rows.push(batch)
            },
        )?;
        Ok(WorkerMessage::Spooled(rows))
    }
}
