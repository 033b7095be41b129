//! The sink: all tables' writers under one memory limit, their commits, and their maintenance.

mod difference;
mod history;
mod matching;
mod opening_batch;
mod options;
mod resnapshot;
mod room;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use inlet_config::Report;
use inlet_connector::{
    Claim, CommitId, Lake, Marker, PendingWork, Publisher, RowMatching, RowOwner, Sink, Staging, TableHistory,
};
use inlet_core::{
    Alteration, ChangeBatch, Context, CrashPoint, Error, MemoryBudget, Result, Table, TableName, Within,
    decode_state, encode_state,
};
use inlet_store::{GroupSync, Store};
use parking_lot::Mutex;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::active_table::ActiveTable;
use crate::catalog::{TableLocation, Warehouse};
use crate::commit::Author;
use crate::data::durability::GROUP_SYNC_FILES;
use crate::format::schema::Schema;
use crate::layout::Layout;
use crate::maintenance::Maintenance;
use crate::options::file_index::{self, cant_index};
use crate::provenance::Receipt;
use crate::quota::Quota;
use crate::sink_config::{SinkConfig, WriteMode, report_unused};
use crate::table::OpenTable;
use crate::write::pending::{self, Step, start_over};
use crate::write::retractions::with_replaced_rows;
use opening_batch::{Found, OpeningBatch};

/// After this, a table or a partition is dropped from memory, and read again when it next changes.
const IDLE: Duration = Duration::from_secs(120);
/// Commits mostly wait for the disk.
const COMMIT_THREADS: usize = 32;
const HIGH_LATENCY_COMMIT_THREADS: usize = 128;

pub struct PaimonSink {
    warehouse: Warehouse,
    table_properties: BTreeMap<String, String>,
    commit_user_prefix: String,
    write_mode: Option<WriteMode>,
    active: HashMap<TableName, ActiveTable>,
    opening_batch: OpeningBatch,
    /// Until a checkpoint ends with few tables that await maintenance.
    group_sync: Option<GroupSync>,
    to_drop: Vec<TableName>,
    /// Half the write buffers' memory: the other half holds the rows that are being spilled.
    spill_threshold: usize,
    buffered_bytes: usize,
    reported_options: BTreeSet<String>,
    /// For the open tables that have such a reason.
    why_rows_count: HashMap<TableName, &'static str>,
    claims: HashMap<TableName, Claim>,
    /// Of each table's last commit, in this run or before it.
    receipts: HashMap<TableName, Receipt>,
    /// The tables that had never had rows when they were opened, until their first commit.
    untouched: HashSet<TableName>,
    /// For the tables without a key whose rows are soft-deleted.
    markers: HashMap<TableName, Marker>,
    unmatched: Mutex<Vec<TableName>>,
    /// The most that comparing a table with its staging table may take.
    comparison_bytes: usize,
    /// The author of the last checkpoint.
    author: Option<Author>,
    commit_pool: ThreadPool,
    quota: Arc<Quota>,
    maintenance: Maintenance,
}

