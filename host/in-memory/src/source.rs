//! Reads a `Database` as a real source does: a copy, then the log, with resnapshots and catch-up readers.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crossbeam_channel::select;
use inlet_config::Report;
use inlet_connector::{
    BarrierId, CatchUpSource, Control, EncodedBatch, Next, SchemaChange, Source, SourceContext, SourceTraits,
    Start, TableFilter, Unlogged,
};
use inlet_core::{
    Error, Result, RowKind, ServerId, Shard, StateEntries, Table, TableName, decode_state, encode_state,
};
use inlet_state::replacing;

use crate::database::{Database, Entry, Tables, batch_of};

const POSITION: &str = "position";
const SKIP: &str = "skip";
/// Each goes on with a table's key.
const TABLE: &str = "table/";
const RESNAPSHOT: &str = "resnapshot/";

#[derive(Clone)]
pub struct MemorySource {
    database: Database,
    /// It sends a barrier after so many entries, whether or not it's asked to.
    barrier_every: usize,
    filter: TableFilter,
    end: Option<usize>,
}

impl MemorySource {
    pub fn new(database: Database, barrier_every: usize) -> Self {
        Self { database, barrier_every, filter: Arc::new(|_| true), end: None }
    }

    pub fn traits() -> SourceTraits {
        SourceTraits { start: Start::Copy, addresses: vec!["memory".to_owned()], ..SourceTraits::default() }
    }
}

fn position_in(state: &StateEntries) -> Result<Option<usize>> {
    state.get(POSITION).map(|bytes| decode_state(bytes)).transpose()
}

fn names_in(state: &StateEntries, prefix: &str) -> Result<BTreeSet<TableName>> {
    state.keys().filter_map(|key| key.strip_prefix(prefix)).map(TableName::from_key).collect()
}

impl Source for MemorySource {
    fn saved_tables(&self, state: &StateEntries) -> Result<Vec<Arc<Table>>> {
        let (Tables(tables), known) =
            (self.database.tables_at(position_in(state)?.unwrap_or(0))?, names_in(state, TABLE)?);
        Ok(tables
            .into_iter()
            .filter(|(name, _)| known.contains(name) && (self.filter)(name))
            .map(|(_, contents)| contents.table)
            .collect())
    }

    fn catch_ups(
        &self,
        filter: &TableFilter,
        _: Option<Shard>,
    ) -> Result<Vec<(ServerId, Box<dyn CatchUpSource>)>> {
        Ok(vec![(ServerId::FIRST, Box::new(Self { filter: filter.clone(), ..self.clone() }))])
    }

    fn inspect(&self, state: &StateEntries, _: bool, report: &Report) -> Option<Vec<Arc<Table>>> {
        let known = report.ok(names_in(state, TABLE))?;
        let others = self
            .database
            .tables()
            .into_iter()
            .filter(|(name, _)| !known.contains(name) && (self.filter)(name));
        Some(others.map(|(_, contents)| contents.table).collect())
    }

    fn run(self: Box<Self>, context: SourceContext) -> Result<()> {
        let (saved, resumed) = (position_in(&context.state)?, self.saved_tables(&context.state)?);
        if context.reader.catch_up.is_none() && saved.unwrap_or(0) < self.database.confirmed() {
            return Err(Error::fatal("the state has lost a position that was said to be stored"));
        }
        let fresh = self.end.unwrap_or_else(|| self.database.head());
        let position = saved.filter(|_| !context.state.contains_key(SKIP)).unwrap_or(fresh);
        let mut stream = Stream {
            tables: self.database.tables_at(position)?,
            known: resumed.iter().map(|table| table.name.clone()).collect(),
            resnapshots: names_in(&context.state, RESNAPSHOT)?,
            saved: context.state.clone(),
            unconfirmed: VecDeque::new(),
            source: *self,
            position,
            context,
        };
        stream.start(resumed)?;
        stream.follow()
    }
}

