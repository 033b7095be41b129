//! The sink: all tables' writers under one memory limit, their commits, and their upkeep.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use inlet_core::{
    Alteration, ChangeBatch, CommitId, Context, CrashPoint, Error, MemoryBudget, PendingWork, Report, Result,
    Sink, Table, TableHistory, TableName, Within, decode_state, encode_state,
};
use inlet_store::Store;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::active_table::ActiveTable;
use crate::commit::Author;
use crate::format::schema::Schema;
use crate::format::snapshot::Snapshot;
use crate::layout::Layout;
use crate::sink_config::{SinkConfig, WAREHOUSE, unused_option};
use crate::table::{self, OpenTable};
use crate::upkeep::Upkeep;
use crate::write::pending::{self, Step, start_over};

/// After this, a table or a partition is dropped from memory, and read again when it next changes.
const IDLE: Duration = Duration::from_secs(120);
/// Commits mostly wait for the disk.
const COMMIT_THREADS: usize = 8;
/// Each compaction holds a row group, and a batch of each run.
const MAX_UPKEEP_THREADS: usize = 4;

pub struct PaimonSink {
    warehouse: Store,
    table_properties: BTreeMap<String, String>,
    commit_user_prefix: String,
    active: HashMap<TableName, ActiveTable>,
    to_drop: Vec<TableName>,
    /// Half the write buffers' memory: the other half holds the rows that are being spilled.
    spill_threshold: usize,
    buffered_bytes: usize,
    reported_options: BTreeSet<String>,
    commit_pool: ThreadPool,
    upkeep: Upkeep,
}

impl PaimonSink {
    /// `None` when the section has no usable warehouse. Touches no file.
    pub fn new(config: SinkConfig, budget: MemoryBudget) -> Result<Option<Self>> {
        let pool = |name: &'static str, threads| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .thread_name(move |_| name.into())
                .build()
                .context(|| "can't start threads")
        };
        let SinkConfig { warehouse: Some(warehouse), table_properties, commit_user_prefix, .. } = config
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            warehouse,
            table_properties,
            commit_user_prefix,
            active: HashMap::new(),
            to_drop: Vec::new(),
            spill_threshold: budget.write_buffers() / 2,
            buffered_bytes: 0,
            reported_options: BTreeSet::new(),
            commit_pool: pool("commit", COMMIT_THREADS)?,
            upkeep: Upkeep::new(pool("upkeep", rayon::current_num_threads().min(MAX_UPKEEP_THREADS))?),
        }))
    }

    fn existing_layout(&self, name: &TableName) -> Result<Option<Layout>> {
        let store = table::folder(&self.warehouse, name)?;
        Schema::latest(&store)?.map(|schema| Layout::for_writing(store, schema)).transpose()
    }

    fn required_layout(&self, name: &TableName) -> Result<Layout> {
        let missing = || {
            start_over(format!(
                "this state has written the table, but it isn't in {}",
                self.warehouse.describe("")
            ))
        };
        self.existing_layout(name)?.ok_or_else(missing)
    }

    fn options_of(&self, table: &Table) -> BTreeMap<String, String> {
        self.table_properties.clone().into_iter().chain(table.options.clone()).collect()
    }

    /// Keeps the count of buffered bytes, whatever `work` does to the writer.
    fn with_table<T>(
        &mut self,
        name: &TableName,
        work: impl FnOnce(&mut ActiveTable) -> Result<T>,
    ) -> Result<T> {
        let active = match self.active.get_mut(name) {
            Some(active) => active,
            None => {
                let active = ActiveTable::new(self.required_layout(name)?, false);
                self.active.entry(name.clone()).or_insert(active)
            }
        };
        self.buffered_bytes -= active.writer.buffered_bytes();
        let result = work(active);
        self.buffered_bytes += active.writer.buffered_bytes();
        result
    }

    /// Waits for the previous spills, then starts on the largest buffers.
    fn spill_largest(&mut self) -> Result<()> {
        for (name, active) in &mut self.active {
            active.writer.finish_spills().within(|| name)?;
        }
        let mut writers: Vec<_> = self.active.iter_mut().collect();
        writers.sort_by_key(|(_, active)| active.writer.buffered_bytes());
        while self.buffered_bytes > self.spill_threshold / 4
            && let Some((name, active)) = writers.pop()
        {
            self.buffered_bytes -= active.writer.buffered_bytes();
            active.writer.start_spill().within(|| name)?;
        }
        Ok(())
    }

    fn run_steps(&self, work: &PendingWork, author: &Author) -> Result<()> {
        let folder = table::folder(&self.warehouse, &work.table)?;
        let open = || match self.active.get(&work.table) {
            Some(active) => Ok(active.table.clone()),
            None => {
                self.required_layout(&work.table).map(|layout| Arc::new(OpenTable::new(Arc::new(layout))))
            }
        };
        for step in decode_state::<Vec<Step>>(&work.steps)? {
            match step {
                Step::Publish(schema) => {
                    schema.publish(&folder)?;
                    CrashPoint::AFTER_SCHEMA.pass();
                }
                Step::Append(append) => append.commit(&*open()?, author)?,
                Step::Truncate => pending::truncate(&*open()?, author)?,
                Step::Drop => pending::drop_table(&folder)?,
            }
        }
        Ok(())
    }
}

