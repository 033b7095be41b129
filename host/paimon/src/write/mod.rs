//! From batches of changes to level-0 files, and the steps that publish them.

mod dynamic_index;
mod fit;
pub mod pending;
mod spill;
mod table_writer;

pub use spill::Spill;
pub use table_writer::TableWriter;
