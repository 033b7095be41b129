//! What a transaction did after a savepoint is held until its end, because it may still be rolled back.

use inlet_core::Result;

use super::event::{self, Event};
use super::gtid::Announcement;
use super::query::LoggedQuery;
use super::spool::Spool;
use crate::cursor::Parsed;

/// An event that gives a transaction its shape.
pub enum Boundary {
    Begin { may_roll_back: bool },
    Savepoint(String),
    RollbackTo(String),
    End { is_rollback: bool },
}

impl Boundary {
    #[inline]
    pub fn of(bytes: &[u8]) -> Parsed<Option<Self>> {
        let event = Event::parse(bytes)?;
        let sql = match event.kind {
            event::QUERY => LoggedQuery::read(&event)?.sql,
            event::XID | event::XA_PREPARE => b"COMMIT",
            event::MARIADB_GTID => {
                let Announcement { stands_alone, may_roll_back, .. } = Announcement::read(&event)?;
                return Ok((!stands_alone).then_some(Self::Begin { may_roll_back }));
            }
            _ => return Ok(None),
        };
        let named = |start: &[u8]| {
            let quoted = String::from_utf8_lossy(sql.strip_prefix(start)?);
            Some(quoted.trim_matches(['`', '"']).to_lowercase())
        };
        Ok(match sql {
            b"BEGIN" => Some(Self::Begin { may_roll_back: false }),
            b"COMMIT" | b"ROLLBACK" => Some(Self::End { is_rollback: sql == b"ROLLBACK" }),
            _ => named(b"SAVEPOINT ")
                .map(Self::Savepoint)
                .or_else(|| named(b"ROLLBACK TO ").map(Self::RollbackTo)),
        })
    }
}

#[derive(Default)]
pub struct Savepoints {
    /// Each name, with the size of `held` then.
    set: Vec<(String, u64)>,
    held: Spool,
}

impl Savepoints {
    pub fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    pub fn set(&mut self, name: String) {
        self.set.pop_if(|(last, _)| *last == name);
        self.set.push((name, self.held.bytes()));
    }

    pub fn hold(&mut self, event: &[u8]) -> Result<()> {
        self.held.push(event)
    }

    /// `false` when there's none of that name, or servers differ in which it is.
    pub fn roll_back_to(&mut self, name: &str) -> Result<bool> {
        // Most servers ignore accents too.
        let is_alike = |known: &str| {
            known.chars().count() == name.chars().count()
                && known.chars().zip(name.chars()).all(|(a, b)| a == b || !a.is_ascii() || !b.is_ascii())
        };
        let exact = self.set.iter().rposition(|(known, _)| known == name);
        let Some(index) = exact.or(self.set.iter().rposition(|(known, _)| is_alike(known))) else {
            return Ok(false);
        };
        let is_latin = |known: &str| known.chars().chain(name.chars()).all(|c| c < '\u{250}');
        if self.set[index + 1..].iter().any(|(known, _)| is_alike(known) && is_latin(known)) {
            return Ok(false);
        }
        self.set.truncate(index + 1);
        self.held.truncate(self.set[index].1).map(|()| true)
    }

    pub fn release(self, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.held.for_each(take)
    }
}
