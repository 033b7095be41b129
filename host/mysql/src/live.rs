//! What a stream from a server has and a replay of files hasn't: a copy, an end, and a connection that can be lost.

use std::time::Duration;

use inlet_core::{Error, ErrorKind, Result};

use crate::binlog::feed::{self, Feed};
use crate::binlog::position::Mark;
use crate::binlog::reader::Reader;
use crate::client::{Link, pause_before_retry};
use crate::copy::Copier;
use crate::schema::catalog;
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
        let is_copied = self.copier.tables_left() == 0 && !tables.has_strangers();
        match self.goal {
            Goal::FollowForever => false,
            Goal::CatchUp => is_copied && reader.mark() >= self.head_at_start,
            Goal::EndOfCopy => is_copied,
        }
    }

    /// Up to the head at the start, a stranger's CREATE TABLE may still come, and with it its whole history.
    pub fn may_adopt_strangers(&self, reader: &Reader) -> bool {
        reader.mark() >= self.head_at_start && !reader.in_transaction()
    }

    /// Starts copying the selected tables that we have no history of.
    pub fn adopt_strangers(&mut self, tables: &mut Tables) -> Result<()> {
        let strangers = tables.take_strangers();
        for found in self.link.run(|connection| catalog::describe(connection, strangers.clone()))? {
            self.link.run(|connection| catalog::check_readable(connection, &found.definition.name))?;
            self.copier.add(tables.add(found.definition)?, found.estimated_rows)?;
        }
        strangers.into_iter().for_each(|name| tables.ignore_unless_known(name));
        self.announce_copy();
        Ok(())
    }

    pub fn announce_copy(&mut self) {
        if let count @ 1.. = self.copier.tables_left() {
            tracing::info!(routine = true, "copying {count} {}", if count == 1 { "table" } else { "tables" });
            self.is_following = false;
        }
    }

    pub fn announce_following(&mut self, reader: &Reader, tables: &Tables) {
        if self.copier.tables_left() == 0
            && !tables.has_strangers()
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
