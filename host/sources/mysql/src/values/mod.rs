//! MySQL's values into Arrow columns. The copy and the binlog share this, so that they can't disagree.

mod batch;
pub mod charset;
mod code_page;
mod column;
pub mod decimal;
pub mod geometry;
pub mod json;
pub mod json_diff;
pub mod mariadb;
pub mod temporal;

pub use batch::BatchBuilder;
pub use charset::{Charset, Charsets};
pub use column::ColumnBuilder;
