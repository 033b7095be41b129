//! Follows the events: where transactions start and end, what position that makes, and which events carry changes.

use std::collections::HashMap;

use inlet_core::{Error, Result, RowKind, TableName};

use super::event::{self, Event, RowsEvent};
use super::gtid::{Announcement, Gtid, GtidSet};
use super::position::{Mark, Position};
use super::query::LoggedQuery;
use super::spool::Spool;
use super::table_map::read_name;
use super::xa::{self, Prepared};
use crate::COPY_ALL_AGAIN;
use crate::binlog::images::length_of_rows;
use crate::binlog::position::{Landmark, Skip};
use crate::binlog::table_map::TableMap;
use crate::cursor::Cursor;

/// Takes what the reader finds. When it refuses something, the position stays before it.
pub trait Handler {
    fn selects(&self, table: &TableName) -> bool;
    fn table_map(&mut self, table_id: u64, body: &[u8], is_mariadb: bool) -> Result<()>;
    fn is_captured(&self, table_id: u64) -> Result<bool>;
    /// For every table's updates and deletes, before `rows`.
    fn note_changes(&mut self, _rows: &RowsEvent<'_>) {}

    /// Only for captured tables.
    fn rows(&mut self, rows: RowsEvent<'_>, commit_time: i64) -> Result<()>;
    /// Changes to any table may be lost here. It gives the error back, unless the run can go on.
    fn gap(&mut self, error: Error) -> Result<()>;
}

/// What the caller must see to. The position stays before it until `pass_statement` or `pass_commit`.
pub enum Found<'a> {
    Statement(LoggedQuery<'a>),
    /// Of the XA transaction with this id, whose events go through `read_prepared`.
    Commit(String),
}

#[derive(Default)]
pub struct Reader {
    position: Position,
    /// `position` on this connection's server; zero until the server has named a file.
    mark: Mark,
    /// Where the last event ended.
    offset: u64,
    open: Option<Transaction>,
    transactions_started: u64,
    /// Where the last of them starts.
    last_start: Option<Mark>,
    /// `None` when the server has said that there's nothing more.
    last_commit_time: Option<i64>,
    has_had_heartbeat: bool,
    is_mariadb: bool,
    pub prepared: Prepared,
    /// The last one's offset and time. It's in the position's file.
    landmark: Option<(u64, i64)>,
    /// That of the server whose binlog it is.
    server_id: Option<u32>,
}

#[derive(Default)]
struct Transaction {
    gtid: Option<Gtid>,
    /// It had a BEGIN, so a statement doesn't end it.
    is_explicit: bool,
    commit_time: i64,
    image_bytes: u64,
    /// An earlier connection has delivered this many.
    delivered_before: u64,
    has_captured_rows: bool,
    /// What's left of the position's skip, and the table maps that it needs.
    skipping: Option<Box<(Skip, HashMap<u64, TableMap>)>>,
    /// For the first phase of an XA transaction: the selected tables' ids, and their events.
    preparing: Option<Box<(Vec<u64>, Spool)>>,
}

impl Transaction {
    /// How much of this event Flink CDC has delivered.
    fn skipped_bytes(&mut self, rows: &RowsEvent<'_>) -> Result<usize> {
        match self.skipping.take_if(|skipping| skipping.0.events == 0) {
            Some(last) => {
                Ok(last.1.get(&rows.table_id).map_or(Ok(0), |map| length_of_rows(map, rows, last.0.rows))?)
            }
            None => Ok(if self.skipping.is_some() { rows.images.len() } else { 0 }),
        }
    }
}

impl Reader {
    pub fn new(position: Position, prepared: Prepared) -> Self {
        Self { offset: position.offset, position, prepared, ..Self::default() }
    }

    /// Gets ready for a new feed that starts from `position()`.
    pub fn rewind(&mut self) {
        // The open transaction will be counted again.
        let transactions_started = self.transactions_started - u64::from(self.open.is_some());
        let fresh = Self::new(self.position(), std::mem::take(&mut self.prepared));
        *self = Self { transactions_started, last_start: self.last_start, ..fresh };
    }

    pub fn position(&self) -> Position {
        let mut position = self.position.clone();
        if let Some(open) = self.open.as_ref().filter(|open| open.image_bytes > open.delivered_before) {
            position.partly_read.insert(self.key_of(open.gtid.as_ref()), open.image_bytes);
        }
        position
    }

    pub fn describe_position(&self) -> String {
        self.position.to_string()
    }

    pub fn landmark(&self) -> Option<Landmark> {
        self.landmark.map(|(offset, time)| Landmark { file: self.position.file.clone(), offset, time })
    }

    pub fn server_id(&self) -> Option<u32> {
        self.server_id
    }

    pub fn mark(&self) -> Mark {
        self.mark
    }

    pub fn is_mariadb(&self) -> bool {
        self.is_mariadb
    }

    pub fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// Whether a checkpoint now would publish part of a transaction.
    pub fn has_half_a_transaction(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.has_captured_rows)
    }

    pub fn has_finished_a_transaction(&self) -> bool {
        self.transactions_started > u64::from(self.open.is_some())
    }

    pub fn transactions_started(&self) -> u64 {
        self.transactions_started
    }

    pub fn last_start(&self) -> Option<Mark> {
        self.last_start
    }

    /// Every transaction that the reader has touched, when it goes by GTIDs.
    pub fn started_gtids(&self) -> Option<GtidSet> {
        let mut gtids = self.position.gtids.clone()?;
        if let Some(gtid) = self.open.as_ref().and_then(|open| open.gtid.clone()) {
            gtids.insert(gtid);
        }
        Some(gtids)
    }

    pub fn last_commit_time(&self) -> Option<i64> {
        self.last_commit_time
    }

    pub fn has_had_heartbeat(&self) -> bool {
        self.has_had_heartbeat
    }

    pub fn read<'a>(&mut self, bytes: &'a [u8], handler: &mut impl Handler) -> Result<Option<Found<'a>>> {
        let (event, mut found) = (Event::parse(bytes)?, None);
        self.advance(event.end);
        match event.kind {
            _ if self.read_change(&event, bytes, handler)? => {}
            event::QUERY | event::EXECUTE_LOAD_QUERY => found = self.query(&event, handler)?,
            event::GTID | event::ANONYMOUS_GTID | event::TAGGED_GTID | event::MARIADB_GTID => {
                let announced = Announcement::read(&event)?;
                self.landmark =
                    Some((self.offset.saturating_sub(event.length as u64), announced.commit_time));
                self.announce(announced)?
            }
            event::XID => self.finish_transaction(),
            event::XA_PREPARE => found = self.prepare(&event)?,
            event::ROTATE => {
                self.server_id = Some(event.server_id).filter(|id| *id > 0).or(self.server_id);
                self.rotate(event.body)?
            }
            event::HEARTBEAT => (self.last_commit_time, self.has_had_heartbeat) = (None, true),
            event::INCIDENT => {
                let problem =
                    Error::fatal("the server logged an incident: changes may be missing from its binlog");
                handler.gap(problem.with_fix(COPY_ALL_AGAIN))?;
                self.finish_transaction();
            }
            event::FORMAT_DESCRIPTION => {
                self.landmark.get_or_insert((Position::FIRST_OFFSET, i64::from(event.seconds) * 1000));
                self.is_mariadb = event.body.0.windows(7).any(|word| word == b"MariaDB")
            }
            event::COMPRESSED_TRANSACTION => {}
            kind if event.is_ignorable || event::WITHOUT_EFFECT.contains(&kind) => {}
            kind => {
                return Err(Error::fatal(format!("an event of type {kind} isn't understood"))
                    .with_fix("use a binlog of a server that docs/mysql.md lists"));
            }
        }
        if let Some(Transaction { skipping: Some(skipping), is_explicit: true, .. }) = &mut self.open {
            skipping.0.events = skipping.0.events.saturating_sub((event.kind != event::HEARTBEAT).into());
        }
        self.settle();
        Ok(found)
    }

    /// Takes an event of the XA transaction that's being committed.
    pub fn read_prepared(&mut self, bytes: &[u8], handler: &mut impl Handler) -> Result<()> {
        self.read_change(&Event::parse(bytes)?, bytes, handler).map(drop)
    }

    pub fn pass_commit(&mut self) {
        self.finish_transaction();
        self.settle();
    }

    pub fn pass_statement(&mut self, sql: &[u8]) {
        // CREATE TABLE ... SELECT is followed by its rows.
        if self.open.as_ref().is_some_and(|open| !open.is_explicit) && !sql.ends_with(b" START TRANSACTION") {
            self.pass_commit();
        }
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
            self.offset = self.offset.saturating_add(step.into());
        }
    }

    fn rotate(&mut self, mut body: Cursor<'_>) -> Result<()> {
        self.expect_no_transaction()?;
        self.offset = body.le(8)?;
        (self.position.file, self.landmark) = (String::from_utf8_lossy(body.0).into_owned(), None);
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

    fn announce(&mut self, announced: Announcement) -> Result<()> {
        self.expect_no_transaction()?;
        if announced.gtid.is_none() && self.position.gtids.is_some() {
            return Err(Error::fatal("a transaction has no GTID")
                .with_fix(format!("keep gtid_mode = ON, or {COPY_ALL_AGAIN}")));
        }
        self.open = Some(Transaction {
            is_explicit: !announced.stands_alone,
            preparing: announced.prepares_xa.then(Box::default),
            ..self.begin(announced.gtid, announced.commit_time)
        });
        Ok(())
    }

    fn key_of(&self, gtid: Option<&Gtid>) -> String {
        gtid.filter(|_| self.position.gtids.is_some()).map(Gtid::to_string).unwrap_or_default()
    }

    fn begin(&mut self, gtid: Option<Gtid>, commit_time: i64) -> Transaction {
        self.transactions_started += 1;
        (self.last_start, self.last_commit_time) = (Some(self.mark), Some(commit_time));
        let partly_read = &self.position.partly_read;
        let delivered_before = if partly_read.is_empty() {
            0
        } else {
            partly_read.get(&self.key_of(gtid.as_ref())).copied().unwrap_or(0)
        };
        let skipping = self.position.skip.map(|skip| Box::new((skip, HashMap::new())));
        Transaction { gtid, commit_time, delivered_before, skipping, ..Transaction::default() }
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
        self.position.skip.take_if(|_| finished.is_explicit);
        if finished.delivered_before > 0 {
            self.position.partly_read.remove(&self.key_of(finished.gtid.as_ref()));
        }
        if let (Some(gtids), Some(gtid)) = (&mut self.position.gtids, finished.gtid) {
            gtids.insert(gtid);
        }
    }

    /// `false` when it's neither rows nor a table map.
    #[inline]
    fn read_change(&mut self, event: &Event<'_>, bytes: &[u8], handler: &mut impl Handler) -> Result<bool> {
        let rows = RowsEvent::read(event)?;
        if rows.is_none() && event.kind != event::TABLE_MAP {
            return Ok(false);
        }
        let (is_mariadb, mut body) = (self.is_mariadb, event.body);
        let (open, table_id) = (self.transaction(event), body.le(6)?);
        match (open.preparing.as_deref_mut(), rows) {
            (Some((selected, events)), _) => {
                if rows.is_none() && !selected.contains(&table_id) && handler.selects(&read_name(&mut body)?)
                {
                    selected.push(table_id);
                }
                selected.contains(&table_id).then(|| events.push(bytes)).transpose()?;
            }
            (None, None) => {
                if let Some(skipping) = &mut open.skipping {
                    let mut columns = body;
                    read_name(&mut columns)?;
                    skipping.1.extend(TableMap::read(columns, is_mariadb).ok().map(|map| (table_id, map)));
                }
                handler.table_map(table_id, body.0, is_mariadb)?
            }
            (None, Some(rows)) => {
                let is_captured = handler.is_captured(table_id)?;
                if rows.kind != RowKind::Insert {
                    handler.note_changes(&rows);
                }
                let delivered = (open.delivered_before.saturating_sub(open.image_bytes) as usize)
                    .max(open.skipped_bytes(&rows)?);
                if let Some(images @ [_, ..]) = rows.images.get(delivered..).filter(|_| is_captured) {
                    handler.rows(RowsEvent { images, ..rows }, open.commit_time)?;
                }
                open.image_bytes += rows.images.len() as u64;
                open.has_captured_rows |= is_captured;
            }
        }
        Ok(true)
    }

    fn prepare(&mut self, event: &Event<'_>) -> Result<Option<Found<'static>>> {
        let (id, is_one_phase) = xa::read_prepare(event.body)?;
        let (_, events) = *self.transaction(event).preparing.take().unwrap_or_default();
        self.prepared.add(id.clone(), events);
        if !is_one_phase {
            self.finish_transaction();
        }
        Ok(is_one_phase.then_some(Found::Commit(id)))
    }

    fn query<'a>(&mut self, event: &Event<'a>, handler: &mut impl Handler) -> Result<Option<Found<'a>>> {
        let (open, logged) = (self.transaction(event), LoggedQuery::read(event)?);
        let sql = logged.sql;
        if (sql == b"ROLLBACK" || sql.starts_with(b"ROLLBACK TO ")) && open.has_captured_rows {
            let problem = "a transaction rolled back rows that it had logged, with no savepoint before them";
            handler.gap(Error::fatal(problem).with_fix(format!(
                "keep non-transactional tables out of such transactions, and {COPY_ALL_AGAIN}"
            )))?;
        }
        if sql == b"BEGIN" {
            open.is_explicit = true;
        } else if sql == b"COMMIT" || sql == b"ROLLBACK" {
            self.finish_transaction();
        } else if sql.starts_with(b"XA START") {
            (open.is_explicit, open.preparing) = (true, Some(Box::default()));
        } else if let Some(id) = sql.strip_prefix(b"XA COMMIT") {
            return Ok(Some(Found::Commit(xa::id_in(id))));
        } else if let Some(id) = sql.strip_prefix(b"XA ROLLBACK") {
            self.prepared.take(&xa::id_in(id));
            self.finish_transaction();
        } else {
            return Ok(Some(Found::Statement(logged.within_transaction(open.is_explicit))));
        }
        Ok(None)
    }
}
