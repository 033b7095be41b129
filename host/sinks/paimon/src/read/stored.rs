//! A table with all that's committed to it, also what other readers see only after its compaction.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_connector::{Lake, StoredTable};
use inlet_core::{ChangeBatch, Result, RowKind, Table, TableName};
use twox_hash::XxHash3_128;

use super::scan::Scan;
use super::splits::{Split, Visibility, hand_over};
use crate::catalog::Warehouse;
use crate::committed::Committed;
use crate::data::Records;
use crate::data::reader::{Extent, FileReader};
use crate::format::manifest::DataFile;
use crate::layout::Layout;
use crate::partition::filter::PartitionFilter;

impl Lake for Warehouse {
    fn open(&self, name: &TableName) -> Result<Option<Box<dyn StoredTable>>> {
        let open = || Ok(Box::new(Scan::open(self, name, &Default::default())?) as _);
        self.has(name)?.then(open).transpose()
    }
}

impl Scan {
    /// The splits of its buckets, and its postponed files in the order in which they'll be drained.
    fn all_parts(&self) -> Result<(Vec<Split>, Vec<Arc<DataFile>>)> {
        let mut committed = Committed::at(&self.layout.store, self.snapshot.clone())?;
        let postponed = committed.files.extract_if(.., |bucket, _| bucket.number < 0);
        let mut postponed: Vec<_> = postponed.flat_map(|(_, files)| files).collect();
        postponed.sort_by_key(|file| file.created_at);
        Ok((
            Split::all(&self.layout, &committed, &PartitionFilter::all(), Visibility::Everything)?,
            postponed,
        ))
    }

    pub(crate) fn has_rows(&self) -> Result<bool> {
        let (splits, postponed) = self.all_parts()?;
        if !postponed.is_empty() {
            return Ok(self.count_rows()? > 0);
        }
        splits.iter().try_fold(false, |has, split| {
            Ok(has
                || split.known_rows().is_some_and(|rows| rows > 0)
                || !split.read(&self.layout, &mut |_| Ok(false))?)
        })
    }

    /// The table with its key columns alone, if those decide which rows it has.
    fn key_layout(&self) -> Option<Layout> {
        let mut schema = self.layout.schema.clone();
        let is_key =
            |name: &String| schema.primary_keys.contains(name) || schema.partition_keys.contains(name);
        schema.fields = schema.fields.iter().filter(|field| is_key(&field.name)).cloned().collect();
        Layout::new(self.layout.store.clone(), schema)
            .ok()
            .filter(|_| self.layout.has_key() && self.layout.newest_wins())
    }
}

impl StoredTable for Scan {
    fn count_rows(&self) -> Result<u64> {
        let ((splits, postponed), narrow) = (self.all_parts()?, self.key_layout());
        let layout = narrow.as_ref().unwrap_or(&self.layout);
        let fingerprints = |records: &Records| {
            let (mut keys, mut partitions) =
                (layout.primary_key.encoder(&records.columns), layout.partition.encoder(&records.columns));
            let seed = |partition: &[u8]| XxHash3_128::oneshot(partition) as u64;
            Vec::from_iter(
                (0..records.len()).map(|row| {
                    XxHash3_128::oneshot_with_seed(seed(partitions.encode(row)), keys.encode(row))
                }),
            )
        };
        // For each key that has a postponed change, whether that leaves it a row.
        let mut changed = HashMap::new();
        for file in postponed {
            let mut reader = FileReader::open(layout, &file, Extent::default())?;
            while let Some(records) = reader.next()? {
                changed.extend(
                    fingerprints(&records)
                        .into_iter()
                        .enumerate()
                        .map(|(row, key)| (key, !records.is_retraction(row))),
                );
            }
        }
        let mut count = changed.values().filter(|has_row| **has_row).count() as u64;
        for split in splits {
            if let Some(rows) = split.known_rows().filter(|_| changed.is_empty()) {
                count += rows as u64;
                continue;
            }
            split.read(layout, &mut |records| {
                let replaced = if changed.is_empty() {
                    0
                } else {
                    fingerprints(&records).iter().filter(|key| changed.contains_key(key)).count()
                };
                count += (records.len() - replaced) as u64;
                Ok(true)
            })?;
        }
        Ok(count)
    }
    fn table(&self) -> &Arc<Table> {
        Scan::table(self)
    }

    fn why_unlike_sources(&self) -> Option<&'static str> {
        let expires = self.layout.schema.options.contains_key("partition.expiration-time");
        self.layout.options.merging.why_rows_count().or(expires.then_some("its partitions expire"))
    }

    fn ignores_deletes(&self) -> bool {
        self.layout.options.merging.ignores_deletes
    }

    fn each_batch(&self, take: &mut dyn FnMut(ChangeBatch) -> Result<()>) -> Result<()> {
        self.check_readable()?;
        let (layout, (splits, postponed)) = (&self.layout, self.all_parts()?);
        for split in splits {
            split.read(layout, &mut |records| take(self.batch(&records)?).map(|()| true))?;
        }

        for file in postponed {
            let mut reader = FileReader::open(layout, &file, Extent::default())?;
            let mut take = |records: Records| {
                let kind =
                    |row| if records.is_retraction(row) { RowKind::Delete } else { RowKind::UpdateAfter };
                let kinds = (0..records.len()).map(kind).collect();
                take(ChangeBatch { kinds, ..self.batch(&records)? }).map(|()| true)
            };
            hand_over(|| reader.next(), &mut take)?;
        }
        Ok(())
    }
}
