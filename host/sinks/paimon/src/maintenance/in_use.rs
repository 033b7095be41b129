//! The files that snapshots and tags need, and removing those that they don't.

use std::collections::HashSet;

use inlet_core::{CrashPoint, Result};
use inlet_store::Store;

use crate::committed::Committed;
use crate::format::index::{self, Indexes};
use crate::format::manifest::{self, DataFile, Entry, Manifest};
use crate::format::snapshot::Snapshot;
use crate::layout::Layout;

/// Names of files of every kind.
#[derive(Default)]
pub struct InUse(pub HashSet<String>);

impl InUse {
    pub fn add(&mut self, store: &Store, snapshot: &Snapshot) -> Result<()> {
        self.0.extend([snapshot.base_manifest_list.clone(), snapshot.delta_manifest_list.clone()]);
        self.0.extend(snapshot.index_manifest.iter().chain(&snapshot.statistics).cloned());
        let committed = Committed::at(store, Some(snapshot.clone()))?;
        self.0.extend(committed.manifests.iter().flat_map(Manifest::names).cloned());
        self.0.extend(committed.all_files().flat_map(|file| file.names()).cloned());
        self.0.extend(committed.indexes.names().cloned());
        Ok(())
    }

    pub fn delete_unused_data<'a>(
        &self,
        layout: &Layout,
        files: impl Iterator<Item = &'a DataFile>,
    ) -> Result<()> {
        let unused = files.filter(|file| !self.0.contains(&file.name));
        let paths = unused.flat_map(|file| file.names().map(|name| layout.file_path(&file.bucket, name)));
        layout.store.delete_all(&paths.collect::<Result<Vec<_>>>()?)
    }

    /// Each kind of file goes before the files that name it, so that the next pass can finish after a kill.
    pub fn delete_unused_metadata(&self, store: &Store, snapshot: &Snapshot) -> Result<()> {
        let is_unused = |name: &&String| !self.0.contains(*name);
        for list in snapshot.manifest_lists().filter(is_unused) {
            let manifests = remaining_manifests(store, list)?;
            let names = manifests.iter().flat_map(Manifest::names).filter(is_unused);
            names.chain([list]).try_for_each(|name| store.delete(&manifest::path(name)))?;
        }
        CrashPoint::DURING_EXPIRY.pass();
        if let Some(name) = snapshot.index_manifest.as_ref().filter(is_unused) {
            let indexes = remaining_indexes(store, name)?;
            indexes.names().filter(is_unused).try_for_each(|name| store.delete(&index::path(name)))?;
            store.delete(&manifest::path(name))?;
        }
        snapshot
            .statistics
            .iter()
            .filter(is_unused)
            .try_for_each(|name| store.delete(&format!("statistics/{name}")))
    }
}

/// Whether a manifest, or a list of them, is gone.
pub fn lacks_metadata(store: &Store, snapshot: &Snapshot) -> Result<bool> {
    let mut names: Vec<_> = snapshot.manifest_lists().chain(&snapshot.index_manifest).cloned().collect();
    for list in snapshot.manifest_lists() {
        names.extend(remaining_manifests(store, list)?.into_iter().map(|manifest| manifest.name));
    }
    names.iter().try_fold(false, |lacks, name| Ok(lacks || !store.exists(&manifest::path(name))?))
}

pub fn remaining_manifests(store: &Store, list: &str) -> Result<Vec<Manifest>> {
    remaining(store, list, || Manifest::read_list(store, list, None))
}

pub fn remaining_indexes(store: &Store, name: &str) -> Result<Indexes> {
    remaining(store, name, || Indexes::read(store, name, None))
}

pub fn remaining_entries<'a>(
    store: &Store,
    manifests: impl IntoIterator<Item = &'a Manifest>,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for manifest in manifests {
        entries.extend(remaining(store, &manifest.name, || manifest.entries(store))?);
    }
    Ok(entries)
}

/// What a file in the manifest folder holds; nothing if an earlier or a concurrent expiry has removed it.
fn remaining<T: Default>(store: &Store, name: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    read().or_else(|error| if store.exists(&manifest::path(name))? { Err(error) } else { Ok(T::default()) })
}
