//! With a high-latency warehouse, a table's first step in a run or a checkpoint waits for several requests. So such
//! steps gather here, and are taken for many tables at once.

use std::collections::{BTreeMap, HashMap};

use inlet_core::{ChangeBatch, Error, Result, TableName, Within};
use rayon::prelude::*;

use super::{PaimonSink, existing_layout, required_layout};
use crate::active_table::ActiveTable;
use crate::catalog::Warehouse;
use crate::format::schema::Schema;
use crate::layout::Layout;
use crate::open_tables::OpenTables;

/// From this many tables that may be new, their database is listed first.
const WORTH_A_LISTING: usize = 8;

#[derive(Default)]
pub struct OpeningBatch {
    /// For the tables that are about to be opened.
    pub found: HashMap<TableName, Option<Found>>,
    waiting: HashMap<TableName, Waiting>,
    bytes: usize,
}

pub struct Found {
    pub layout: Layout,
    /// `None` when it wasn't asked.
    pub has_had_rows: Option<bool>,
}

#[derive(Default)]
struct Waiting {
    /// For a table that a catalog has yet to give a place.
    first_schema: Option<Schema>,
    batches: Vec<ChangeBatch>,
}

impl OpeningBatch {
    pub fn plan(&mut self, name: &TableName, first: Schema) {
        self.waiting.entry(name.clone()).or_default().first_schema = Some(first);
    }

    /// Gives how many bytes are waiting.
    pub fn hold(&mut self, batch: ChangeBatch) -> usize {
        self.bytes += batch.memory_size();
        self.waiting.entry(batch.table.name.clone()).or_default().batches.push(batch);
        self.bytes
    }

    pub fn has_rows_of(&self, name: &TableName) -> bool {
        self.waiting.get(name).is_some_and(|waiting| !waiting.batches.is_empty())
    }

    pub fn forget(&mut self, name: &TableName) {
        self.take(name);
    }

    fn take(&mut self, name: &TableName) -> Option<Waiting> {
        let waiting = self.waiting.remove(name)?;
        self.bytes -= waiting.batches.iter().map(ChangeBatch::memory_size).sum::<usize>();
        Some(waiting)
    }
}

impl PaimonSink {
    /// A table that can't be looked up is left to `open_table`, which says why.
    pub(super) fn look_up_all(&mut self, tables: &[(&TableName, bool)]) {
        let warehouse = &self.warehouse;
        let mut unknown: BTreeMap<&str, usize> = BTreeMap::new();
        for (name, _) in tables.iter().filter(|(_, is_known)| !is_known) {
            *unknown.entry(&name.database).or_default() += 1;
        }
        let listing = |(database, count)| {
            Some((
                database,
                (count >= WORTH_A_LISTING).then(|| warehouse.lower_case_names_in(database))?.ok()?,
            ))
        };
        let listings: HashMap<_, _> =
            self.commit_pool.install(|| unknown.into_par_iter().filter_map(listing).collect());
        let look_up = |&(name, is_known): &(&TableName, bool)| {
            let is_absent = listings
                .get(&*name.database)
                .is_some_and(|names| !names.contains(&name.table.to_lowercase()));
            let found = |layout: Layout| {
                let has_had_rows = (!is_known).then(|| layout.store.latest_snapshot().ok()).flatten();
                Found { has_had_rows: has_had_rows.map(|latest| latest.is_some()), layout }
            };
            Some((
                name.clone(),
                if is_absent { None } else { existing_layout(warehouse, name).ok()?.map(found) },
            ))
        };
        // After one failure the others are likely to fail too, and as slowly.
        self.opening_batch.found = self
            .commit_pool
            .install(|| tables.par_iter().with_max_len(1).map(look_up).while_some().collect());
    }

    pub(super) fn admit_all(&mut self) -> Result<()> {
        let names: Vec<_> = self.opening_batch.waiting.keys().cloned().collect();
        self.admit(&names)
    }

    /// Opens or makes these tables, if they're waiting, and gives their rows to their writers.
    pub(super) fn admit(&mut self, names: &[TableName]) -> Result<()> {
        let with_own = |name| Some((name, self.opening_batch.take(name)?, self.active.remove(name)));
        let waiting: Vec<_> = names.iter().filter_map(with_own).collect();
        if waiting.is_empty() {
            return Ok(());
        }
        let (warehouse, tables, mode) = (&self.warehouse, &self.tables, self.write_mode.as_ref());
        let admit = |(name, waiting, active): (&TableName, Waiting, Option<ActiveTable>)| {
            let mut active = match (waiting.first_schema, active) {
                (Some(first), _) => make(warehouse, name, first, tables)?.in_mode(mode)?,
                (None, Some(active)) if !active.was_dropped_while_idle() => active,
                (None, dropped) => {
                    if dropped.is_some() {
                        tables.forget(name);
                    }
                    ActiveTable::new(name, required_layout(warehouse, name)?, false, tables)
                }
            };
            if !waiting.batches.is_empty() {
                active.wake()?;
            }
            waiting.batches.into_iter().try_for_each(|batch| active.write(batch))?;
            Ok((name.clone(), active))
        };
        let admit = |table: (&TableName, _, _)| {
            let name = table.0;
            admit(table).within_sink_table(name)
        };
        let admitted: Vec<_> = self
            .commit_pool
            .install(|| waiting.into_par_iter().with_max_len(1).map(admit).collect::<Result<_>>())?;
        self.buffered_bytes +=
            admitted.iter().map(|(_, active)| active.writer.buffered_bytes()).sum::<usize>();
        self.active.extend(admitted);
        Ok(())
    }
}

fn make(warehouse: &Warehouse, name: &TableName, first: Schema, tables: &OpenTables) -> Result<ActiveTable> {
    let location = warehouse.new_location(name, &first)?;
    match location.newest_schema()? {
        None => Ok(ActiveTable::new(name, Layout::for_writing(location, first)?, true, tables)),
        // The server may have added options.
        Some(made) if location.has_schemas_from_server() && made.has_columns_of(&first) => {
            Ok(ActiveTable::new(name, Layout::for_writing(location, made)?, false, tables))
        }
        Some(_) if location.has_schemas_from_server() => {
            Err(Error::fatal("another job has just made it, with other columns")
                .with_fix("run again: nothing is lost"))
        }
        Some(_) => Err(Error::fatal(format!(
            "{} has a table's files, and the catalog has no entry",
            location.describe("")
        ))
        .with_fix("register it with Paimon's `repair` procedure, or remove those files")),
    }
}
