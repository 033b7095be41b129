//! Counters that the pipeline keeps and the command line shows.

use std::sync::atomic::{AtomicI64, AtomicU64};

use parking_lot::Mutex;

/// Counts cover this run alone.
#[derive(Debug, Default)]
pub struct Progress {
    pub tables: AtomicU64,
    pub tables_to_copy: AtomicU64,
    /// The server's estimate, which may be well off.
    pub rows_to_copy: AtomicU64,
    pub rows_copied: AtomicU64,
    /// An update counts once.
    pub changes: AtomicU64,
    /// Dates that became NULL because they don't exist.
    pub zero_dates: AtomicU64,
    /// How far the reader is behind the source.
    pub lag_millis: AtomicI64,
    pub position: Mutex<String>,
    pub checkpoints: AtomicU64,
}
