//! Copies tables while they change, so that every change reaches the sink once and in order.
//!
//! Each table is copied in key order, so one key says how far it has come. A change up to that key goes
//! on to the sink. A change past it is held while a chunk is being read, and otherwise dropped: a later
//! chunk will see it. A chunk enters the stream once the stream has passed the chunk's high mark, with
//! the held changes applied to it.

mod chunk_key;
mod marks;
mod reconcile;
mod result_rows;
mod table_copy;
mod worker;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossbeam_channel::{Receiver, Sender};
use inlet_core::{
    ChangeBatch, Progress, Result, StateDelta, StateEntries, TableName, decode_state, encode_state,
};

use crate::binlog::position::Mark;
use crate::binlog::reader::Reader;
use crate::client::Link;
use crate::schema::CapturedTable;
use marks::Marks;
use table_copy::TableCopy;
use worker::Job;
pub use worker::Report;

const STATE_PREFIX: &str = "copy/";

pub struct CopySettings {
    pub workers: usize,
    pub chunk_rows: u64,
    /// Half for open chunks, half for held changes.
    pub memory: usize,
    pub commits_in_log_order: bool,
}

pub struct Copier {
    settings: CopySettings,
    /// For comparing text keys.
    link: Link,
    marks: Arc<Marks>,
    progress: Arc<Progress>,
    tables: HashMap<TableName, TableCopy>,
    /// The unfinished tables, in the order of copying. Only the first few have open chunks.
    queue: VecDeque<TableName>,
    next_chunk: u64,
    start_mark: Mark,
    /// After the held changes outgrew their memory, until the stream has caught up.
    is_paused: bool,
    workers: Option<(Sender<Job>, Receiver<Report>)>,
    unsaved: StateDelta,
}

impl Copier {
    pub fn new(settings: CopySettings, link: Link, progress: Arc<Progress>) -> Self {
        let marks = Arc::new(Marks::new(settings.commits_in_log_order));
        Self {
            settings,
            link,
            marks,
            progress,
            tables: HashMap::new(),
            queue: VecDeque::new(),
            next_chunk: 0,
            start_mark: Mark::default(),
            is_paused: false,
            workers: None,
            unsaved: StateDelta::new(),
        }
    }

    /// Starts a table from its first key.
    pub fn add(&mut self, table: Arc<CapturedTable>, estimated_rows: u64) -> Result<()> {
        self.progress.rows_to_copy.fetch_add(estimated_rows, Ordering::Relaxed);
        let copy = TableCopy::new(table, estimated_rows);
        self.unsaved.insert(state_key(copy.name()), Some(encode_state(copy.saved())?));
        self.enqueue(copy);
        Ok(())
    }