impl PaimonSink {
    /// `None` when the section has no usable warehouse. Touches no file.
    pub fn new(config: SinkConfig, budget: MemoryBudget) -> Result<Option<Self>> {
        let SinkConfig {
            warehouse: Some(warehouse), table_properties, commit_user_prefix, write_mode, ..
        } = config
        else {
            return Ok(None);
        };
        let has_high_latency = warehouse.has_high_latency();
        let threads = if has_high_latency { HIGH_LATENCY_COMMIT_THREADS } else { COMMIT_THREADS };
        let commit_pool = ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "commit".into());
        Ok(Some(Self {
            warehouse,
            table_properties,
            commit_user_prefix,
            write_mode,
            active: HashMap::new(),
            opening_batch: OpeningBatch::default(),
            group_sync: None,
            to_drop: Vec::new(),
            spill_threshold: budget.write_buffers() / 2,
            buffered_bytes: 0,
            reported_options: BTreeSet::new(),
            why_rows_count: HashMap::new(),
            claims: HashMap::new(),
            receipts: HashMap::new(),
            untouched: HashSet::new(),
            markers: HashMap::new(),
            unmatched: Mutex::default(),
            comparison_bytes: budget.copy(),
            author: None,
            commit_pool: commit_pool.build().context(|| "can't start threads")?,
            maintenance: Maintenance::new(has_high_latency)?,
            quota: Quota::new(budget),
        }))
    }

    /// Keeps the one that's open already.
    fn activate(&mut self, name: &TableName, layout: Layout, is_new: bool) -> Result<()> {
        let active =
            self.active.remove(name).unwrap_or_else(|| ActiveTable::new(layout, is_new, &self.quota));
        self.active.insert(name.clone(), active.in_mode(self.write_mode.as_ref())?);
        Ok(())
    }

    /// `None` when it's been dropped.
    fn find_table(&mut self, name: &TableName) -> Result<Option<&mut ActiveTable>> {
        if !self.active.contains_key(name) {
            let found = self.opening_batch.found.remove(name).map(|found| found.map(|found| found.layout));
            let layout = found.map_or_else(|| existing_layout(&self.warehouse, name), Ok)?;
            let active = layout.map(|layout| ActiveTable::new(layout, false, &self.quota));
            self.active.extend(active.map(|active| (name.clone(), active)));
        }
        Ok(self.active.get_mut(name))
    }

    fn owe_maintenance(&mut self, name: &TableName) {
        if let Some(active) = self.active.get(name) {
            self.maintenance.owe(name, &active.table, active.writer.layout());
        }
    }

    /// Keeps the count of buffered bytes, whatever `work` does to the writer.
    fn with_table<T>(
        &mut self,
        name: &TableName,
        work: impl FnOnce(&mut ActiveTable) -> Result<T>,
    ) -> Result<T> {
        self.admit(std::slice::from_ref(name))?;
        let active = match self.active.get_mut(name) {
            Some(active) => active,
            None => {
                let active = ActiveTable::new(required_layout(&self.warehouse, name)?, false, &self.quota);
                self.active.entry(name.clone()).or_insert(active)
            }
        };
        self.buffered_bytes -= active.writer.buffered_bytes();
        let result = work(active);
        self.buffered_bytes += active.writer.buffered_bytes();
        result
    }

    /// With its buffered rows.
    fn forget(&mut self, name: &TableName) -> Result<()> {
        self.opening_batch.forget(name);
        if let Some(mut active) = self.active.remove(name) {
            self.buffered_bytes -= active.writer.buffered_bytes();
            // Nothing may still be writing into the folder when it's removed.
            active.writer.finish_spills()?;
            active.writer.finish_uploads()?;
        }
        self.maintenance.forget(name)
    }

    /// Call it before so many tables or buckets are written.
    fn expect_writes(&mut self, count: usize) {
        if count >= GROUP_SYNC_FILES && self.group_sync.is_none() {
            self.group_sync = self.warehouse.group_sync();
        }
    }

    /// Gives the receipt for the commit that they end in, if any.
    fn run_steps(&self, work: &PendingWork, author: &Author) -> Result<Option<Receipt>> {
        let (name, active) = (&work.table, self.active.get(&work.table));
        let location = || match active {
            Some(active) => Ok(Some(active.writer.layout().store.clone())),
            None => self.warehouse.location(name),
        };
        let open = || match active {
            Some(active) => Ok(active.table.clone()),
            None => required_layout(&self.warehouse, name)
                .map(|layout| Arc::new(OpenTable::new(Arc::new(layout), &self.quota))),
        };
        let commit = |commit: &dyn Fn(&OpenTable) -> Result<()>| {
            let table = open()?;
            commit(&table).map(|()| table.receipt())
        };
        let mut receipt = None;
        for step in decode_state::<Vec<Step>>(&work.steps)? {
            match step {
                Step::Publish(schema) => {
                    let new = || match schema.id {
                        0 => self.warehouse.new_location(name, &schema),
                        _ => Err(missing(&self.warehouse)),
                    };
                    location()?.map_or_else(new, Ok)?.publish_schema(&schema)?;
                    CrashPoint::AFTER_SCHEMA.pass();
                }
                Step::Append(append) => {
                    let note =
                        |is_unmatched: bool| self.unmatched.lock().extend(is_unmatched.then(|| name.clone()));
                    receipt = commit(&|table| append.commit(table, author).map(note))?
                }
                Step::Overwrite(files, partitions) => {
                    receipt = commit(&|table| files.overwrite(table, author, &partitions))?
                }
                Step::Truncate => receipt = commit(&|table| pending::truncate(table, author))?,
                Step::Drop => {
                    location()?.map_or(Ok(()), |location| pending::drop_table(&location, author))?;
                    receipt = None;
                }
            }
        }
        self.active.get(&work.table).inspect(|active| active.table.evict_if_over_quota());
        Ok(receipt)
    }
}

