//! The pieces of a table that can be read apart from each other.

use std::sync::Arc;

use inlet_core::Result;

use crate::committed::Committed;
use crate::data::Records;
use crate::data::merge::Merge;
use crate::data::reader::{Extent, FileReader};
use crate::data::sections::{Section, sections};
use crate::format::deletion_vectors::DeletionFile;
use crate::format::manifest::BucketId;
use crate::layout::{Buckets, Layout};
use crate::partition::filter::PartitionFilter;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    AsOtherReaders,
    /// Also the level that waits for its lookups.
    Everything,
}

pub struct Split {
    pub bucket: BucketId,
    /// Without a key, one run in the order of its rows.
    section: Section,
    deletions: Vec<Arc<DeletionFile>>,
}

impl Split {
    /// Bucket by bucket, and by key within each.
    pub fn all(
        layout: &Layout,
        committed: &Committed,
        partitions: &PartitionFilter,
        visibility: Visibility,
    ) -> Result<Vec<Self>> {
        let mut splits = Vec::new();
        for (bucket, files) in
            committed.files.iter().filter(|(bucket, _)| partitions.passes(layout, &bucket.partition))
        {
            let mut files = files.clone();
            files.retain(|file| visibility == Visibility::Everything || !layout.hides(file));
            files.sort_by_key(|file| file.min_sequence);
            let parts = match layout.buckets {
                _ if layout.has_key() => sections(layout, &files)?,
                Buckets::Single => files.into_iter().map(|file| vec![vec![file]]).collect(),
                _ => vec![vec![files]],
            };
            splits.extend(parts.into_iter().map(|section: Section| {
                let mut deletions = committed.indexes.deletions_of(bucket).to_vec();
                deletions.retain(|each| section.iter().flatten().any(|file| each.covers(file)));
                Self { bucket: bucket.clone(), section, deletions }
            }));
        }
        Ok(splits)
    }

    /// Before merging.
    pub fn records(&self) -> i64 {
        self.section.iter().flatten().map(|file| file.rows).sum()
    }

    /// How many rows it has, where the manifests tell.
    pub fn known_rows(&self) -> Option<i64> {
        let [run] = &self.section[..] else { return None };
        run.iter()
            .map(|file| Some(file.rows - file.retractions?))
            .sum::<Option<i64>>()
            .filter(|_| self.deletions.is_empty())
    }

    /// Hands over its rows for as long as `take` asks for more, and gives that last answer.
    pub fn read(&self, layout: &Layout, take: &mut dyn FnMut(Records) -> Result<bool>) -> Result<bool> {
        let masks = DeletionFile::read_all(&layout.store, &self.deletions)?;
        if layout.has_key() {
            let mut merge = Merge::new(layout, self.section.clone(), &masks)?;
            return hand_over(|| merge.next()?.map(Records::without_retractions).transpose(), take);
        }
        for file in self.section.iter().flatten() {
            let mut reader = FileReader::open(layout, file, Extent::without(&masks, file))?;
            if !hand_over(|| reader.next(), take)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub fn hand_over(
    mut next: impl FnMut() -> Result<Option<Records>>,
    take: &mut dyn FnMut(Records) -> Result<bool>,
) -> Result<bool> {
    while let Some(records) = next()? {
        if records.len() > 0 && !take(records)? {
            return Ok(false);
        }
    }
    Ok(true)
}
