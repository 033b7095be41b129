//! A table as of one snapshot, kept in memory so that a commit needn't read its manifests again.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_core::Result;
use inlet_store::Store;

use crate::format::hash_index::{IndexFile, read_index_manifest};
use crate::format::manifest::{BucketId, DataFile, Entry, Manifest};
use crate::format::snapshot::{self, Snapshot};

#[derive(Debug, Default)]
pub struct Committed {
    pub snapshot: Option<Snapshot>,
    pub manifests: Vec<Manifest>,
    pub files: BTreeMap<BucketId, Vec<Arc<DataFile>>>,
    pub indexes: BTreeMap<BucketId, IndexFile>,
    /// Grows whenever another writer's commits are found.
    pub reloads: u64,
}

impl Committed {
    pub fn at(table: &Store, snapshot: Option<Snapshot>) -> Result<Self> {
        let mut committed = Self::default();
        let Some(snapshot) = snapshot else { return Ok(committed) };
        committed.manifests = snapshot.manifests(table)?;
        for index in 0..committed.manifests.len() {
            committed.apply(&committed.manifests[index].entries(table)?);
        }
        if let Some(name) = &snapshot.index_manifest {
            committed.indexes = read_index_manifest(table, name)?
                .into_iter()
                .map(|file| (file.bucket.clone(), file))
                .collect();
        }
        Ok(Self { snapshot: Some(snapshot), ..committed })
    }

    /// 0 before the first.
    pub fn snapshot_id(&self) -> i64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.id)
    }

    /// Catches up with other writers.
    pub fn refresh(&mut self, table: &Store) -> Result<()> {
        let id = self.snapshot_id();
        // The next snapshot may be missing because it has expired, but then ours has too.
        if id > 0 && !table.exists(&snapshot::path(id + 1))? && table.exists(&snapshot::path(id))? {
            return Ok(());
        }
        let latest = Snapshot::latest(table)?;
        if latest.as_ref().map_or(0, |snapshot| snapshot.id) != id {
            *self = Self { reloads: self.reloads + 1, ..Self::at(table, latest)? };
        }
        Ok(())
    }

    pub fn apply(&mut self, entries: &[Entry]) {
        for Entry { removes, file } in entries {
            let files = self.files.entry(file.bucket.clone()).or_default();
            if !removes {
                files.push(file.clone());
            } else if let Some(index) = files.iter().position(|live| is_same(live, file)) {
                files.remove(index);
            }
        }
    }

    pub fn files_of(&self, bucket: &BucketId) -> &[Arc<DataFile>] {
        self.files.get(bucket).map_or(&[], Vec::as_slice)
    }

    pub fn all_files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.files.values().flatten()
    }
}

/// One file at one level.
pub fn is_same(a: &DataFile, b: &DataFile) -> bool {
    a.level == b.level && a.name == b.name
}