impl CatchUpSource for MemorySource {
    fn own_state(&self, mut state: StateEntries) -> Result<StateEntries> {
        let table_of = |key: &str| TableName::from_key(key.split_once('/')?.1).ok();
        state.retain(|key, _| table_of(key).is_none_or(|table| (self.filter)(&table)));
        Ok(state)
    }

    fn joined(&self, ours: &StateEntries, theirs: &StateEntries) -> Result<Option<StateEntries>> {
        let all: StateEntries = ours.clone().into_iter().chain(theirs.clone()).collect();
        let is_at_one_position =
            ours.get(POSITION).is_some_and(|position| theirs.get(POSITION) == Some(position));
        Ok((is_at_one_position && !all.contains_key(SKIP)).then_some(all))
    }

    fn head(&self) -> Result<Vec<u8>> {
        encode_state(&self.database.head())
    }

    fn end_at(&mut self, head: &[u8]) -> Result<()> {
        decode_state(head).map(|end| self.end = Some(end))
    }

    fn has_gap(&self, _: &StateEntries) -> Result<bool> {
        Ok(false)
    }

    fn copies_new_tables(&self) -> bool {
        true
    }

    fn skip_backlog(&self, state: &mut StateEntries) {
        state.insert(SKIP.to_owned(), Vec::new());
    }
}

struct Stream {
    source: MemorySource,
    context: SourceContext,
    position: usize,
    tables: Tables,
    /// The tables that have been announced.
    known: BTreeSet<TableName>,
    /// These have started. Each sends all its rows at a later step, so that a checkpoint can fall between.
    resnapshots: BTreeSet<TableName>,
    saved: StateEntries,
    /// Each barrier that isn't known to be stored, with its position.
    unconfirmed: VecDeque<(BarrierId, usize)>,
}

impl Stream {
    fn start(&mut self, resumed: Vec<Arc<Table>>) -> Result<()> {
        let selected: Vec<_> =
            self.tables.0.keys().filter(|name| (self.source.filter)(name)).cloned().collect();
        // No barrier may come before the state is whole.
        let _ = self.context.collector.announce(SchemaChange::Resume(resumed.clone()))?;
        let _ = self.context.collector.announce(SchemaChange::Expect(selected.clone()))?;
        // They differ only when the backlog was passed over.
        for old in resumed {
            let change = match self.tables.0.get(&old.name) {
                Some(now) if now.table == old => continue,
                Some(now) => SchemaChange::Alter(now.table.clone()),
                None => SchemaChange::Drop(old.name.clone()),
            };
            let _ = self.context.collector.announce(change)?;
        }
        self.known.retain(|name| self.tables.0.contains_key(name));
        let new: Vec<_> = selected.into_iter().filter(|name| self.known.insert(name.clone())).collect();
        if !new.is_empty() {
            let tables = new.iter().map(|name| self.tables.0[name].table.clone()).collect();
            let _ = self.context.collector.announce(SchemaChange::Create(tables))?;
        }
        for name in new {
            if self.context.collector.needs_first_copy(&name)? {
                self.copy(&name, false)?;
            }
        }
        self.barrier()
    }

    fn follow(&mut self) -> Result<()> {
        let news = self.source.database.watch();
        let goal = self.source.end.or(self.context.until_caught_up.then(|| self.source.database.head()));
        loop {
            let is_at_goal = goal.is_some_and(|goal| self.position >= goal);
            let request = match self.source.database.entry(self.position).filter(|_| !is_at_goal) {
                Some((name, entry)) => {
                    self.pass(&name, &entry)?;
                    self.context.control.try_recv().ok()
                }
                None if self.source.end.is_some() => break,
                None if !self.resnapshots.is_empty() => self.finish_resnapshot().map(|()| None)?,
                None => {
                    self.note_state(false)?;
                    if is_at_goal {
                        if !self.start_resnapshots(true)? {
                            break;
                        }
                        continue;
                    }
                    select! {
                        recv(self.context.control) -> request => Some(request.unwrap_or(Control::Stop)),
                        recv(news) -> _ => None,
                    }
                }
            };
            match request {
                Some(Control::Checkpoint) => self.barrier()?,
                Some(Control::Stop) => break,
                Some(Control::Stored(barrier)) => self.confirm(barrier),
                None => {}
            }
        }
        self.barrier()
    }

