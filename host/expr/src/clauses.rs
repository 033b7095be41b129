//! The two clauses of a transform, parsed but not yet typed.

use crate::syntax::{Item, Parser, Written};
use crate::{Clause, Remark};

#[derive(Debug)]
pub struct Projection {
    pub(crate) items: Vec<Item>,
    differences: Vec<Remark>,
}

impl Projection {
    pub fn parse(text: &str) -> Result<Self, Vec<Remark>> {
        Self::parse_with(text, &[])
    }

    /// The functions' names are in upper case.
    pub fn parse_with(text: &str, plugin_functions: &[String]) -> Result<Self, Vec<Remark>> {
        let mut parser = Parser::new(Clause::Projection, text, plugin_functions)?;
        let items = parser.items();
        let (items, differences) = parser.finish(Ok(items))?;
        Ok(Self { items, differences })
    }

    /// The differences from Flink CDC that show with no schema.
    pub fn differences(&self) -> Vec<Remark> {
        self.differences.clone()
    }
}

#[derive(Debug)]
pub struct Filter {
    pub(crate) condition: Written,
    differences: Vec<Remark>,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, Vec<Remark>> {
        Self::parse_with(text, &[])
    }

    /// The functions' names are in upper case.
    pub fn parse_with(text: &str, plugin_functions: &[String]) -> Result<Self, Vec<Remark>> {
        let mut parser = Parser::new(
            Clause::Filter,
            if text.trim().is_empty() { "TRUE" } else { text },
            plugin_functions,
        )?;
        let condition = parser.condition();
        let (condition, differences) = parser.finish(condition)?;
        Ok(Self { condition, differences })
    }

    /// The differences from Flink CDC that show with no schema.
    pub fn differences(&self) -> Vec<Remark> {
        self.differences.clone()
    }
}
