//! One section of a pipeline file. Every key in it is honoured, reported as having no effect, or refused.

use std::collections::BTreeMap;

use crate::{Error, Result, Within};

/// Scalars stay text, as typed: the option decides what it means.
#[derive(Clone, PartialEq)]
pub enum OptionValue {
    Text(String),
    List(Vec<OptionValue>),
    Map(BTreeMap<String, OptionValue>),
}

/// What to say of a key that nothing took. A key that ends in `.` stands for all that start so.
#[derive(Debug, Clone, Copy)]
pub enum OptionNote {
    /// The key, and why it's needless here.
    NoEffect(&'static str, &'static str),
    NotBuilt(&'static str),
}

/// Has no `Debug`, because it holds passwords.
pub struct Options {
    /// Such as `source` or `transform[0]`; empty at the top level.
    path: String,
    values: BTreeMap<String, OptionValue>,
    asked: Vec<&'static str>,
}

impl Options {
    pub fn new(path: impl Into<String>, value: OptionValue) -> Result<Self> {
        let path = path.into();
        let values = match value {
            OptionValue::Map(values) => values,
            OptionValue::Text(text) if text.is_empty() => BTreeMap::new(),
            _ => {
                let what = if path.is_empty() { "the file".to_owned() } else { format!("`{path}`") };
                return Err(Error::definition(format!("{what} must hold keys and values"))
                    .with_fix("write `key: value` lines, with a space after each colon"));
            }
        };
        Ok(Self { path, values, asked: Vec::new() })
    }

    /// The key's full name in backticks, for a message.
    pub fn name(&self, key: &str) -> String {
        format!("`{}`", self.path_of(key))
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub fn contains(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn set(&mut self, key: String, value: String) {
        self.values.insert(key, OptionValue::Text(value));
    }

    fn take(&mut self, key: &'static str) -> Option<OptionValue> {
        self.asked.push(key);
        self.values.remove(key)
    }

    fn as_text(&self, key: &str, value: OptionValue) -> Result<String> {
        match value {
            OptionValue::Text(text) => Ok(text),
            _ => Err(Error::definition(format!(
                "{} must be one value, not a list or a section",
                self.name(key)
            ))
            .with_fix("put the value in quotes if it starts with `[` or `{`")),
        }
    }

    pub fn text(&mut self, key: &'static str) -> Result<Option<String>> {
        self.take(key).map(|value| self.as_text(key, value)).transpose()
    }

    pub fn parsed<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.text(key)?.map(|text| parse(&text).within(|| self.name(key))).transpose()
    }

    pub fn required(&mut self, key: &'static str) -> Result<String> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn missing(&self, key: &str) -> Error {
        let fix = match closest(key, self.values.keys().map(String::as_str)) {
            Some(typo) => format!("rename `{typo}` to `{key}`"),
            None => format!("add `{key}`"),
        };
        Error::definition(format!("{} is missing", self.name(key))).with_fix(fix)
    }

    /// A list of values, or a single one.
    pub fn texts(&mut self, key: &'static str) -> Result<Option<Vec<String>>> {
        let items = self.take(key).map(|value| match value {
            OptionValue::List(items) => items,
            single => vec![single],
        });
        items.map(|items| items.into_iter().map(|item| self.as_text(key, item)).collect()).transpose()
    }

    /// A nested section; an absent one is empty.
    pub fn section(&mut self, key: &'static str) -> Result<Self> {
        let value = self.take(key).unwrap_or(OptionValue::Map(BTreeMap::new()));
        Self::new(self.path_of(key), value)
    }

    pub fn sections(&mut self, key: &'static str) -> Result<Vec<Self>> {
        match self.take(key) {
            None => Ok(Vec::new()),
            Some(OptionValue::Text(text)) if text.is_empty() => Ok(Vec::new()),
            Some(OptionValue::List(items)) => {
                let path = self.path_of(key);
                items
                    .into_iter()
                    .enumerate()
                    .map(|(index, item)| Self::new(format!("{path}[{index}]"), item))
                    .collect()
            }
            Some(_) => Err(Error::definition(format!("{} must be a list", self.name(key)))
                .with_fix("start each entry with `- `")),
        }
    }

    /// Takes every key that starts with `prefix`, without it.
    pub fn prefixed(&mut self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let taken: Vec<_> = self.values.extract_if(.., |key, _| key.starts_with(prefix)).collect();
        taken
            .into_iter()
            .map(|(key, value)| Ok((key[prefix.len()..].to_owned(), self.as_text(&key, value)?)))
            .collect()
    }

    /// The refusal of a value that Flink CDC takes and Inlet doesn't yet.
    pub fn not_built(&self, key: &str, value: &str, instead: &str) -> Error {
        Error::definition(format!("{}: `{value}` isn't supported yet", self.name(key))).with_fix(instead)
    }

    /// Refuses early, where such a key would otherwise show only as another that's missing.
    pub fn refuse_unbuilt(&self, notes: &[OptionNote]) -> Result<()> {
        match self.values.keys().find(|key| matches!(note_for(key, notes), Some(OptionNote::NotBuilt(_)))) {
            Some(key) => Err(Error::definition(format!("{} isn't supported yet", self.name(key)))
                .with_fix("remove it, if the pipeline can do without it")),
            None => Ok(()),
        }
    }

    /// Deals with the keys that nothing took.
    pub fn finish(self, notes: &[OptionNote]) -> Result<()> {
        self.refuse_unbuilt(notes)?;
        for key in self.values.keys() {
            let name = self.name(key);
            let Some(OptionNote::NoEffect(_, why)) = note_for(key, notes) else {
                let known = self.asked.iter().copied().chain(notes.iter().map(OptionNote::key));
                let fix = closest(key, known)
                    .map_or("remove it".to_owned(), |key| format!("did you mean `{key}`?"));
                return Err(Error::definition(format!("{name} isn't a known key")).with_fix(fix));
            };
            tracing::warn!("{name} has no effect: {why}");
        }
        Ok(())
    }
}

fn note_for<'a>(key: &str, notes: &'a [OptionNote]) -> Option<&'a OptionNote> {
    notes.iter().find(|note| key_matches(note.key(), key))
}

/// A pattern that ends in `.` stands for all keys that start so.
pub fn key_matches(pattern: &str, key: &str) -> bool {
    key == pattern || (pattern.ends_with('.') && key.starts_with(pattern))
}

impl OptionNote {
    fn key(&self) -> &'static str {
        let (Self::NoEffect(key, _) | Self::NotBuilt(key)) = *self;
        key
    }
}

fn closest<'a>(key: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.map(|candidate| {
        (strsim::damerau_levenshtein(&key.to_lowercase(), &candidate.to_lowercase()), candidate)
    });
    scored.filter(|&(distance, _)| distance <= 1 + key.len() / 8).min().map(|(_, candidate)| candidate)
}
