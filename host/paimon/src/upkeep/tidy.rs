//! All the upkeep that one table is due.

use std::sync::atomic::{AtomicBool, Ordering};

use inlet_core::{Result, now_millis};

use super::compact::{Goal, Round, one_round};
use super::{expire, partitions, tags};
use crate::commit::Author;
use crate::partition::filter::PartitionFilter;
use crate::table::OpenTable;

/// Another process may make a tag that expires.
const TAG_CHECK_MILLIS: i64 = 3_600_000;

/// When each duty that goes by the clock is next due, in milliseconds since 1970.
#[derive(Debug, Default, Clone, Copy)]
pub struct Timers {
    tags: i64,
    partitions: i64,
    /// Otherwise tags are looked at only after a commit.
    awaits_tag: bool,
}

/// Without a goal, it does only what goes by the clock. Gives when that's next due, if ever.
pub fn tidy(
    table: &OpenTable,
    author: &Author,
    mut goal: Option<Goal>,
    only: &PartitionFilter,
    cancelled: &AtomicBool,
) -> Result<Option<i64>> {
    let is_cancelled = || cancelled.load(Ordering::Relaxed);
    let mut next_due = None;
    while !is_cancelled() {
        let round = goal.map(|goal| one_round(table, author, goal, only, &is_cancelled)).transpose()?;
        // A writer that's always ahead mustn't keep the rest from being done.
        let layout = table.latest_layout()?;
        let mut timers = *table.timers.lock();
        if let Some(retention) =
            layout.options.partitions.as_ref().filter(|_| timers.partitions <= now_millis())
        {
            for name in partitions::expire(table, author)? {
                tracing::info!("{}: the partition {name} has expired", layout.store.describe(""));
            }
            timers.partitions = now_millis().saturating_add(retention.check_interval.as_millis() as i64);
        }
        let may_tag = round != Some(Round::Unfinished) || table.committed().hidden_rows(&layout) == 0;
        if timers.tags <= now_millis() && may_tag {
            let due = tags::tend(table, &layout, author)?;
            timers.awaits_tag = due.is_some();
            timers.tags = due.unwrap_or(i64::MAX).min(now_millis() + TAG_CHECK_MILLIS);
        }
        *table.timers.lock() = timers;
        let dues =
            [(timers.awaits_tag, timers.tags), (layout.options.partitions.is_some(), timers.partitions)];
        next_due = dues.into_iter().filter_map(|(is_set, due)| is_set.then_some(due)).min();
        // A tag that's due may need a snapshot that would expire.
        let holds_expiry = timers.tags <= now_millis() && layout.options.automatic_tags.is_some();
        while !holds_expiry && !is_cancelled() && expire::one_pass(table, &layout.options.snapshots)? > 0 {}
        match round {
            None | Some(Round::Idle) => break,
            Some(Round::Done) => goal = Some(Goal::Usual),
            Some(Round::Unfinished) => {}
        }
    }
    Ok(next_due)
}
