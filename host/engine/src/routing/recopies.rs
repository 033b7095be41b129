//! Which sink tables wait to be copied again, and how far the running copies are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use inlet_core::{
    Need, Result, SecondCopy, StateDelta, Table, TableName, decode_state, encode_state, now_millis,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::resnapshot::Request;
use crate::state::{RECOPIES, RESNAPSHOTS, STALE, StateLog, key};

/// Part of the state's format, as is `Recopy`.
#[derive(Default, Serialize, Deserialize)]
pub struct Stale {
    /// The source tables that are out of step. A change may be rolling over the others.
    pub reported: BTreeSet<TableName>,
    /// When the last of them was, in milliseconds since 1970.
    pub reported_at: i64,
    /// It waits for nothing.
    pub is_urgent: bool,
    pub overwrites: bool,
    /// Of a copy that was given up, whose files may still be there.
    pub last_instance: u32,
    /// Not saved, because the copy starts before the next checkpoint.
    #[serde(skip)]
    pub need: Need,
}

#[derive(Serialize, Deserialize)]
pub struct Recopy {
    pub instance: u32,
    pub overwrites: bool,
    /// The source tables that haven't started yet.
    pub unasked: BTreeSet<TableName>,
    /// Those that have.
    pub under_way: BTreeSet<TableName>,
    /// `None` until the tables are resumed.
    #[serde(skip)]
    pub copy: Option<SecondCopy>,
}

/// By the sink table's name.
#[derive(Default)]
pub struct Recopies {
    pub stale: BTreeMap<TableName, Stale>,
    pub running: BTreeMap<TableName, Recopy>,
    /// The source can copy tables again.
    pub are_possible: bool,
    has_news: bool,
    changed: BTreeSet<TableName>,
    unsaved: StateDelta,
}

fn restore<T: DeserializeOwned>(state: &StateLog, prefix: &str) -> Result<BTreeMap<TableName, T>> {
    let entries = state.entries_under(prefix);
    entries.iter().map(|(key, value)| Ok((TableName::from_key(key)?, decode_state(value)?))).collect()
}

impl Recopies {
    pub fn restore(state: &StateLog) -> Result<Self> {
        let mut recopies =
            Self { stale: restore(state, STALE)?, running: restore(state, RECOPIES)?, ..Self::default() };
        for request in state.entries_under(RESNAPSHOTS).values() {
            recopies.take_request(decode_state(request)?);
        }
        Ok(recopies)
    }

    pub fn take_request(&mut self, request: Request) {
        request.tables.iter().for_each(|sink| self.urge(sink).overwrites |= request.overwrites);
        self.unsaved.insert(request.key(), None);
    }

    fn stale_entry(&mut self, sink: &TableName) -> &mut Stale {
        self.changed.insert(sink.clone());
        self.stale.entry(sink.clone()).or_default()
    }

    pub fn urge(&mut self, sink: &TableName) -> &mut Stale {
        self.has_news = true;
        let stale = self.stale_entry(sink);
        stale.is_urgent = true;
        stale
    }

    pub fn report(&mut self, sink: &TableName, source: &TableName) {
        let stale = self.stale_entry(sink);
        stale.reported.insert(source.clone());
        stale.reported_at = now_millis();
    }

    /// If the table is sure to be copied again: whether that overwrites it.
    pub fn will_overwrite(&self, sink: &TableName) -> Option<bool> {
        let waiting = self.stale.get(sink).filter(|stale| stale.is_urgent).map(|stale| stale.overwrites);
        waiting.max(self.running.get(sink).map(|recopy| recopy.overwrites))
    }

    /// Whether the table is being copied again, or waits for that.
    pub fn concern(&self, sink: &TableName) -> bool {
        self.stale.contains_key(sink) || self.running.contains_key(sink)
    }

    /// It starts over. Gives the name of the copy that's no use any more.
    pub fn give_up(&mut self, sink: &TableName) -> Option<TableName> {
        let Recopy { instance, overwrites, .. } = self.running.remove(sink)?;
        let stale = self.urge(sink);
        (stale.last_instance, stale.overwrites) = (instance, stale.overwrites || overwrites);
        Some(sink.with_instance(instance))
    }

    pub fn take_stale(&mut self, sink: &TableName) -> Stale {
        self.changed.insert(sink.clone());
        self.stale.remove(sink).unwrap_or_default()
    }

    pub fn unasked(&self) -> Vec<TableName> {
        Vec::from_iter(
            self.running.values().flat_map(|recopy| &recopy.unasked).cloned().collect::<BTreeSet<_>>(),
        )
    }

    pub fn note_started(&mut self, source: &TableName, sink: &TableName) {
        if let Some(recopy) = self.running.get_mut(sink)
            && recopy.unasked.remove(source)
        {
            recopy.under_way.insert(source.clone());
            self.changed.insert(sink.clone());
        }
    }

    pub fn note_ended(&mut self, source: &TableName, sink: &TableName) {
        if let Some(recopy) = self.running.get_mut(sink)
            && recopy.under_way.remove(source)
        {
            self.has_news |= recopy.is_whole();
            self.changed.insert(sink.clone());
        }
    }

    /// The copy that a source table's batch belongs to. Until its second copy has ended, the source sends that
    /// copy's share of the changes by itself.
    pub fn table_for(
        &self,
        source: &TableName,
        sink: &TableName,
        is_second_copy: bool,
    ) -> Option<&Arc<Table>> {
        let recopy = self.running.get(sink).filter(|recopy| !recopy.unasked.contains(source))?;
        recopy
            .copy
            .as_ref()
            .filter(|_| recopy.under_way.contains(source) == is_second_copy)
            .map(|copy| &copy.table)
    }

    /// Whether a copy can start or be published, since the last call.
    pub fn wants_barrier(&mut self) -> bool {
        std::mem::take(&mut self.has_news) && self.are_possible
    }

    pub fn note_all_started(&mut self) {
        (self.are_possible, self.has_news) = (true, false);
    }

    pub fn take_whole(&mut self) -> Vec<SecondCopy> {
        let whole = self.running.extract_if(.., |sink, recopy| {
            recopy.is_whole() && !self.stale.get(sink).is_some_and(|stale| stale.is_urgent)
        });
        let whole: Vec<_> = whole.filter_map(|(_, recopy)| recopy.copy).collect();
        self.changed.extend(whole.iter().map(SecondCopy::original));
        whole
    }

    pub fn take_unsaved(&mut self) -> Result<StateDelta> {
        for sink in std::mem::take(&mut self.changed) {
            self.unsaved.insert(key(STALE, &sink), self.stale.get(&sink).map(encode_state).transpose()?);
            self.unsaved.insert(key(RECOPIES, &sink), self.running.get(&sink).map(encode_state).transpose()?);
        }
        Ok(std::mem::take(&mut self.unsaved))
    }
}

impl Recopy {
    fn is_whole(&self) -> bool {
        self.unasked.is_empty() && self.under_way.is_empty()
    }
}
