//! One logged-in connection, and its queries.

use std::net::{TcpStream, ToSocketAddrs};
use std::str::FromStr;

use inlet_core::{Error, ErrorKind, Result};

use super::login::log_in;
use super::{Login, Packets, check_packet};
use crate::cursor::Cursor;

const COM_QUIT: u8 = 0x01;
const COM_QUERY: u8 = 0x03;
const COM_STMT_PREPARE: u8 = 0x16;
const COM_STMT_EXECUTE: u8 = 0x17;
const COM_STMT_CLOSE: u8 = 0x19;
pub(super) const OLDEST_MYSQL: (u16, u16, u16) = (5, 7, 0);
const OLDEST_MARIADB: (u16, u16, u16) = (10, 5, 0);
const NULL_CELL: u8 = 0xfb;

/// Text comes in each column's own character set, as in the binlog, so that one decoder serves both.
/// The write timeout is long because a slow sink stops us reading.
const SESSION: &str = "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', \
    sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1, sql_select_limit = 18446744073709551615, \
    net_write_timeout = 3600";

pub struct Connection {
    packets: Packets,
    pub flavor: Flavor,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Flavor {
    pub is_mariadb: bool,
    pub version: (u16, u16, u16),
}

impl Flavor {
    pub fn parse(text: &str) -> Option<Self> {
        let is_mariadb = text.contains("MariaDB");
        // MariaDB puts it before its own version, for old replicas.
        let text = text.strip_prefix("5.5.5-").filter(|_| is_mariadb).unwrap_or(text);
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(|digits| digits.parse().ok());
        Some(Self { is_mariadb, version: (numbers.next()??, numbers.next()??, numbers.next()??) })
    }

    fn supported(version: &str) -> Result<Self> {
        let is_supported =
            |flavor: &Self| flavor.version >= if flavor.is_mariadb { OLDEST_MARIADB } else { OLDEST_MYSQL };
        Self::parse(version).filter(is_supported).ok_or_else(|| {
            Error::fatal(format!("the version {version} isn't supported"))
                .with_fix("use MySQL 5.7 or later, or MariaDB 10.5 or later")
        })
    }

    pub fn is_mysql_from(self, version: (u16, u16, u16)) -> bool {
        !self.is_mariadb && self.version >= version
    }
}

/// A row of a plain query. NULL reads as empty text.
pub struct TextRow(Vec<String>);

impl TextRow {
    pub fn text(&self, column: usize) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    pub fn number<T: FromStr>(&self, column: usize) -> Result<T> {
        self.text(column)
            .parse()
            .map_err(|_| Error::fatal(format!("the server sent `{}` for a number", self.text(column))))
    }
}

impl Connection {
    /// A slow query is as silent as a dead connection, so after each timeout we ask on another which it is.
    pub fn open(login: &Login) -> Result<Self> {
        let mut connection = Self::open_with_read_timeout(login)?;
        let sql = format!(
            "SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = {} AND COMMAND <> 'Sleep' \
             AND IFNULL(STATE, '') NOT IN ('Sending to client', 'Writing to net')",
            connection.query_row("SELECT CONNECTION_ID()")?.number::<u64>(0)?
        );
        let login = login.clone();
        let is_busy =
            move || Self::open_with_read_timeout(&login).and_then(|mut other| other.query_row(&sql)).is_ok();
        connection.packets.is_server_busy = Some(Box::new(is_busy));
        Ok(connection)
    }

    fn open_with_read_timeout(login: &Login) -> Result<Self> {
        let mut packets = Packets::new(connect(login)?);
        packets.set_timeout(login.connect_timeout)?;
        if !log_in(&mut packets, login)? {
            return Self::open_with_read_timeout(login);
        }
        packets.set_timeout(login.silence())?;
        let mut connection = Self { packets, flavor: Flavor::default() };
        // A proxy greets with a version of its own.
        let flavor = Flavor::supported(connection.query_row("SELECT VERSION()")?.text(0))?;
        connection.flavor = flavor;
        let time_limit = if flavor.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        connection.query(&format!("{SESSION}, {time_limit} = 0"))?;
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        if flavor.is_mysql_from((8, 0, 30)) {
            // The binlog has such a key, whether or not the catalog shows it. A proxy may not know the variable.
            let shown = connection.query("SET SESSION show_gipk_in_create_table_and_information_schema = ON");
            shown.err().filter(|error| error.kind() == ErrorKind::Transient).map_or(Ok(()), Err)?;
        }
        Ok(connection)
    }

    /// Otherwise the server counts it as aborted.
    pub fn quit(mut self) -> Result<()> {
        self.packets.command(&[COM_QUIT])
    }

    /// For a stream with heartbeats.
    pub fn into_packets(mut self) -> Packets {
        self.packets.is_server_busy = None;
        self.packets
    }

    pub fn query(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let mut rows = Vec::new();
        self.for_each_row(sql, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn query_row(&mut self, sql: &str) -> Result<TextRow> {
        self.query(sql)?.pop().ok_or_else(|| Error::fatal(format!("`{sql}` gave no row")))
    }

    pub fn for_each_row(&mut self, sql: &str, mut take: impl FnMut(TextRow) -> Result<()>) -> Result<()> {
        self.packets.command(&[&[COM_QUERY], sql.as_bytes()].concat())?;
        self.read_result(|packet| {
            let (mut row, mut cells) = (Cursor(packet), Vec::new());
            while let Some(&first) = row.0.first() {
                let bytes = if first == NULL_CELL { &row.take(1)?[..0] } else { row.packed_bytes()? };
                cells.push(String::from_utf8_lossy(bytes).into_owned());
            }
            take(TextRow(cells))
        })
    }

    /// Hands over rows in the binary protocol, which is exact for floats and cheaper for both sides.
    pub fn for_each_binary_row(&mut self, sql: &str, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.packets.command(&[&[COM_STMT_PREPARE], sql.as_bytes()].concat())?;
        let mut prepared = Cursor(check_packet(self.packets.read()?)?);
        let statement = prepared.take(5)?[1..].to_vec();
        self.read_until_end(|_| Ok(()))?;
        let no_cursor_once = [0, 1, 0, 0, 0];
        self.packets.command(&[&[COM_STMT_EXECUTE], statement.as_slice(), &no_cursor_once].concat())?;
        self.read_result(take)?;
        self.packets.command(&[&[COM_STMT_CLOSE], statement.as_slice()].concat())
    }

    fn read_result(&mut self, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if check_packet(self.packets.read()?)?.first() == Some(&0) {
            return Ok(());
        }
        self.read_until_end(|_column_definition| Ok(()))?;
        self.read_until_end(take)
    }

    fn read_until_end(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        loop {
            match check_packet(self.packets.read()?)? {
                packet @ [0xfe, ..] if packet.len() < 9 => return Ok(()),
                packet => take(packet)?,
            }
        }
    }
}

fn connect(login: &Login) -> Result<TcpStream> {
    let attempt = || {
        let mut failure = std::io::ErrorKind::AddrNotAvailable.into();
        for address in (login.hostname.as_str(), login.port).to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, login.connect_timeout) {
                Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    };
    attempt().map_err(|cause| {
        Error::transient(format!("can't connect: {cause}"))
            .with_fix("check `hostname` and `port`, and that the server is running and reachable")
    })
}
