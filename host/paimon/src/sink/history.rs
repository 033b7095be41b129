//! Whether tables have changed since a savepoint.

use std::collections::BTreeSet;

use inlet_core::{CommitId, Result, TableName, Within};
use rayon::prelude::*;

use super::PaimonSink;
use crate::catalog::Home;
use crate::format::snapshot::{COMPACT, Snapshot};

impl PaimonSink {
    pub(super) fn tables_changed_since(
        &self,
        tables: &[TableName],
        lasts: &[CommitId],
        time: i64,
    ) -> Result<Vec<TableName>> {
        let known: BTreeSet<_> = tables.iter().filter(|name| name.instance == 0).cloned().collect();
        let databases: BTreeSet<_> = known.iter().map(|name| &name.database).collect();
        let mut all = known.clone();
        // The pipeline may have made tables since.
        for database in databases {
            let names = self.warehouse.names_in(database).within(|| database)?;
            all.extend(names.into_iter().map(|table| TableName::new(database, table)));
        }
        let if_changed = |name: &TableName| {
            let look =
                |time| self.warehouse.home(name)?.map_or(Ok(false), |home| has_changed(&home, lasts, time));
            // Any other may be no table at all, and others may write to it.
            let changed = if known.contains(name) { look(Some(time))? } else { look(None).unwrap_or(false) };
            Ok(changed.then(|| name.clone()))
        };
        let all = Vec::from_iter(all);
        let changed =
            all.par_iter().with_max_len(1).filter_map(|name| if_changed(name).within(|| name).transpose());
        self.commit_pool.install(|| changed.collect())
    }
}

/// The savepoint's own commits are judged by their numbers, and others' by the clock, if there's a `time`.
fn has_changed(home: &Home, lasts: &[CommitId], time: Option<i64>) -> Result<bool> {
    let is_after = |snapshot: &Snapshot| time.is_some_and(|time| snapshot.time_millis > time);
    let mut next = home.latest_snapshot()?;
    while let Some(snapshot) = next {
        // A compaction has the number of its start, which tells nothing of what it lies on.
        if snapshot.commit_kind != COMPACT {
            let last = lasts.iter().find(|last| snapshot.commit_user.ends_with(&last.pipeline));
            return Ok(
                last.map_or(is_after(&snapshot), |last| snapshot.commit_identifier > last.checkpoint as i64)
            );
        }
        next = Snapshot::read(home, snapshot.id - 1)?;
        // What came before it has expired, and may have been a change.
        if next.is_none() && snapshot.id > 1 {
            return Ok(is_after(&snapshot));
        }
    }
    Ok(false)
}
