//! One entry of the `transform` list.

use std::collections::BTreeMap;

use inlet_core::OptionNote::NotBuilt;
use inlet_core::units::split_list;
use inlet_core::{Error, Options, Result, Selector};

use crate::projection::Projection;

#[derive(Debug)]
pub struct TransformRule {
    pub(crate) source_table: Selector,
    pub(crate) projection: Option<Projection>,
    /// Empty keeps the source's.
    pub(crate) primary_keys: Vec<String>,
    pub(crate) partition_keys: Vec<String>,
    pub(crate) table_options: BTreeMap<String, String>,
    /// The names of the converters, in the order that they run.
    pub converters: Vec<String>,
}

impl TransformRule {
    pub(super) fn read(mut options: Options) -> Result<Self> {
        options.text("description")?;
        let delimiter = options
            .text("table-options.delimiter")?
            .filter(|text| !text.is_empty())
            .unwrap_or(",".to_owned());
        let mut names = |key| Ok::<_, Error>(split_list(&options.text(key)?.unwrap_or_default(), ","));
        let rule = Self {
            primary_keys: names("primary-keys")?,
            partition_keys: names("partition-keys")?,
            converters: names("converter-after-transform")?,
            source_table: options
                .parsed("source-table", Selector::parse)?
                .ok_or_else(|| options.missing("source-table"))?,
            projection: options.parsed("projection", Projection::parse)?,
            table_options: options
                .parsed("table-options", |text| parse_pairs(text, &delimiter))?
                .unwrap_or_default(),
        };
        options.finish(&[NotBuilt("filter"), NotBuilt("plugins")])?;
        Ok(rule)
    }
}

fn parse_pairs(text: &str, delimiter: &str) -> Result<BTreeMap<String, String>> {
    let pair = |entry: &String| match entry.split_once('=') {
        Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
        None => Err(Error::definition(format!("`{entry}` isn't KEY=VALUE"))
            .with_fix("if a value has a comma in it, set `table-options.delimiter` to another character")),
    };
    split_list(text, delimiter).iter().map(pair).collect()
}
