use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use crate::Result;

/// The `options` of the plugin's entry in the pipeline file, and for a sink, the keys of its section.
#[derive(Clone, Default)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        Ok(self.get(name).ok_or_else(|| format!("the option `{name}` is missing"))?)
    }

    /// A required option, as a number for example.
    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        Ok(self.require(name)?.parse().map_err(|error| format!("the option `{name}` is invalid: {error}"))?)
    }

    /// As `parse`, for an option that may be absent.
    pub fn parse_or<T: FromStr<Err: Display>>(&self, name: &str, default: T) -> Result<T> {
        if self.0.contains_key(name) { self.parse(name) } else { Ok(default) }
    }

    /// The options whose names start with `prefix`, without it, and their values.
    pub fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }

    /// A required option that's a comma list of at least one item.
    pub fn list(&self, name: &str) -> Result<Vec<String>> {
        let items = self.require(name)?.split(',').map(str::trim).filter(|item| !item.is_empty());
        let items: Vec<_> = items.map(str::to_owned).collect();
        if items.is_empty() { Err(format!("the option `{name}` is empty").into()) } else { Ok(items) }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl FromIterator<(String, String)> for Options {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}
