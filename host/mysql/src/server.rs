//! What the server says of its binlog.

use inlet_core::units::split_list;
use inlet_core::{Error, Result};

use crate::binlog::gtid::GtidSet;
use crate::binlog::position::{Mark, Position};
use crate::client::Connection;

pub struct ServerInfo {
    pub uuid: String,
    pub has_binlog: bool,
    /// Every transaction has a GTID.
    pub uses_gtids: bool,
    pub commits_in_log_order: bool,
    pub name_case: NameCase,
}

/// `lower_case_table_names`.
#[derive(Clone, Copy, PartialEq)]
pub enum NameCase {
    Exact,
    Lowered,
    /// Stored as written, and compared without case.
    Kept,
}

impl ServerInfo {
    /// Also gives each setting that keeps whole rows out of the binlog.
    pub fn read(connection: &mut Connection) -> Result<(Self, Vec<Error>)> {
        let row = connection.query_row(
            "SELECT @@log_bin, @@global.binlog_format, @@global.binlog_row_image, @@server_uuid, @@global.gtid_mode, \
             @@global.binlog_order_commits, @@lower_case_table_names",
        )?;
        let (has_binlog, mut wrong) = (row.text(0) == "1", Vec::new());
        if !has_binlog {
            wrong.push(
                Error::fatal("the binlog is off (log_bin = OFF)")
                    .with_fix("restart the server with --log-bin, and without --skip-log-bin"),
            );
        }
        for (column, setting, needed) in [(1, "binlog_format", "ROW"), (2, "binlog_row_image", "FULL")] {
            if row.text(column) != needed {
                wrong.push(
                    Error::fatal(format!(
                        "{setting} is {}, so the binlog doesn't hold whole rows",
                        row.text(column)
                    ))
                    .with_fix(format!(
                        "run SET PERSIST {setting} = '{needed}', and let the applications reconnect"
                    )),
                );
            }
        }
        let info = Self {
            has_binlog,
            uuid: row.text(3).to_owned(),
            uses_gtids: row.text(4) == "ON",
            commits_in_log_order: row.text(5) == "1",
            name_case: match row.text(6) {
                "0" => NameCase::Exact,
                "1" => NameCase::Lowered,
                _ => NameCase::Kept,
            },
        };
        Ok((info, wrong))
    }
}

/// The statement needs the same privilege as reading the binlog, and has no effect.
pub fn check_may_replicate(connection: &mut Connection) -> Result<()> {
    connection
        .query(if connection.version >= (8, 0, 22) { "SHOW REPLICAS" } else { "SHOW SLAVE HOSTS" })
        .map(drop)
}

/// The end of the binlog. It may be ahead of what a SELECT sees, never behind.
pub struct Head {
    pub file: String,
    pub offset: u64,
    only_databases: Vec<String>,
    ignored_databases: Vec<String>,
}

impl Head {
    pub fn read(connection: &mut Connection) -> Result<Self> {
        let row = connection.query_row(if connection.version >= (8, 2, 0) {
            "SHOW BINARY LOG STATUS"
        } else {
            "SHOW MASTER STATUS"
        })?;
        Ok(Self {
            file: row.text(0).to_owned(),
            offset: row.number(1)?,
            only_databases: split_list(row.text(2), ","),
            ignored_databases: split_list(row.text(3), ","),
        })
    }

    pub fn mark(&self) -> Mark {
        Mark::new(&self.file, self.offset)
    }

    pub fn check_logs(&self, database: &str) -> Result<()> {
        let lists = |names: &[String]| names.iter().any(|name| name == database);
        let is_logged = if self.only_databases.is_empty() {
            !lists(&self.ignored_databases)
        } else {
            lists(&self.only_databases)
        };
        if is_logged {
            return Ok(());
        }
        Err(Error::fatal(format!("the server leaves the database `{database}` out of its binlog"))
            .with_fix("restart it without --binlog-do-db and --binlog-ignore-db"))
    }
}

/// The transactions that the engine has committed.
pub fn executed_gtids(connection: &mut Connection) -> Result<GtidSet> {
    connection.query_row("SELECT @@global.gtid_executed")?.text(0).parse()
}

/// The start of the oldest binlog file.
pub fn earliest_position(connection: &mut Connection, server: &ServerInfo) -> Result<Position> {
    let file =
        connection.query("SHOW BINARY LOGS")?.first().map(|row| row.text(0).to_owned()).unwrap_or_default();
    let gtids = server
        .uses_gtids
        .then(|| connection.query_row("SELECT @@global.gtid_purged")?.text(0).parse())
        .transpose()?;
    Ok(Position { file, offset: 4, gtids, ..Position::default() })
}

/// How many transactions may be in the binlog but not yet committed by the engine. A transaction owns
/// its GTID, or counts as an ongoing anonymous one, from before it's logged until after it's committed.
pub fn commits_in_flight(connection: &mut Connection) -> Result<u64> {
    let anonymous: u64 =
        connection.query_row("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")?.number(1)?;
    let owned = connection.query_row("SELECT @@global.gtid_owned")?.text(0).matches('#').count();
    Ok(anonymous + owned as u64)
}
