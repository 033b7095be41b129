//! Counters that the pipeline keeps and the command line shows.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

/// Counts cover this run alone.
#[derive(Debug, Default)]
pub struct Progress {
    pub tables: AtomicU64,
    pub tables_to_copy: AtomicU64,
    /// The server's estimate, which may be well off; 0 without one.
    pub rows_to_copy: AtomicU64,
    pub rows_copied: AtomicU64,
    /// An update counts once.
    pub changes: AtomicU64,
    /// Dates that became NULL because they don't exist.
    pub zero_dates: AtomicU64,
    /// By the server's number.
    pub readers: Mutex<BTreeMap<u32, ReaderProgress>>,
    pub checkpoints: AtomicU64,
}

#[derive(Debug, Clone)]
pub struct ReaderProgress {
    pub position: String,
    /// How far it's behind its server.
    pub lag_millis: i64,
}