impl Sink for PaimonSink {
    fn prepare(&mut self) -> Result<()> {
        let fix = format!("set `{WAREHOUSE}` to a folder that this user can write to");
        self.warehouse.ensure_writable().map_err(|error| error.within("the warehouse").with_fix(fix))
    }

    fn open_table(
        &mut self,
        wanted: &Table,
        history: TableHistory,
        report: &Report,
    ) -> Result<Option<Table>> {
        let name = &wanted.name;
        let layout = match history {
            TableHistory::Unknown => self.existing_layout(name)?,
            TableHistory::Written | TableHistory::OwesUpkeep => Some(self.required_layout(name)?),
        };
        let Some(layout) = layout else { return Ok(None) };
        for (key, value) in self.options_of(wanted) {
            if layout.schema.options.get(&key) != Some(&value) && self.reported_options.insert(key.clone()) {
                report.warn(Error::fatal(format!(
                    "the table option `{key}` has no effect on {name} and other existing tables: they keep their own"
                )));
            }
        }
        if history == TableHistory::Unknown && Snapshot::latest(&layout.store)?.is_some() {
            report.warn(Error::fatal(format!(
                "{name} already has rows that this state doesn't know of: any that the source no longer has will stay"
            )));
        }
        let existing = layout.describe(name);
        if history == TableHistory::OwesUpkeep {
            let active = ActiveTable::new(layout, false);
            self.upkeep.owe(name, &active.table);
            self.active.insert(name.clone(), active);
        }
        Ok(Some(existing))
    }

    fn create_table(&mut self, table: &Table, report: &Report) -> Result<()> {
        let schema = Schema::first(table, self.options_of(table));
        let layout = Layout::for_writing(table::folder(&self.warehouse, &table.name)?, schema)?;
        for key in layout.options.unused.iter().filter(|key| !self.table_properties.contains_key(*key)) {
            if self.reported_options.insert(key.clone()) {
                report.note(unused_option(key));
            }
        }
        self.active.insert(table.name.clone(), ActiveTable::new(layout, true));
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
        if let Some(mut active) = self.active.remove(name) {
            self.buffered_bytes -= active.writer.buffered_bytes();
            // Nothing may still be writing into the folder when it's removed.
            active.writer.finish_spills()?;
        }
        self.to_drop.push(name.clone());
        self.upkeep.forget(name)
    }

    fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        let input = batch.table.clone();
        self.with_table(&input.name, |active| active.write(batch)).within(|| &input.name)?;
        if self.buffered_bytes >= self.spill_threshold { self.spill_largest() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<Vec<PendingWork>> {
        for (name, active) in &mut self.active {
            active.writer.start_spill().within(|| name)?;
        }
        self.buffered_bytes = 0;
        let mut work = Vec::new();
        for (name, active) in &mut self.active {
            let steps = active.take_steps().within(|| name)?;
            if !steps.is_empty() {
                work.push(PendingWork { table: name.clone(), steps: encode_state(&steps)? });
            }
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
        let commit = |work: &PendingWork| self.run_steps(work, &author).within(|| &work.table);
        self.commit_pool.install(|| work.par_iter().with_max_len(1).try_for_each(commit))?;
        self.upkeep.commit_as(author);
        Ok(())
    }

    fn settle(&mut self, tables: &[TableName]) -> Result<()> {
        for name in tables {
            if let Some(active) = self.active.get_mut(name) {
                active.table.end_protection();
                active.writer.forget_partitions_idle_for(IDLE);
                active.last_commit = Instant::now();
                self.upkeep.owe(name, &active.table);
            }
        }
        self.upkeep.tend()?;
        self.active
            .retain(|name, active| self.upkeep.is_busy_with(name) || active.last_commit.elapsed() < IDLE);
        Ok(())
    }

    fn take_tidied(&mut self) -> Vec<TableName> {
        self.upkeep.take_tidied()
    }

    fn close(&mut self, thorough: bool) -> Result<()> {
        if thorough { self.upkeep.finish() } else { self.upkeep.cancel() }
    }
}
