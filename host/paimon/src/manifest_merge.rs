//! Keeps a snapshot's list of manifests short.

use std::collections::HashMap;

use inlet_core::Result;

use crate::committed::Committed;
use crate::format::manifest::{ENTRIES_IN_A_MANIFEST, Entry, Manifest};
use crate::layout::Layout;

/// Fewer are cheaper to write again from memory than the others are to read.
const MIN_ENTRIES_TO_KEEP: usize = 256;

pub struct Merged {
    /// So many of the oldest manifests stay.
    pub kept: usize,
    /// These replace the others.
    pub entries: Vec<Entry>,
}

pub fn due(layout: &Layout, committed: &Committed) -> Option<Merged> {
    let kept = first_to_merge(layout, committed)?;
    // Another writer may have expired them by now.
    match (kept > 0).then(|| merged_entries(layout, committed, kept)) {
        Some(Ok(entries)) => Some(Merged { kept, entries }),
        _ => Some(Merged { kept: 0, entries: committed.all_files().cloned().map(Entry::add).collect() }),
    }
}

/// The first of the manifests that are due to be merged. The older ones stay while they're much larger than all after
/// them, so that the cost goes with what has changed.
fn first_to_merge(layout: &Layout, committed: &Committed) -> Option<usize> {
    let (manifests, limit) = (&committed.manifests, layout.options.manifest_merge_count);
    let full = manifests.iter().take_while(|manifest| manifest.count() >= ENTRIES_IN_A_MANIFEST).count();
    if manifests.len() < limit + full {
        return None;
    }
    let count = |manifests: &[Manifest]| manifests.iter().map(Manifest::count).sum::<usize>();
    let outweighs_the_rest = |(kept, rest): (usize, usize)| kept >= MIN_ENTRIES_TO_KEEP.max(4 * rest);
    if full > 0 && !outweighs_the_rest((count(&manifests[..full]), count(&manifests[full..]))) {
        return Some(0);
    }
    let stays =
        |&index: &usize| outweighs_the_rest((manifests[index].count(), count(&manifests[index + 1..])));
    Some(full + (full..full + limit / 2).take_while(stays).count())
}

/// What the manifests from `first` on come to.
fn merged_entries(layout: &Layout, committed: &Committed, first: usize) -> Result<Vec<Entry>> {
    let (mut entries, mut additions) = (Vec::new(), HashMap::new());
    let _at_hand = Manifest::read_ahead(&layout.store, &committed.manifests[first..]);
    for manifest in &committed.manifests[first..] {
        for entry in manifest.entries(&layout.store)? {
            let file = (entry.file.name.clone(), entry.file.level);
            match additions.remove(&file) {
                Some(addition) if entry.removes => entries[addition] = None,
                _ => {
                    additions.extend((!entry.removes).then_some((file, entries.len())));
                    entries.push(Some(entry));
                }
            }
        }
    }
    Ok(entries.into_iter().flatten().collect())
}
