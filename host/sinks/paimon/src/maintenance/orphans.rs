//! Files that no snapshot, tag or branch names: a kill or a lost race leaves them.

use std::collections::HashSet;

use inlet_core::Result;
use inlet_store::Store;

use super::in_use::{InUse, remaining_entries, remaining_indexes, remaining_manifests};
use crate::catalog::RESNAPSHOT_COPIES;
use crate::format::snapshot::Snapshot;

/// The folders whose files are all known by name.
const NAMED: [&str; 3] = ["manifest", "index", "statistics"];
const SNAPSHOT_FOLDERS: [(&str, &str); 3] =
    [("snapshot", "snapshot-"), ("changelog", "changelog-"), ("tag", "tag-")];

pub struct Orphan {
    /// Within the table's folder.
    pub path: String,
    pub size: u64,
}

/// Only files from before `cutoff`: a newer one may be waiting for its commit.
pub fn find(store: &Store, cutoff: i64) -> Result<Vec<Orphan>> {
    let mut orphans = Vec::new();
    list_candidates(store, "", cutoff, &mut orphans)?;
    let used = names_in_use(store)?;
    orphans.retain(|orphan| !used.0.contains(orphan.path.rsplit('/').next().unwrap_or_default()));
    orphans.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(orphans)
}

/// `folder` is empty, or ends with a slash.
fn list_candidates(store: &Store, folder: &str, cutoff: i64, found: &mut Vec<Orphan>) -> Result<()> {
    let name = folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let holds_named_files =
        NAMED.contains(&folder.trim_end_matches('/')) || name.starts_with("bucket-") && !name.contains('=');
    for entry in store.entries(folder)?.into_iter().filter(|entry| entry.name != RESNAPSHOT_COPIES) {
        let path = format!("{folder}{}", entry.name);
        if entry.is_folder {
            list_candidates(store, &format!("{path}/"), cutoff, found)?;
        } else if entry.modified < cutoff && (holds_named_files || entry.name.starts_with(".tmp-")) {
            found.push(Orphan { path, size: entry.size });
        }
    }
    Ok(())
}

fn names_in_use(store: &Store) -> Result<InUse> {
    let (mut used, mut seen) = (InUse::default(), HashSet::new());
    // It must be whole: with a manifest missing, its data files would look unused.
    Snapshot::latest(store)?.map(|latest| InUse::default().add(store, &latest)).transpose()?;
    // A snapshot that expires meanwhile has passed its files on to one that we've yet to see.
    let mut has_missed = true;
    while std::mem::take(&mut has_missed) {
        let branches = store.list("branch")?.into_iter().map(|name| format!("branch/{name}/"));
        for root in branches.chain([String::new()]) {
            for (folder, prefix) in SNAPSHOT_FOLDERS {
                let files =
                    store.entries(&format!("{root}{folder}"))?.into_iter().filter(|entry| !entry.is_folder);
                let names = files.map(|entry| entry.name).filter(|name| name.starts_with(prefix));
                for path in names
                    .map(|name| format!("{root}{folder}/{name}"))
                    .filter(|path| seen.insert(path.clone()))
                {
                    Snapshot::read_file(store, &path)?
                        .map(|snapshot| add_all_named(store, &snapshot, &mut used))
                        .transpose()?;
                    has_missed |= !store.exists(&path)?;
                }
            }
        }
    }
    Ok(used)
}

fn add_all_named(store: &Store, snapshot: &Snapshot, InUse(used): &mut InUse) -> Result<()> {
    used.extend(snapshot.statistics.clone());
    for list in snapshot.manifest_lists() {
        used.insert(list.clone());
        let mut manifests = remaining_manifests(store, list)?;
        manifests.retain(|manifest| manifest.names().filter(|name| used.insert((*name).clone())).count() > 0);
        used.extend(
            remaining_entries(store, &manifests)?.iter().flat_map(|entry| entry.file.names()).cloned(),
        );
    }
    if let Some(name) = snapshot.index_manifest.as_ref().filter(|name| used.insert((*name).clone())) {
        used.extend(remaining_indexes(store, name)?.names().cloned());
    }
    Ok(())
}
