//! What a stream from a server has and a replay of files hasn't: a copy, an end, and a connection that can be lost.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use inlet_config::Report;
use inlet_core::{Error, ErrorKind, Result, TableName};

use crate::binlog::feed::{self, BlockReceiver};
use crate::binlog::position::Mark;
use crate::binlog::reader::Reader;
use crate::binlog::search;
use crate::binlog::spool::Spool;
use crate::client::{BACKOFF, Connection, Link};
use crate::copy::Copier;
use crate::schema::access::Grants;
use crate::schema::catalog::FoundTable;
use crate::server::Head;
use crate::statements::Effect;
use crate::survey::was_reset;
use crate::tables::Tables;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    FollowForever,
    /// The end of the copy, and the binlog's end as it was at the start.
    CatchUp,
    EndOfCopy,
}

pub struct Live {
    pub copier: Copier,
    link: Link,
    server_id: u32,
    goal: Goal,
    head_at_start: Mark,
    /// Before that was asked for.
    started_at: i64,
    /// Lost connections since the stream last got further than `mark_at_loss`.
    losses: u32,
    mark_at_loss: Mark,
    is_following: bool,
    /// The tables whose first copy was added since the stream last looked.
    pub newly_copied: Vec<TableName>,
}

impl Live {
    pub fn new(
        link: Link,
        server_id: u32,
        copier: Copier,
        goal: Goal,
        head_at_start: Mark,
        started_at: i64,
    ) -> Self {
        Self {
            copier,
            link,
            server_id,
            goal,
            head_at_start,
            started_at,
            losses: 0,
            mark_at_loss: Mark::default(),
            is_following: false,
            newly_copied: Vec::new(),
        }
    }

    /// Gives whether the foreign keys have changed. Call it between transactions.
    pub fn settle_foreign_keys(&mut self, tables: &mut Tables, mark: Mark) -> Result<bool> {
        tables.foreign_keys.settle(&mut self.link, mark)
    }

    pub fn has_reached_goal(&self, reader: &Reader, tables: &Tables) -> bool {
        let is_copied = self.copier.tables_left() == 0 && tables.discovered.is_empty();
        match self.goal {
            Goal::FollowForever => false,
            Goal::CatchUp => is_copied && reader.mark() >= self.head_at_start,
            Goal::EndOfCopy => is_copied,
        }
    }

    /// Takes on the selected tables that we have no history of. Gives what the engine must hear of those
    /// with an unknown schema, and `None` when there was nothing to take on. Call it between transactions.
    pub fn adopt_discovered(&mut self, tables: &mut Tables, mark: Mark) -> Result<Option<Vec<Effect>>> {
        // Up to here a discovered table's CREATE TABLE may still come, and with it its whole history.
        if mark < self.head_at_start {
            return Ok(None);
        }
        tables.describe_discovered()?;
        let (found, report, mut effects) = (tables.discovered.take_at(mark), Report::default(), Vec::new());
        let mut gone = BTreeSet::from_iter(tables.names_with_unknown_schema());
        gone.retain(|name| !tables.discovered.contains(name));
        if found.is_empty() && gone.is_empty() {
            return Ok(None);
        }
        let mut grants = Grants::default();
        for FoundTable { definition, estimated_rows, .. } in found {
            gone.remove(&definition.name);
            let (table, is_new) = match tables.with_unknown_schema(&definition.name) {
                Some(old) => {
                    let definition = tables.widened(definition.succeeding(old));
                    effects.push(Effect::Alter(definition.clone()));
                    (tables.capture(definition), false)
                }
                None => {
                    if let Some(widening) = tables.widening().filter(|_| tables.copies()) {
                        self.link.run(|connection| widening.sample(connection, &definition))?;
                    }
                    (tables.add(definition), tables.copies())
                }
            };
            if let Some(table) = report.ok(table).filter(|_| is_new) {
                report.ok(self.link.run(|connection| grants.check_readable(connection, &table.table.name)));
                self.newly_copied.push(table.table.name.clone());
                self.copier.add(table, estimated_rows, false)?;
            }
        }
        report.log_or_fail()?;
        self.announce_copy();
        effects.extend(gone.into_iter().map(|name| Effect::Leave(name, "is gone".to_owned())));
        Ok(Some(effects))
    }

