//! The tables that a source reads.

use inlet_core::{Selector, TableName};

use crate::options::Mention;

/// A source's `tables` without its `tables.exclude`.
#[derive(Debug, Clone)]
pub struct Selection {
    pub include: Selector,
    pub exclude: Option<Selector>,
    /// Where `tables` is written.
    pub mention: Mention,
}

impl Selection {
    pub fn matches(&self, name: &TableName) -> bool {
        self.include.matches(name) && !self.exclude.as_ref().is_some_and(|exclude| exclude.matches(name))
    }

    /// The patterns as written, for the state and for messages.
    pub fn describe(&self) -> String {
        match &self.exclude {
            Some(exclude) => format!("`{}` without `{}`", self.include.text(), exclude.text()),
            None => format!("`{}`", self.include.text()),
        }
    }
}
