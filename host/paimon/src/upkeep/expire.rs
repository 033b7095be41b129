//! Removes old snapshots, and the files that only they use.

use std::collections::HashSet;

use inlet_core::{Context, CrashPoint, Result, now_millis};
use inlet_store::Store;
use serde::Deserialize;

use crate::committed::Committed;
use crate::format::hash_index::read_index_manifest;
use crate::format::manifest::{self, Entry, Manifest};
use crate::format::snapshot::{self, Snapshot};
use crate::layout::Layout;
use crate::table::OpenTable;

/// `false` when no snapshot is due.
///
/// A kill leaves the oldest snapshot partly removed, so each kind of file goes before the files that name it.
pub fn one_pass(table: &OpenTable) -> Result<bool> {
    let layout = table.latest_layout()?;
    let store = &layout.store;
    let Some(earliest) = Snapshot::earliest_id(store)? else { return Ok(false) };
    let end = first_to_keep(table, &layout, earliest)?;
    if end <= earliest {
        return Ok(false);
    }
    // If another engine is expiring too, leave it to that one.
    let Some(kept) = Snapshot::read(store, end)? else { return Ok(false) };
    let expiring = (earliest..end).map(|id| Snapshot::read(store, id)).collect::<Result<Vec<_>>>()?;
    let expiring: Vec<_> = expiring.into_iter().flatten().collect();
    let mut in_use = InUse::default();
    in_use.add(store, kept.clone())?;
    for tag in store.list("tag")?.iter().filter(|name| name.starts_with("tag-")) {
        Snapshot::read_file(store, &format!("tag/{tag}"))?
            .map(|tagged| in_use.add(store, tagged))
            .transpose()?;
    }

    for snapshot in expiring.iter().chain([&kept]).filter(|snapshot| snapshot.id > earliest) {
        let removed = remaining_entries(store, &snapshot.delta_manifest_list)?
            .into_iter()
            .filter(|entry| entry.removes);
        delete_data(&layout, removed.filter(|entry| !in_use.0.contains(&entry.file.name)))?;
    }
    for snapshot in &expiring {
        delete_snapshot(&layout, snapshot, &in_use)?;
    }
    snapshot::write_hint(store, snapshot::EARLIEST_HINT, end)?;
    Ok(true)
}

fn first_to_keep(table: &OpenTable, layout: &Layout, earliest: i64) -> Result<i64> {
    let (store, options) = (&layout.store, &layout.options);
    let latest = table.committed().snapshot_id();
    let mut limit =
        (latest - options.min_snapshots + 1).min(earliest + options.expire_limit).min(table.expiry_limit());
    if limit > earliest {
        limit = consumer_positions(store)?.into_iter().fold(limit, i64::min);
    }
    let cutoff = now_millis().saturating_sub(options.snapshot_age.as_millis().try_into().unwrap_or(i64::MAX));
    for id in earliest.max(latest - options.max_snapshots + 1)..limit {
        // A snapshot's age counts from when the next replaced it: a reader may have started just before.
        if Snapshot::read(store, id + 1)?.is_some_and(|next| next.time_millis > cutoff) {
            return Ok(id);
        }
    }
    Ok(limit)
}

fn consumer_positions(store: &Store) -> Result<Vec<i64>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Consumer {
        next_snapshot: i64,
    }
    let mut positions = Vec::new();
    for name in store.list("consumer")?.iter().filter(|name| name.starts_with("consumer-")) {
        let path = format!("consumer/{name}");
        match store.read_if_exists(&path)? {
            // Java rewrites the file in place, so it may be empty just now: keep everything this time.
            Some(bytes) if bytes.is_empty() => positions.push(0),
            Some(bytes) => positions.push(
                serde_json::from_slice::<Consumer>(&bytes).context(|| store.describe(&path))?.next_snapshot,
            ),
            None => {}
        }
    }
    Ok(positions)
}

/// The names of the files, of every kind, that a kept snapshot or a tag needs.
#[derive(Default)]
struct InUse(HashSet<String>);

impl InUse {
    fn add(&mut self, store: &Store, snapshot: Snapshot) -> Result<()> {
        self.0.extend([snapshot.base_manifest_list.clone(), snapshot.delta_manifest_list.clone()]);
        self.0.extend(snapshot.index_manifest.iter().chain(&snapshot.statistics).cloned());
        let committed = Committed::at(store, Some(snapshot))?;
        self.0.extend(committed.manifests.iter().map(|manifest| manifest.name.clone()));
        self.0.extend(committed.all_files().map(|file| file.name.clone()));
        self.0.extend(committed.indexes.into_values().map(|index| index.name));
        Ok(())
    }
}

fn delete_snapshot(layout: &Layout, snapshot: &Snapshot, in_use: &InUse) -> Result<()> {
    let store = &layout.store;
    let is_unused = |name: &&String| !in_use.0.contains(*name);
    if let Some(list) = &snapshot.changelog_manifest_list {
        delete_data(layout, remaining_entries(store, list)?.into_iter())?;
    }
    let lists = [&snapshot.base_manifest_list, &snapshot.delta_manifest_list]
        .into_iter()
        .chain(&snapshot.changelog_manifest_list);
    for list in lists.filter(is_unused) {
        let manifests = remaining(store, list, || Manifest::read_list(store, list))?;
        let names = manifests.iter().map(|manifest| &manifest.name).filter(is_unused);
        names.chain([list]).try_for_each(|name| store.delete(&manifest::path(name)))?;
    }
    CrashPoint::DURING_EXPIRY.pass();
    if let Some(name) = snapshot.index_manifest.as_ref().filter(is_unused) {
        let indexes = remaining(store, name, || read_index_manifest(store, name))?;
        indexes
            .iter()
            .filter(|index| is_unused(&&index.name))
            .try_for_each(|index| store.delete(&index.path()))?;
        store.delete(&manifest::path(name))?;
    }
    if let Some(name) = snapshot.statistics.as_ref().filter(is_unused) {
        store.delete(&format!("statistics/{name}"))?;
    }
    store.delete(&snapshot::path(snapshot.id))
}

fn delete_data(layout: &Layout, entries: impl Iterator<Item = Entry>) -> Result<()> {
    for Entry { file, .. } in entries {
        file.extra_files
            .iter()
            .chain([&file.name])
            .try_for_each(|name| layout.store.delete(&layout.file_path(&file.bucket, name)?))?;
    }
    Ok(())
}

fn remaining_entries(store: &Store, list: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for manifest in remaining(store, list, || Manifest::read_list(store, list))? {
        entries.extend(remaining(store, &manifest.name, || manifest.entries(store))?);
    }
    Ok(entries)
}

/// The rows of a file in the manifest folder; none if an earlier or a concurrent expiry has removed it.
fn remaining<T>(store: &Store, name: &str, read: impl FnOnce() -> Result<Vec<T>>) -> Result<Vec<T>> {
    read().or_else(|error| if store.exists(&manifest::path(name))? { Err(error) } else { Ok(Vec::new()) })
}