fn existing_layout(warehouse: &Warehouse, name: &TableName) -> Result<Option<Layout>> {
    warehouse.look_up(name)?.map(|(location, schema)| Layout::for_writing(location, schema)).transpose()
}

fn required_layout(warehouse: &Warehouse, name: &TableName) -> Result<Layout> {
    existing_layout(warehouse, name)?.ok_or_else(|| missing(warehouse))
}

fn missing(warehouse: &Warehouse) -> Error {
    start_over(format!("this state has written the table, but it isn't in {}", warehouse.describe()))
}

impl Sink for PaimonSink {
    fn prepare(&mut self) -> Result<()> {
        self.warehouse
            .prepare()
            .map(|()| tracing::info!(routine = true, "writing to {}", self.warehouse.describe()))
    }

    fn expect_tables(&mut self, tables: &[(&TableName, bool)]) -> Result<()> {
        if self.warehouse.has_high_latency() {
            self.warehouse.reach()?;
            self.look_up_all(tables);
        }
        Ok(())
    }

    fn changed_since(
        &mut self,
        tables: &[TableName],
        lasts: &[CommitId],
        time: i64,
    ) -> Result<Option<Vec<TableName>>> {
        self.tables_changed_since(tables, lasts, time).map(Some)
    }

    fn open_table(
        &mut self,
        wanted: &Table,
        history: TableHistory,
        report: &Report,
    ) -> Result<Option<Table>> {
        let name = &wanted.name;
        let look_up =
            || Ok(existing_layout(&self.warehouse, name)?.map(|layout| Found { layout, has_had_rows: None }));
        let Some(Found { layout, has_had_rows }) =
            self.opening_batch.found.remove(name).map_or_else(look_up, Ok::<_, Error>)?
        else {
            return if history == TableHistory::Unknown { Ok(None) } else { Err(missing(&self.warehouse)) };
        };
        self.compare_options(wanted, &layout, report);
        self.untouched.extend((has_had_rows == Some(false)).then(|| name.clone()));
        let existing = layout.describe(name);
        self.note_merging(name, &layout);
        self.maintenance.watch_clock(name, &layout);
        if history == TableHistory::OwesMaintenance
            || self.write_mode.is_some()
            || self.warehouse.has_high_latency()
        {
            self.activate(name, layout, false)?;
        }
        if history == TableHistory::OwesMaintenance {
            self.owe_maintenance(name);
        }
        Ok(Some(existing))
    }

    fn create_table(&mut self, table: &Table, report: &Report) -> Result<()> {
        let mut options = self.warehouse.table_defaults();
        options.extend(self.options_of(table));
        for column in file_index::confine_to(&table.columns, &mut options) {
            if self.reported_options.insert(format!("{}{column}", file_index::PREFIX)) {
                report.note(cant_index(&table.name, &column));
            }
        }
        let schema = Schema::first(table, options);
        let location = self.warehouse.plain_location(&table.name)?;
        let has_place = location.is_some();
        // Without a place yet, it serves only for the checks.
        let layout =
            Layout::for_writing(location.unwrap_or_else(|| TableLocation::plain(Store::folder(""))), schema)?;
        self.warehouse.check_new(&table.name, &layout.schema)?;
        layout.engine.check_new(&layout.columns)?;
        for key in layout.options.unused.iter().filter(|key| !self.table_properties.contains_key(*key)) {
            if !self.warehouse.acts_on(key) && self.reported_options.insert(key.clone()) {
                report_unused(key, None, report);
            }
        }

        self.note_merging(&table.name, &layout);
        self.untouched.insert(table.name.clone());
        if has_place {
            return self.activate(&table.name, layout, true);
        }
        self.opening_batch.plan(&table.name, layout.schema);
        Ok(())
    }

