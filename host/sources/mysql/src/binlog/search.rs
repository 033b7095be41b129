//! Looks through a server's binlog on a connection of its own: for a time, an event, DDL, or an XA transaction's rows.

use std::ops::ControlFlow;

use inlet_core::{Diagnostic, Error, ErrorKind, Result, TableName};

use super::event::{Event, RowsEvent};
use super::position::{Mark, Position};
use super::reader::{Found, Handler, Reader};
use super::spool::Spool;
use super::xa::Prepared;
use super::{event, feed};
use crate::binlog::position::Landmark;
use crate::binlog::query::{LoggedQuery, Query};
use crate::client::Link;
use crate::config::keys;
use crate::server;
use crate::server::Head;
use crate::values::Charsets;

/// Takes no rows.
struct ReadOnlyHandler<'a>(&'a dyn Fn(&TableName) -> bool);

impl Handler for ReadOnlyHandler<'_> {
    fn selects(&self, table: &TableName) -> bool {
        self.0(table)
    }

    fn table_map(&mut self, _: u64, _: &[u8], _: bool) -> Result<()> {
        Ok(())
    }

    fn is_captured(&self, _: u64) -> Result<bool> {
        Ok(false)
    }

    fn rows(&mut self, _: RowsEvent<'_>, _: i64) -> Result<()> {
        Ok(())
    }

    fn gap(&mut self, _: Error) -> Result<()> {
        Ok(())
    }
}

