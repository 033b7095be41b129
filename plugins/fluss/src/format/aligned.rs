//! The layout of arrays and of Paimon's keys: a slot for each value, and after the slots what doesn't fit in one.

use std::ops::Range;

use super::row::{RowFormat, SHORT_DECIMAL, SHORT_TIMESTAMP};
use crate::data::{Column, Output};
use crate::table::Kind;

/// Marks a slot that holds the bytes themselves.
const INLINE: u8 = 0x80;

/// An ARRAY, a MAP or a ROW. Rows at any depth have the format of the outermost.
pub fn nested(out: &mut Output, column: &Column, row: usize, format: RowFormat) {
    match column.kind {
        Kind::Row => format.write(out, &column.children, row),
        Kind::Map => {
            let start = out.len();
            out.put([0; 4]);
            array(out, &column.children[0], column.span(row), format);
            out.set(start, ((out.len() - start - 4) as u32).to_le_bytes());
            array(out, &column.children[1], column.span(row), format);
        }
        _ => array(out, &column.children[0], column.span(row), format),
    }
}

fn array(out: &mut Output, elements: &Column, rows: Range<usize>, format: RowFormat) {
    let width = if elements.kind == Kind::Boolean {
        1
    } else {
        elements.kind.width().map_or(8, |width| width.min(8))
    };
    let (base, header) = (out.len(), 4 + rows.len().div_ceil(32) * 4);
    out.zeros((header + width * rows.len()).next_multiple_of(8));
    out.set(base, (rows.len() as u32).to_le_bytes());
    for (index, row) in rows.enumerate() {
        if elements.is_null(row) {
            out.set_bit(base + 4, index);
        } else {
            fill_slot(out, base, base + header + width * index, elements, row, format);
        }
    }
}

/// Paimon's `BinaryRow`. Its bitmap starts after a byte for the row's kind, which is 0 in a key.
pub fn paimon_row(out: &mut Output, columns: &[Column], key: &[usize], row: usize) {
    let (base, header) = (out.len(), (8 + key.len()).div_ceil(64) * 8);
    (0..header / 8 + key.len()).for_each(|_| out.zeros(8));
    for (index, &column) in key.iter().enumerate() {
        if columns[column].is_null(row) {
            out.set_bit(base + 1, index);
        } else {
            fill_slot(out, base, base + header + 8 * index, &columns[column], row, RowFormat::Compacted);
        }
    }
}

fn fill_slot(out: &mut Output, base: usize, slot: usize, column: &Column, row: usize, format: RowFormat) {
    let start = out.len();
    let size = match column.kind {
        Kind::Boolean => return out.set(slot, [column.boolean(row).into()]),
        Kind::TinyInt => return out.set(slot, column.raw::<1>(row)),
        Kind::SmallInt => return out.set(slot, column.raw::<2>(row)),
        Kind::Int | Kind::Float | Kind::Date | Kind::Time(_) => return out.set(slot, column.raw::<4>(row)),
        Kind::BigInt | Kind::Double => return out.set(slot, column.raw::<8>(row)),
        Kind::Decimal(..=SHORT_DECIMAL, _) => {
            return out.set(slot, (column.decimal(row) as i64).to_le_bytes());
        }
        Kind::Timestamp(..=SHORT_TIMESTAMP) | Kind::TimestampLtz(..=SHORT_TIMESTAMP) => {
            return out.set(slot, column.moment(row).0.to_le_bytes());
        }
        Kind::Decimal(..) => {
            let (bytes, size) = column.big_integer(row);
            out.put(bytes);
            size
        }
        Kind::Timestamp(_) | Kind::TimestampLtz(_) => {
            // The nanoseconds take the place of the size.
            let (millis, nanos) = column.moment(row);
            out.put(millis.to_le_bytes());
            nanos as usize
        }
        Kind::Char(_) | Kind::String | Kind::Binary(_) | Kind::Bytes => {
            let span = column.span(row);
            if span.len() < 8 {
                let word = column.bytes(row).iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
                return out.set(slot, (word | u64::from(INLINE | span.len() as u8) << 56).to_le_bytes());
            }
            out.extend_prefix(&column.values[span.start..], span.len());
            span.len()
        }
        Kind::Array | Kind::Map | Kind::Row => {
            nested(out, column, row, format);
            out.len() - start
        }
    };
    let written = out.len() - start;
    out.zeros(written.next_multiple_of(8) - written);
    out.set(slot, (((start - base) as u64) << 32 | size as u64).to_le_bytes());
}
