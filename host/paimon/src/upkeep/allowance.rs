//! The memory that all tables' upkeep shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use inlet_core::{Context, MemoryBudget, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// A compaction holds a row group, and a page and a batch of each run.
const BYTES_FOR_A_THREAD: usize = 48 << 20;

pub struct Allowance {
    threads: usize,
    /// For each thread, the postponed rows that it sorts at once.
    pub drain_bytes: usize,
    free_for_keys: AtomicUsize,
}

impl Allowance {
    pub fn new(budget: MemoryBudget) -> Arc<Self> {
        let threads = (budget.upkeep() / BYTES_FOR_A_THREAD).clamp(1, rayon::current_num_threads());
        let drain_bytes = budget.upkeep() / threads / 2;
        Arc::new(Self { threads, drain_bytes, free_for_keys: budget.key_caches().into() })
    }

    pub fn start_threads(&self) -> Result<ThreadPool> {
        let builder = ThreadPoolBuilder::new().num_threads(self.threads).thread_name(|_| "upkeep".into());
        builder.build().context(|| "can't start threads")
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
