//! Watches a pipeline through its state, and changes nothing there.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use inlet_core::{Backoff, Error, Result, Shard, StateEntries, TableName};
use inlet_state::{
    EARLIER_COMMITS, Entries, PENDING, PIPELINE, SOURCE, StateLog, Syncs, is_unfinished_commit, shards,
    without_pause,
};
use inlet_store::Store;

const BACKOFF: Backoff = Backoff::doubling(Duration::from_millis(20), Duration::from_secs(2));
/// Beyond two intervals, for a checkpoint of a pipeline that may be stopped.
const GRACE: Duration = Duration::from_secs(5);
/// Beyond two intervals, for a checkpoint of a pipeline that has its lock.
const LONG_GRACE: Duration = Duration::from_secs(300);

pub struct StateWatcher {
    store: Store,
    checkpoint_interval: Duration,
}

impl StateWatcher {
    pub fn new(store: Store, checkpoint_interval: Duration) -> Self {
        Self { store, checkpoint_interval }
    }

    /// The shards whose states are under `root`. Without any, the one process.
    pub fn shards_in(root: &Store) -> Result<Vec<Shard>> {
        let is_live = |state: &StateLog| state.has_progress() && !state.is_retired();
        let count = match shards::other_counts(root, Shard::WHOLE)?.iter().find(|(_, state)| is_live(state)) {
            Some((shard, _)) if !is_live(&StateLog::peek(root.clone())?) => shard.count,
            _ => 1,
        };
        Ok((1..=count).map(|number| Shard { number, count }).collect())
    }

    /// `None` where there are no locks to tell by.
    pub fn has_process(&self) -> Option<bool> {
        self.store.is_locked(StateLog::LOCK)
    }

    /// A state that the lake has reached, but for the pending work of these sinks' tables.
    pub(super) fn settled_state(&self) -> Result<(StateLog, BTreeSet<(String, TableName)>)> {
        let has_position = |state: &StateLog| !SOURCE.is_empty(state);
        let mut state = StateLog::peek(self.store.clone())?;
        if state.is_retired() {
            let problem =
                format!("the state in {} was left behind when the count of shards changed", state.describe());
            return Err(Error::definition(problem).with_fix("leave out --shard, or give the present count"));
        }
        // A first run may be about to take its first checkpoint.
        if !has_position(&state) && self.has_process().unwrap_or(!PIPELINE.is_empty(&state)) {
            self.wait(|now| Ok(has_position(now)))?;
            state = StateLog::peek(self.store.clone())?;
        }
        if !has_position(&state) {
            return Err(Error::definition(format!("there's no checkpoint in {}", state.describe()))
                .with_fix("give the --state and --shard that the pipeline runs with, or run it first"));
        }
        let unfinished = state.keys().filter(|key| is_unfinished_commit(key));
        let mut owed: Vec<_> = unfinished.map(|key| (key.clone(), state.value(key))).collect();
        let mut uncommitted = BTreeSet::new();
        if !owed.is_empty() {
            self.wait(|now| {
                // A pause takes the work away undone.
                let paused_keys =
                    now.keys().map(|key| (key, without_pause(key))).filter(|(key, own)| key != own);
                uncommitted.extend(paused_keys.filter_map(|(_, own)| table_with_work(own)));
                owed.retain(|(key, steps)| now.value(key) == *steps);
                Ok(owed.is_empty())
            })?;
        }
        uncommitted.extend(owed.iter().filter_map(|(key, _)| table_with_work(key)));
        Ok((state, uncommitted))
    }

    /// `position` is the source's part of an earlier state. With `has_work`, a running pipeline must move on.
    pub(super) fn is_running(&self, position: &StateEntries, has_work: bool) -> Result<bool> {
        let has_moved = |now: &StateLog| Ok(now.source_state() != *position);
        match self.has_process() {
            Some(true) => Ok(true),
            None if has_work => self.wait(has_moved),
            _ => has_moved(&StateLog::peek(self.store.clone())?),
        }
    }

    /// Waits until none of these sink tables has a resnapshot running or pending. `check` may end it with an error.
    pub fn await_copies(&self, tables: &[TableName], check: impl Fn() -> Result<()>) -> Result<()> {
        self.poll(|state| {
            let syncs = Syncs::restore(state)?;
            // One that's paused meanwhile has left these, and the next comparison says so.
            let is_done = !tables.iter().any(|table| syncs.is_requested(table));
            if is_done { Ok(true) } else { check().map(|()| false) }
        })
    }

    /// Gives whether it happened. It waits only while the pipeline may be running.
    fn wait(&self, mut has_happened: impl FnMut(&StateLog) -> Result<bool>) -> Result<bool> {
        let (started, mut outcome) = (Instant::now(), false);
        self.poll(|state| {
            outcome = has_happened(state)?;
            let grace = self.has_process().map_or(Some(GRACE), |has_one| has_one.then_some(LONG_GRACE));
            Ok(outcome || grace.is_none_or(|grace| started.elapsed() > 2 * self.checkpoint_interval + grace))
        })?;
        Ok(outcome)
    }

    fn poll(&self, mut is_over: impl FnMut(&StateLog) -> Result<bool>) -> Result<()> {
        let mut next_pause = BACKOFF.pauses();
        while !is_over(&StateLog::peek(self.store.clone())?)? {
            std::thread::sleep(next_pause());
        }
        Ok(())
    }
}

/// The sink and the table, for the key of an unfinished commit.
fn table_with_work(key: &str) -> Option<(String, TableName)> {
    match EARLIER_COMMITS.parse(key).ok()? {
        Some(commit) => Some((commit.sink, commit.table?)),
        None => PENDING.parse(key).ok()?.and_then(|(sink, table)| Some((sink.to_owned(), table?))),
    }
}
