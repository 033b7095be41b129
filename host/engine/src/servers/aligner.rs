//! The barrier aligner: the one collector that several sources share.
//!
//! A source takes it with its first call, and keeps it until it has noted the state that covers what it sent. So
//! whenever it's free, a barrier is right for all of them, even for one that's away reconnecting.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use inlet_connector::{BarrierId, Collector, EncodedBatch, Next, SchemaChange, TableFilter};
use inlet_core::{Error, ErrorCode, ReaderId, Result, ServerId, StateDelta, TableName};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::numbered;

pub struct BarrierAligner {
    shared: Mutex<Shared>,
    changed: Condvar,
}

struct Shared {
    collector: Box<dyn Collector>,
    holder: Option<ReaderId>,
    /// A source has ended with rows that no state covers.
    refuses_barriers: bool,
    is_closed: bool,
    running: BTreeSet<ReaderId>,
    /// Those that have reached their goal, and wait to hear whether the others need a resnapshot of a table.
    ending: BTreeSet<ReaderId>,
    /// Those that the next checkpoint waits for.
    awaited: BTreeSet<ReaderId>,
    within_transactions: BTreeSet<ReaderId>,
    expected_tables: Vec<TableName>,
    has_unsaved_state: bool,
    /// For the sources that share an address: which of them has each table there.
    owners: BTreeMap<(String, TableName), ServerId>,
}

impl Shared {
    fn barrier(&mut self) -> Result<()> {
        self.awaited.clear();
        self.has_unsaved_state = false;
        self.collector.barrier(StateDelta::new(), self.within_transactions.is_empty()).map(drop)
    }
}

impl BarrierAligner {
    pub fn new(collector: Box<dyn Collector>, running: BTreeSet<ReaderId>) -> Arc<Self> {
        let shared = Shared {
            collector,
            holder: None,
            refuses_barriers: false,
            is_closed: false,
            running,
            ending: BTreeSet::new(),
            awaited: BTreeSet::new(),
            within_transactions: BTreeSet::new(),
            expected_tables: Vec::new(),
            has_unsaved_state: false,
            owners: BTreeMap::new(),
        };
        Arc::new(Self { shared: Mutex::new(shared), changed: Condvar::new() })
    }

    pub fn collector_for(self: &Arc<Self>, place: Place) -> Box<dyn Collector> {
        let shared = self.shared.lock();
        let (max_delay, guards_rows) = (shared.collector.max_delay(), shared.collector.guards_rows());
        Box::new(AlignedCollector {
            aligner: self.clone(),
            place,
            max_delay,
            guards_rows,
            is_holding: false,
            owes_barrier: false,
        })
    }

    /// Waits until the bus is free, or held by this server.
    fn wait_for_bus(&self, server: Option<ReaderId>) -> Result<MutexGuard<'_, Shared>> {
        let mut shared = self.shared.lock();
        self.changed.wait_while(&mut shared, |shared| {
            !shared.refuses_barriers && shared.holder.is_some() && shared.holder != server
        });
        if shared.refuses_barriers {
            Err(Error::fatal("another server's source has failed").with_code(ErrorCode::OtherReaderFailed))
        } else {
            Ok(shared)
        }
    }

    pub fn expect_barriers(&self) -> Result<()> {
        let mut shared = self.shared.lock();
        shared.awaited = &shared.running - &shared.ending;
        let awaits_none = shared.awaited.is_empty();
        drop(shared);
        if awaits_none { self.wait_for_bus(None)?.barrier() } else { Ok(()) }
    }

    pub fn stop_waiting(&self) -> Result<()> {
        let mut shared = self.wait_for_bus(None)?;
        if shared.awaited.is_empty() { Ok(()) } else { shared.barrier() }
    }

    pub fn close(&self) {
        self.shared.lock().is_closed = true;
        self.changed.notify_all();
    }

    pub fn last_barrier(&self) -> Result<()> {
        let mut shared = self.wait_for_bus(None)?;
        if shared.has_unsaved_state { shared.barrier() } else { Ok(()) }
    }
}

/// What tells one reader from the others: its id, its state's keys and its tables.
pub struct Place {
    pub reader: ReaderId,
    /// The prefix of its keys in the state.
    pub prefix: String,
    pub table_filter: Option<TableFilter>,
    /// If another source has it too.
    pub shared_address: Option<String>,
}

struct AlignedCollector {
    aligner: Arc<BarrierAligner>,
    place: Place,
    max_delay: Option<Duration>,
    guards_rows: bool,
    is_holding: bool,
    /// Nobody's rows may come before its next barrier.
    owes_barrier: bool,
}

