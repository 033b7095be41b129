//! Moves a partition's postponed rows into level 0 of real buckets.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::Array;
use inlet_core::Result;

use super::compact::{CompactionContext, Outcome};
use crate::committed::Committed;
use crate::data::reader::{Extent, FileReader};
use crate::format::hash::bucket_of;
use crate::format::manifest::{BucketId, DataFile, Entry};
use crate::layout::Layout;
use crate::options::Changelog;
use crate::write::spill::{BYTES_TO_SORT_A_ROW, BucketRows, BufferedBatch};

pub struct Drain {
    pub buckets: i32,
    /// Above all that the partition's buckets have.
    first_sequence: i64,
}

#[derive(Default)]
struct Buffer {
    batches: Vec<BufferedBatch>,
    rows: BTreeMap<i32, Vec<(u32, u32)>>,
    bytes: usize,
}

impl Drain {
    pub fn plan(layout: &Layout, committed: &Committed, postponed: &BucketId) -> Self {
        let real = || {
            committed
                .partition(&postponed.partition)
                .filter(|(id, _)| id.number >= 0)
                .flat_map(|(_, files)| files)
        };
        let total =
            |of: fn(&DataFile) -> i64| committed.files_of(postponed).iter().map(|file| of(file)).sum();
        let estimate =
            || layout.options.compaction.buckets_for(total(|file| file.rows), total(|file| file.size));
        Self {
            buckets: real().next().map_or_else(estimate, |file| file.total_buckets),
            first_sequence: real().map(|file| file.max_sequence + 1).max().unwrap_or(0),
        }
    }

    pub fn run(
        &self,
        context: &CompactionContext<'_>,
        files: &[Arc<DataFile>],
        outcome: &mut Outcome,
    ) -> Result<()> {
        let layout = context.layout;
        let mut files = files.to_vec();
        files.sort_by_key(|file| file.created_at);
        let logs_input = context.keeps_changelog && layout.options.changelog == Changelog::Input;
        let mut first_sequence = self.first_sequence;
        let mut spill = |Buffer { batches, rows, .. }: Buffer| -> Result<()> {
            let count = rows.values().map(Vec::len).max().unwrap_or(0);
            for (number, rows) in rows {
                let bucket = BucketId { partition: files[0].bucket.partition.clone(), number };
                let work = BucketRows {
                    layout,
                    bucket,
                    total_buckets: self.buckets,
                    batches: &batches,
                    rows,
                    first_sequence,
                    syncs: &context.syncs,
                };
                let spill = work.spill(logs_input)?;
                outcome.add_written(spill.data);
                outcome.changelog.extend(spill.changelog);
            }
            first_sequence += count as i64;
            Ok(())
        };
        let mut buffer = Buffer::default();
        for file in &files {
            let mut reader = FileReader::open(layout, file, Extent::default())?;
            while let Some(records) = reader.next()?.filter(|_| !(context.is_cancelled)()) {
                let mut keys = layout.bucket_key.encoder(&records.columns);
                for row in 0..records.len() {
                    let rows = buffer.rows.entry(bucket_of(keys.encode(row), self.buckets)).or_default();
                    rows.push((buffer.batches.len() as u32, row as u32));
                }
                buffer.bytes += records.columns.iter().map(Array::get_array_memory_size).sum::<usize>();
                buffer.bytes += records.len() * BYTES_TO_SORT_A_ROW;
                let kinds: Vec<_> = (0..records.len()).map(|row| records.kind(row)).collect();
                // An update's two images stay in one file.
                let is_within_update = kinds.last() == Some(&inlet_core::RowKind::UpdateBefore);
                buffer.batches.push(BufferedBatch::new(records.columns, kinds));
                if buffer.bytes >= context.table.quota.merge_bytes / 2 && !is_within_update {
                    spill(std::mem::take(&mut buffer))?;
                }
            }
        }
        spill(buffer)?;
        outcome.entries.extend(files.into_iter().map(Entry::remove));
        Ok(())
    }
}
