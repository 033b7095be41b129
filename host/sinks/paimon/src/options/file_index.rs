//! Which columns get a Bloom filter in each data file, and how large it is.

use std::collections::BTreeMap;

use inlet_config::units::{number_in, split_list};
use inlet_core::{Column, DataType, Error, Result, TableName};

use super::refused::not_built;
use super::unread::Unread;

pub const BLOOM_FILTER: &str = "bloom-filter";
pub const PREFIX: &str = "file-index.bloom-filter.";
pub const COLUMNS: &str = "file-index.bloom-filter.columns";
const SETTINGS: [&str; 2] = ["items", "fpp"];
/// One is in memory for each column of each file that's being written. It's smaller than its options say past this.
const MAX_FILTER_BYTES: usize = 16 << 20;
const MIN_FALSE_POSITIVES: f64 = 1e-9;

#[derive(Debug, Clone)]
pub struct FileIndexOptions {
    pub columns: Vec<(String, FilterSize)>,
    /// A larger index is a file of its own, and isn't in the manifest.
    pub embedded_bytes: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct FilterSize {
    pub items: u32,
    pub false_positives: f64,
}

impl FilterSize {
    pub fn bytes(self) -> usize {
        let bits = -f64::from(self.items) * self.false_positives.ln() / std::f64::consts::LN_2.powi(2);
        MAX_FILTER_BYTES.min(bits as usize / 8 + 1)
    }
}

impl FileIndexOptions {
    pub fn read(options: &mut Unread) -> Result<Self> {
        let mut columns = Vec::new();
        for name in options.names(COLUMNS) {
            let [items, false_positives] = SETTINGS.map(|setting| format!("{PREFIX}{name}.{setting}"));
            let size = FilterSize {
                items: options.parsed(&items, number_in(1, i32::MAX as u32))?.unwrap_or(1_000_000),
                false_positives: options.parsed(&false_positives, parse_share)?.unwrap_or(0.1),
            };

            columns.push((name, size));
        }
        let embedded_bytes = options.size("file-index.in-manifest-threshold")?.unwrap_or(500);
        options.switch("file-index.read.enabled", true)?;
        Ok(Self { columns, embedded_bytes })
    }
}

/// Takes the options that `read` has left.
pub fn refuse_others<'a>(mut unread: impl Iterator<Item = (&'a String, &'a String)>) -> Result<()> {
    match unread.find(|(key, _)| key.starts_with("file-index.")) {
        Some((key, _)) if key.starts_with(PREFIX) => Err(Error::definition(format!(
            "the table option `{key}` isn't `items` or `fpp` of an indexed column"
        ))
        .with_fix(format!("add its column to `{COLUMNS}`, or remove it"))),
        Some((key, value)) => Err(not_built(key, value, &format!("use `{COLUMNS}`, or remove it"))),
        None => Ok(()),
    }
}

fn parse_share(text: &str) -> Result<f64> {
    text.trim().parse().ok().filter(|share| (MIN_FALSE_POSITIVES..1.0).contains(share)).ok_or_else(|| {
        Error::definition(format!("`{text}` isn't allowed"))
            .with_fix(format!("write a number from {MIN_FALSE_POSITIVES} to below 1"))
    })
}

/// Java reads `a[b]` as a map's key.
pub fn can_index(column: &Column) -> bool {
    !matches!(column.data_type, DataType::Boolean | DataType::Decimal { .. })
        && !column.data_type.is_nested()
        && !column.name.ends_with(']')
}

pub fn cant_index(table: &TableName, column: &str) -> Error {
    Error::definition(format!(
        "{table} gets no Bloom filter for `{column}`: that takes a column that's no BOOLEAN or DECIMAL"
    ))
}

/// Java can't open a table whose options name a column that it can't index. Gives the names that were taken out.
pub fn confine_to(columns: &[Column], options: &mut BTreeMap<String, String>) -> Vec<String> {
    let names = split_list(options.get(COLUMNS).map_or("", String::as_str), ",");
    let (kept, left_out): (Vec<_>, Vec<_>) = names
        .into_iter()
        .partition(|name| columns.iter().any(|column| column.name == *name && can_index(column)));
    for name in &left_out {
        SETTINGS.iter().for_each(|setting| _ = options.remove(&format!("{PREFIX}{name}.{setting}")));
    }
    if kept.is_empty() {
        options.remove(COLUMNS);
    } else {
        options.insert(COLUMNS.to_owned(), kept.join(","));
    }
    left_out
}
