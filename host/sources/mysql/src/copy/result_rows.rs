//! Rows of the binary protocol into Arrow columns.

use inlet_core::{DataType, Result};

use crate::cursor::{Cursor, Malformed, Parsed, bit};
use crate::schema::{CapturedColumn, ColumnKind};
use crate::values::decimal::{parse_unscaled, strip_leading_zeros};
use crate::values::temporal::Moment;
use crate::values::{Charset, Charsets, ColumnBuilder, geometry};

/// The null bitmap's first bits are unused.
const NULL_BIT_OFFSET: usize = 2;

pub struct ResultFormat(Vec<Cell>);

enum Cell {
    Signed(usize),
    Unsigned(usize),
    Flag,
    Float,
    Double,
    Decimal,
    DecimalAsText,
    Bits,
    Date,
    Time,
    Text(Charset),
    Geometry,
}

impl ResultFormat {
    pub fn new<'a>(columns: impl Iterator<Item = CapturedColumn<'a>>, charsets: &Charsets) -> Result<Self> {
        let cell = |column: CapturedColumn<'_>| {
            Ok(match column.definition.kind {
                ColumnKind::Integer { bytes, unsigned: true } => {
                    Cell::Unsigned(bytes.next_power_of_two().into())
                }
                ColumnKind::Integer { bytes, .. } => Cell::Signed(bytes.next_power_of_two().into()),
                ColumnKind::Year => Cell::Unsigned(2),
                ColumnKind::TinyFlag => Cell::Flag,
                ColumnKind::Float { .. } => Cell::Float,
                ColumnKind::Double | ColumnKind::RoundedDouble(_) => Cell::Double,
                ColumnKind::Decimal { .. } if column.data_type == DataType::STRING => Cell::DecimalAsText,
                ColumnKind::Decimal { .. } => Cell::Decimal,
                ColumnKind::Bit(_) => Cell::Bits,
                ColumnKind::Date | ColumnKind::DateTime(_) | ColumnKind::Timestamp(_) => Cell::Date,
                ColumnKind::Time(_) => Cell::Time,
                ColumnKind::Geometry => Cell::Geometry,
                _ => Cell::Text(
                    column
                        .definition
                        .collation
                        .as_deref()
                        .map_or(Ok(Charset::Unchanged), |name| charsets.get(name))?,
                ),
            })
        };
        columns.map(cell).collect::<Result<_>>().map(Self)
    }

    #[inline]
    pub fn decode(&self, packet: &[u8], columns: &mut [ColumnBuilder<'_>]) -> Parsed<()> {
        let mut row = Cursor(packet);
        let nulls = &row.take(1 + (self.0.len() + NULL_BIT_OFFSET).div_ceil(8))?[1..];
        for (index, (cell, column)) in self.0.iter().zip(columns).enumerate() {
            match cell {
                _ if bit(nulls, index + NULL_BIT_OFFSET) => column.push_null(),
                Cell::Signed(bytes) => column.push_integer(row.signed_le(*bytes)?),
                Cell::Unsigned(bytes) => column.push_unsigned(row.le(*bytes)?),
                Cell::Flag => column.push_flag(row.signed_le(1)?),
                Cell::Float => column.push_double(f32::from_bits(row.le(4)? as u32).into()),
                Cell::Double => column.push_double(f64::from_bits(row.le(8)?)),
                Cell::Decimal => column.push_decimal(parse_unscaled(row.packed_bytes()?)?),
                // ZEROFILL pads it, and the binlog doesn't.
                Cell::DecimalAsText => column.push_with(|out| {
                    let start = out.len();
                    out.extend(row.packed_bytes()?);
                    strip_leading_zeros(out, start);
                    Ok(())
                })?,
                Cell::Bits => column.push_bits(row.packed_bytes()?),
                Cell::Date => column.push_date(Moment::from_result_datetime(&mut row)?),
                Cell::Time => column.push_time(Moment::from_result_time(&mut row)?),
                Cell::Text(charset) => column.push_text(row.packed_bytes()?, charset),
                Cell::Geometry => column.push_with(|out| geometry::write_text(row.packed_bytes()?, out))?,
            }
        }
        if row.is_empty() { Ok(()) } else { Err(Malformed) }
    }
}
