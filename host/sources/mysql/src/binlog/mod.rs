//! The binlog, from its bytes to batches of rows.

pub mod block;
pub mod column_type;
pub mod event;
pub mod feed;
mod files;
pub mod gtid;
pub mod images;
mod inflate;
pub mod position;
pub mod query;
pub mod reader;
mod rollbacks;
pub mod row_format;
pub mod rows;
pub mod search;
pub mod spool;
pub mod table_map;
pub mod xa;
