//! The variables of the process, as a value that a test can make.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let texts = std::env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
        Self(texts.filter_map(|(name, value)| name.ok().zip(value.ok())).collect())
    }

    #[cfg(test)]
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    /// An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }
}
