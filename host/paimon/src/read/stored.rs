//! A table with all that's committed to it, also what other readers see only after its compaction.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Lake, Result, RowKind, StoredTable, Table, TableName};

use super::scan::Scan;
use super::splits::{Split, Visibility, hand_over};
use crate::catalog::Warehouse;
use crate::committed::Committed;
use crate::data::Records;
use crate::data::reader::{Extent, FileReader};
use crate::partition::filter::PartitionFilter;

impl Lake for Warehouse {
    fn open(&self, name: &TableName) -> Result<Option<Box<dyn StoredTable>>> {
        let open = || Ok(Box::new(Scan::open(self, name, &Default::default())?) as _);
        self.has(name)?.then(open).transpose()
    }
}

impl StoredTable for Scan {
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
        let layout = &self.layout;
        let mut committed = Committed::at(&layout.store, self.snapshot.clone())?;
        let postponed = committed.files.extract_if(.., |bucket, _| bucket.number < 0);
        let mut postponed: Vec<_> = postponed.flat_map(|(_, files)| files).collect();
        for split in Split::all(layout, &committed, &PartitionFilter::all(), Visibility::Everything)? {
            split.read(layout, &mut |records| take(self.batch(&records)?).map(|()| true))?;
        }
        // In the order in which they'll be drained.
        postponed.sort_by_key(|file| file.created_at);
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
