//! The sink: all tables' writers under one memory limit, their commits, and their upkeep.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use inlet_core::{
    ChangeBatch, CommitId, Context, CrashPoint, Error, KeyRule, MemoryBudget, Options, PendingWork, Result,
    Sink, Table, TableName, Task, Within, decode_state, encode_state,
};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::commit::Author;
use crate::format::schema::Schema;
use crate::format::snapshot::Snapshot;
use crate::layout::Layout;
use crate::sink_config::{SinkConfig, WAREHOUSE};
use crate::table::{self, OpenTable};
use crate::upkeep;
use crate::write::pending::{Step, start_over};
use crate::write::{ColumnFit, TableWriter};

/// After this, a table or a partition is dropped from memory, and read again when it next changes.
const IDLE: Duration = Duration::from_secs(120);
/// Commits mostly wait for the disk.
const COMMIT_THREADS: usize = 8;

pub struct PaimonSink {
    config: SinkConfig,
    tables: HashMap<TableName, Arc<Table>>,
    active: HashMap<TableName, ActiveTable>,
    /// Half the write buffers' memory: the other half holds the rows that are being spilled.
    spill_threshold: usize,
    buffered_bytes: usize,
    author: Option<Author>,
    reported_options: BTreeSet<String>,
    has_reported_partition_keys: bool,
    commit_pool: ThreadPool,
    upkeep_pool: ThreadPool,
    upkeep_cancelled: Arc<AtomicBool>,
}

struct ActiveTable {
    table: Arc<OpenTable>,
    writer: TableWriter,
    to_create: Option<Schema>,
    upkeep: Option<Task<()>>,
    owes_upkeep: bool,
    last_commit: Instant,
}

impl PaimonSink {
    /// Takes the `sink` section, whose paths are relative to `base`. Touches no file.
    pub fn new(options: Options, base: &Path, budget: MemoryBudget) -> Result<Self> {
        let pool = |name: &'static str, threads| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .thread_name(move |_| name.into())
                .build()
                .context(|| "can't start threads")
        };
        Ok(Self {
            config: SinkConfig::read(options, base)?,
            tables: HashMap::new(),
            active: HashMap::new(),
            spill_threshold: budget.write_buffers() / 2,
            buffered_bytes: 0,
            author: None,
            reported_options: BTreeSet::new(),
            has_reported_partition_keys: false,
            commit_pool: pool("commit", COMMIT_THREADS)?,
            upkeep_pool: pool("upkeep", rayon::current_num_threads().min(4))?,
            upkeep_cancelled: Arc::default(),
        })
    }

    pub fn check_warehouse(&self) -> Result<()> {
        let fix = format!("set `{WAREHOUSE}` to a folder that this user can write to");
        self.config.warehouse.ensure_writable().map_err(|error| error.within("the warehouse").with_fix(fix))
    }

    fn existing_layout(&self, name: &TableName) -> Result<Option<Layout>> {
        let store = table::folder(&self.config.warehouse, name)?;
        Schema::latest(&store)?.map(|schema| Layout::for_writing(store, schema)).transpose()
    }

    fn required_layout(&self, name: &TableName) -> Result<Layout> {
        let missing = || {
            start_over(format!(
                "this state has written the table, but it isn't in {}",
                self.config.warehouse.describe("")
            ))
        };
        self.existing_layout(name)?.ok_or_else(missing)
    }

    fn activate(&mut self, input: &Table, layout: Layout, is_new: bool) -> Result<()> {
        let fit = ColumnFit::new(input, &layout)?;
        let layout = Arc::new(layout);
        let table = Arc::new(OpenTable::new(layout.clone()));
        let to_create = is_new.then(|| layout.schema.clone());
        let writer = TableWriter::new(layout, table.clone(), fit);
        let active = ActiveTable {
            table,
            writer,
            to_create,
            upkeep: None,
            owes_upkeep: false,
            last_commit: Instant::now(),
        };
        self.active.insert(input.name.clone(), active);
        Ok(())
    }

    fn open(&mut self, input: &Table, expected: bool) -> Result<()> {
        let name = &input.name;
        let mut options = self.config.table_properties.clone();
        options.extend(input.options.clone());
        let existing = if expected { Some(self.required_layout(name)?) } else { self.existing_layout(name)? };
        let Some(layout) = existing else {
            let layout = Layout::for_writing(
                table::folder(&self.config.warehouse, name)?,
                Schema::first(input, options),
            )?;
            for key in layout.options.unused.iter().filter(|key| self.reported_options.insert((*key).clone()))
            {
                tracing::warn!(
                    "the table option `{key}` has no effect on Inlet: it's stored for other engines"
                );
            }
            return self.activate(input, layout, true);
        };
        for column in ColumnFit::new(input, &layout)?.unfilled(&layout) {
            tracing::warn!(
                "{name}: the pipeline has no column `{}`, so it will be NULL in the rows that we write",
                column.name
            );
        }
        for (key, _) in options.iter().filter(|&(key, value)| layout.schema.options.get(key) != Some(value)) {
            if self.reported_options.insert(key.clone()) {
                tracing::warn!(
                    "the table option `{key}` has no effect on {name} and other existing tables: they keep their own"
                );
            }
        }
        if !expected && Snapshot::latest(&layout.store)?.is_some() {
            tracing::warn!(
                "{name} has rows from before this state: any that the source no longer has will stay"
            );
        }
        Ok(())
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

    fn run_steps(&self, work: &PendingWork, author: &Author, active: Option<Arc<OpenTable>>) -> Result<()> {
        for step in decode_state::<Vec<Step>>(&work.steps)? {
            match step {
                Step::Create(schema) => {
                    schema.publish(&table::folder(&self.config.warehouse, &work.table)?)?;
                    CrashPoint::AFTER_TABLE_CREATED.pass();
                }
                Step::Append(append) => match &active {
                    Some(table) => append.commit(table, author)?,
                    None => append
                        .commit(&OpenTable::new(Arc::new(self.required_layout(&work.table)?)), author)?,
                },
            }
        }
        Ok(())
    }

    /// Collects finished upkeep and starts what's owed. It waits for a table that's far behind, or for all.
    fn tend(&mut self, wait_for_all: bool) -> Result<()> {
        for (name, active) in &mut self.active {
            let must_wait = active.upkeep.is_some()
                && (wait_for_all || upkeep::is_far_behind(&active.table).within(|| name)?);
            if let Some(task) = active.upkeep.take_if(|task| must_wait || task.is_done()) {
                task.wait().within(|| format!("{name}: upkeep"))?;
            }
            if let (true, None, Some(author)) = (active.owes_upkeep, &active.upkeep, self.author.clone()) {
                let (table, cancelled) = (active.table.clone(), self.upkeep_cancelled.clone());
                active.upkeep =
                    Some(Task::spawn_on(&self.upkeep_pool, move || upkeep::run(&table, &author, &cancelled)));
                active.owes_upkeep = false;
            }
        }
        Ok(())
    }
}

