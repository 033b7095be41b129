//! A partition's folder. Readers work its name out again from the values, so it must match Java's exactly.

pub mod filter;
pub mod time;

use std::sync::Arc;

use crate::catalog::push_partition_folder;
use arrow::array::{ArrayRef, AsArray, BinaryArray, Decimal128Array, Int32Array, Int64Array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{Decimal128Type, DecimalType};
use chrono::{DateTime, NaiveDate, Timelike};
use inlet_core::{ChangeBatch, Column, DataType, Error, RESNAPSHOT_COMMAND, Result};

use crate::format::binary_row::StoredRow;
use crate::format::datum::{Datum, has_nanos};
use crate::layout::Layout;
use crate::options::TableOptions;

pub fn check_type(column: &Column, options: &TableOptions) -> Result<()> {
    let supported = match column.data_type {
        DataType::Float | DataType::Double | DataType::Binary(_) | DataType::VarBinary(_) => false,
        other if other.is_nested() || has_nanos(other) => false,
        DataType::Time(_) | DataType::Timestamp(_) | DataType::TimestampLtz(_) => {
            options.legacy_partition_names
        }
        _ => true,
    };
    if supported {
        return Ok(());
    }
    Err(Error::definition(format!(
        "partitioning by `{}`, a {}, isn't supported",
        column.name, column.data_type
    ))
    .with_fix("partition by text, an integer or a date"))
}

/// Refuses a row whose partition no folder can be named after.
pub fn check_lengths(layout: &Layout, batch: &ChangeBatch) -> Result<()> {
    const MAX_NAME_BYTES: usize = 255;
    // A bucket's limit is for the whole path.
    const MAX_REMOTE_NAME_BYTES: usize = 800;
    let limit = if layout.store.capabilities().has_folders { MAX_NAME_BYTES } else { MAX_REMOTE_NAME_BYTES };
    for name in &layout.schema.partition_keys {
        let Some(texts) =
            batch.table.column_index(name).and_then(|index| batch.columns[index].as_string_opt::<i32>())
        else {
            continue;
        };
        let length = |text: &str| {
            let mut folder = String::new();
            push_partition_folder(&mut folder, name, text);
            folder.len() - 1
        };
        // An escape takes three bytes.
        let is_long = |text: &str| 3 * (name.len() + text.len()) >= limit && length(text) > limit;
        if let Some(row) = texts.iter().position(|text| text.is_some_and(is_long)) {
            let which = Some(batch.describe_key(row))
                .filter(|key| !key.is_empty())
                .map_or("a row".to_owned(), |key| format!("the row with {key}"));
            let problem = format!(
                "the partition column `{name}` is too long in {which} ({}): its folder's name would take {} bytes, and may take {limit}",
                batch.origin,
                length(texts.value(row))
            );
            return Err(Error::fatal(problem).with_fix(format!("shorten the value in the source, and run {RESNAPSHOT_COMMAND}; or partition a new table by a shorter value, such as SUBSTR({name}, 1, 40)")));
        }
    }
    Ok(())
}

/// Empty, or ends with a slash.
pub fn folder(layout: &Layout, partition: &StoredRow) -> Result<String> {
    let mut path = String::new();
    for (name, value) in names(layout, partition)? {
        push_partition_folder(&mut path, &name, &value);
    }
    Ok(path)
}

/// Each column's name and value as in the folder's name, but not escaped.
pub fn names(layout: &Layout, partition: &StoredRow) -> Result<Vec<(String, String)>> {
    let named = |(&index, value): (&usize, Datum<'_>)| {
        let column = &layout.columns[index];
        let text = render(value, column.data_type, layout.options.legacy_partition_names);
        let is_blank = text.chars().all(is_java_whitespace);
        (column.name.clone(), if is_blank { layout.options.default_partition_name.clone() } else { text })
    };
    Ok(layout.partition.columns.iter().zip(partition.values(&layout.partition.types)?).map(named).collect())
}

/// Each column's name and value, with a date as people write it.
pub fn values<'a>(layout: &'a Layout, partition: &StoredRow) -> Result<Vec<(&'a str, Option<String>)>> {
    let named = |(&index, value): (&usize, Datum<'_>)| {
        let column = &layout.columns[index];
        (column.name.as_str(), (value != Datum::Null).then(|| render(value, column.data_type, false)))
    };
    Ok(layout.partition.columns.iter().zip(partition.values(&layout.partition.types)?).map(named).collect())
}

