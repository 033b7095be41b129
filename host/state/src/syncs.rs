//! Keeps each sink table's sync, and the requests for resnapshots, in the state.

use std::collections::{BTreeMap, BTreeSet};

use inlet_core::{Result, StateDelta, TableName};

use super::StateLog;
use super::keys::{RESNAPSHOTS, SYNC};
use crate::request::RequestedResnapshot;
use crate::sync::{Initiator, SyncEvent, TableSync, Urgency};

/// The tables that aren't in sync, by their names.
#[derive(Default)]
pub struct Syncs {
    all: BTreeMap<TableName, TableSync>,
    changed: BTreeSet<TableName>,
    unsaved: StateDelta,
}

impl Syncs {
    /// With the requests that no run has taken up.
    pub fn restore(state: &StateLog) -> Result<Self> {
        let mut syncs = Self { all: SYNC.all(state)?, ..Self::default() };
        RESNAPSHOTS.all(state)?.into_values().for_each(|request| syncs.take_request(request));
        Ok(syncs)
    }

    pub fn take_request(&mut self, request: RequestedResnapshot) {
        request
            .tables
            .iter()
            .for_each(|sink| self.apply(sink, SyncEvent::Reported(request.reason.clone(), None)));
        RESNAPSHOTS.remove(&mut self.unsaved, &request.id);
    }

    pub fn get(&self, sink: &TableName) -> &TableSync {
        self.all.get(sink).unwrap_or(&TableSync::InSync)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TableName, &TableSync)> {
        self.all.iter()
    }

    pub fn names(&self, is_chosen: impl Fn(&TableSync) -> bool) -> Vec<TableName> {
        self.iter().filter(|(_, sync)| is_chosen(sync)).map(|(name, _)| name.clone()).collect()
    }

    pub fn apply(&mut self, sink: &TableName, event: SyncEvent) {
        let old = self.all.remove(sink).unwrap_or_default();
        let was_in_sync = old == TableSync::InSync;
        let new = Some(old.after(event)).filter(|new| *new != TableSync::InSync);
        if new.is_some() || !was_in_sync {
            self.changed.insert(sink.clone());
        }
        self.all.extend(new.map(|new| (sink.clone(), new)));
    }

    /// Whether a resnapshot of the table is running or due.
    pub fn is_pending(&self, sink: &TableName) -> bool {
        self.get(sink).reasons().next().is_some()
    }

    pub fn is_requested(&self, sink: &TableName) -> bool {
        self.get(sink).reasons().any(|reason| reason.initiator == Initiator::Requested)
    }

    /// If a resnapshot is running or about to start: whether the user has asked it to overwrite the table.
    pub fn will_overwrite(&self, sink: &TableName) -> Option<bool> {
        let sync = self.get(sink);
        let is_near = sync.running().is_some() || sync.reasons().any(|reason| reason.urgency == Urgency::Now);
        is_near.then(|| sync.reasons().any(|reason| reason.overwrites))
    }

    pub fn take_unsaved(&mut self) -> Result<StateDelta> {
        for sink in std::mem::take(&mut self.changed) {
            SYNC.set(&mut self.unsaved, &sink, self.all.get(&sink))?;
        }
        Ok(std::mem::take(&mut self.unsaved))
    }
}
