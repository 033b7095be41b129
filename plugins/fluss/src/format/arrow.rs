//! Gathers rows into the Arrow buffers that Fluss gives each type.

use crate::data::{Buffers, Column};
use crate::table::Kind;

pub fn gather(to: &mut Buffers, column: &Column, rows: &[u32]) {
    let each = || rows.iter().map(|&row| row as usize);
    match column.kind {
        Kind::Boolean => {
            each().zip(to.rows..).for_each(|(row, index)| to.values.push_bit(index, column.boolean(row)));
        }
        Kind::TinyInt => fixed(to, rows, |row| column.raw::<1>(row)),
        Kind::SmallInt => fixed(to, rows, |row| column.raw::<2>(row)),
        Kind::Int | Kind::Float | Kind::Date | Kind::Time(1..=3) => {
            fixed(to, rows, |row| column.raw::<4>(row))
        }
        Kind::BigInt | Kind::Double => fixed(to, rows, |row| column.raw::<8>(row)),
        Kind::Decimal(..) => fixed(to, rows, |row| column.raw::<16>(row)),
        // A time's unit follows from its precision.
        Kind::Time(0) => fixed(to, rows, |row| (column.int(row) / 1000).to_le_bytes()),
        Kind::Time(digits) => {
            let factor = if digits <= 6 { 1000 } else { 1_000_000 };
            fixed(to, rows, |row| (i64::from(column.int(row)) * factor).to_le_bytes());
        }
        Kind::Timestamp(digits) | Kind::TimestampLtz(digits) => match digits {
            0 => fixed(to, rows, |row| (column.long(row) / 1_000_000).to_le_bytes()),
            1..=3 => fixed(to, rows, |row| (column.long(row) / 1000).to_le_bytes()),
            4..=6 => fixed(to, rows, |row| column.raw::<8>(row)),
            // Only what's under a NULL can wrap.
            _ => fixed(to, rows, |row| column.long(row).wrapping_mul(1000).to_le_bytes()),
        },
        Kind::Binary(length) => {
            for row in each() {
                if column.is_null(row) {
                    to.values.zeros(length as usize);
                } else {
                    to.values.extend_prefix(&column.values[column.span(row).start..], length as usize);
                }
            }
        }
        Kind::Char(_) | Kind::String | Kind::Bytes => {
            to.offsets.reserve(4 * rows.len());
            for span in each().map(|row| column.span(row)) {
                to.values.extend_prefix(&column.values[span.start..], span.len());
                to.offsets.put((to.values.len() as u32).to_le_bytes());
            }
        }
        Kind::Array | Kind::Map => {
            let mut elements = Vec::new();
            for row in each() {
                elements.extend(column.span(row).map(|element| element as u32));
                to.offsets.put(((to.children[0].rows + elements.len()) as u32).to_le_bytes());
            }
            to.children.iter_mut().zip(&column.children).for_each(|(to, child)| gather(to, child, &elements));
        }
        Kind::Row => {
            to.children.iter_mut().zip(&column.children).for_each(|(to, child)| gather(to, child, rows))
        }
    }
    gather_validity(to, column, rows);
}

#[inline(always)]
fn fixed<const WIDTH: usize>(to: &mut Buffers, rows: &[u32], value: impl Fn(usize) -> [u8; WIDTH]) {
    to.values.reserve(WIDTH * rows.len());
    rows.iter().for_each(|&row| to.values.put(value(row as usize)));
}

fn gather_validity(to: &mut Buffers, column: &Column, mut rows: &[u32]) {
    while let Some(&row) = rows.first() {
        let is_whole_byte = column.validity.is_empty() && to.rows.is_multiple_of(8) && rows.len() >= 8;
        let count = if is_whole_byte {
            to.validity.put([u8::MAX]);
            8
        } else {
            let is_null = column.is_null(row as usize);
            to.validity.push_bit(to.rows, !is_null);
            to.nulls += usize::from(is_null);
            1
        };
        to.rows += count;
        rows = &rows[count..];
    }
}