    fn describe_table(&mut self, name: &TableName) -> Result<Table> {
        self.with_table(name, |active| Ok(active.latest_layout()?.describe(name)))
    }

    fn alter_table(&mut self, name: &TableName, alteration: &Alteration) -> Result<()> {
        self.with_table(name, |active| active.alter(name, alteration))
    }

    fn truncate_table(&mut self, name: &TableName) -> Result<()> {
        self.with_table(name, |active| {
            active.is_truncated = true;
            Ok(())
        })
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        // A table's copies are within its folder.
        self.to_drop.retain(|copy| copy.with_instance(0) != *name);
        self.to_drop.push(name.clone());
        self.receipts.remove(name);
        self.forget(name)
    }

    fn why_rows_count(&self, name: &TableName) -> Option<String> {
        self.why_rows_count.get(name).map(|why| (*why).to_owned())
    }

    fn lake(&self) -> Option<Arc<dyn Lake>> {
        Some(Arc::new(self.warehouse.clone()))
    }

    fn set_claim(&mut self, name: &TableName, claim: Claim) -> Result<()> {
        let before = self.claims.insert(name.clone(), Claim { is_whole: false, ..claim });
        // The lake must say whose rows it has, even if no more of them come.
        let is_new = match claim.sources {
            Some(_) if self.maintenance.awaiting_overwrite.contains(name) => claim.is_whole,
            Some(_) => {
                claim.is_whole
                    && matches!(self.find_row_owner(name)?, RowOwner::Others | RowOwner::OtherPipelines)
            }
            None => {
                before.is_some_and(|before| before.sources.is_some())
                    && self.find_row_owner(name)? != RowOwner::Nobody
            }
        };
        if is_new {
            self.claims.insert(name.clone(), claim);
            self.admit(std::slice::from_ref(name))?;
            self.with_table(name, |active| {
                active.has_new_claim = true;
                Ok(())
            })?;
        }
        Ok(())
    }

    fn row_owner(&mut self, name: &TableName) -> Result<RowOwner> {
        self.find_row_owner(name)
    }

    fn receipt(&self, name: &TableName) -> Result<Option<Vec<u8>>> {
        self.receipts.get(name).map(encode_state).transpose()
    }

    fn check_receipts(&mut self, receipts: &[(TableName, Vec<u8>)]) -> Result<()> {
        self.take_up_receipts(receipts)
    }

    fn has_staging(&self) -> bool {
        true
    }

    fn open_staging(&mut self, staging: &Table, is_new: bool) -> Result<()> {
        self.open_staging_table(staging, is_new)
    }

    fn publish_staging(&mut self, staging: &Staging, publisher: &mut dyn Publisher) -> Result<()> {
        self.publish(staging, publisher)
    }

    fn set_row_matching(&mut self, name: &TableName, matching: &RowMatching) -> Result<()> {
        self.markers.remove(name);
        self.markers.extend(matching.marker.clone().map(|marker| (name.clone(), marker)));
        self.with_table(name, |active| {
            active.writer.match_rows_by(matching);
            Ok(())
        })
    }

    fn expect_overwrite(&mut self, name: &TableName, is_expected: bool) {
        self.maintenance.awaiting_overwrite.remove(name);
        self.maintenance.awaiting_overwrite.extend(is_expected.then(|| name.clone()));
    }

    fn take_unmatched(&mut self) -> Vec<TableName> {
        std::mem::take(self.unmatched.get_mut())
    }

    fn write(&mut self, mut batch: ChangeBatch) -> Result<()> {
        if let Some(marker) =
            self.markers.get(&batch.table.name).filter(|_| batch.table.primary_key.is_empty())
        {
            batch = with_replaced_rows(batch, marker)?;
        }
        let input = batch.table.clone();
        let has_begun = |active: &ActiveTable| active.writer.has_uncommitted_rows();
        if !self.warehouse.has_high_latency() || self.active.get(&input.name).is_some_and(has_begun) {
            self.with_table(&input.name, |active| active.write(batch)).within_sink_table(&input.name)?;
        } else if self.opening_batch.hold(batch) > self.spill_threshold / 4 {
            self.admit_all()?;
        }
        self.make_room_for_rows()
    }

