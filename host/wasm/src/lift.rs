//! A guest's tables and columns as the host holds them. Nothing that a guest wrote is trusted.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{Date32Type, Decimal128Type, Time32MillisecondType, TimestampMicrosecondType};
use inlet_core::json::from_json;
use inlet_core::{Column, Context, DataType, Error, Result, Table};
use serde_json::Value;

use crate::bindings::exports::inlet::plugin::schema::OutputColumn;
use crate::bindings::inlet::plugin::types::ColumnData;
use crate::guest_output::one_line;

/// The years 0 to 9999.
const DAYS: RangeInclusive<i64> = -719_528..=2_932_896;
const MILLIS_PER_DAY: i64 = 86_400_000;
const MAX_COLUMNS: usize = 4096;
/// Parsed JSON is many times its text.
const MAX_NESTED_BYTES: usize = 16 << 20;
const MAX_NAME_BYTES: usize = 1000;
/// The ids of columns that plugins add: above a source's, and below a projection's.
const ADDED_IDS: u32 = 1 << 30;

pub fn data_type(name: &str) -> Result<DataType> {
    let parsed = Some(name).filter(|name| name.len() <= MAX_NAME_BYTES).and_then(|name| name.parse().ok());
    parsed.ok_or_else(|| {
        Error::fatal(format!("`{}` isn't a type", one_line(name)))
            .with_fix("write one such as BIGINT, STRING, DECIMAL(10, 2), TIMESTAMP(3) or ARRAY<INT>")
    })
}

/// `keys` are the primary key and the partition keys.
pub fn table(columns: Vec<OutputColumn>, keys: [Vec<String>; 2], input: &Table) -> Result<Table> {
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        return Err(Error::fatal(format!("a table must have 1 to {MAX_COLUMNS} columns")));
    }
    let mut names = HashSet::new();
    let column = |OutputColumn { name, type_name, nullable }| {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || !names.insert(name.clone()) {
            return Err(Error::fatal(format!(
                "the column name `{}` is empty, too long or used twice",
                one_line(&name)
            )));
        }
        let (id, comment) = match input.column(&name) {
            Some(kept) => (kept.id, kept.comment.clone()),
            None => (ADDED_IDS | (crc32fast::hash(name.as_bytes()) % ADDED_IDS), None),
        };
        Ok(Column { id, data_type: data_type(&type_name)?, name, nullable, comment })
    };
    let mut output =
        Table { columns: columns.into_iter().map(column).collect::<Result<_>>()?, ..input.clone() };
    let find = |name: &String| {
        output.column_index(name).ok_or_else(|| {
            Error::fatal(format!("the key column `{}` isn't among its columns", one_line(name)))
        })
    };
    let [primary_key, partition_keys] = keys.map(|names| names.iter().map(find).collect::<Result<Vec<_>>>());
    (output.primary_key, output.partition_keys) = (primary_key?, partition_keys?);
    output.forbid_null_keys();
    Ok(output)
}

pub fn expect_length(what: &str, bytes: &[u8], expected: usize) -> Result<()> {
    if bytes.len() == expected {
        Ok(())
    } else {
        Err(Error::fatal(format!("{what} take {} bytes, not {expected}", bytes.len())))
    }
}

pub fn values(data_type: DataType, data: ColumnData, rows: usize) -> Result<ArrayRef> {
    if data_type.is_nested() {
        if data.values.len() > MAX_NESTED_BYTES {
            return Err(Error::fatal("a nested column may take 16 MB of JSON in one answer"));
        }
        let texts = values(DataType::STRING, data, rows)?;
        let parse = |text: Option<&str>| {
            text.map_or(Ok(Value::Null), serde_json::from_str).context(|| "a value isn't JSON")
        };
        let parsed = texts.as_string::<i32>().iter().map(parse).collect::<Result<Vec<_>>>()?;
        return from_json(&parsed.iter().collect::<Vec<_>>(), data_type);
    }
    let arrow_type = data_type.arrow();
    let fixed_bytes = if data_type == DataType::Boolean {
        Some(rows.div_ceil(8))
    } else {
        arrow_type.primitive_width().map(|width| rows * width)
    };
    let buffers = match fixed_bytes {
        Some(bytes) => {
            expect_length("the values", &data.values, bytes).map(|()| vec![Buffer::from_vec(data.values)])?
        }
        None => expect_length("the offsets", &data.offsets, (rows + 1) * 4)
            .map(|()| vec![Buffer::from_vec(data.offsets), Buffer::from_vec(data.values)])?,
    };
    let validity = Some(data.validity)
        .filter(|bits| !bits.is_empty())
        .map(|bits| {
            expect_length("the validity bits", &bits, rows.div_ceil(8)).map(|()| Buffer::from_vec(bits))
        })
        .transpose()?;
    // Arrow checks the offsets and the UTF-8. Its message quotes no data.
    Ok(make_array(
        ArrayData::builder(arrow_type)
            .len(rows)
            .buffers(buffers)
            .null_bit_buffer(validity)
            .align_buffers(true)
            .build()?,
    ))
}

