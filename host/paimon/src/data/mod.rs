//! Data files: sorted runs of keyed records in Parquet.

mod bounds;
mod file_schema;
pub mod keys;
pub mod merge;
pub mod reader;
pub mod retype;
pub mod sections;
pub mod writer;

use arrow::array::{Array, ArrayRef, Int8Array, Int64Array};
use arrow::compute::interleave;
use inlet_core::{Result, RowKind};

/// How many records are gathered and encoded at a time: few enough to stay in the cache.
pub const SLICE_ROWS: usize = 4096;

/// Rows with the table's columns, and what Paimon keeps beside each.
#[derive(Debug, Clone)]
pub struct Records {
    pub columns: Vec<ArrayRef>,
    /// Of two records with one key, the greater number wins.
    pub sequences: Int64Array,
    pub kinds: Int8Array,
}

impl Records {
    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn is_retraction(&self, row: usize) -> bool {
        RowKind::from_number(self.kinds.value(row) as u8).is_some_and(RowKind::is_retraction)
    }
}

/// One column of some batches' rows, each given as (batch, row).
pub fn gather<'a>(batches: impl Iterator<Item = &'a ArrayRef>, rows: &[(usize, usize)]) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = batches.map(AsRef::as_ref).collect();
    Ok(interleave(&arrays, rows)?)
}
