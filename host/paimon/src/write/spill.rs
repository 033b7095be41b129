//! Sorts one bucket's buffered rows and writes them out.

use std::sync::Arc;

use arrow::array::ArrayRef;
use inlet_core::{Result, RowKind};

use crate::data::keys::Keys;
use crate::data::writer::{FileWriter, Purpose};
use crate::data::{Records, SLICE_ROWS, gather};
use crate::format::manifest::{BucketId, DataFile};
use crate::layout::Layout;

/// A batch with the sink table's columns.
pub struct BufferedBatch {
    pub columns: Vec<ArrayRef>,
    pub kinds: Vec<RowKind>,
}

pub struct BucketRows {
    pub layout: Arc<Layout>,
    pub bucket: BucketId,
    /// Shared by all the table's buckets.
    pub batches: Arc<Vec<BufferedBatch>>,
    /// As (batch, row), in the order that they came.
    pub rows: Vec<(u32, u32)>,
    pub first_sequence: i64,
}

#[derive(Default)]
pub struct Spill {
    pub data: Vec<Arc<DataFile>>,
    pub changelog: Vec<Arc<DataFile>>,
}

impl BucketRows {
    pub fn spill(self) -> Result<Spill> {
        let everything = self.locate(0..self.rows.len() as u32);
        let key_columns = self.layout.key.columns.iter().map(|&index| self.column(index, &everything));
        let keys = Keys::new(&key_columns.collect::<Result<Vec<_>>>()?)?;
        drop(everything);

        let mut order = keys.sorted();
        let changelog = if self.layout.options.input_changelog {
            self.write(Purpose::Changelog, &order)?
        } else {
            Vec::new()
        };
        order.dedup_by(|later, kept| {
            let same_key = keys.compare(*later as usize, &keys, *kept as usize).is_eq();
            if same_key {
                *kept = *later;
            }
            same_key
        });
        Ok(Spill { data: self.write(Purpose::Append, &order)?, changelog })
    }

    fn write(&self, purpose: Purpose, order: &[u32]) -> Result<Vec<Arc<DataFile>>> {
        let mut writer = FileWriter::new(&self.layout, &self.bucket, purpose);
        for slice in order.chunks(SLICE_ROWS) {
            let rows = self.locate(slice.iter().copied());
            writer.write(&Records {
                columns: (0..self.layout.columns.len())
                    .map(|index| self.column(index, &rows))
                    .collect::<Result<_>>()?,
                sequences: slice
                    .iter()
                    .map(|&arrival| self.first_sequence + i64::from(arrival))
                    .collect::<Vec<_>>()
                    .into(),
                kinds: rows
                    .iter()
                    .map(|&(batch, row)| self.batches[batch].kinds[row] as i8)
                    .collect::<Vec<_>>()
                    .into(),
            })?;
        }
        writer.finish()
    }

    fn locate(&self, arrivals: impl Iterator<Item = u32>) -> Vec<(usize, usize)> {
        arrivals
            .map(|arrival| self.rows[arrival as usize])
            .map(|(batch, row)| (batch as usize, row as usize))
            .collect()
    }

    fn column(&self, index: usize, rows: &[(usize, usize)]) -> Result<ArrayRef> {
        gather(self.batches.iter().map(|batch| &batch.columns[index]), rows)
    }
}