    /// Goes on with those of these tables that the state has as unfinished.
    pub fn restore<'a>(
        &mut self,
        tables: impl Iterator<Item = &'a Arc<CapturedTable>>,
        state: &StateEntries,
    ) -> Result<()> {
        self.unsaved
            .extend(state.keys().filter(|key| key.starts_with(STATE_PREFIX)).map(|key| (key.clone(), None)));
        for table in tables {
            let key = state_key(&table.table.name);
            if let Some(saved) = state.get(&key) {
                let copy = TableCopy::resume(table.clone(), decode_state(saved)?);
                self.progress.rows_to_copy.fetch_add(copy.saved().estimated_rows_left, Ordering::Relaxed);
                self.unsaved.remove(&key);
                self.enqueue(copy);
            }
        }
        self.queue.make_contiguous().sort();
        Ok(())
    }

    fn enqueue(&mut self, copy: TableCopy) {
        self.queue.push_back(copy.name().clone());
        self.tables.insert(copy.name().clone(), copy);
        self.progress.tables_to_copy.fetch_add(1, Ordering::Relaxed);
    }

    /// No chunk opens before the stream is here, or it would hold the whole backlog.
    pub fn hold_until(&mut self, mark: Mark) {
        self.start_mark = mark;
    }

    pub fn tables_left(&self) -> usize {
        self.queue.len()
    }

    pub fn is_copying(&self, table: &TableName) -> bool {
        self.tables.contains_key(table)
    }

    pub fn take_unsaved(&mut self) -> StateDelta {
        std::mem::take(&mut self.unsaved)
    }

    pub fn reports(&self) -> Receiver<Report> {
        self.workers.as_ref().map_or_else(crossbeam_channel::never, |(_, reports)| reports.clone())
    }

    /// The changes that go on to the sink.
    pub fn filter(&mut self, batch: ChangeBatch) -> Result<ChangeBatch> {
        let Some(copy) = self.tables.get_mut(&batch.table.name) else { return Ok(batch) };
        let passed = copy.filter(batch, self.next_chunk, &mut self.link)?;
        if self.started().map(TableCopy::held_bytes).sum::<usize>() > self.settings.memory / 2 {
            tracing::warn!(
                "the tables changed too much while chunks were read: trying smaller ones. \
                 If this goes on, raise `memory.budget`"
            );
            self.tables.values_mut().for_each(TableCopy::discard_open_chunks);
            self.is_paused = true;
        }
        Ok(passed)
    }

    /// The tables that may have open chunks.
    fn started(&self) -> impl Iterator<Item = &TableCopy> {
        self.queue.iter().take(self.max_open_chunks()).map(|name| &self.tables[name])
    }

    /// More than the workers, so that they needn't wait for the stream.
    fn max_open_chunks(&self) -> usize {
        2 * self.settings.workers
    }

    /// Opens as many chunks as there's room for. `is_caught_up` says that no event is waiting.
    pub fn open_chunks(&mut self, reader: &Reader, is_caught_up: bool) -> Result<()> {
        self.marks.note_progress(reader);
        self.is_paused &= !is_caught_up;
        if self.is_paused || reader.mark() < self.start_mark {
            return Ok(());
        }
        let chunk_bytes = self.settings.memory / 2 / self.max_open_chunks();
        while self.started().map(TableCopy::open_chunks).sum::<usize>() < self.max_open_chunks() {
            let Some(name) =
                self.started().find(|copy| !copy.has_opened_last_chunk()).map(|copy| copy.name().clone())
            else {
                break;
            };
            let next = self
                .tables
                .get_mut(&name)
                .and_then(|copy| copy.open_chunk(self.next_chunk, self.settings.chunk_rows, chunk_bytes));
            let Some(range) = next else { break };
            let (jobs, _) = match &mut self.workers {
                Some(running) => running,
                none => none.insert(worker::start(self.settings.workers, &self.link, &self.marks)?),
            };
            // A worker that has failed has reported why.
            let _ = jobs.send(Job { id: self.next_chunk, range, low_mark: Marks::low_mark(reader) });
            self.next_chunk += 1;
        }
        Ok(())
    }

    pub fn receive(&mut self, report: Report) {
        if let Some(copy) = self.tables.get_mut(&report.table) {
            copy.receive(report.chunk, report.news);
        }
    }

    pub fn check_failures(&self, mark: Mark) -> Result<()> {
        self.started().try_for_each(|copy| copy.check_failure(mark))
    }

    /// After DDL on the table, which is now as given.
    pub fn read_again(&mut self, table: &Arc<CapturedTable>) {
        if let Some(copy) = self.tables.get_mut(&table.table.name) {
            copy.read_again(table.clone());
        }
    }

    /// Ends the table's copy, if it has one.
    pub fn finish(&mut self, name: &TableName) {
        if self.tables.remove(name).is_some() {
            self.unsaved.insert(state_key(name), None);
            self.queue.iter().position(|queued| queued == name).map(|index| self.queue.remove(index));
            self.progress.tables_to_copy.fetch_sub(1, Ordering::Relaxed);
            self.workers.take_if(|_| self.queue.is_empty());
        }
    }

    /// A table whose next chunk may enter the stream at `mark`.
    pub fn ready_table(&self, mark: Mark) -> Option<TableName> {
        self.started().find(|copy| copy.has_chunk_ready(mark)).map(|copy| copy.name().clone())
    }

    /// The next chunk's rows as they are now. Every change so far must have been through `filter`.
    pub fn take_chunk(&mut self, name: &TableName) -> Result<Vec<ChangeBatch>> {
        let Some(copy) = self.tables.get_mut(name) else { return Ok(Vec::new()) };
        let (batches, is_last) = copy.take_chunk(&mut self.link)?;
        self.progress
            .rows_copied
            .fetch_add(batches.iter().map(|batch| batch.len() as u64).sum(), Ordering::Relaxed);
        if is_last {
            self.finish(name);
        } else {
            self.unsaved.insert(state_key(name), Some(encode_state(copy.saved())?));
        }
        Ok(batches)
    }
}

fn state_key(table: &TableName) -> String {
    format!("{STATE_PREFIX}{}", table.key())
}
