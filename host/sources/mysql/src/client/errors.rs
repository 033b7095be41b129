//! The server's errors, each with what to do about it.

use inlet_core::{Error, ErrorCode, Result};

use crate::COPY_ALL_AGAIN;
use crate::cursor::Cursor;

const ERROR_MARK: u8 = 0xff;

/// Passes on every packet but an error.
#[inline]
pub fn check_packet(packet: &[u8]) -> Result<&[u8]> {
    match packet {
        [ERROR_MARK, rest @ ..] => Err(server_error(Cursor(rest))),
        _ => Ok(packet),
    }
}

#[cold]
fn server_error(mut packet: Cursor<'_>) -> Error {
    let code = packet.le(2).unwrap_or(0);
    let text = String::from_utf8_lossy(
        packet.0.strip_prefix(b"#").and_then(|rest| rest.get(5..)).unwrap_or(packet.0),
    );
    let message = format!("{text} (MySQL error {code})");
    let fix = match code {
        1045 if text.contains("for user") => {
            "check `username` and `password`, that the account may connect from this host, and whether it \
             requires TLS or a client certificate"
        }
        // The server also says so for some accounts that it doesn't have.
        1524 => "check `username`, and that the account's password plugin is one that the server has loaded",
        1130 | 3118 | 1862 | 1820 => "check that the account is active, and may connect from this host",
        1044 | 1142 | 1143 => "GRANT SELECT on the captured tables to this user",
        1227 if text.contains("REPLICATION CLIENT") || text.contains("BINLOG MONITOR") => {
            "GRANT REPLICATION CLIENT ON *.* to this user"
        }
        1227 => "GRANT REPLICATION SLAVE ON *.* to this user",
        1690 if text.to_lowercase().contains("exp((1000 *") || text.to_lowercase().contains("exp(1000 *") => {
            return Error::fatal("another server than the one whose binlog we read has answered the copy's SELECT, and may lag behind it")
                .with_fix("connect to the server itself, or have the proxy send all of this account's statements to one server")
                .concerning_all();
        }
        3159 => "set `jdbc.properties.sslMode: VERIFY_CA`, or `REQUIRED`, under `source`",
        1236 | 4052 if text.contains("server_id") => {
            return Error::fatal(format!("another reader of this server has the same server id: {message}"))
                .with_fix("give each reader of this server its own `server-id`");
        }
        1236 => &format!(
            "if that part of the binlog was purged, its changes are gone: {COPY_ALL_AGAIN}. Also raise \
             binlog_expire_logs_seconds (on 5.7, expire_logs_days). If you gave the position, check it against SHOW BINARY LOGS"
        ),
        // Too many connections, a shutdown, a lock wait, a killed query or connection, a network
        // error, an idle timeout, a table that was rebuilt under a snapshot.
        1040 | 1053 | 1203 | 1205 | 1213 | 1317 | 1412 | 1152 | 1158..=1161 | 1927 | 4031 => {
            return Error::transient(message).with_fix("run again when the server is well");
        }
        1049 => return Error::fatal(message).with_code(ErrorCode::NoSuchDatabase),
        1146 => return Error::fatal(message).with_code(ErrorCode::NoSuchTable),
        _ => return Error::fatal(message),
    };
    Error::fatal(message).with_fix(fix)
}
