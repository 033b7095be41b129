//! The MySQL source: a copy of the tables without locks, and the binlog, from a server or from files.

mod binlog;
mod capture;
mod client;
mod config;
mod copy;
mod cursor;
mod ddl;
mod schema;
mod server;
mod source;
mod stream;
mod tables;
mod values;

pub use source::MySqlSource;
