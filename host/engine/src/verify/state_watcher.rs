//! Watches a pipeline through its state, and changes nothing there.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use inlet_core::{Error, Result, Shard, StateEntries, TableName, decode_state};
use inlet_store::Store;

use crate::owner::PipelineRecord;
use crate::state::{
    EARLIER_COMMITS, EarlierCommit, PAUSED_KEYS, PENDING, PIPELINE, RETIRED, SOURCE, Scope, StateLog, Syncs,
    shards,
};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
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
        let is_live = |state: &StateLog| state.has_progress() && state.get(RETIRED).is_none();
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

    /// A state that the lake has reached, but for the pending work under these keys.
    pub(super) fn settled_state(&self) -> Result<(StateLog, BTreeSet<String>)> {
        let has_position = |state: &StateLog| !state.entries_under(SOURCE).is_empty();
        let mut state = StateLog::peek(self.store.clone())?;
        if state.get(RETIRED).is_some() {
            let problem =
                format!("the state in {} was left behind when the count of shards changed", state.describe());
            return Err(Error::definition(problem).with_fix("leave out --shard, or give the present count"));
        }
        // A first run may be about to take its first checkpoint.
        if !has_position(&state) && self.has_process().unwrap_or(state.get(PIPELINE).is_some()) {
            self.wait(|now| Ok(has_position(now)))?;
            state = StateLog::peek(self.store.clone())?;
        }
        let Some(pipeline) = state.get(PIPELINE).filter(|_| has_position(&state)) else {
            return Err(Error::definition(format!("there's no checkpoint in {}", state.describe()))
                .with_fix("give the --state and --shard that the pipeline runs with, or run it first"));
        };
        let sinks = decode_state::<PipelineRecord>(&pipeline)?.owner.sinks;
        let mut owed = Vec::new();
        for prefix in
            sinks.iter().map(|sink| Scope::of_sink(sink).prefix(PENDING)).chain([EARLIER_COMMITS.to_owned()])
        {
            let entries = state.entries_under(&prefix).into_iter();
            owed.extend(entries.map(|(rest, steps)| (format!("{prefix}{rest}"), steps)));
        }
        let pending = |key: &str| EarlierCommit::split(key).map_or(key, |(_, pending)| pending).to_owned();
        let mut uncommitted = BTreeSet::new();
        if !owed.is_empty() {
            self.wait(|now| {
                // A pause takes the work away undone.
                let paused_keys = now.entries_under(PAUSED_KEYS).into_keys();
                uncommitted.extend(paused_keys.filter_map(|key| Some(pending(key.split_once('/')?.1))));
                owed.retain(|(key, steps)| now.get(key).as_ref() == Some(steps));
                Ok(owed.is_empty())
            })?;
        }
        uncommitted.extend(owed.iter().map(|(key, _)| pending(key)));
        Ok((state, uncommitted))
    }

    /// `position` is the source's part of an earlier state. With `has_work`, a running pipeline must move on.
    pub(super) fn is_running(&self, position: &StateEntries, has_work: bool) -> Result<bool> {
        let has_moved = |now: &StateLog| Ok(now.entries_under(SOURCE) != *position);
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
        let mut pause = FIRST_PAUSE;
        while !is_over(&StateLog::peek(self.store.clone())?)? {
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(())
    }
}
