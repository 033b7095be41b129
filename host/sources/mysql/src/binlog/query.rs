//! A statement in the binlog, with the session's settings that decide how it reads.

use inlet_core::Result;

use super::event::{self, Event};
use crate::cursor::{Cursor, Malformed, Parsed};
use crate::ddl::{Dialect, Session};
use crate::values::Charsets;
use crate::values::charset::charset_of_id;

const REAL_AS_FLOAT: u64 = 1;
const ANSI_QUOTES: u64 = 1 << 2;
const ORACLE: u64 = 1 << 9;
const MAXDB: u64 = 1 << 12;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
const STRICT: u64 = 3 << 21;
/// Among MariaDB's session flags.
const EXPLICIT_TIMESTAMPS: u64 = 1 << 24;
/// MariaDB's START ALTER and ROLLBACK ALTER. Its COMMIT ALTER has the statement again.
const UNFINISHED_ALTER: u8 = 2 | 8;
const TOO_MANY_DATABASES: u8 = 254;

/// Cheap to make, because every transaction starts with one.
pub struct LoggedQuery<'a> {
    pub sql: &'a [u8],
    database: &'a [u8],
    status: Cursor<'a>,
    has_failed: bool,
    is_in_transaction: bool,
}

pub struct Query {
    /// It came after a BEGIN.
    pub is_in_transaction: bool,
    pub sql: String,
    pub session: Session,
    /// The default for a new database.
    pub server_charset: Option<String>,
    /// A value that doesn't fit fails the statement, and isn't cut.
    pub is_strict: bool,
    /// It's atomic DDL that had an effect. One that IF NOT EXISTS skipped is logged too, without this.
    pub changed_catalog: bool,
    pub has_no_effect: bool,
    /// It ended in an error, after some of its effects.
    pub has_failed: bool,
    /// Those of every table that it has used, through triggers and functions too. `None` when the log doesn't say.
    pub databases: Option<Vec<String>>,
}

impl<'a> LoggedQuery<'a> {
    pub fn read(event: &Event<'a>) -> Parsed<Self> {
        let mut body = event.body;
        let database_length = usize::from(body.take(9)?[8]);
        let has_failed = body.le(2)? != 0;
        let status_length = body.le(2)? as usize;
        body.take(if event.kind == event::EXECUTE_LOAD_QUERY { 13 } else { 0 })?;
        let status = Cursor(body.take(status_length)?);
        let database = &body.take(database_length + 1)?[..database_length];
        Ok(Self { sql: body.0, database, status, has_failed, is_in_transaction: false })
    }

    pub fn within_transaction(self, is_in_transaction: bool) -> Self {
        Self { is_in_transaction, ..self }
    }

    pub fn decode(&self, is_mariadb: bool, charsets: &Charsets) -> Result<Query> {
        let (mut sql_mode, mut collations, mut changed_catalog) = (0, 0, false);
        let (mut status, mut has_old_timestamps, mut has_no_effect) = (self.status, false, false);
        let mut databases = None;
        // Variables carry no length, so each that may come before ours must be known.
        while !status.is_empty() && !changed_catalog {
            match status.u8()? {
                1 => sql_mode = status.le(8)?,
                // The client's, the connection's and the server's.
                4 => collations = status.le(6)?,
                17 => changed_catalog = true,
                0 => has_old_timestamps = status.le(4)? & EXPLICIT_TIMESTAMPS == 0 && is_mariadb,
                16 => has_old_timestamps = status.u8()? == 0,
                // It comes last.
                130 => {
                    has_no_effect = status.u8()? & UNFINISHED_ALTER != 0;
                    break;
                }
                131 => {
                    let pairs = status.u8()?;
                    status.take(4 * usize::from(pairs))?;
                }
                7 | 8 => _ = status.take(2)?,
                13 | 128 => _ = status.take(3)?,
                3 | 10 => _ = status.take(4)?,
                9 | 129 => _ = status.take(8)?,
                5 | 6 => _ = status.prefixed(1)?,
                11 => _ = (status.prefixed(1)?, status.prefixed(1)?),
                12 => databases = read_database_names(&mut status)?,
                _ => break,
            }
        }

        Ok(Query {
            sql: charsets.decode_statement(collations as u16, self.sql)?,
            session: Session {
                database: String::from_utf8_lossy(self.database).into_owned(),
                is_mariadb,
                has_plain_backslashes: sql_mode & NO_BACKSLASH_ESCAPES != 0,
                has_ansi_quotes: sql_mode & ANSI_QUOTES != 0,
                takes_real_as_float: sql_mode & REAL_AS_FLOAT != 0,
                has_old_timestamps,
                dialect: match sql_mode {
                    _ if sql_mode & ORACLE != 0 && is_mariadb => Dialect::Oracle,
                    _ if sql_mode & MAXDB != 0 => Dialect::MaxDb,
                    _ => Dialect::Plain,
                },
            },
            server_charset: charset_of_id((collations >> 32) as u16),
            is_strict: sql_mode & STRICT != 0,
            changed_catalog,
            has_no_effect,
            has_failed: self.has_failed,
            is_in_transaction: self.is_in_transaction,
            databases,
        })
    }
}

fn read_database_names(status: &mut Cursor<'_>) -> Parsed<Option<Vec<String>>> {
    let count = status.u8()?;
    let name = |_| {
        let length = status.0.iter().position(|byte| *byte == 0).ok_or(Malformed)?;
        Ok(String::from_utf8_lossy(&status.take(length + 1)?[..length]).into_owned())
    };
    (count != TOO_MANY_DATABASES).then(|| (0..count).map(name).collect()).transpose()
}
