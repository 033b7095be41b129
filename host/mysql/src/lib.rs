//! The MySQL source: a copy of the tables without locks, and the binlog, from a server or from files.

mod binlog;
mod capture;
mod client;
mod config;
mod copy;
mod cursor;
mod ddl;
mod keys;
mod live;
mod schema;
mod server;
mod source;
mod statements;
mod strangers;
mod stream;
mod survey;
mod tables;
mod values;

pub use keys::KEYS;
pub use source::MySqlSource;

/// The way out when the binlog can't give us a change.
const START_OVER: &str = "copy again with a new --state and empty sink tables";

/// MySQL's own limit for a row or an event, and some room for headers.
const MAX_EVENT_BYTES: usize = (1 << 30) + (1 << 20);
