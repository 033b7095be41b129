//! How much a manifest says of each column's values. Users turn it down to keep values out of manifests.

use std::collections::BTreeMap;

use inlet_config::units::{number_in, split_list};
use inlet_core::{Column, Error, Result};

use super::merging::FIELDS;
use super::unread::Unread;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatsMode {
    None,
    /// Only the counts of NULLs.
    Counts,
    /// With bounds, and for text so many characters of them.
    Truncate(usize),
}

#[derive(Debug, Clone)]
pub struct StatsOptions {
    usual: StatsMode,
    of_changelog: Option<StatsMode>,
    by_level: BTreeMap<i32, StatsMode>,
    by_column: BTreeMap<String, StatsMode>,
    /// The later ones have none.
    first_columns: usize,
}

impl StatsOptions {
    pub fn read(options: &mut Unread) -> Result<Self> {
        let mut by_column = BTreeMap::new();
        for key in options.0.keys().cloned().collect::<Vec<_>>() {
            if let Some(name) = key.strip_prefix(FIELDS).and_then(|rest| rest.strip_suffix(".stats-mode")) {
                by_column.extend(options.parsed(&key, parse_mode)?.map(|mode| (name.to_owned(), mode)));
            }
        }
        Ok(Self {
            usual: options.parsed("metadata.stats-mode", parse_mode)?.unwrap_or(StatsMode::Truncate(16)),
            of_changelog: options.parsed("changelog-file.stats-mode", parse_mode)?,
            by_level: options.parsed("metadata.stats-mode.per.level", parse_levels)?.unwrap_or_default(),
            by_column,
            first_columns: options
                .count("metadata.stats-keep-first-n-columns", -1)?
                .and_then(|count| count.try_into().ok())
                .unwrap_or(usize::MAX),
        })
    }

    pub fn of_columns(&self, columns: &[Column], level: i32, is_changelog: bool) -> Vec<StatsMode> {
        let of_file = self
            .of_changelog
            .filter(|_| is_changelog)
            .or(self.by_level.get(&level).copied())
            .unwrap_or(self.usual);
        let mode = |(index, column): (usize, &Column)| {
            self.by_column.get(&column.name).copied().unwrap_or(if index < self.first_columns {
                of_file
            } else {
                StatsMode::None
            })
        };
        columns.iter().enumerate().map(mode).collect()
    }
}

fn parse_mode(text: &str) -> Result<StatsMode> {
    let lower = text.trim().to_lowercase();
    match (lower.as_str(), lower.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')'))) {
        ("none", _) => Ok(StatsMode::None),
        ("counts", _) => Ok(StatsMode::Counts),
        ("full", _) => Ok(StatsMode::Truncate(i32::MAX as usize)),
        (_, Some(length)) => number_in(1, i32::MAX as usize)(length).map(StatsMode::Truncate),
        _ => Err(Error::definition(format!("`{text}` isn't a known value"))
            .with_fix("write none, counts, full or truncate(16)")),
    }
}

fn parse_levels(text: &str) -> Result<BTreeMap<i32, StatsMode>> {
    let entry = |entry: &String| match entry.split_once(':') {
        Some((level, mode)) => Ok((number_in(0, i32::MAX)(level)?, parse_mode(mode)?)),
        None => Err(Error::definition(format!("`{entry}` names no level")).with_fix("write 0:none,1:counts")),
    };
    split_list(text, ",").iter().map(entry).collect()
}