    fn flush(&mut self) -> Result<Vec<PendingWork>> {
        self.admit_all()?;
        self.expect_writes(
            self.active
                .values()
                .filter(|active| active.has_steps())
                .map(|active| active.writer.buffered_buckets().max(1))
                .sum(),
        );
        let take = |(name, active): (&TableName, &mut ActiveTable)| {
            let claim = self.claims.get(name).copied().unwrap_or_default();
            let steps = active
                .take_steps(self.author.as_ref(), claim, self.receipts.get(name))
                .within_sink_table(name)?;
            let work = || Ok(PendingWork { table: name.clone(), steps: encode_state(&steps)? });
            (!steps.is_empty()).then(work).transpose()
        };
        let changed: Vec<_> = self.active.iter_mut().filter(|(_, active)| active.has_steps()).collect();
        let work = changed.into_par_iter().with_max_len(1).map(take).filter_map(Result::transpose);
        let mut work: Vec<_> = self.commit_pool.install(|| work.collect::<Result<_>>())?;
        self.buffered_bytes = 0;
        for PendingWork { table, .. } in &work {
            self.claims.entry(table.clone()).and_modify(|claim| claim.is_whole = false);
        }
        for table in self.to_drop.drain(..) {
            work.push(PendingWork { table, steps: encode_state(&[Step::Drop])? });
        }
        Ok(work)
    }

    fn commit(&mut self, id: &CommitId, work: &[PendingWork]) -> Result<()> {
        let author = Author {
            prefix: self.commit_user_prefix.clone(),
            pipeline: id.pipeline.clone(),
            identifier: id.checkpoint as i64,
        };
        self.expect_writes(work.len());
        let commit = |work: &PendingWork| self.run_steps(work, &author).within_sink_table(&work.table);
        let receipts: Vec<_> = self
            .commit_pool
            .install(|| work.par_iter().with_max_len(1).map(commit).collect::<Result<_>>())?;
        for (PendingWork { table, .. }, receipt) in work.iter().zip(receipts) {
            if let Some(receipt) = receipt {
                self.untouched.remove(table);
                self.receipts.insert(table.clone(), receipt);
            }
        }
        self.author = Some(author.clone());
        self.maintenance.commit_as(author);
        Ok(())
    }

    fn settle(&mut self, tables: &[TableName]) -> Result<()> {
        let closed: Vec<_> =
            tables.iter().filter(|name| !self.active.contains_key(name)).map(|name| (name, true)).collect();
        if closed.len() > 1 {
            self.expect_tables(&closed)?;
        }
        for name in tables {
            // After a restart, it may not be open yet.
            if let Some(active) = self.find_table(name).within_sink_table(name)? {
                active.table.end_protection();
                active.writer.forget_partitions_idle_for(IDLE);
                active.last_commit = Instant::now();
                self.owe_maintenance(name);
            }
        }
        for name in self.maintenance.take_ringing() {
            if let Some(table) =
                self.find_table(&name).within_sink_table(&name)?.map(|active| active.table.clone())
            {
                self.maintenance.wake(&name, &table);
            }
        }
        self.maintenance.tend()?;
        self.group_sync.take_if(|_| self.maintenance.count() < GROUP_SYNC_FILES);
        self.check_idle_tables()?;
        self.active.retain(|name, active| {
            let is_needed = self.maintenance.is_busy_with(name)
                || active.writer.is_overwriting()
                || active.last_commit.elapsed() < IDLE;
            if !is_needed && self.warehouse.has_high_latency() {
                active.evict_indexes();
            }
            is_needed || self.warehouse.has_high_latency()
        });
        self.make_room_for_file_lists();
        Ok(())
    }

    fn take_maintained(&mut self) -> Vec<TableName> {
        self.maintenance.take_maintained()
    }

    fn close(&mut self, thorough: bool) -> Result<()> {
        if thorough { self.maintenance.finish() } else { self.maintenance.cancel() }
    }
}
