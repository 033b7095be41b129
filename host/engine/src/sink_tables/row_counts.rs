//! Notices that two shards of a merged table have had rows with one key.
//!
//! Each insert should add a row to the table, and each delete remove one. So a table with fewer rows than that has
//! lost one, and a resnapshot then names the key and its shards, or mends the table if they no longer share it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::thread::JoinHandle;
use std::time::Instant;

use inlet_connector::{KeptRows, Lake, StoredTable};
use inlet_core::{ChangeBatch, Context, Result, RowKind, StateDelta, TableName, Within};
use inlet_state::{Initiator, ROW_COUNTS, Reason, RequestedResnapshot, RowCount, Undecoded, Urgency};

use super::SinkTables;

/// After counting, we wait this many times as long as that took.
const REST: u32 = 19;
/// They're opened on the sink's thread.
const TABLES_AT_ONCE: usize = 8;

/// For each table, how many more rows it has than it should. `None` when it couldn't be read.
type Surpluses = Vec<(TableName, Option<i64>)>;

/// Tables that are being counted.
struct Round {
    /// Also gives the time at which it ended.
    thread: JoinHandle<(Surpluses, Instant)>,
    names: BTreeSet<TableName>,
    started: Instant,
}

pub struct RowCounts {
    saved: Undecoded<TableName, RowCount>,
    /// `None` for a table that must first be counted as it is.
    watched: BTreeMap<TableName, Option<RowCount>>,
    /// The rows that each table has gained since the last flush.
    uncommitted: HashMap<TableName, i64>,
    /// For the tables that mark their soft-deleted rows. Those aren't counted, since their keys may be used again.
    marking: HashMap<TableName, KeptRows>,
    changed: BTreeSet<TableName>,
    counting: Option<Round>,
    rests_until: Instant,
    /// The next round starts after it.
    last_counted: TableName,
}

impl RowCounts {
    pub fn new(saved: Undecoded<TableName, RowCount>) -> Self {
        let (watched, uncommitted, marking, changed, counting, last_counted) = Default::default();
        Self {
            saved,
            watched,
            uncommitted,
            marking,
            changed,
            counting,
            rests_until: Instant::now(),
            last_counted,
        }
    }

    pub fn set_kept_rows(&mut self, name: &TableName, kept_rows: KeptRows) {
        match kept_rows.marker {
            Some(_) => self.marking.insert(name.clone(), kept_rows),
            None => self.marking.remove(name),
        };
    }

    pub fn watch(&mut self, name: &TableName, lake: &dyn Lake, is_new: bool) -> Result<()> {
        if self.watched.contains_key(name) {
            return Ok(());
        }
        let count = match self.saved.take(name)?.filter(|_| !is_new) {
            Some(saved) => Some(saved),
            None => {
                self.changed.insert(name.clone());
                let committed = if is_new { Some(0) } else { rows_in(lake, name, self.marking.get(name))? };
                let uncommitted = self.uncommitted.get(name).unwrap_or(&0);
                committed.map(|rows| RowCount { expected: rows + uncommitted, is_unchecked: false })
            }
        };
        self.watched.extend(count.map(|count| (name.clone(), Some(count))));
        Ok(())
    }

    /// For a table that has lost or got rows which we haven't counted.
    pub fn forget(&mut self, name: &TableName) {
        self.counting.iter_mut().for_each(|round| _ = round.names.remove(name));
        let is_known = self.watched.get_mut(name).map(Option::take).is_some();
        if self.saved.remove(name) || is_known {
            self.changed.insert(name.clone());
        }
    }

    pub fn unwatch(&mut self, name: &TableName) {
        self.forget(name);
        self.watched.remove(name);
    }

    pub fn note(&mut self, batch: &ChangeBatch) {
        let count = |wanted| batch.kinds.iter().filter(|kind| **kind == wanted).count() as i64;
        let marks =
            self.marking.get(&batch.table.name).and_then(|kept| kept.marks(batch)).unwrap_or_default();
        let soft_deletes = marks
            .iter()
            .zip(&batch.kinds)
            .filter(|(is_marked, kind)| **is_marked && **kind == RowKind::Insert)
            .count() as i64;
        let inserts = count(RowKind::Insert) - soft_deletes;
        self.add(&batch.table.name, inserts - soft_deletes - count(RowKind::Delete), inserts > 0);
    }

    pub fn note_flush(&mut self) {
        self.uncommitted.clear();
    }

    fn add(&mut self, name: &TableName, rows: i64, has_inserts: bool) {
        if rows != 0 || has_inserts {
            *self.uncommitted.entry(name.clone()).or_default() += rows;
            if let Some(Some(count)) = self.watched.get_mut(name) {
                *count = RowCount {
                    expected: count.expected + rows,
                    is_unchecked: count.is_unchecked || has_inserts,
                };
                self.changed.insert(name.clone());
            }
        }
    }

    /// Takes a finished round's outcome, and gives the tables that have lost rows.
    fn take_short_tables(&mut self, waits: bool) -> BTreeSet<TableName> {
        let Some(Round { thread, names, started }) =
            self.counting.take_if(|round| waits || round.thread.is_finished())
        else {
            return BTreeSet::new();
        };
        let (surpluses, ended) = thread.join().unwrap_or((Vec::new(), started));
        self.rests_until = ended + (ended - started) * REST;
        let mut short = BTreeSet::new();
        for (name, surplus) in surpluses.into_iter().filter(|(name, _)| names.contains(name)) {
            if let Some(Some(count)) = self.watched.get_mut(&name) {
                count.expected += surplus.unwrap_or(0);
                // A table that couldn't be read may have had its snapshot expire.
                count.is_unchecked |= surplus.is_none();
                short.extend(surplus.is_some_and(|surplus| surplus < 0).then(|| name.clone()));
                self.changed.insert(name);
            }
        }
        short
    }

