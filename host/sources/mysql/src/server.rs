//! What the server says of its binlog.

use inlet_config::units::split_list;
use inlet_core::{Error, Result};

use crate::binlog::gtid::GtidSet;
use crate::binlog::position::{Mark, Position};
use crate::client::{Connection, Flavor, TextRow, quote_text};
use crate::values::json::Spelling;

pub struct ServerInfo {
    pub flavor: Flavor,
    pub has_binlog: bool,
    /// Every transaction has a GTID.
    pub uses_gtids: bool,
    pub commits_in_log_order: bool,
    pub name_case: NameCase,
    pub quirks: Quirks,
}

/// How a server's rows differ from most servers'.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// Alibaba's RDS logs a hidden last column for a table without a key.
    pub has_row_ids: bool,
    pub cuts_labels_at_nul: bool,
    pub json: Spelling,
}

impl Quirks {
    fn read(connection: &mut Connection) -> Result<Self> {
        let is_old = !connection.flavor.is_mariadb && !connection.flavor.is_mysql_from((8, 0, 4));
        let sql = "SELECT CAST(JSON_ARRAY(CAST('1.0' AS JSON), CAST(REPEAT('a', 99) AS BINARY)) AS CHAR)";
        let shown = is_old.then(|| connection.query_row(sql)).transpose()?;
        let spelling = |row: TextRow| Spelling {
            has_bare_doubles: row.text(0).starts_with("[1,"),
            has_raw_line_breaks: row.text(0).contains('\n'),
        };
        Ok(Self {
            has_row_ids: variable(connection, "'implicit_primary_key', 'show_ipk_info'")?.is_some(),
            cuts_labels_at_nul: is_old,
            json: shown.map(spelling).unwrap_or_default(),
        })
    }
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
        let flavor = connection.flavor;
        let row = connection.query_row(&format!(
            "SELECT @@log_bin, @@global.binlog_format, @@global.binlog_row_image, @@lower_case_table_names, {}",
            if flavor.is_mariadb { "'ON', 1" } else { "@@global.gtid_mode, @@global.binlog_order_commits" }
        ))?;
        let set = if flavor.is_mysql_from((8, 0, 0)) { "SET PERSIST" } else { "SET GLOBAL" };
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
                        "run {set} {setting} = '{needed}', or on a managed server set that in its parameters; then let the applications reconnect"
                    )),
                );
            }
        }
        if has_binlog && withholds_replicated_changes(connection)? {
            let problem = "this server is a replica with log_replica_updates = OFF, so its binlog lacks the changes that it applies";
            wrong.push(Error::fatal(problem).with_fix(
                "restart it with --log-slave-updates, or read from its primary. If it no longer replicates, run RESET REPLICA ALL",
            ));
        }
        let info = Self {
            quirks: Quirks::read(connection)?,
            has_binlog,
            flavor,
            uses_gtids: row.text(4) == "ON",
            commits_in_log_order: row.text(5) == "1",
            name_case: match row.text(3) {
                "0" => NameCase::Exact,
                "1" => NameCase::Lowered,
                _ => NameCase::Kept,
            },
        };
        Ok((info, wrong))
    }
}

/// The value of the first of these global variables that the server has.
fn variable(connection: &mut Connection, names: &str) -> Result<Option<String>> {
    let rows = connection.query(&format!("SHOW GLOBAL VARIABLES WHERE Variable_name IN ({names})"))?;
    Ok(rows.first().map(|row| row.text(1).to_owned()))
}

fn withholds_replicated_changes(connection: &mut Connection) -> Result<bool> {
    if variable(connection, "'log_replica_updates', 'log_slave_updates'")?.is_none_or(|value| value != "OFF")
    {
        return Ok(false);
    }
    if !connection.flavor.is_mariadb {
        let statement = if connection.flavor.is_mysql_from((8, 0, 22)) {
            "SHOW REPLICA STATUS"
        } else {
            "SHOW SLAVE STATUS"
        };
        return Ok(!connection.query(statement)?.is_empty());
    }
    // There the statement needs a privilege that we don't ask for.
    let rows = connection.query("SHOW GLOBAL STATUS LIKE 'Slaves_running'")?;
    Ok(rows.first().is_some_and(|row| row.text(1) != "0"))
}

/// From 9.6, MySQL carries out foreign keys' actions above the engine, and logs their rows.
pub fn logs_cascades(connection: &mut Connection) -> Result<bool> {
    Ok(variable(connection, "'innodb_native_foreign_keys'")?.is_some_and(|value| value == "OFF"))
}

