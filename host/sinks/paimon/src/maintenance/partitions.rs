//! Removes old partitions from the table. Their files stay for as long as snapshots and tags need them.

use std::collections::BTreeMap;

use inlet_core::{Diagnostic, Result, Zone, millis_ago};

use crate::commit::{Author, Change};
use crate::committed::Committed;
use crate::format::binary_row::StoredRow;
use crate::layout::Layout;
use crate::partition;
use crate::table::OpenTable;

/// Oldest first, as many as one pass takes.
pub fn due(layout: &Layout, committed: &Committed) -> Result<Vec<StoredRow>> {
    let Some(retention) = &layout.options.partitions else { return Ok(Vec::new()) };
    let mut written = BTreeMap::new();
    for file in committed.all_files() {
        let newest = written.entry(&file.bucket.partition).or_insert(i64::MIN);
        *newest = file.created_at.unwrap_or(i64::MAX).max(*newest);
    }
    let (zone, cutoff, mut old, mut undated) = (Zone::system(), millis_ago(retention.age), Vec::new(), None);
    for (values, written) in written {
        let time = match &retention.clock {
            Some(clock) => clock
                .time_of(&partition::values(layout, values)?)
                .map(|time| zone.to_instant(time.and_utc().timestamp_micros()) / 1000),
            None => Some(written),
        };
        match time {
            Some(time) if time < cutoff => old.push((time, values.clone())),
            Some(_) => {}
            None => undated = Some(values),
        }
    }
    if let Some(values) = undated {
        Diagnostic::new(format!(
            "{}: partitions such as {} never expire, because their values aren't a time",
            layout.store.describe(""),
            partition::describe(layout, values)?
        ))
        .with_fix("set `partition.timestamp-formatter` to their form")
        .log();
    }
    old.sort();
    Ok(old.into_iter().take(retention.in_a_pass).map(|(_, values)| values).collect())
}

/// Gives their names.
pub fn expire(table: &OpenTable, author: &Author) -> Result<Vec<String>> {
    let mut names = Vec::new();
    table.commit(author, |layout, committed| {
        let due = due(layout, committed)?;
        names = due.iter().map(|values| partition::describe(layout, values)).collect::<Result<_>>()?;
        Ok((!due.is_empty()).then(|| Change::clearing(committed, |partition| due.contains(partition))))
    })?;
    Ok(names)
}
