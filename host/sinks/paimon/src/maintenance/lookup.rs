//! Finds new keys in older files, by walking both in key order. It reads only key columns, and writes no file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, UInt32Array};
use arrow::compute::{concat, take};
use inlet_core::Result;
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use super::compact::CompactionContext;
use crate::committed::Committed;
use crate::data::keys::Keys;
use crate::data::reader::{Extent, FileReader};
use crate::format::deletion_vectors::RowSets;
use crate::format::manifest::DataFile;
use crate::layout::Layout;
use crate::quota::Quota;

/// For each older file that has some of the fresh files' keys, their unmasked rows. They come by level.
pub fn find_older_records(
    context: &CompactionContext<'_>,
    fresh: &[&Arc<DataFile>],
    older: &[Arc<DataFile>],
    masks: &RowSets,
) -> Result<Vec<(Arc<DataFile>, RoaringBitmap)>> {
    let (layout, types) = (context.layout, &context.layout.key.types);
    let mut candidates = Vec::new();
    for file in older {
        let (min, max) = (file.min_key.values(types)?, file.max_key.values(types)?);
        for new in fresh {
            if new.min_key.values(types)? <= max && min <= new.max_key.values(types)? {
                candidates.push(file);
                break;
            }
        }
    }
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    candidates.sort_by_key(|file| file.level);
    let (wanted, mut found) = (sorted_keys(layout, fresh)?, Vec::new());
    for file in candidates.into_iter().take_while(|_| !(context.is_cancelled)()) {
        let (mut rows, mut first) = (RoaringBitmap::new(), 0);
        context.table.key_cache.each_batch(layout, file, |keys| {
            keys.each_shared_with(&wanted, |row| _ = rows.insert((first + row) as u32));
            first += keys.len();
        })?;
        masks.get(&file.name).inspect(|&mask| rows -= mask);
        found.extend((!rows.is_empty()).then(|| (file.clone(), rows)));
    }
    Ok(found)
}

fn open_keys(layout: &Layout, file: &DataFile) -> Result<FileReader> {
    FileReader::open(layout, file, Extent { columns: Some(&layout.key.columns), ..Extent::default() })
}

fn sorted_keys(layout: &Layout, files: &[&Arc<DataFile>]) -> Result<Keys> {
    let mut batches = Vec::new();
    for file in files {
        let mut reader = open_keys(layout, file)?;
        while let Some(records) = reader.next()? {
            batches.push(records.columns);
        }
    }
    let column = |index: usize| {
        concat(&batches.iter().map(|batch| batch[index].as_ref()).collect::<Vec<&dyn Array>>())
    };
    let columns = (0..layout.key.columns.len()).map(column).collect::<Result<Vec<_>, _>>()?;
    let keys = Keys::new(&columns)?;
    if files.len() == 1 {
        return Ok(keys);
    }
    let order = UInt32Array::from(keys.sorted());
    Keys::new(&columns.iter().map(|column| take(column, &order, None)).collect::<Result<Vec<_>, _>>()?)
}

/// One table's decoded keys, by file. A file that doesn't fit is read each time: evicting another would only make
/// the next round read that one.
pub struct KeyCache {
    files: Mutex<HashMap<String, Cached>>,
    quota: Arc<Quota>,
}

struct Cached {
    batches: Arc<Vec<Keys>>,
    bytes: usize,
    used: Instant,
}

impl KeyCache {
    pub fn new(quota: Arc<Quota>) -> Self {
        Self { files: Mutex::default(), quota }
    }

    fn each_batch(&self, layout: &Layout, file: &DataFile, mut visit: impl FnMut(&Keys)) -> Result<()> {
        let cached = self.files.lock().get_mut(&file.name).map(|cached| {
            cached.used = Instant::now();
            cached.batches.clone()
        });
        if let Some(batches) = cached {
            batches.iter().for_each(visit);
            return Ok(());
        }
        let room = |files: &HashMap<String, Cached>| {
            layout
                .options
                .compaction
                .cache_bytes
                .saturating_sub(files.values().map(|cached| cached.bytes).sum())
        };
        let limit = room(&self.files.lock()).min(self.quota.room_for_keys());
        let (mut reader, mut kept, mut bytes) = (open_keys(layout, file)?, Some(Vec::new()), 0);
        while let Some(records) = reader.next()? {
            let keys = Keys::new(&records.columns)?;
            visit(&keys);
            bytes += keys.memory_size();
            kept = kept.filter(|_| bytes <= limit);
            kept.iter_mut().zip([keys]).for_each(|(kept, keys)| kept.push(keys));
        }
        let mut files = self.files.lock();
        if let Some(batches) = kept.filter(|_| bytes <= room(&files) && self.quota.take_for_keys(bytes)) {
            files.insert(
                file.name.clone(),
                Cached { batches: Arc::new(batches), bytes, used: Instant::now() },
            );
        }
        Ok(())
    }

    pub fn clear(&self) {
        self.files.lock().drain().for_each(|(_, cached)| self.quota.give_back_keys(cached.bytes));
    }

    /// Forgets the files that are gone, or have been idle too long.
    pub fn trim(&self, layout: &Layout, committed: &Committed) {
        let mut files = self.files.lock();
        if !files.is_empty() {
            let live: HashSet<_> = committed.all_files().map(|file| &file.name).collect();
            let is_stale = |name: &String, cached: &mut Cached| {
                !live.contains(name) || cached.used.elapsed() > layout.options.compaction.cache_retention
            };
            files.extract_if(is_stale).for_each(|(_, cached)| self.quota.give_back_keys(cached.bytes));
        }
    }
}

impl Drop for KeyCache {
    fn drop(&mut self) {
        self.clear();
    }
}
