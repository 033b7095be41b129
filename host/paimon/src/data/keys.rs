//! Keys in a form that compares quickly.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use inlet_core::Result;

pub enum Keys {
    /// The usual case: one integer column.
    Integers(ScalarBuffer<i64>),
    /// Any other key, as bytes that sort as it does.
    Encoded(Rows),
}

impl Keys {
    pub fn new(columns: &[ArrayRef]) -> Result<Self> {
        if let [column] = columns
            && column.data_type().is_signed_integer()
        {
            return Ok(Self::Integers(
                cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone(),
            ));
        }
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        Ok(Self::Encoded(RowConverter::new(fields.collect())?.convert_columns(columns)?))
    }

    /// Both must be keys of the same table.
    #[inline]
    pub fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        match (self, other) {
            (Self::Integers(ours), Self::Integers(theirs)) => ours[row].cmp(&theirs[other_row]),
            (Self::Encoded(ours), Self::Encoded(theirs)) => {
                ours.row(row).data().cmp(theirs.row(other_row).data())
            }
            _ => unreachable!("a table's keys all have one form"),
        }
    }

    /// The rows by key; equal keys keep their order.
    pub fn sorted(&self) -> Vec<u32> {
        match self {
            Self::Integers(keys) if keys.is_sorted() => (0..keys.len() as u32).collect(),
            Self::Integers(keys) => {
                let mut pairs: Vec<(i64, u32)> = keys.iter().copied().zip(0..).collect();
                pairs.sort_by_key(|&(key, _)| key);
                pairs.into_iter().map(|(_, row)| row).collect()
            }
            Self::Encoded(keys) => {
                let mut rows: Vec<u32> = (0..keys.num_rows() as u32).collect();
                rows.sort_by_key(|&row| keys.row(row as usize).data());
                rows
            }
        }
    }
}