    /// Starts those whose tables are ready for it.
    pub fn start_resnapshots(&mut self, tables: &mut Tables, mark: Mark) -> Result<()> {
        if mark < self.head_at_start {
            return Ok(());
        }
        tables.covered_by_resnapshot = HashSet::new();
        let ready = self.copier.awaiting_resnapshot.iter().filter(|name| !self.copier.is_copying(name));
        let mut ready: Vec<_> = ready.filter_map(|name| Some(tables.get(name)?.definition.clone())).collect();
        if ready.is_empty() {
            return Ok(());
        }
        for (estimated_rows, definition) in tables.prepare_to_copy(&mut ready)?.into_iter().zip(ready) {
            self.copier.awaiting_resnapshot.remove(&definition.name);
            let table = tables.capture(definition)?;
            tables.replace(table.clone())?;
            self.copier.add(table, estimated_rows, true)?;
        }
        self.is_following = false;
        Ok(())
    }

    pub fn prepared_events(&mut self, id: &str, mark: Mark, tables: &Tables) -> Result<Option<Spool>> {
        search::prepared_events(&mut self.link, id, mark, &|name| tables.needs_events_of(name))
    }

    /// The time of the start, once the stream has all that was committed by then.
    pub fn start_passed_at(&self, mark: Mark) -> Option<i64> {
        (mark >= self.head_at_start).then_some(self.started_at)
    }

    pub fn is_following(&self) -> bool {
        self.is_following
    }

    pub fn announce_copy(&mut self) {
        if let count @ 1.. = self.copier.tables_left() {
            tracing::info!(routine = true, "copying {count} {}", if count == 1 { "table" } else { "tables" });
            self.is_following = false;
        }
    }

    pub fn announce_following(&mut self, reader: &Reader, tables: &Tables) {
        if self.copier.tables_left() == 0
            && tables.discovered.is_empty()
            && !std::mem::replace(&mut self.is_following, true)
        {
            tracing::info!(routine = true, "following the binlog, now at {}", reader.describe_position());
        }
    }

    /// How long to wait before `reconnect`. Only a run that has an end gives up on a passing failure.
    pub fn note_loss(&mut self, error: Error, reader: &Reader) -> Result<Duration> {
        self.losses = if reader.mark() > self.mark_at_loss { 1 } else { self.losses.saturating_add(1) };
        self.mark_at_loss = self.mark_at_loss.max(reader.mark());
        if error.kind() != ErrorKind::Transient
            || (self.goal != Goal::FollowForever && self.losses > self.link.login().max_retries)
        {
            return Err(error);
        }
        tracing::warn!("{error}; connecting again");
        Ok(BACKOFF.pause(self.losses - 1))
    }

    /// One attempt.
    pub fn reconnect(&mut self, reader: &mut Reader) -> Result<BlockReceiver> {
        self.link.once(Connection::quit)?;
        if was_reset(&mut self.link, reader.landmark().as_ref(), &reader.position())? {
            // A new run refuses it, as it would after a stop.
            return Err(Error::fatal("the server's binlog was reset").with_kind(ErrorKind::Interrupted));
        }
        let (head, feed) = self.link.once(|mut connection| {
            Ok((
                Head::read(&mut connection)?,
                feed::from_server(connection, self.server_id, &reader.position())?,
            ))
        })?;
        reader.rewind();
        // Until the reader is past the transaction that it was in, a low watermark would leave that out.
        self.copier.hold_until(head.mark());
        Ok(feed)
    }
}
