//! A plugin's keys and values, with writes that can be undone until they're accepted.

use std::collections::BTreeSet;

use inlet_core::{StateDelta, StateEntries};

#[derive(Default)]
pub struct PluginState {
    entries: StateEntries,
    bytes: usize,
    /// Each write's key and the value before it, oldest first.
    undo: Vec<(String, Option<Vec<u8>>)>,
    /// The keys in `undo` since the last mark: a call that writes one key a million times keeps one old value.
    written: BTreeSet<String>,
    unsaved: BTreeSet<String>,
    /// Of the keys that were removed since the last checkpoint.
    removed_bytes: usize,
}

/// How far `undo_to` goes back.
#[derive(Clone, Copy, Default)]
pub struct StateMark(usize);

impl PluginState {
    /// What a key costs beside its own bytes.
    const ENTRY_BYTES: usize = 64;

    pub fn new(entries: StateEntries) -> Self {
        let bytes = entries.iter().map(|(key, value)| Self::cost(key, value)).sum();
        Self { entries, bytes, ..Self::default() }
    }

    /// Its keys and values alone.
    #[must_use]
    pub fn copy(&self) -> Self {
        Self::new(self.entries.clone())
    }

    fn cost(key: &str, value: &[u8]) -> usize {
        key.len() + value.len() + Self::ENTRY_BYTES
    }

    /// With the keys that were removed, which are remembered until the next checkpoint.
    pub fn bytes(&self) -> usize {
        self.bytes + self.removed_bytes
    }

    pub fn get(&self, key: &str) -> Option<&Vec<u8>> {
        self.entries.get(key)
    }

    /// `None` removes the key.
    pub fn set(&mut self, key: String, value: Option<Vec<u8>>) {
        if value.is_none() {
            if !self.entries.contains_key(&key) {
                return;
            }
            self.removed_bytes += Self::cost(&key, &[]);
        }
        let old = self.put(&key, value);
        if self.written.insert(key.clone()) {
            self.undo.push((key, old));
        }
    }

    fn put(&mut self, key: &str, value: Option<Vec<u8>>) -> Option<Vec<u8>> {
        self.bytes += value.as_ref().map_or(0, |value| Self::cost(key, value));
        let old = match value {
            Some(value) => self.entries.insert(key.to_owned(), value),
            None => self.entries.remove(key),
        };
        self.bytes -= old.as_ref().map_or(0, |old| Self::cost(key, old));
        old
    }

    pub fn mark(&mut self) -> StateMark {
        self.written.clear();
        StateMark(self.undo.len())
    }

    /// The default mark undoes all that hasn't been accepted.
    pub fn undo_to(&mut self, mark: StateMark) {
        self.written.clear();
        for (key, old) in self.undo.split_off(mark.0).into_iter().rev() {
            self.put(&key, old);
        }
    }

    pub fn accept(&mut self) {
        self.written.clear();
        self.unsaved.extend(self.undo.drain(..).map(|(key, _)| key));
    }

    pub fn take_unsaved(&mut self) -> StateDelta {
        self.removed_bytes = 0;
        let with_value = |key: String| (self.entries.get(&key).cloned(), key);
        std::mem::take(&mut self.unsaved)
            .into_iter()
            .map(with_value)
            .map(|(value, key)| (key, value))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_accepted_writes_are_saved() {
        let mut state = PluginState::new([("a".to_owned(), vec![1])].into());
        let bytes = state.bytes();
        state.set("a".into(), Some(vec![2]));
        let mark = state.mark();
        state.set("a".into(), None);
        state.set("b".into(), Some(vec![3]));
        state.undo_to(mark);
        state.accept();
        assert_eq!(state.take_unsaved(), [("a".to_owned(), Some(vec![2]))].into());
        assert_eq!(state.bytes(), bytes);
    }
}
