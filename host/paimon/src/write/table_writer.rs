//! One table's rows between two checkpoints: which bucket each belongs to, and the files that they became.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use inlet_core::{ChangeBatch, Error, Result, RowKind, Task};

use super::Spill;
use super::dynamic_index::DynamicIndex;
use super::fit::fit;
use super::pending::Append;
use super::spill::{BucketRows, BufferedBatch};
use crate::format::binary_row::StoredRow;
use crate::format::hash::hash_row;
use crate::format::manifest::{BucketId, DataFile};
use crate::layout::Layout;
use crate::options::DYNAMIC_BUCKETS;
use crate::table::OpenTable;

/// Sorting needs about this much beside each row.
const BYTES_TO_SORT_A_ROW: usize = 40;

pub struct TableWriter {
    layout: Arc<Layout>,
    table: Arc<OpenTable>,
    partitions: Vec<Partition>,
    /// From a partition's binary row to its place in `partitions`.
    partition_places: HashMap<Vec<u8>, usize>,
    batches: Vec<BufferedBatch>,
    buffered_bytes: usize,
    spilling: Vec<Task<Spill>>,
    spilled: Spill,
    has_uncommitted_rows: bool,
    /// `Committed::reloads` when `partitions` was last known to be right.
    reloads_seen: u64,
}

struct Partition {
    values: StoredRow,
    index: Option<DynamicIndex>,
    buckets: Vec<Bucket>,
    last_spill: Instant,
}

#[derive(Default, Clone)]
struct Bucket {
    rows: Vec<(u32, u32)>,
    next_sequence: i64,
}

