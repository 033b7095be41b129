//! The tables that gh-ost and pt-online-schema-change make beside the one that they alter. They fill one with
//! the same rows, and swap the two. None is captured, but we follow their columns.

use inlet_connector::Unlogged;
use inlet_core::TableName;
use serde::{Deserialize, Serialize};

use crate::schema::TableDefinition;

pub const STATE_PREFIX: &str = "shadow/";
const SUFFIXES: [&str; 6] = ["_gho", "_ghc", "_ghk", "_del", "_new", "_old"];
/// As in `_orders_20240131120000_del`.
const TIME_DIGITS: usize = 14;

/// Part of the state's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shadow {
    /// With the name and the column ids of the table that it will replace.
    pub definition: TableDefinition,
    /// How its rows differ from that table's.
    pub unlogged: Vec<Unlogged>,
}

impl Shadow {
    pub fn base(&self) -> TableName {
        self.definition.name.clone()
    }
}

/// The tables whose helper would have this name.
pub fn bases_of(name: &TableName) -> Vec<TableName> {
    let Some(stem) = SUFFIXES.iter().find_map(|suffix| name.table.strip_suffix(suffix)) else {
        return Vec::new();
    };
    let is_time =
        |digits: &str| digits.len() == TIME_DIGITS && digits.bytes().all(|digit| digit.is_ascii_digit());
    let stem = stem.rsplit_once('_').filter(|(_, digits)| is_time(digits)).map_or(stem, |(stem, _)| stem);
    // pt-online-schema-change adds underscores until the name is free.
    std::iter::successors(stem.strip_prefix('_'), |rest| rest.strip_prefix('_'))
        .map(|base| TableName::new(&name.database, base))
        .collect()
}