    fn pass(&mut self, name: &TableName, entry: &Entry) -> Result<()> {
        let changes = self.tables.apply(name, entry)?;
        self.position += 1;
        let mut next = Next::GoOn;
        if (self.source.filter)(name) {
            let (table, name) = (|| self.tables.0[name].table.clone(), name.clone());
            let change = match entry {
                Entry::Put(_) | Entry::Delete(_) => None,
                Entry::Create(_) => Some(SchemaChange::Create(vec![table()])),
                Entry::Alter(_) => Some(SchemaChange::Alter(table())),
                Entry::UnloggedDelete(_) => {
                    Some(SchemaChange::OutOfStep(name.clone(), Unlogged::new("a row was deleted unseen")))
                }
                Entry::Truncate => Some(SchemaChange::Truncate(name.clone())),
                Entry::Drop => Some(SchemaChange::Drop(name.clone())),
            };
            match change {
                Some(change) => next = self.context.collector.announce(change)?,
                None => {
                    self.context.collector.send(vec![batch_of(&table(), &changes, self.position)?.into()])?
                }
            }
            self.known.insert(name);
            self.known.retain(|name| self.tables.0.contains_key(name));
        }
        if next == Next::Barrier || self.position.is_multiple_of(self.source.barrier_every) {
            self.barrier()?;
        }
        if self.position.is_multiple_of(2) { self.finish_resnapshot() } else { Ok(()) }
    }

    fn copy(&mut self, name: &TableName, is_resnapshot: bool) -> Result<()> {
        let contents = &self.tables.0[name];
        let rows: Vec<_> = contents.rows.values().map(|row| (RowKind::Insert, row.clone())).collect();
        let batch = EncodedBatch { is_resnapshot, ..batch_of(&contents.table, &rows, 0)?.into() };
        self.context.collector.hold_until_barrier()?;
        self.context.collector.send(vec![batch])
    }

    /// Gives whether any was wanted.
    fn start_resnapshots(&mut self, is_ending: bool) -> Result<bool> {
        let wanted = self.context.collector.due_resnapshots(is_ending)?;
        self.resnapshots.extend(wanted.clone());
        let is_any_wanted = !wanted.is_empty();
        if is_any_wanted {
            let _ = self.context.collector.announce(SchemaChange::ResnapshotsStarted(wanted))?;
        }
        Ok(is_any_wanted)
    }

    fn finish_resnapshot(&mut self) -> Result<()> {
        let Some(name) = self.resnapshots.pop_first().filter(|name| self.known.contains(name)) else {
            return Ok(());
        };
        self.copy(&name, true)?;
        match self.context.collector.announce(SchemaChange::ResnapshotEnded(name))? {
            Next::Barrier => self.barrier(),
            Next::GoOn => Ok(()),
        }
    }

    fn barrier(&mut self) -> Result<()> {
        self.start_resnapshots(false)?;
        self.note_state(true)
    }

    fn note_state(&mut self, is_barrier: bool) -> Result<()> {
        let mut state = StateEntries::from([(POSITION.to_owned(), encode_state(&self.position)?)]);
        for (prefix, names) in [(TABLE, &self.known), (RESNAPSHOT, &self.resnapshots)] {
            state.extend(names.iter().map(|name| (format!("{prefix}{}", name.key()), Vec::new())));
        }
        let (delta, collector) = (replacing(&self.saved, state.clone()), &mut self.context.collector);
        let barrier =
            if is_barrier { collector.barrier(delta, true) } else { collector.note_state(delta, true) }?;
        self.unconfirmed.push_back((barrier, self.position));
        self.saved = state;
        Ok(())
    }

    fn confirm(&mut self, stored: BarrierId) {
        while let Some((_, position)) = self.unconfirmed.pop_front_if(|(barrier, _)| *barrier <= stored) {
            if self.context.reader.catch_up.is_none() {
                self.source.database.confirm(position);
            }
        }
    }
}
