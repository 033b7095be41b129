//! What a stream from a server has and a replay of files hasn't: a copy, an end, and a connection that can be lost.

use std::time::Duration;

use inlet_core::{Error, ErrorKind, Report, Result};

use crate::binlog::feed::{self, Feed};
use crate::binlog::position::Mark;
use crate::binlog::reader::Reader;
use crate::client::{Link, pause_before_retry};
use crate::copy::Copier;
use crate::schema::catalog::{self, FoundTable};
use crate::server::Head;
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
    /// Lost connections since the stream last got further than `mark_at_loss`.
    losses: u32,
    mark_at_loss: Mark,
    is_following: bool,
}

impl Live {
    pub fn new(link: Link, server_id: u32, copier: Copier, goal: Goal, head_at_start: Mark) -> Self {
        Self {
            copier,
            link,
            server_id,
            goal,
            head_at_start,
            losses: 0,
            mark_at_loss: Mark::default(),
            is_following: false,
        }
    }

    pub fn has_reached_goal(&self, reader: &Reader, tables: &Tables) -> bool {
        let is_copied = self.copier.tables_left() == 0 && tables.strangers.is_empty();
        match self.goal {
            Goal::FollowForever => false,
            Goal::CatchUp => is_copied && reader.mark() >= self.head_at_start,
            Goal::EndOfCopy => is_copied,
        }
    }

    /// Takes on the selected tables that we have no history of. `true` when there were any.
    /// Call it between transactions.
    pub fn adopt_strangers(&mut self, tables: &mut Tables, mark: Mark) -> Result<bool> {
        // Up to here a stranger's CREATE TABLE may still come, and with it its whole history.
        if mark < self.head_at_start {
            return Ok(false);
        }
        tables.describe_strangers()?;
        let (found, report) = (tables.strangers.take_at(mark), Report::default());
        if found.is_empty() {
            return Ok(false);
        }
        for FoundTable { definition, estimated_rows } in found {
            let Some(table) = report.ok(tables.add(definition)) else { continue };
            if tables.copies() {
                report.ok(self.link.run(|connection| catalog::check_readable(connection, &table.table.name)));
                self.copier.add(table, estimated_rows)?;
            }
        }
        report.log_or_fail()?;
        self.announce_copy();
        Ok(true)
    }

    pub fn announce_copy(&mut self) {
        if let count @ 1.. = self.copier.tables_left() {
            tracing::info!(routine = true, "copying {count} {}", if count == 1 { "table" } else { "tables" });
            self.is_following = false;
        }
    }

    pub fn announce_following(&mut self, reader: &Reader, tables: &Tables) {
        if self.copier.tables_left() == 0
            && tables.strangers.is_empty()
            && !std::mem::replace(&mut self.is_following, true)
        {
            tracing::info!(routine = true, "following the binlog from {}", reader.describe_position());
        }
    }

    /// How long to wait before `reconnect`. Only a run that has an end gives up on a passing failure.
    pub fn note_loss(&mut self, error: Error, reader: &Reader) -> Result<Duration> {
        self.losses = if reader.mark() > self.mark_at_loss { 1 } else { self.losses.saturating_add(1) };
        self.mark_at_loss = self.mark_at_loss.max(reader.mark());
        if error.kind() != ErrorKind::Transient
            || (self.goal != Goal::FollowForever && self.losses > self.link.max_retries())
        {
            return Err(error);
        }
        tracing::warn!("{error}; connecting again");
        Ok(pause_before_retry(self.losses - 1))
    }

    /// One attempt.
    pub fn reconnect(&mut self, reader: &mut Reader) -> Result<Feed> {
        let (head, feed) = self.link.once(|mut connection| {
            Ok((
                Head::read(&mut connection)?,
                feed::from_server(connection, self.server_id, &reader.position())?,
            ))
        })?;
        reader.rewind();
        // Until the reader is past the transaction that it was in, a low mark would leave that out.
        self.copier.hold_until(head.mark());
        Ok(feed)
    }
}