    /// The lake must have all that was flushed.
    fn start_round(
        &mut self,
        lake: &dyn Lake,
        is_busy: impl Fn(&TableName) -> bool,
        limit: usize,
    ) -> Result<()> {
        let (after, before): (Vec<_>, Vec<_>) =
            self.watched.iter().partition(|(name, _)| **name > self.last_counted);
        let due = after.into_iter().chain(before).filter(|(name, _)| !is_busy(name));
        let due = due
            .filter_map(|(name, count)| Some((name.clone(), count.filter(|it| it.is_unchecked)?.expected)));
        let (started, mut tables) = (Instant::now(), Vec::new());
        for (name, expected) in due.take(limit) {
            let expected = expected - self.uncommitted.get(&name).unwrap_or(&0);
            tables.extend(lake.open(&name).within_sink_table(&name)?.map(|table| (name, table, expected)));
        }
        let names: BTreeSet<_> = tables.iter().map(|(name, ..)| name.clone()).collect();
        let Some((last, ..)) = tables.last() else { return Ok(()) };
        self.last_counted = last.clone();
        for name in &names {
            if let Some(Some(count)) = self.watched.get_mut(name) {
                count.is_unchecked = self.uncommitted.contains_key(name);
            }
        }
        let marking: HashMap<_, _> =
            names.iter().filter_map(|name| Some((name.clone(), self.marking.get(name)?.clone()))).collect();
        let count = move || {
            let surpluses = tables.into_iter().map(|(name, table, expected)| {
                let rows = live_rows(&*table, marking.get(&name)).ok();
                (name, rows.map(|rows| rows - expected))
            });
            (surpluses.collect(), Instant::now())
        };
        let thread = std::thread::Builder::new()
            .name("count".into())
            .spawn(count)
            .context(|| "can't start a thread")?;
        self.counting = Some(Round { thread, names, started });
        Ok(())
    }
}

fn live_rows(table: &dyn StoredTable, marking: Option<&KeptRows>) -> Result<i64> {
    let Some(marking) = marking else { return table.count_rows().map(|rows| rows as i64) };
    let mut rows = 0;
    table.each_batch(&mut |batch| {
        rows += marking
            .marks(&batch)
            .map_or(batch.len(), |marks| marks.iter().filter(|is_marked| !**is_marked).count());
        Ok(())
    })?;
    Ok(rows as i64)
}

/// `None` for a table whose rows come and go by other rules than its changes.
fn rows_in(lake: &dyn Lake, name: &TableName, marking: Option<&KeptRows>) -> Result<Option<i64>> {
    match lake.open(name)? {
        Some(table) if table.why_unlike_sources().is_some() => Ok(None),
        Some(table) => live_rows(&*table, marking).map(Some),
        None => Ok(Some(0)),
    }
}

impl SinkTables {
    /// For inserts that add no row.
    pub fn note_reinserted(&mut self, name: &TableName, rows: usize) {
        if !self.row_counts.marking.contains_key(name) {
            self.row_counts.add(name, -(rows as i64), false);
        }
    }

    /// Call it when a checkpoint has been committed. Tables are counted in the background, unless the run `is_ending`.
    pub fn check_keys(&mut self, is_ending: bool) -> Result<Option<RequestedResnapshot>> {
        let counts = &mut self.row_counts;
        let Some(lake) = self.lake.clone().filter(|_| !counts.watched.is_empty()) else { return Ok(None) };
        let is_busy = |name: &TableName| self.copying.contains_key(name);
        let uncounted: Vec<_> = counts
            .watched
            .iter()
            .filter(|(name, count)| count.is_none() && !is_busy(name))
            .map(|(name, _)| name.clone())
            .collect();
        for name in uncounted {
            counts.watched.remove(&name);
            counts.watch(&name, &*lake, false).within_sink_table(&name)?;
        }
        let mut short = counts.take_short_tables(is_ending);
        if counts.counting.is_none() && (is_ending || Instant::now() >= counts.rests_until) {
            counts.start_round(&*lake, is_busy, if is_ending { usize::MAX } else { TABLES_AT_ONCE })?;
        }
        if is_ending {
            short.append(&mut counts.take_short_tables(true));
        }
        // Expiry removes rows too.
        short.retain(|name| {
            !lake.open(name).is_ok_and(|table| table.is_some_and(|it| it.why_unlike_sources().is_some()))
        });
        let why = "it has fewer rows than its shards have sent, so two of them may have had one key";
        short.iter().for_each(|name| tracing::info!(kind = "table", table = %name, "{name}: {why}"));
        Ok((!short.is_empty()).then(|| {
            RequestedResnapshot::new(short, Reason::new(why, Initiator::Automatic, Urgency::Recurring))
        }))
    }

    pub fn take_unsaved_counts(&mut self) -> Result<StateDelta> {
        let counts = &mut self.row_counts;
        let changed = std::mem::take(&mut counts.changed);
        let is_counting =
            |name: &TableName| counts.counting.as_ref().is_some_and(|round| round.names.contains(name));
        let (keyspace, mut delta) = (ROW_COUNTS.of(&self.id), StateDelta::new());
        for name in changed {
            // After a crash, a round that hasn't ended must be done again.
            let count = counts.watched.get(&name).copied().flatten();
            let count = count
                .map(|count| RowCount { is_unchecked: count.is_unchecked || is_counting(&name), ..count });
            keyspace.set(&mut delta, &name, count.as_ref())?;
        }
        Ok(delta)
    }
}