/// Reads from the start of a file, until `look` has seen enough. It's asked after each event.
fn scan(
    link: &Link,
    start: &Position,
    selects: &dyn Fn(&TableName) -> bool,
    look: impl FnMut(&Reader, &Event<'_>) -> ControlFlow<()>,
) -> Result<Reader> {
    scan_statements(link, start, selects, |_, _| Ok(()), look)
}

fn scan_statements(
    link: &Link,
    start: &Position,
    selects: &dyn Fn(&TableName) -> bool,
    mut see: impl FnMut(&Reader, &LoggedQuery<'_>) -> Result<()>,
    mut look: impl FnMut(&Reader, &Event<'_>) -> ControlFlow<()>,
) -> Result<Reader> {
    link.run_detached(|connection| {
        let by_file = Position { gtids: None, ..start.clone() };
        let mut reader = Reader::new(start.clone(), Prepared::default());
        for block in feed::from_server(connection, feed::random_server_id(), &by_file)? {
            for event in block?.events() {
                match reader.read(event, &mut ReadOnlyHandler(selects))? {
                    Some(Found::Statement(query)) => {
                        see(&reader, &query)?;
                        reader.pass_statement(query.sql)
                    }
                    Some(Found::Commit(id)) => {
                        reader.prepared.take(&id);
                        reader.pass_commit();
                    }
                    None => {}
                }
                if look(&reader, &Event::parse(event)?).is_break() {
                    return Ok(reader);
                }
            }
        }
        Ok(reader)
    })
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// Before the first transaction that was committed at that time or later.
pub fn position_at(link: &mut Link, millis: i64, uses_gtids: bool) -> Result<Position> {
    let (head, files) = (link.run(Head::read)?.mark(), link.run(server::binlog_files)?);
    let began_at = |file: &String| {
        let mut seconds = 0;
        scan(link, &Position::start_of(file), &|_| false, |_, event| {
            seconds = event.seconds;
            stop_if(event.kind == event::FORMAT_DESCRIPTION)
        })?;
        Ok::<_, Error>(i64::from(seconds) * 1000)
    };
    // A file's time is in whole seconds, so an earlier file may have changes of up to a second later.
    let (mut low, mut high) = (0, files.len());
    while high - low > 1 {
        let middle = low.midpoint(high);
        if began_at(&files[middle])? + 1000 <= millis { low = middle } else { high = middle }
    }
    let file = files.get(low).ok_or_else(|| Error::fatal("the server has no binlog file"))?;
    // Nothing can have been purged before a server's first file.
    if began_at(file)? > millis && !file.ends_with(".000001") {
        let problem = format!(
            "the oldest binlog file, {file}, began after `{}`, so the changes before it are gone",
            keys::TIMESTAMP
        );
        return Err(Error::fatal(problem).with_fix("set `scan.startup.mode: initial` to copy the tables, or `earliest-offset` to do without those changes"));
    }
    let gtids =
        uses_gtids.then(|| link.run(|connection| server::gtids_before(connection, file))).transpose()?;
    let reader = scan(link, &Position { gtids, ..Position::start_of(file) }, &|_| false, |reader, _| {
        stop_if(reader.mark() >= head || reader.last_commit_time().is_some_and(|time| time >= millis))
    })?;
    if millis > inlet_core::now_millis() {
        Diagnostic::new("that time is still to come: starting at the binlog's end")
            .with_fix("check `scan.startup.timestamp-millis`")
            .log();
    }
    Ok(reader.position())
}

/// Whether the next event holds rows. The stream says what else may be wrong with the place.
pub fn is_at_rows(link: &mut Link, position: &Position) -> Result<bool> {
    if position.mark() >= link.run(Head::read)?.mark() {
        return Ok(false);
    }
    let mut is_at_rows = false;
    let scanned = scan(link, position, &|_| false, |_, event| {
        is_at_rows = matches!(RowsEvent::read(event), Ok(Some(_)));
        stop_if(![event::ROTATE, event::FORMAT_DESCRIPTION].contains(&event.kind))
    });
    Ok(scanned.is_ok() && is_at_rows)
}

/// Whether the binlog still has that very event. `position` is later in its file.
pub fn has_landmark(link: &Link, landmark: &Landmark, position: &Position) -> Result<bool> {
    let is_file_start = landmark.offset == Position::FIRST_OFFSET;
    // A file's first event is sent wherever the dump starts, so what lies between needn't be.
    let offset =
        if is_file_start && position.file == landmark.file { position.offset } else { landmark.offset };
    let start = Position { offset, ..Position::start_of(&landmark.file) };
    let is_it = |_: &Reader, event: &Event<'_>| {
        stop_if(event.kind != event::ROTATE && (is_file_start || event.kind != event::FORMAT_DESCRIPTION))
    };
    match scan(link, &start, &|_| false, is_it) {
        Err(error) if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Interrupted) => Err(error),
        // In another binlog, the offset may be in the middle of an event.
        scanned => Ok(scanned.is_ok_and(|reader| reader.landmark().as_ref() == Some(landmark))),
    }
}

/// Hands over each statement from `start` to `end`, with the place at which it starts.
pub fn each_statement(
    link: &mut Link,
    start: Mark,
    end: Mark,
    charsets: &Charsets,
    mut take: impl FnMut(Mark, Query),
) -> Result<()> {
    let files = link.run(server::binlog_files)?;
    let file = files.iter().find(|file| Mark::new(file, start.offset) == start);
    let file = file
        .ok_or_else(|| Error::fatal("the binlog that's being read has been purged").with_fix("run again"))?;
    let see = |reader: &Reader, logged: &LoggedQuery<'_>| {
        logged.decode(reader.is_mariadb(), charsets).map(|query| take(reader.mark(), query))
    };
    let from = Position { offset: start.offset, ..Position::start_of(file) };
    scan_statements(link, &from, &|_| false, see, |reader, _| stop_if(reader.mark() >= end)).map(drop)
}

/// The selected tables' events of an XA transaction that was prepared before `end`, if the binlog still has them.
pub fn prepared_events(
    link: &mut Link,
    id: &str,
    mut end: Mark,
    selects: &dyn Fn(&TableName) -> bool,
) -> Result<Option<Spool>> {
    for file in link.run(server::binlog_files)?.iter().rev() {
        let start = Position::start_of(file);
        if start.mark() < end {
            let mut reader = scan(link, &start, selects, |reader, _| stop_if(reader.mark() >= end))?;
            if let Some(events) = reader.prepared.take(id) {
                return Ok(Some(events));
            }
            end = start.mark();
        }
    }
    Ok(None)
}