/// The first row whose value the column's type doesn't allow, and why.
pub fn first_misfit(column: &Column, values: &dyn Array) -> Option<(usize, String)> {
    fn find<T>(mut values: impl Iterator<Item = Option<T>>, fits: impl Fn(T) -> bool) -> Option<usize> {
        values.position(|value| value.is_some_and(|value| !fits(value)))
    }
    if !column.nullable && values.null_count() > 0 {
        return (0..values.len())
            .find(|&row| values.is_null(row))
            .map(|row| (row, "is NULL, which it may not be".to_owned()));
    }
    let step = |finest: u8, digits: u8| 10i64.pow(finest.saturating_sub(digits).into());
    let row = match column.data_type {
        DataType::Char(length) | DataType::VarChar(length) => {
            find(values.as_string::<i32>().iter(), |text| {
                text.len() <= length as usize || text.chars().count() <= length as usize
            })
        }
        DataType::Binary(length) | DataType::VarBinary(length) => {
            find(values.as_binary::<i32>().iter(), |bytes| bytes.len() <= length as usize)
        }
        DataType::Decimal { precision, .. } => {
            find(values.as_primitive::<Decimal128Type>().iter(), |number| {
                number.unsigned_abs() < 10u128.pow(precision.into())
            })
        }
        DataType::Date => {
            find(values.as_primitive::<Date32Type>().iter(), |days| DAYS.contains(&days.into()))
        }
        DataType::Time(digits) => find(values.as_primitive::<Time32MillisecondType>().iter(), |millis| {
            (0..MILLIS_PER_DAY).contains(&millis.into()) && i64::from(millis) % step(3, digits) == 0
        }),
        DataType::Timestamp(digits) | DataType::TimestampLtz(digits) => {
            find(values.as_primitive::<TimestampMicrosecondType>().iter(), |micros| {
                DAYS.contains(&micros.div_euclid(MILLIS_PER_DAY * 1000)) && micros % step(6, digits) == 0
            })
        }
        _ => None,
    };
    row.map(|row| (row, format!("has a value that {} can't hold", column.data_type)))
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, StringArray};

    use super::*;
    use crate::lower;

    #[test]
    fn a_slice_crosses_both_ways() {
        let text = StringArray::from(vec![Some("a"), None, Some("é"), Some("")]).slice(1, 3);
        assert_eq!(
            values(DataType::STRING, lower::column(&text, DataType::STRING), 3).unwrap().as_string(),
            &text
        );
        let flags = BooleanArray::from(vec![Some(true), None, Some(false), Some(true)]).slice(1, 3);
        assert_eq!(
            values(DataType::Boolean, lower::column(&flags, DataType::Boolean), 3).unwrap().as_boolean(),
            &flags
        );
    }

    #[test]
    fn bad_offsets_and_lengths_are_refused() {
        let text = |offsets: [i32; 3]| ColumnData {
            validity: Vec::new(),
            offsets: offsets.iter().flat_map(|n| n.to_le_bytes()).collect(),
            values: "aé".into(),
        };
        assert!(values(DataType::STRING, text([0, 1, 3]), 2).is_ok());
        for offsets in [[0, 1, 4], [0, 3, 1], [-1, 1, 3], [0, 2, 3]] {
            assert!(values(DataType::STRING, text(offsets), 2).is_err(), "{offsets:?}");
        }
        assert!(
            values(DataType::STRING, text([0, 1, 3]), 3).is_err()
                && values(DataType::Int, text([0, 1, 3]), 1).is_err()
        );
    }
}
