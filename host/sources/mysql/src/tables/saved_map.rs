//! A map whose entries are in the state, under one prefix.

use std::collections::BTreeMap;

use inlet_core::{Result, StateDelta, StateEntries, decode_state, encode_state};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct SavedMap<T> {
    prefix: &'static str,
    entries: BTreeMap<String, T>,
    pub unsaved: StateDelta,
}

impl<T: Serialize + DeserializeOwned> SavedMap<T> {
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, entries: BTreeMap::new(), unsaved: StateDelta::new() }
    }

    pub fn restore(&mut self, state: &StateEntries) -> Result<()> {
        for (key, value) in
            state.iter().filter_map(|(key, value)| Some((key.strip_prefix(self.prefix)?, value)))
        {
            self.entries.insert(key.to_owned(), decode_state(value)?);
        }
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.entries.get(key)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.values()
    }

    /// `None` removes it.
    pub fn set(&mut self, key: String, value: Option<T>) -> Result<()> {
        if value.is_some() || self.entries.remove(&key).is_some() {
            self.unsaved
                .insert(format!("{}{key}", self.prefix), value.as_ref().map(encode_state).transpose()?);
        }
        self.entries.extend(value.map(|value| (key, value)));
        Ok(())
    }
}
