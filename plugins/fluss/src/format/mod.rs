//! The bytes of Fluss's keys, rows and batches. All numbers in them are little-endian.

mod aligned;
mod arrow;
mod batch;
mod ipc;
mod key;
mod row;

pub use batch::{BatchBuilder, Layout, Rows, SealedBatch};
pub use ipc::Codec;
pub use key::KeyFormat;
pub use row::RowFormat;