impl TableWriter {
    pub fn new(layout: Arc<Layout>, table: Arc<OpenTable>) -> Self {
        Self {
            layout,
            table,
            partitions: Vec::new(),
            partition_places: HashMap::default(),
            batches: Vec::new(),
            buffered_bytes: 0,
            spilling: Vec::new(),
            spilled: Spill::default(),
            has_uncommitted_rows: false,
            reloads_seen: 0,
        }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// For another schema with the same keys. The rows so far are written with the old one.
    pub fn switch_to(&mut self, layout: Arc<Layout>) -> Result<()> {
        self.start_spill()?;
        self.layout = layout;
        Ok(())
    }

    /// Call `finish_spills` first.
    pub fn spilled_files(&self) -> &[Arc<DataFile>] {
        &self.spilled.data
    }

    pub fn has_uncommitted_rows(&self) -> bool {
        self.has_uncommitted_rows
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    pub fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        if !self.has_uncommitted_rows {
            self.catch_up_with_other_writers()?;
            self.has_uncommitted_rows = true;
        }
        let layout = self.layout.clone();
        let options = &layout.options;
        let columns = fit(&batch, &layout)?;
        let (mut partition_encoder, mut key_encoder) =
            (layout.partition.encoder(&columns), layout.bucket_key.encoder(&columns));
        let unpartitioned = if layout.partition.columns.is_empty() {
            Some(self.place_of(partition_encoder.encode(0))?)
        } else {
            None
        };

        for (row, &kind) in batch.kinds.iter().enumerate() {
            // Its `+U` follows with the same key, and replaces it.
            if kind == RowKind::UpdateBefore && !options.input_changelog {
                continue;
            }
            let place = match unpartitioned {
                Some(place) => place,
                None => self.place_of(partition_encoder.encode(row))?,
            };
            let partition = &mut self.partitions[place];
            let hash = hash_row(key_encoder.encode(row));
            let number = match &mut partition.index {
                Some(index) => index.assign(hash, options.rows_in_dynamic_bucket)?,
                None => (hash % options.buckets).abs(),
            } as usize;
            if number >= partition.buckets.len() {
                partition.buckets.resize(number + 1, Bucket::default());
            }
            partition.buckets[number].rows.push((self.batches.len() as u32, row as u32));
        }
        self.buffered_bytes += batch.memory_size() + batch.len() * BYTES_TO_SORT_A_ROW;
        self.batches.push(BufferedBatch { columns, kinds: batch.kinds });
        Ok(())
    }

    /// Between checkpoints nothing is pending, so what we remember can be dropped and read again.
    fn catch_up_with_other_writers(&mut self) -> Result<()> {
        let table = self.table.clone();
        let committed = table.refreshed()?;
        if std::mem::replace(&mut self.reloads_seen, committed.reloads) != committed.reloads {
            self.retain_partitions(|Partition { index, values, .. }| {
                index.as_ref().is_none_or(|index| index.is_current(&committed, values))
            });
        }
        Ok(())
    }

    fn place_of(&mut self, partition: &[u8]) -> Result<usize> {
        if let Some(&place) = self.partition_places.get(partition) {
            return Ok(place);
        }
        let values = StoredRow::from_encoded(self.layout.partition.columns.len(), partition);
        let is_dynamic = self.layout.options.buckets == DYNAMIC_BUCKETS;
        let index = is_dynamic
            .then(|| DynamicIndex::load(&self.layout, &self.table.committed(), &values))
            .transpose()?;
        self.partition_places.insert(partition.to_vec(), self.partitions.len());
        self.partitions.push(Partition { values, index, buckets: Vec::new(), last_spill: Instant::now() });
        Ok(self.partitions.len() - 1)
    }

    /// Hands the buffered rows to the worker pool.
    pub fn start_spill(&mut self) -> Result<()> {
        let batches = Arc::new(std::mem::take(&mut self.batches));
        self.buffered_bytes = 0;
        let committed = self.table.committed();
        for partition in &mut self.partitions {
            for (number, bucket) in
                (0..).zip(&mut partition.buckets).filter(|(_, bucket)| !bucket.rows.is_empty())
            {
                let id = BucketId { partition: partition.values.clone(), number };
                let files = committed.files_of(&id);
                let buckets = self.layout.options.buckets;
                if let Some(other) =
                    files.iter().find(|file| buckets != DYNAMIC_BUCKETS && file.total_buckets != buckets)
                {
                    return Err(Error::fatal(format!(
                        "its files were written for {} buckets, and its options say {buckets}",
                        other.total_buckets
                    ))
                    .with_fix("rescale the table with INSERT OVERWRITE in Flink or Spark, and run again"));
                }
                let first_sequence =
                    files.iter().map(|file| file.max_sequence + 1).fold(bucket.next_sequence, i64::max);
                bucket.next_sequence = first_sequence + bucket.rows.len() as i64;
                let rows = std::mem::take(&mut bucket.rows);
                let work = BucketRows {
                    layout: self.layout.clone(),
                    bucket: id,
                    batches: batches.clone(),
                    rows,
                    first_sequence,
                };
                self.spilling.push(Task::spawn(|| work.spill()));
                partition.last_spill = Instant::now();
            }
        }
        Ok(())
    }

    pub fn finish_spills(&mut self) -> Result<()> {
        for task in self.spilling.drain(..) {
            let spill = task.wait()?;
            self.spilled.data.extend(spill.data);
            self.spilled.changelog.extend(spill.changelog);
        }
        Ok(())
    }

    /// What the next commit adds, if anything. Call `start_spill` first.
    pub fn take_append(&mut self) -> Result<Option<Append>> {
        let mut indexes = Vec::new();
        for Partition { values, index, .. } in &mut self.partitions {
            indexes.extend(
                index
                    .as_mut()
                    .map(|index| index.flush(&self.layout, values))
                    .transpose()?
                    .unwrap_or_default(),
            );
        }
        self.finish_spills()?;
        self.has_uncommitted_rows = false;
        let Spill { data, changelog } = std::mem::take(&mut self.spilled);
        if data.is_empty() {
            return Ok(None);
        }
        Ok(Some(Append { base_snapshot: self.table.protect_later_snapshots()?, data, changelog, indexes }))
    }

    /// Call only when everything is committed.
    pub fn forget_partitions_idle_for(&mut self, idle: Duration) {
        self.retain_partitions(|partition| partition.last_spill.elapsed() < idle);
    }

    fn retain_partitions(&mut self, keep: impl Fn(&Partition) -> bool) {
        self.partitions.retain(keep);
        let places = self.partitions.iter().enumerate();
        self.partition_places =
            places.map(|(place, partition)| (partition.values.encoded().to_vec(), place)).collect();
    }
}
