//! Single values as text, for messages and for `inlet table scan`.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time32MillisecondType, TimestampMicrosecondType,
};
use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};

use crate::DataType;
use crate::java_text::{MICROS_PER_DAY, write_value};

pub fn now_millis() -> i64 {
    Utc::now().timestamp_millis()
}

/// Since 1970, as `now_millis` is.
pub fn millis_ago(age: std::time::Duration) -> i64 {
    now_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
}

/// The value as SQL shows it, or `None` for NULL. Binary is hexadecimal; an instant is in UTC.
pub fn cell_text(values: &dyn Array, data_type: DataType, row: usize) -> Option<String> {
    if values.is_null(row) {
        return None;
    }
    let micros = || values.as_primitive::<TimestampMicrosecondType>().value(row);
    Some(match data_type {
        DataType::Boolean => values.as_boolean().value(row).to_string(),
        DataType::TinyInt => values.as_primitive::<Int8Type>().value(row).to_string(),
        DataType::SmallInt => values.as_primitive::<Int16Type>().value(row).to_string(),
        DataType::Int => values.as_primitive::<Int32Type>().value(row).to_string(),
        DataType::BigInt => values.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Float => format!("{:?}", values.as_primitive::<Float32Type>().value(row)),
        DataType::Double => format!("{:?}", values.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal { .. } => values.as_primitive::<Decimal128Type>().value_as_string(row),
        DataType::Char(_) | DataType::VarChar(_) => values.as_string::<i32>().value(row).to_owned(),
        DataType::Binary(_) | DataType::VarBinary(_) => hex::encode(values.as_binary::<i32>().value(row)),
        DataType::Date => {
            let days = i64::from(values.as_primitive::<Date32Type>().value(row));
            moment(days.saturating_mul(MICROS_PER_DAY), "%Y-%m-%d", 0)
        }
        DataType::Time(precision) => {
            let millis = i64::from(values.as_primitive::<Time32MillisecondType>().value(row));
            moment(millis * 1000, "%H:%M:%S", precision)
        }
        DataType::Timestamp(precision) => moment(micros(), "%Y-%m-%d %H:%M:%S", precision),
        DataType::TimestampLtz(precision) => moment(micros(), "%Y-%m-%d %H:%M:%S", precision) + "Z",
        DataType::Array(_) | DataType::Map(_) | DataType::Row(_) => {
            let mut text = String::new();
            write_value(&mut text, values, data_type, row);
            text
        }
    })
}

fn moment(micros: i64, format: &str, precision: u8) -> String {
    let Some(moment) = DateTime::from_timestamp_micros(micros) else {
        return format!("{micros} µs after 1970");
    };
    let whole = moment.format(format);
    let fraction = format!("{:06}", moment.timestamp_subsec_micros());
    match usize::from(precision).min(fraction.len()) {
        0 => whole.to_string(),
        digits => format!("{whole}.{}", &fraction[..digits]),
    }
}

/// Control characters, and those that turn text round, are spelled out, so that data can't steer a terminal.
pub fn visible(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}

/// Tells whether text has changed. It's too short to give away a secret in the text.
pub fn checksum(bytes: &[u8]) -> u32 {
    Sha256::digest(bytes)[..4].iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte))
}
