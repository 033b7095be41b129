//! Rows in the COMPACTED and INDEXED formats: a bitmap of NULLs, then the other values in order.

use super::aligned;
use crate::data::{Column, Output};
use crate::table::Kind;

/// Up to these precisions, a decimal is one long, and so is a timestamp.
pub const SHORT_DECIMAL: u8 = 18;
pub const SHORT_TIMESTAMP: u8 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowFormat {
    /// Integers and lengths are varints.
    Compacted,
    /// Numbers have their full width, and the lengths come first.
    Indexed,
}

impl RowFormat {
    #[inline(always)]
    pub fn write(self, out: &mut Output, columns: &[Column], row: usize) {
        match self {
            Self::Compacted => compacted(out, columns, row),
            Self::Indexed => indexed(out, columns, row),
        }
    }
}

fn compacted(out: &mut Output, columns: &[Column], row: usize) {
    let start = out.len();
    out.zeros(columns.len().div_ceil(8));
    for (index, column) in columns.iter().enumerate() {
        if column.is_null(row) { out.set_bit(start, index) } else { compacted_value(out, column, row) }
    }
}

#[inline(always)]
pub fn compacted_value(out: &mut Output, column: &Column, row: usize) {
    match column.kind {
        Kind::Boolean => out.put([column.boolean(row).into()]),
        Kind::TinyInt => out.put(column.raw::<1>(row)),
        Kind::SmallInt => out.put(column.raw::<2>(row)),
        Kind::Float => out.put(column.raw::<4>(row)),
        Kind::Double => out.put(column.raw::<8>(row)),
        Kind::Int | Kind::Date | Kind::Time(_) => out.varint((column.int(row) as u32).into()),
        Kind::BigInt => out.varint(column.long(row) as u64),
        Kind::Decimal(..=SHORT_DECIMAL, _) => out.varint(column.decimal(row) as u64),
        Kind::Decimal(..) => {
            let (bytes, size) = column.big_integer(row);
            out.put([size as u8]);
            bytes[..size].iter().for_each(|&byte| out.put([byte]));
        }
        Kind::Char(_) | Kind::String | Kind::Binary(_) | Kind::Bytes => {
            let span = column.span(row);
            out.varint(span.len() as u64);
            out.extend_prefix(&column.values[span.start..], span.len());
        }
        Kind::Timestamp(digits) | Kind::TimestampLtz(digits) => {
            let (millis, nanos) = column.moment(row);
            out.varint(millis as u64);
            if digits > SHORT_TIMESTAMP {
                out.varint(nanos.into());
            }
        }
        Kind::Array | Kind::Map | Kind::Row => compacted_nested(out, column, row),
    }
}

#[inline(never)]
fn compacted_nested(out: &mut Output, column: &Column, row: usize) {
    let start = out.len();
    aligned::nested(out, column, row, RowFormat::Compacted);
    out.insert_length(start);
}

fn indexed(out: &mut Output, columns: &[Column], row: usize) {
    let has_length = |kind: Kind| match kind {
        Kind::Decimal(digits, _) => digits > SHORT_DECIMAL,
        _ => kind.is_nested() || matches!(kind, Kind::String | Kind::Bytes),
    };
    let start = out.len();
    let mut next_length = start + columns.len().div_ceil(8);
    out.zeros(next_length - start + 4 * columns.iter().filter(|column| has_length(column.kind)).count());
    for (index, column) in columns.iter().enumerate() {
        if column.is_null(row) {
            out.set_bit(start, index);
            continue;
        }
        let before = out.len();
        indexed_value(out, column, row);
        // A NULL takes no place among the lengths, so the unused ones are last.
        if has_length(column.kind) {
            out.set(next_length, ((out.len() - before) as u32).to_le_bytes());
            next_length += 4;
        }
    }
}

fn indexed_value(out: &mut Output, column: &Column, row: usize) {
    match column.kind {
        Kind::Boolean => out.put([column.boolean(row).into()]),
        Kind::TinyInt => out.put(column.raw::<1>(row)),
        Kind::SmallInt => out.put(column.raw::<2>(row)),
        Kind::Int | Kind::Float | Kind::Date | Kind::Time(_) => out.put(column.raw::<4>(row)),
        Kind::BigInt | Kind::Double => out.put(column.raw::<8>(row)),
        Kind::Decimal(..=SHORT_DECIMAL, _) => out.put((column.decimal(row) as i64).to_le_bytes()),
        Kind::Decimal(..) => {
            let (bytes, size) = column.big_integer(row);
            out.extend(&bytes[..size]);
        }
        Kind::Char(length) => {
            out.extend(column.bytes(row));
            out.zeros(length as usize - column.span(row).len());
        }
        Kind::String | Kind::Binary(_) | Kind::Bytes => {
            let span = column.span(row);
            out.extend_prefix(&column.values[span.start..], span.len());
        }
        Kind::Timestamp(digits) | Kind::TimestampLtz(digits) => {
            let (millis, nanos) = column.moment(row);
            out.put(millis.to_le_bytes());
            if digits > SHORT_TIMESTAMP {
                out.put(nanos.to_le_bytes());
            }
        }
        Kind::Array | Kind::Map | Kind::Row => aligned::nested(out, column, row, RowFormat::Indexed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::nested::tests::column;

    fn encode(format: RowFormat, values: &[(&str, &str)]) -> Vec<u8> {
        let columns: Vec<_> = values.iter().map(|(type_name, json)| column(type_name, &[json])).collect();
        let mut out = Output::default();
        format.write(&mut out, &columns, 0);
        out.bytes().to_vec()
    }

    #[test]
    fn compacted_integers_have_no_zigzag() {
        let values = [("INT", "-1"), ("STRING", "null"), ("BIGINT", "300"), ("CHAR(3)", r#""é""#)];
        assert_eq!(
            encode(RowFormat::Compacted, &values),
            [2, 255, 255, 255, 255, 15, 0xac, 2, 2, 0xc3, 0xa9]
        );
    }

    #[test]
    fn long_decimals_take_the_fewest_bytes() {
        let values = ["0", "127", "128", "-128", "-129"].map(|number| ("DECIMAL(20, 0)", number));
        assert_eq!(encode(RowFormat::Compacted, &values), [0, 1, 0, 1, 127, 2, 0, 128, 1, 128, 2, 255, 127]);
    }

    #[test]
    fn a_timestamp_before_1970_has_positive_nanoseconds() {
        let bytes = encode(RowFormat::Indexed, &[("TIMESTAMP(6)", r#""1969-12-31 23:59:59.999999""#)]);
        assert_eq!(bytes[1..], [&[255; 8][..], &999_000u32.to_le_bytes()].concat());
    }

    #[test]
    fn indexed_lengths_skip_nulls() {
        let values = [("STRING", "null"), ("CHAR(2)", r#""a""#), ("STRING", r#""bc""#)];
        assert_eq!(encode(RowFormat::Indexed, &values), *b"\x01\x02\0\0\0\0\0\0\0a\0bc");
    }

    #[test]
    fn an_array_has_a_count_a_bitmap_and_slots() {
        let bytes = encode(RowFormat::Compacted, &[("ARRAY<SMALLINT>", "[1, null, 3]")]);
        assert_eq!(bytes, [0, 16, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 3, 0, 0, 0]);
    }
}