/// Each value, as a column of one row.
pub fn columns(layout: &Layout, partition: &StoredRow) -> Result<Vec<ArrayRef>> {
    let column = |(value, data_type): (Datum<'_>, &DataType)| {
        let target = data_type.arrow();
        let values: ArrayRef = match value {
            Datum::Null | Datum::Float(_) => new_null_array(&target, 1),
            Datum::Int(number) if target.primitive_width() == Some(4) => {
                Arc::new(Int32Array::from(vec![number as i32]))
            }
            Datum::Int(number) => Arc::new(Int64Array::from(vec![number])),
            Datum::Decimal(unscaled) => {
                Arc::new(Decimal128Array::from(vec![unscaled]).with_data_type(target.clone()))
            }
            Datum::Bytes(text) => Arc::new(BinaryArray::from(vec![text])),
        };
        Ok(cast(&values, &target)?)
    };
    partition.values(&layout.partition.types)?.into_iter().zip(&layout.partition.types).map(column).collect()
}

/// As a user would name it.
pub fn describe(layout: &Layout, partition: &StoredRow) -> Result<String> {
    let pair = |(name, value): (&str, Option<String>)| {
        format!("{name}={}", value.as_ref().unwrap_or(&layout.options.default_partition_name))
    };
    Ok(values(layout, partition)?.into_iter().map(pair).collect::<Vec<_>>().join(","))
}

fn render(value: Datum<'_>, data_type: DataType, legacy: bool) -> String {
    match (value, data_type) {
        (Datum::Int(flag), DataType::Boolean) => (flag != 0).to_string(),
        (Datum::Int(days), DataType::Date) if !legacy => {
            NaiveDate::from_epoch_days(days as i32).unwrap_or_default().to_string()
        }
        (Datum::Int(micros), DataType::Timestamp(_) | DataType::TimestampLtz(_)) => {
            let moment = DateTime::from_timestamp_micros(micros).unwrap_or_default();
            let has_seconds = moment.second() != 0 || moment.nanosecond() != 0;
            moment.format(if has_seconds { "%Y-%m-%dT%H:%M:%S%.f" } else { "%Y-%m-%dT%H:%M" }).to_string()
        }
        (Datum::Int(number), _) => number.to_string(),
        (Datum::Decimal(unscaled), DataType::Decimal { precision, scale }) => {
            Decimal128Type::format_decimal(unscaled, precision, scale as i8)
        }
        (Datum::Bytes(text), _) => String::from_utf8_lossy(text).into_owned(),
        _ => String::new(),
    }
}

fn is_java_whitespace(c: char) -> bool {
    matches!(c, '\x1c'..='\x1f')
        || (c.is_whitespace() && !matches!(c, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_named_as_java_prints_them() {
        let timestamp = |micros| render(Datum::Int(micros), DataType::Timestamp(6), true);
        assert_eq!(timestamp(60_000_000), "1970-01-01T00:01");
        assert_eq!(timestamp(60_500_000), "1970-01-01T00:01:00.500");
        assert_eq!(render(Datum::Int(19_724), DataType::Date, true), "19724");
        assert_eq!(render(Datum::Int(19_724), DataType::Date, false), "2024-01-02");
        let mut path = String::new();
        push_partition_folder(&mut path, "k", "../a b=é\n");
        assert_eq!(path, "k=..%2Fa b%3Dé%0A/");
    }
}
