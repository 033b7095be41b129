//! Reads options, and knows which are left.

use std::collections::BTreeMap;

use inlet_sdk::{Options, SinkError, SinkResult};

pub struct Reader<'a> {
    pub unread: BTreeMap<&'a str, &'a str>,
    pub warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { unread: options.with_prefix("").collect(), warnings: Vec::new() }
    }

    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        self.unread.remove(key)
    }

    /// An error shows the value, so this isn't for secrets. `wanted` completes "give".
    pub fn parse<T>(
        &mut self,
        key: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> SinkResult<Option<T>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let invalid =
            || SinkError::fatal(format!("`{key}` can't be `{text}`")).with_fix(format!("give {wanted}"));
        parse(text.trim()).map(Some).ok_or_else(invalid)
    }

    /// The first choice is the default.
    pub fn choose<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> SinkResult<T> {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        let find = |text: &str| choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text));
        Ok(self.parse(key, &names.join(" or "), find)?.unwrap_or(&choices[0]).1)
    }
}