/// The statement needs the same privilege as reading the binlog, and has no effect.
pub fn check_may_replicate(connection: &mut Connection) -> Result<()> {
    // There, the list of replicas needs a privilege that we don't ask for.
    if connection.flavor.is_mariadb {
        return connection.query("SHOW MASTER STATUS").map(drop);
    }
    connection
        .query(if connection.flavor.is_mysql_from((8, 0, 22)) { "SHOW REPLICAS" } else { "SHOW SLAVE HOSTS" })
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
        let row = connection.query_row(if connection.flavor.is_mysql_from((8, 2, 0)) {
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

/// On MySQL, the transactions that the engine has committed. On MariaDB, those that are logged.
pub fn executed_gtids(connection: &mut Connection) -> Result<GtidSet> {
    let variable = if connection.flavor.is_mariadb { "gtid_binlog_pos" } else { "gtid_executed" };
    connection.query_row(&format!("SELECT @@global.{variable}"))?.text(0).parse()
}

/// On MariaDB, the end of the last transaction that the engine has committed.
pub fn committed_position(connection: &mut Connection) -> Result<Position> {
    let rows = connection.query(r"SHOW STATUS LIKE 'binlog\_snapshot\_%'")?;
    match rows.as_slice() {
        [file, offset] => Ok(Position { offset: offset.number(1)?, ..Position::start_of(file.text(1)) }),
        _ => Err(Error::fatal("the server doesn't say what it has committed")),
    }
}

/// Everything before it is committed.
pub fn latest_position(connection: &mut Connection, server: &ServerInfo) -> Result<Position> {
    if server.flavor.is_mariadb {
        let position = committed_position(connection)?;
        return Ok(Position { gtids: Some(mariadb_gtids_at(connection, &position)?), ..position });
    }
    let gtids = server.uses_gtids.then(|| executed_gtids(connection)).transpose()?;
    let Head { file, offset, .. } = Head::read(connection)?;
    Ok(Position { file, offset, gtids, ..Position::default() })
}

/// The start of the oldest binlog file.
pub fn earliest_position(connection: &mut Connection, server: &ServerInfo) -> Result<Position> {
    let file = binlog_files(connection)?.into_iter().next().unwrap_or_default();
    let gtids = match server.flavor.is_mariadb {
        true => Some(gtids_before(connection, &file)?),
        false if server.uses_gtids => {
            Some(connection.query_row("SELECT @@global.gtid_purged")?.text(0).parse()?)
        }
        false => None,
    };
    Ok(Position { gtids, ..Position::start_of(&file) })
}

/// Oldest first.
pub fn binlog_files(connection: &mut Connection) -> Result<Vec<String>> {
    Ok(connection.query("SHOW BINARY LOGS")?.iter().map(|row| row.text(0).to_owned()).collect())
}

pub fn gtids_before(connection: &mut Connection, file: &str) -> Result<GtidSet> {
    if connection.flavor.is_mariadb {
        return mariadb_gtids_at(connection, &Position::start_of(file));
    }
    let name = file.replace('\\', r"\\").replace('\'', "''");
    let events = connection.query(&format!("SHOW BINLOG EVENTS IN '{name}' LIMIT 2"))?;
    let previous =
        events.iter().find(|event| event.text(2) == "Previous_gtids").map_or("", |event| event.text(5));
    // A restored server has had transactions that are in none of its files.
    format!("{previous},{}", connection.query_row("SELECT @@global.gtid_purged")?.text(0)).parse()
}

fn mariadb_gtids_at(
    connection: &mut Connection,
    Position { file, offset, .. }: &Position,
) -> Result<GtidSet> {
    let sql = format!("SELECT IFNULL(BINLOG_GTID_POS({}, {offset}), 'unknown')", quote_text(file.as_bytes()));
    connection.query_row(&sql)?.text(0).parse().map_err(|_| {
        Error::transient(format!("the server can't say which GTIDs came before {file}:{offset}"))
            .with_fix("run again")
    })
}

/// How many transactions may be in the binlog but not yet committed by the engine. A transaction owns
/// its GTID, or counts as an ongoing anonymous one, from before it's logged until after it's committed.
pub fn commits_in_flight(connection: &mut Connection) -> Result<u64> {
    let anonymous: u64 =
        connection.query_row("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")?.number(1)?;
    let owned = connection.query_row("SELECT @@global.gtid_owned")?.text(0).matches('#').count();
    Ok(anonymous + owned as u64)
}
