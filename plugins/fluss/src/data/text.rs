//! Values as text: in partitions' names, and in messages.

use std::fmt::LowerExp;

use inlet_sdk::Decimal;

use super::{Column, calendar};
use crate::table::Kind;

const MAX_SHOWN: usize = 60;

/// As Java's client writes a value in a partition's name.
pub fn partition_value(column: &Column, row: usize) -> String {
    match column.kind {
        Kind::Boolean => column.boolean(row).to_string(),
        Kind::TinyInt => i8::from_le_bytes(column.raw(row)).to_string(),
        Kind::SmallInt => i16::from_le_bytes(column.raw(row)).to_string(),
        Kind::Int => column.int(row).to_string(),
        Kind::BigInt => column.long(row).to_string(),
        Kind::Float => float(f32::from_le_bytes(column.raw(row))),
        Kind::Double => float(f64::from_le_bytes(column.raw(row))),
        Kind::Decimal(_, scale) => Decimal { unscaled: column.decimal(row), scale }.to_string(),
        Kind::Char(_) | Kind::String => String::from_utf8_lossy(column.bytes(row)).into_owned(),
        Kind::Binary(_) | Kind::Bytes => column.bytes(row).iter().map(|byte| format!("{byte:02x}")).collect(),
        Kind::Date => date(column.int(row).into()),
        Kind::Time(_) => format!("{}_{:03}", clock((column.int(row) / 1000).into()), column.int(row) % 1000),
        Kind::Timestamp(_) | Kind::TimestampLtz(_) => {
            let (seconds, micros) =
                (column.long(row).div_euclid(1_000_000), column.long(row).rem_euclid(1_000_000));
            let (date, clock) = (date(seconds.div_euclid(86_400)), clock(seconds.rem_euclid(86_400)));
            format!("{date}-{clock}_{}", format!("{micros:06}").trim_end_matches('0'))
        }
        // Fluss has no such keys.
        Kind::Array | Kind::Map | Kind::Row => column.field.type_name(),
    }
}

pub fn shown(column: &Column, row: usize) -> String {
    if column.is_null(row) {
        return "NULL".into();
    }
    let text: String = partition_value(column, row).chars().take(MAX_SHOWN).collect();
    if matches!(column.kind, Kind::Char(_) | Kind::String) { format!("{text:?}") } else { text }
}

fn date(days: i64) -> String {
    let (year, month, day) = calendar::from_days(days);
    format!("{year:04}-{month:02}-{day:02}")
}

fn clock(seconds: i64) -> String {
    format!("{:02}-{:02}-{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Java's `toString`, with `_` for the point.
fn float(number: impl LowerExp + ToString) -> String {
    let scientific = format!("{number:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", "Inf");
    };
    let with_point =
        |text: &str| if text.contains('.') { text.replace('.', "_") } else { format!("{text}_0") };
    match exponent.parse() {
        Ok(-3..7) => with_point(&number.to_string()),
        _ => format!("{}E{exponent}", with_point(digits)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::nested::tests::column;

    #[test]
    fn partitions_are_named_as_in_java() {
        for (type_name, json, name) in [
            ("DATE", r#""0987-06-05""#, "0987-06-05"),
            ("TIME(3)", r#""01:02:03.04""#, "01-02-03_040"),
            ("TIMESTAMP(6)", r#""2024-01-31 12:00:09.25""#, "2024-01-31-12-00-09_25"),
            ("TIMESTAMP(0)", r#""1969-01-31 12:00:09""#, "1969-01-31-12-00-09_"),
            ("BYTES", r#""00ff""#, "00ff"),
            ("FLOAT", "5.73", "5_73"),
            ("DOUBLE", "-0", "-0_0"),
            ("DOUBLE", "9999999", "9999999_0"),
            ("DOUBLE", "1e7", "1_0E7"),
            ("DOUBLE", "0.00012", "1_2E-4"),
            ("DOUBLE", r#""-inf""#, "-Inf"),
            ("DOUBLE", r#""NaN""#, "NaN"),
        ] {
            assert_eq!(partition_value(&column(type_name, &[json]), 0), name);
        }
    }
}
