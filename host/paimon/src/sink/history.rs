//! Whether tables have changed since a savepoint.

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
        let if_changed = |name: &TableName| {
            let changed =
                self.warehouse.home(name)?.map(|home| has_changed(&home, lasts, time)).transpose()?;
            Ok(changed.unwrap_or(false).then(|| name.clone()))
        };
        let originals = tables.par_iter().with_max_len(1).filter(|name| name.instance == 0);
        let changed = originals.filter_map(|name| if_changed(name).within(|| name).transpose());
        self.commit_pool.install(|| changed.collect())
    }
}

/// The savepoint's own commits are judged by their numbers, and others' by the clock.
fn has_changed(home: &Home, lasts: &[CommitId], time: i64) -> Result<bool> {
    let mut next = home.latest_snapshot()?;
    while let Some(snapshot) = next {
        let is_later = match lasts.iter().find(|last| snapshot.commit_user.ends_with(&last.pipeline)) {
            Some(last) => snapshot.commit_identifier > last.checkpoint as i64,
            None => snapshot.time_millis > time,
        };
        if !is_later || snapshot.commit_kind != COMPACT {
            return Ok(is_later);
        }
        next = Snapshot::read(home, snapshot.id - 1)?;
        // What came before this compaction has expired, and may have been a change.
        if next.is_none() && snapshot.id > 1 {
            return Ok(true);
        }
    }
    Ok(false)
}