impl Sink for PaimonSink {
    fn key_rule(&self) -> KeyRule {
        let keys = self.config.partition_keys.clone();
        Box::new(move |table| keys.apply(table))
    }

    fn open_table(&mut self, table: Arc<Table>, expected: bool) -> Result<()> {
        self.open(&table, expected).within(|| &table.name)?;
        self.tables.insert(table.name.clone(), table);
        Ok(())
    }

    fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        let input = batch.table.clone();
        let name = &input.name;
        if batch.is_empty() {
            return Ok(());
        }
        if !self.active.contains_key(name) {
            self.required_layout(name)
                .and_then(|layout| self.activate(&input, layout, false))
                .within(|| name)?;
        }
        let writer =
            &mut self.active.get_mut(name).ok_or_else(|| Error::fatal(format!("{name} isn't open")))?.writer;
        let before = writer.buffered_bytes();
        writer.write(batch).within(|| name)?;
        self.buffered_bytes += writer.buffered_bytes() - before;
        if self.buffered_bytes >= self.spill_threshold {
            self.spill_largest()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<Vec<PendingWork>> {
        if !std::mem::replace(&mut self.has_reported_partition_keys, true) {
            for name in self.config.partition_keys.tables().filter(|name| !self.tables.contains_key(name)) {
                tracing::warn!(
                    "`sink.partition.key` has no effect on {name} so far: no captured table has that name"
                );
            }
        }
        for (name, active) in &mut self.active {
            active.writer.start_spill().within(|| name)?;
        }
        self.buffered_bytes = 0;
        let mut work = Vec::new();
        for (name, active) in &mut self.active {
            let append = active.writer.take_append().within(|| name)?;
            let steps: Vec<_> = active
                .to_create
                .take()
                .map(Step::Create)
                .into_iter()
                .chain(append.map(Step::Append))
                .collect();
            if !steps.is_empty() {
                work.push(PendingWork { table: name.clone(), steps: encode_state(&steps)? });
            }
        }
        Ok(work)
    }

    fn commit(&mut self, id: &CommitId, work: &[PendingWork]) -> Result<()> {
        let author = Author {
            prefix: self.config.commit_user_prefix.clone(),
            pipeline: id.pipeline.clone(),
            identifier: id.checkpoint as i64,
        };
        let commit = |work: &PendingWork| {
            let active = self.active.get(&work.table).map(|active| active.table.clone());
            self.run_steps(work, &author, active).within(|| &work.table)
        };
        self.commit_pool.install(|| work.par_iter().with_max_len(1).try_for_each(commit))?;
        self.author = Some(author);
        Ok(())
    }

    fn settle(&mut self, tables: &[TableName]) -> Result<()> {
        for name in tables {
            if let Some(active) = self.active.get_mut(name) {
                active.table.end_protection();
                active.writer.forget_partitions_idle_for(IDLE);
                (active.owes_upkeep, active.last_commit) = (true, Instant::now());
            }
        }
        self.tend(false)?;
        self.active.retain(|_, active| active.upkeep.is_some() || active.last_commit.elapsed() < IDLE);
        Ok(())
    }

    fn close(&mut self, thorough: bool) -> Result<()> {
        self.upkeep_cancelled.store(!thorough, Ordering::Relaxed);
        if !thorough {
            self.active.values_mut().for_each(|active| active.owes_upkeep = false);
        }
        // The first turn may start upkeep that's still owed.
        self.tend(true)?;
        self.tend(true)
    }
}
