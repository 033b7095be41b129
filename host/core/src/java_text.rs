//! Values as Flink CDC prints them, which is mostly as Java does. Nothing here allocates for a scalar.

use std::fmt::{LowerExp, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time32MillisecondType, TimestampMicrosecondType,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{Datelike, NaiveDate};

use crate::DataType;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Appends, and ignores the result: writing to a string can't fail.
macro_rules! put {
    ($($arguments:tt)*) => {{ let _ = write!($($arguments)*); }};
}

/// NULL is `null`, binary is base64, and an instant is in UTC.
pub fn write_value(out: &mut String, values: &dyn Array, data_type: DataType, row: usize) {
    if values.is_null(row) {
        return out.push_str("null");
    }
    match data_type {
        DataType::Boolean => put!(out, "{}", values.as_boolean().value(row)),
        DataType::TinyInt => put!(out, "{}", values.as_primitive::<Int8Type>().value(row)),
        DataType::SmallInt => put!(out, "{}", values.as_primitive::<Int16Type>().value(row)),
        DataType::Int => put!(out, "{}", values.as_primitive::<Int32Type>().value(row)),
        DataType::BigInt => put!(out, "{}", values.as_primitive::<Int64Type>().value(row)),
        DataType::Float => write_float(out, values.as_primitive::<Float32Type>().value(row)),
        DataType::Double => write_double(out, values.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal { scale, .. } => {
            write_decimal(out, values.as_primitive::<Decimal128Type>().value(row), scale)
        }
        DataType::Char(_) | DataType::VarChar(_) => out.push_str(values.as_string::<i32>().value(row)),
        DataType::Binary(_) | DataType::VarBinary(_) => {
            BASE64_STANDARD.encode_string(values.as_binary::<i32>().value(row), out)
        }
        DataType::Date => write_date(out, values.as_primitive::<Date32Type>().value(row).into()),
        DataType::Time(_) => {
            write_time(out, i64::from(values.as_primitive::<Time32MillisecondType>().value(row)) * 1000)
        }
        DataType::Timestamp(_) | DataType::TimestampLtz(_) => {
            write_timestamp(out, values.as_primitive::<TimestampMicrosecondType>().value(row))
        }
        DataType::Array(&element) => {
            let elements = values.as_list::<i32>().value(row);
            write_members(out, "[]", elements.len(), |out, index| {
                write_value(out, &elements, element, index)
            });
        }
        DataType::Map(&(key, value)) => {
            let entries = values.as_map().value(row);
            write_members(out, "{}", entries.len(), |out, index| {
                write_value(out, entries.column(0), key, index);
                out.push_str(" -> ");
                write_value(out, entries.column(1), value, index);
            });
        }
        DataType::Row(fields) => write_members(out, "{}", fields.len(), |out, index| {
            let field = &fields[index];
            put!(out, "{}: {} -> ", field.name, field.data_type.flink_name());
            write_value(out, values.as_struct().column(index), field.data_type, row);
        }),
    }
}

fn write_members(out: &mut String, brackets: &str, count: usize, member: impl Fn(&mut String, usize)) {
    out.push_str(&brackets[..1]);
    for index in 0..count {
        out.push_str(if index == 0 { "" } else { ", " });
        member(out, index);
    }
    out.push_str(&brackets[1..]);
}

pub fn write_double(out: &mut String, value: f64) {
    write_floating(out, value, value);
}

pub fn write_float(out: &mut String, value: f32) {
    write_floating(out, value, value.into());
}

/// Plain from 0.001 up to ten million, and otherwise with an exponent; always with a point.
fn write_floating(out: &mut String, value: impl LowerExp + std::fmt::Debug, size: f64) {
    if size.is_infinite() {
        return out.push_str(if size < 0.0 { "-Infinity" } else { "Infinity" });
    }
    if size.is_nan() || size == 0.0 || (1e-3..1e7).contains(&size.abs()) {
        return put!(out, "{value:?}");
    }
    let start = out.len();
    put!(out, "{value:e}");
    if let Some(exponent) = out[start..].find('e').map(|at| start + at) {
        let marker = if out[start..].contains('.') { "E" } else { ".0E" };
        out.replace_range(exponent..=exponent, marker);
    }
}

/// Never with an exponent.
pub fn write_decimal(out: &mut String, unscaled: i128, scale: u8) {
    let (size, unit) = (unscaled.unsigned_abs(), 10u128.pow(scale.into()));
    put!(out, "{}{}", if unscaled < 0 { "-" } else { "" }, size / unit);
    if scale > 0 {
        put!(out, ".{:0width$}", size % unit, width = usize::from(scale));
    }
}

pub fn write_date(out: &mut String, days: i64) {
    match i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days) {
        Some(date) => {
            let sign = match date.year() {
                ..0 => "-",
                0..10_000 => "",
                _ => "+",
            };
            put!(out, "{sign}{:04}-{:02}-{:02}", date.year().abs(), date.month(), date.day())
        }
        None => put!(out, "{days} days after 1970"),
    }
}

/// Seconds, and each three digits after them, only when they're needed.
pub fn write_time(out: &mut String, micros_of_day: i64) {
    let (seconds, micros) = (micros_of_day / 1_000_000, micros_of_day % 1_000_000);
    put!(out, "{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    match (seconds % 60, micros) {
        (0, 0) => {}
        (second, 0) => put!(out, ":{second:02}"),
        (second, _) if micros % 1000 == 0 => put!(out, ":{second:02}.{:03}", micros / 1000),
        (second, _) => put!(out, ":{second:02}.{micros:06}"),
    }
}

pub fn write_timestamp(out: &mut String, micros: i64) {
    write_date(out, micros.div_euclid(MICROS_PER_DAY));
    out.push('T');
    write_time(out, micros.rem_euclid(MICROS_PER_DAY));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl Fn(&mut String)) -> String {
        let mut out = String::new();
        write(&mut out);
        out
    }

    #[test]
    fn numbers_and_times_are_printed_as_java_prints_them() {
        let doubles = [88.0, 1e7, -1.25e-4, 0.001, f64::NEG_INFINITY];
        let printed = doubles.map(|value| text(|out| write_double(out, value)));
        assert_eq!(printed, ["88.0", "1.0E7", "-1.25E-4", "0.001", "-Infinity"]);
        assert_eq!(text(|out| write_float(out, 7.7)), "7.7");
        assert_eq!(text(|out| write_decimal(out, -5, 2)), "-0.05");
        assert_eq!(text(|out| write_timestamp(out, 60_000_000)), "1970-01-01T00:01");
        assert_eq!(text(|out| write_timestamp(out, -5000)), "1969-12-31T23:59:59.995");
    }
}
