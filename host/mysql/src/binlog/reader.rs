//! Follows the events: where transactions start and end, what position that makes, and which events carry changes.

use inlet_core::{Error, Result, RowKind};
use uuid::Uuid;

use super::event::{self, Event};
use super::gtid::{Gtid, GtidSet, tagged_gtids};
use super::position::{Mark, Position};
use super::query::{LoggedQuery, Query};
use crate::START_OVER;
use crate::cursor::{Cursor, Malformed};

/// Takes what the reader finds. When it refuses something, the position stays before it.
pub trait Handler {
    fn table_map(&mut self, table_id: u64, body: &[u8]) -> Result<()>;
    fn is_captured(&self, table_id: u64) -> Result<bool>;
    /// Only for captured tables.
    fn rows(&mut self, rows: RowsEvent<'_>) -> Result<()>;
}

pub struct RowsEvent<'a> {
    pub table_id: u64,
    /// The kind of the first image: `UpdateBefore` for updates.
    pub kind: RowKind,
    pub is_partial_json: bool,
    pub in_xa: bool,
    /// From the count of columns on.
    pub body: Cursor<'a>,
    pub commit_time: i64,
}

pub struct Reader {
    position: Position,
    /// `position` on this connection's server; zero until the server has named a file.
    mark: Mark,
    /// Where the last event ended.
    offset: u64,
    open: Option<Transaction>,
    transactions_started: u64,
    /// `None` when the server has said that there's nothing more.
    last_commit_time: Option<i64>,
}

#[derive(Default)]
struct Transaction {
    gtid: Option<Gtid>,
    /// It had a BEGIN, so a statement doesn't end it.
    is_explicit: bool,
    is_xa: bool,
    commit_time: i64,
    row_events: u64,
    /// An earlier connection has delivered this many.
    delivered_before: u64,
    captured_events: u64,
    /// Each name, with `captured_events` at the time.
    savepoints: Vec<(String, u64)>,
}

impl Reader {
    pub fn new(position: Position) -> Self {
        Self {
            offset: position.offset,
            position,
            mark: Mark::default(),
            open: None,
            transactions_started: 0,
            last_commit_time: None,
        }
    }

    /// Gets ready for a new feed that starts from `position()`.
    pub fn rewind(&mut self) {
        // The open transaction will be counted again.
        let transactions_started = self.transactions_started - u64::from(self.open.is_some());
        *self = Self { transactions_started, ..Self::new(self.position()) };
    }

    pub fn position(&self) -> Position {
        let mut position = self.position.clone();
        if let Some(open) = self.open.as_ref().filter(|open| open.row_events > open.delivered_before) {
            position.partly_read.insert(self.key_of(open.gtid), open.row_events);
        }
        position
    }

    pub fn describe_position(&self) -> String {
        self.position.to_string()
    }

    pub fn mark(&self) -> Mark {
        self.mark
    }

