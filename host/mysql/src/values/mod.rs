//! MySQL's values into Arrow columns. The copy and the binlog share this, so that they can't disagree.

mod batch;
mod charset;
mod column;
pub mod decimal;
pub mod json;
pub mod temporal;

pub use batch::BatchBuilder;
pub use charset::Charset;
pub use column::ColumnBuilder;
