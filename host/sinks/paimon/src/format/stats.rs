//! The bounds by which readers skip files. A wrong one loses rows, so an unsure one is left out.

use apache_avro::types::Value;
use inlet_core::{DataType, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::avro::{self, Fields, nullable};
use super::binary_row::StoredRow;
use super::datum::Datum;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub min: StoredRow,
    pub max: StoredRow,
    pub null_counts: Option<Vec<Option<i64>>>,
}

/// NULL for a bound means that it's unknown.
#[derive(Debug, Clone, Copy)]
pub struct ColumnStats<'a> {
    pub min: Datum<'a>,
    pub max: Datum<'a>,
    pub nulls: Option<i64>,
}

impl Stats {
    pub fn new(types: &[DataType], columns: &[ColumnStats<'_>]) -> Self {
        let (min, max): (Vec<_>, Vec<_>) = columns.iter().map(|column| (column.min, column.max)).unzip();
        Self {
            min: StoredRow::new(types, &min),
            max: StoredRow::new(types, &max),
            null_counts: Some(columns.iter().map(|column| column.nulls).collect()),
        }
    }

    /// The exact bounds of some rows.
    pub fn of_rows<'a>(types: &[DataType], rows: impl Iterator<Item = &'a StoredRow>) -> Result<Self> {
        let rows = rows.map(|row| row.values(types)).collect::<Result<Vec<_>>>()?;
        let column = |index: usize| {
            let present = || rows.iter().map(|row| row[index]).filter(|value| *value != Datum::Null);
            ColumnStats {
                min: present().min().unwrap_or(Datum::Null),
                max: present().max().unwrap_or(Datum::Null),
                nulls: Some((rows.len() - present().count()) as i64),
            }
        };
        Ok(Self::new(types, &(0..types.len()).map(column).collect::<Vec<_>>()))
    }

    pub(super) fn avro_type(name: &str) -> Json {
        let null_counts = nullable(avro::array(nullable("long")));
        avro::record(
            name,
            [("_MIN_VALUES", json!("bytes")), ("_MAX_VALUES", json!("bytes")), ("_NULL_COUNTS", null_counts)],
        )
    }

    pub(super) fn to_avro(&self) -> Value {
        let counts = |counts: &Vec<Option<i64>>| {
            Value::Array(counts.iter().map(|count| avro::optional(count.map(Value::Long))).collect())
        };
        avro::row([
            ("_MIN_VALUES", Value::Bytes(self.min.0.clone())),
            ("_MAX_VALUES", Value::Bytes(self.max.0.clone())),
            ("_NULL_COUNTS", avro::optional(self.null_counts.as_ref().map(counts))),
        ])
    }

    pub(super) fn from_avro(mut fields: Fields) -> Result<Self> {
        Ok(Self {
            min: StoredRow(fields.take("_MIN_VALUES")?),
            max: StoredRow(fields.take("_MAX_VALUES")?),
            null_counts: fields.take("_NULL_COUNTS")?,
        })
    }
}

/// Bounds of at most `length` characters that still enclose `min` and `max`, if there are any.
pub fn shorten_text_bounds(min: &str, max: &str, length: usize) -> Option<(String, String)> {
    let min = min.chars().take(length).collect();
    let mut kept: Vec<char> = max.chars().take(length + 1).collect();
    if kept.len() <= length {
        return Some((min, max.to_owned()));
    }
    kept.truncate(length);
    while let Some(last) = kept.pop() {
        if let Some(next) = (last..=char::MAX).nth(1) {
            return Some((min, kept.into_iter().chain([next]).collect()));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_maximum_is_rounded_up() {
        let max = |text| shorten_text_bounds("abc", text, 2).map(|(_, max)| max);
        assert_eq!(shorten_text_bounds("abc", "xy", 2), Some(("ab".into(), "xy".into())));
        assert_eq!(max("xyz").unwrap(), "xz");
        assert_eq!(max("x\u{d7ff}z").unwrap(), "x\u{e000}");
        assert_eq!(max("x\u{10ffff}z").unwrap(), "y");
        assert_eq!(max("\u{10ffff}\u{10ffff}z"), None);
    }
}
