//! The memory that all tables' maintenance and indexes share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use inlet_core::{Gauge, MemoryBudget, MemoryPool, Reservation};

use crate::write::pages::Scratch;

/// A compaction holds a row group, and a page and a batch of each run.
const BYTES_FOR_A_MERGE: usize = 48 << 20;
/// A merge of more than this counts as a large one, and a smaller one as at least half of that: its files
/// may be very well compressed.
const LARGE_INPUT_BYTES: usize = 2 << 20;

pub struct Quota {
    /// In bytes of input.
    merging: Arc<MemoryPool>,
    /// For each large merge.
    pub merge_bytes: usize,
    free_for_keys: AtomicUsize,
    pub new_keys: Arc<Gauge>,
    pub file_lists: Arc<Gauge>,
    pub scratch: Scratch,
}

impl Quota {
    pub fn new(budget: MemoryBudget) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let large_merges = (budget.maintenance() / BYTES_FOR_A_MERGE).clamp(1, cores);
        Arc::new(Self {
            merging: MemoryPool::new(large_merges * LARGE_INPUT_BYTES),
            merge_bytes: budget.maintenance() / large_merges,
            free_for_keys: budget.key_caches().into(),
            new_keys: Gauge::new(budget.new_keys()),
            file_lists: Gauge::new(budget.file_lists()),
            scratch: Scratch::default(),
        })
    }

    /// Waits for room to merge files of this size.
    pub fn reserve_merge(&self, input_bytes: usize) -> Reservation {
        self.merging.reserve(input_bytes.clamp(LARGE_INPUT_BYTES / 2, LARGE_INPUT_BYTES))
    }

    pub fn room_for_keys(&self) -> usize {
        self.free_for_keys.load(Ordering::Relaxed)
    }

    pub fn take_for_keys(&self, bytes: usize) -> bool {
        self.free_for_keys
            .try_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(bytes))
            .is_ok()
    }

    pub fn give_back_keys(&self, bytes: usize) {
        self.free_for_keys.fetch_add(bytes, Ordering::Relaxed);
    }
}
