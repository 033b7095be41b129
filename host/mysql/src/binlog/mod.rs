//! The binlog, from its bytes to batches of rows.

mod block;
pub mod column_type;
pub mod event;
pub mod feed;
mod files;
pub mod gtid;
pub mod position;
pub mod query;
pub mod reader;
pub mod row_format;
pub mod rows;
pub mod table_map;