    pub fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// Whether a checkpoint now would publish part of a transaction.
    pub fn has_half_a_transaction(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.captured_events > 0)
    }

    pub fn has_finished_a_transaction(&self) -> bool {
        self.transactions_started > u64::from(self.open.is_some())
    }

    pub fn transactions_started(&self) -> u64 {
        self.transactions_started
    }

    /// Every transaction that the reader has touched, when it goes by GTIDs.
    pub fn started_gtids(&self) -> Option<GtidSet> {
        let mut gtids = self.position.gtids.clone()?;
        if let Some(gtid) = self.open.as_ref().and_then(|open| open.gtid) {
            gtids.insert(gtid);
        }
        Some(gtids)
    }

    pub fn last_commit_time(&self) -> Option<i64> {
        self.last_commit_time
    }

    /// Gives a statement that isn't a transaction's own. The position stays before it until `pass_statement`.
    pub fn read(&mut self, bytes: &[u8], handler: &mut impl Handler) -> Result<Option<Query>> {
        let mut statement = None;
        let mut event = Event::parse(bytes)?;
        self.advance(event.end);
        match event.kind {
            event::WRITE_ROWS | event::WRITE_ROWS_V1 => self.rows(event, RowKind::Insert, handler)?,
            event::UPDATE_ROWS | event::UPDATE_ROWS_V1 | event::PARTIAL_UPDATE_ROWS => {
                self.rows(event, RowKind::UpdateBefore, handler)?
            }
            event::DELETE_ROWS | event::DELETE_ROWS_V1 => self.rows(event, RowKind::Delete, handler)?,
            event::TABLE_MAP => {
                self.transaction(&event);
                handler.table_map(event.body.le(6)?, event.body.0)?;
            }
            event::QUERY | event::EXECUTE_LOAD_QUERY => statement = self.query(event)?,
            event::GTID | event::ANONYMOUS_GTID | event::TAGGED_GTID => self.announce(event)?,
            event::XID | event::XA_PREPARE => self.finish_transaction(),
            event::ROTATE => self.rotate(event.body)?,
            event::HEARTBEAT => self.last_commit_time = None,
            event::INCIDENT => {
                return Err(Error::fatal(
                    "the server logged an incident: changes may be missing from its binlog",
                )
                .with_fix(START_OVER));
            }
            event::FORMAT_DESCRIPTION | event::COMPRESSED_TRANSACTION => {}
            kind if event.is_ignorable || event::WITHOUT_EFFECT.contains(&kind) => {}
            kind => {
                return Err(Error::fatal(format!("an event of type {kind} isn't understood"))
                    .with_fix("use a binlog of MySQL 8.0 or 8.4"));
            }
        }
        self.settle();
        Ok(statement)
    }

    pub fn pass_statement(&mut self, query: &Query) {
        // CREATE TABLE ... SELECT is followed by its rows.
        if self.open.as_ref().is_some_and(|open| !open.is_explicit)
            && !query.sql.ends_with(" START TRANSACTION")
        {
            self.finish_transaction();
        }
        self.settle();
    }

    fn settle(&mut self) {
        if self.open.is_none() {
            (self.position.offset, self.mark.offset) = (self.offset, self.offset);
        }
    }

    /// Offsets in events wrap at 4 GB. Events that are out of place, or have none, move nothing.
    fn advance(&mut self, end: u32) {
        let step = end.wrapping_sub(self.offset as u32);
        if end != 0 && (step <= i32::MAX as u32 || u64::from(end) > self.offset) {
            self.offset += u64::from(step);
        }
    }

    fn rotate(&mut self, mut body: Cursor<'_>) -> Result<()> {
        self.expect_no_transaction()?;
        self.offset = body.le(8)?;
        self.position.file = String::from_utf8_lossy(body.0).into_owned();
        self.mark = Mark::new(&self.position.file, self.offset);
        Ok(())
    }

    pub fn expect_no_transaction(&self) -> Result<()> {
        match self.open {
            Some(_) => Err(Error::fatal("a transaction has no end: the binlog is cut short")
                .with_fix("use a whole copy of it")),
            None => Ok(()),
        }
    }

    fn announce(&mut self, mut event: Event<'_>) -> Result<()> {
        self.expect_no_transaction()?;
        let mut commit_time = i64::from(event.seconds) * 1000;
        let mut gtid = None;
        if event.kind != event::TAGGED_GTID {
            let server = Uuid::from_slice(&event.body.take(17)?[1..]).map_err(|_| Malformed)?;
            gtid = Some(Gtid { server, number: event.body.le(8)? }).filter(|_| event.kind == event::GTID);
            // After the logical clock: microseconds, with a flag in the top bit.
            if let Ok(micros) = event.body.take(17).and_then(|_| event.body.le(7)) {
                commit_time = (micros & ((1 << 55) - 1)) as i64 / 1000;
            }
        }
        match (gtid, &self.position.gtids) {
            (None, Some(_)) if event.kind == event::TAGGED_GTID => Err(tagged_gtids()),
            (None, Some(_)) => Err(Error::fatal("a transaction has no GTID")
                .with_fix(format!("keep gtid_mode = ON, or {START_OVER}"))),
            _ => {
                self.open = Some(self.begin(gtid, commit_time));
                Ok(())
            }
        }
    }

    fn key_of(&self, gtid: Option<Gtid>) -> String {
        gtid.filter(|_| self.position.gtids.is_some()).map(|gtid| gtid.to_string()).unwrap_or_default()
    }

    fn begin(&mut self, gtid: Option<Gtid>, commit_time: i64) -> Transaction {
        self.transactions_started += 1;
        self.last_commit_time = Some(commit_time);
        let partly_read = &self.position.partly_read;
        let delivered_before = if partly_read.is_empty() {
            0
        } else {
            partly_read.get(&self.key_of(gtid)).copied().unwrap_or(0)
        };
        Transaction { gtid, commit_time, delivered_before, ..Transaction::default() }
    }

    /// A start offset that the user gave may lie after the transaction's first events.
    fn transaction(&mut self, event: &Event<'_>) -> &mut Transaction {
        if self.open.is_none() {
            self.open = Some(self.begin(None, i64::from(event.seconds) * 1000));
        }
        self.open.get_or_insert_default()
    }

    fn finish_transaction(&mut self) {
        let Some(finished) = self.open.take() else { return };
        if finished.delivered_before > 0 {
            self.position.partly_read.remove(&self.key_of(finished.gtid));
        }
        if let (Some(gtids), Some(gtid)) = (&mut self.position.gtids, finished.gtid) {
            gtids.insert(gtid);
        }
    }

    fn rows(&mut self, mut event: Event<'_>, kind: RowKind, handler: &mut impl Handler) -> Result<()> {
        let open = self.transaction(&event);
        let table_id = event.body.le(6)?;
        let is_captured = handler.is_captured(table_id)?;
        if is_captured && open.row_events >= open.delivered_before {
            event.body.take(2)?;
            if event.kind >= event::WRITE_ROWS {
                let extra = event.body.le(2)?.checked_sub(2).ok_or(Malformed)?;
                event.body.take(extra as usize)?;
            }
            let is_partial_json = event.kind == event::PARTIAL_UPDATE_ROWS;
            handler.rows(RowsEvent {
                table_id,
                kind,
                is_partial_json,
                in_xa: open.is_xa,
                body: event.body,
                commit_time: open.commit_time,
            })?;
        }
        open.row_events += 1;
        open.captured_events += u64::from(is_captured);
        Ok(())
    }

    fn query(&mut self, event: Event<'_>) -> Result<Option<Query>> {
        let open = self.transaction(&event);
        let logged = LoggedQuery::read(event)?;
        let sql = logged.sql;

        if sql == b"BEGIN" || sql.starts_with(b"XA START") {
            (open.is_explicit, open.is_xa) = (true, sql != b"BEGIN");
        } else if let Some(name) = sql.strip_prefix(b"SAVEPOINT ") {
            open.savepoints.push((savepoint_name(name), open.captured_events));
        } else if let Some(name) = sql.strip_prefix(b"ROLLBACK TO ") {
            let name = savepoint_name(name);
            open.check_rollback_to(
                open.savepoints.iter().rfind(|(known, _)| *known == name).map_or(0, |(_, events)| *events),
            )?;
        } else if sql == b"COMMIT" || sql == b"ROLLBACK" {
            open.check_rollback_to(if sql == b"COMMIT" { open.captured_events } else { 0 })?;
            self.finish_transaction();
        } else {
            return Ok(Some(logged.decode()?));
        }
        Ok(None)
    }
}

impl Transaction {
    /// The server logs rolled-back rows only when the transaction also wrote a table that can't roll back.
    fn check_rollback_to(&self, captured_events: u64) -> Result<()> {
        if captured_events == self.captured_events {
            return Ok(());
        }
        Err(Error::fatal(
            "a transaction logged rows of a captured table and then rolled them back, \
         which isn't supported yet",
        )
        .with_fix(format!("keep non-transactional tables out of such transactions, and {START_OVER}")))
    }
}

fn savepoint_name(quoted: &[u8]) -> String {
    String::from_utf8_lossy(quoted).trim_matches(['`', '"']).to_lowercase()
}
