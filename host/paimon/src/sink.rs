//! The sink: all tables' writers under one memory limit, their commits, and their upkeep.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use std::time::{Duration, Instant};

use inlet_core::{
    ChangeBatch, CommitId, Context, CrashPoint, KeyRule, MemoryBudget, Options, PendingWork, Result, Sink,
    Table, TableHistory, TableName, Within, decode_state, encode_state,
};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::commit::Author;
use crate::format::schema::Schema;
use crate::format::snapshot::Snapshot;
use crate::layout::Layout;
use crate::sink_config::{SinkConfig, WAREHOUSE};
use crate::table::{self, OpenTable};
use crate::upkeep::Upkeep;
use crate::write::pending::{Step, start_over};
use crate::write::{ColumnFit, TableWriter};

/// After this, a table or a partition is dropped from memory, and read again when it next changes.
const IDLE: Duration = Duration::from_secs(120);
/// Commits mostly wait for the disk.
const COMMIT_THREADS: usize = 8;
/// Each compaction holds a row group, and a batch of each run.
const MAX_UPKEEP_THREADS: usize = 4;

pub struct PaimonSink {
    config: SinkConfig,

    active: HashMap<TableName, ActiveTable>,
    /// Half the write buffers' memory: the other half holds the rows that are being spilled.
    spill_threshold: usize,
    buffered_bytes: usize,

    reported_options: BTreeSet<String>,
    /// The tables of `partition.key` that haven't been announced, until that's reported.
    unmatched_partition_keys: BTreeSet<TableName>,
    commit_pool: ThreadPool,
    upkeep: Upkeep,
}

struct ActiveTable {
    table: Arc<OpenTable>,
    writer: TableWriter,
    to_create: Option<Schema>,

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
        let config = SinkConfig::read(options, base)?;
        Ok(Self {
            unmatched_partition_keys: config.partition_keys.tables().cloned().collect(),
            config,

            active: HashMap::new(),
            spill_threshold: budget.write_buffers() / 2,
            buffered_bytes: 0,

            reported_options: BTreeSet::new(),

            commit_pool: pool("commit", COMMIT_THREADS)?,
            upkeep: Upkeep::new(pool("upkeep", rayon::current_num_threads().min(MAX_UPKEEP_THREADS))?),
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

    fn activate(&mut self, input: &Table, layout: Layout, is_new: bool) -> Result<&mut ActiveTable> {
        let fit = ColumnFit::new(input, &layout)?;
        let layout = Arc::new(layout);
        let table = Arc::new(OpenTable::new(layout.clone()));
        let to_create = is_new.then(|| layout.schema.clone());
        let writer = TableWriter::new(layout, table.clone(), fit);
        let active = ActiveTable { table, writer, to_create, last_commit: Instant::now() };
        Ok(self.active.entry(input.name.clone()).insert_entry(active).into_mut())
    }

    fn open(&mut self, input: &Table, history: TableHistory) -> Result<()> {
        let expected = history != TableHistory::Unknown;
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
            return self.activate(input, layout, true).map(drop);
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
                    "the table option `{key}` has no effect on {name} and other existing \
                     tables: they keep their own"
                );
            }
        }
        if !expected && Snapshot::latest(&layout.store)?.is_some() {
            tracing::warn!(
                "{name} already has rows that this state doesn't know of: any that the \
                 source no longer has will stay"
            );
        }
        if history == TableHistory::OwesUpkeep {
            let table = self.activate(input, layout, false)?.table.clone();
            self.upkeep.owe(name, &table);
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
}

impl Sink for PaimonSink {
    fn key_rule(&self) -> KeyRule {
        let keys = self.config.partition_keys.clone();
        Box::new(move |table| keys.apply(table))
    }

    fn open_table(&mut self, table: Arc<Table>, history: TableHistory) -> Result<()> {
        self.unmatched_partition_keys.remove(&table.name);
        self.open(&table, history).within(|| &table.name)
    }

    fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        let input = batch.table.clone();
        let name = &input.name;
        if batch.is_empty() {
            return Ok(());
        }
        let writer = match self.active.get_mut(name) {
            Some(active) => &mut active.writer,
            None => {
                &mut self
                    .required_layout(name)
                    .and_then(|layout| self.activate(&input, layout, false))
                    .within(|| name)?
                    .writer
            }
        };
        let before = writer.buffered_bytes();
        writer.write(batch).within(|| name)?;
        self.buffered_bytes += writer.buffered_bytes() - before;
        if self.buffered_bytes >= self.spill_threshold {
            self.spill_largest()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<Vec<PendingWork>> {
        for name in std::mem::take(&mut self.unmatched_partition_keys) {
            tracing::warn!(
                "`sink.partition.key` has no effect on {name} so far: no captured table has that name"
            );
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