impl AlignedCollector {
    fn take(&mut self) -> Result<MutexGuard<'_, Shared>> {
        let mut shared = self.aligner.wait_for_bus(Some(self.place.reader))?;
        (shared.holder, self.is_holding) = (Some(self.place.reader), true);
        Ok(shared)
    }

    fn hand_back(
        &mut self,
        state: StateDelta,
        is_between_transactions: bool,
        is_barrier: bool,
    ) -> Result<BarrierId> {
        let (server, prefix, owes_barrier) =
            (self.place.reader, self.place.prefix.clone(), std::mem::take(&mut self.owes_barrier));
        let mut shared = self.take()?;
        let state = state.into_iter().map(|(key, value)| (format!("{prefix}{key}"), value));
        let barrier = shared.collector.note_state(state.collect(), is_between_transactions)?;
        shared.has_unsaved_state = true;
        shared.within_transactions.remove(&server);
        shared.within_transactions.extend((!is_between_transactions).then_some(server));
        // Those that a checkpoint has asked for make one together.
        let was_awaited = is_barrier && shared.awaited.remove(&server);
        let waits_for_others = was_awaited && !shared.awaited.is_empty();
        if owes_barrier || (is_barrier && !waits_for_others) {
            shared.barrier()?;
        }
        shared.holder = None;
        drop(shared);
        self.is_holding = false;
        self.aligner.changed.notify_all();
        Ok(barrier)
    }

    /// Refuses a table that another source sends too.
    fn claim<'a>(&self, names: impl Iterator<Item = &'a TableName>) -> Result<()> {
        let (Some(address), owners) = (&self.place.shared_address, &mut self.aligner.shared.lock().owners)
        else {
            return Ok(());
        };
        for name in names {
            if *owners.entry((address.clone(), name.clone())).or_insert(self.place.reader.server)
                != self.place.reader.server
            {
                return Err(Error::definition(format!(
                    "two sources select {name} at {address}, so its rows would come twice"
                ))
                .with_fix(
                    "check their `hostname` and `port`, or leave it out of one with `tables.exclude`",
                ));
            }
        }
        Ok(())
    }

    fn own(&self, names: &[TableName]) -> Vec<TableName> {
        let own =
            names.iter().filter(|name| name.server() == self.place.reader.server).map(|name| name.plain());
        own.filter(|name| self.place.table_filter.as_ref().is_none_or(|table_filter| table_filter(name)))
            .collect()
    }

    /// Waits until there's a table for it to resnapshot, or all have reached their goals.
    fn wanted_at_the_end(&mut self) -> Result<Vec<TableName>> {
        let mut shared = self.aligner.shared.lock();
        shared.ending.insert(self.place.reader);
        while !shared.is_closed && !shared.refuses_barriers {
            if shared.holder.is_none() {
                let have_all_ended = shared.ending.is_superset(&shared.running);
                let wanted = shared.collector.due_resnapshots(have_all_ended)?;
                if let own @ [_, ..] = &self.own(&wanted)[..] {
                    shared.ending.remove(&self.place.reader);
                    (shared.holder, self.is_holding) = (Some(self.place.reader), true);
                    return Ok(own.to_vec());
                }
                shared.is_closed = have_all_ended
                    && wanted.iter().all(|name| !shared.running.contains(&ReaderId::main(name.server())));
                if have_all_ended {
                    self.aligner.changed.notify_all();
                }
            }
            if !shared.is_closed {
                self.aligner.changed.wait(&mut shared);
            }
        }
        Ok(Vec::new())
    }
}

impl Collector for AlignedCollector {
    fn send(&mut self, mut batches: Vec<EncodedBatch>) -> Result<()> {
        batches.iter_mut().for_each(|batch| batch.table = batch.table.on_server(self.place.reader.server));
        self.take()?.collector.send(batches)
    }

    fn max_delay(&self) -> Option<Duration> {
        self.max_delay
    }

    fn announce(&mut self, change: SchemaChange) -> Result<Next> {
        use SchemaChange::*;
        let server = self.place.reader.server;
        let own = |name: &TableName| name.on_server(server);
        let change = match change {
            // All servers' tables were resumed together.
            Resume(_) => return Ok(Next::GoOn),
            Expect(names) => {
                self.claim(names.iter())?;
                let mut shared = self.take()?;
                shared.expected_tables.extend(names.iter().map(own));
                Expect(shared.expected_tables.clone())
            }
            Create(tables) => {
                self.claim(tables.iter().map(|table| &table.name))?;
                Create(tables.iter().map(|table| numbered(server, table)).collect())
            }
            Alter(table) => Alter(numbered(server, &table)),
            Truncate(name) => Truncate(own(&name)),
            Drop(name) => Drop(own(&name)),
            Leave(name, how) => Leave(own(&name), how),
            OutOfStep(name, unlogged) => OutOfStep(own(&name), unlogged),
            ResnapshotsStarted(names) => ResnapshotsStarted(names.iter().map(own).collect()),
            ResnapshotEnded(name) => ResnapshotEnded(own(&name)),
        };
        let next = self.take()?.collector.announce(change)?;
        self.owes_barrier |= next == Next::Barrier;
        Ok(next)
    }

    fn guards_rows(&self) -> bool {
        self.guards_rows
    }

    fn needs_first_copy(&mut self, table: &TableName) -> Result<bool> {
        let table = table.on_server(self.place.reader.server);
        self.take()?.collector.needs_first_copy(&table)
    }

    fn hold_until_barrier(&mut self) -> Result<()> {
        self.take()?.collector.hold_until_barrier()
    }

    fn due_resnapshots(&mut self, is_ending: bool) -> Result<Vec<TableName>> {
        if is_ending {
            return self.wanted_at_the_end();
        }
        let wanted = self.take()?.collector.due_resnapshots(false)?;
        Ok(self.own(&wanted))
    }

    fn is_routed_alike(&mut self, table: &TableName, other: &TableName) -> Result<bool> {
        let [table, other] = [table, other].map(|name| name.on_server(self.place.reader.server));
        self.take()?.collector.is_routed_alike(&table, &other)
    }

    fn awaits_state(&self) -> bool {
        self.is_holding
    }

    fn note_state(&mut self, state: StateDelta, is_between_transactions: bool) -> Result<BarrierId> {
        self.hand_back(state, is_between_transactions, false)
    }

    fn barrier(&mut self, state: StateDelta, is_between_transactions: bool) -> Result<BarrierId> {
        self.hand_back(state, is_between_transactions, true)
    }
}

impl Drop for AlignedCollector {
    fn drop(&mut self) {
        let mut shared = self.aligner.shared.lock();
        shared.running.remove(&self.place.reader);
        shared.refuses_barriers |= self.is_holding;
        self.aligner.changed.notify_all();
    }
}
