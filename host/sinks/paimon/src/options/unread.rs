//! The options that nothing has asked for yet.

use std::collections::BTreeMap;
use std::time::Duration;

use inlet_config::choose;
use inlet_config::units::{number_in, parse_bool, parse_duration, parse_size, split_list};
use inlet_core::{Result, Within};

pub struct Unread(pub BTreeMap<String, String>);

impl Unread {
    pub fn text(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    pub fn parsed<T>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.text(key).map(|text| parse(&text).within(|| format!("the table option `{key}`"))).transpose()
    }

    pub fn names(&mut self, key: &str) -> Vec<String> {
        split_list(&self.text(key).unwrap_or_default(), ",")
    }

    pub fn count(&mut self, key: &str, min: i32) -> Result<Option<i32>> {
        self.between(key, min, i32::MAX)
    }

    pub fn between(&mut self, key: &str, min: i32, max: i32) -> Result<Option<i32>> {
        self.parsed(key, number_in(min, max))
    }

    pub fn size(&mut self, key: &str) -> Result<Option<usize>> {
        self.parsed(key, parse_size)
    }

    pub fn duration(&mut self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, parse_duration)
    }

    pub fn switch(&mut self, key: &str, default: bool) -> Result<bool> {
        Ok(self.parsed(key, parse_bool)?.unwrap_or(default))
    }

    /// The first is the default.
    pub fn choice<T: Copy, const N: usize>(&mut self, key: &str, choices: [(&str, T); N]) -> Result<T> {
        let names = choices.map(|(name, _)| name);
        Ok(choices[self.parsed(key, |text| choose(&text.trim().replace('_', "-"), &names))?.unwrap_or(0)].1)
    }
}
