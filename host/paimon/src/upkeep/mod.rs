//! Compaction and expiry. They derive from committed files alone, so no checkpoint waits for or records them.

mod compact;
mod expire;
mod pick;

use std::sync::atomic::{AtomicBool, Ordering};

use inlet_core::Result;

use crate::commit::Author;
use crate::table::OpenTable;

/// Compacts until no bucket needs it, then expires snapshots. `cancelled` ends it early, with nothing half done.
pub fn run(table: &OpenTable, author: &Author, cancelled: &AtomicBool) -> Result<()> {
    if table.latest_layout()?.options.write_only {
        return Ok(());
    }
    let is_cancelled = || cancelled.load(Ordering::Relaxed);
    loop {
        let compacted = compact::one_round(table, author, &is_cancelled)?;
        while !is_cancelled() && expire::one_pass(table)? {}
        if !compacted || is_cancelled() {
            return Ok(());
        }
    }
}

/// Whether a bucket has so many sorted runs that writing should wait for compaction.
pub fn is_far_behind(table: &OpenTable) -> Result<bool> {
    let limit = table.latest_layout()?.options.stop_trigger;
    Ok(table.committed().files.values().any(|files| pick::count_runs(files) > limit))
}
