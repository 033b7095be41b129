//! Paimon's `BinaryRow`: null bits, an 8-byte slot for each field, then the values that don't fit a slot.

use arrow::array::ArrayRef;
use inlet_core::{DataType, Error, Result};
use serde::{Deserialize, Serialize};

use super::datum::{Cells, Datum, OrderedFloat, has_nanos};

const SLOT: usize = 8;
/// The null bits follow a byte that holds the row's kind.
const HEADER_BITS: usize = 8;
const MAX_COMPACT_DECIMAL: u8 = 18;
pub const MAX_MILLIS_PRECISION: u8 = 3;
const NANOS_IN_A_MILLI: i128 = 1_000_000;
const INLINE_MARK: u8 = 0x80;

/// A row as manifests hold it: after its number of fields.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StoredRow(#[serde(with = "hex")] pub Vec<u8>);

impl StoredRow {
    pub fn new(types: &[DataType], values: &[Datum<'_>]) -> Self {
        let mut row = Vec::new();
        write_row(&mut row, types, values.iter().copied());
        Self::from_encoded(types.len(), &row)
    }

    pub fn from_encoded(fields: usize, row: &[u8]) -> Self {
        Self([&(fields as u32).to_be_bytes(), row].concat())
    }

    /// Without the number of fields.
    pub fn encoded(&self) -> &[u8] {
        self.0.get(size_of::<u32>()..).unwrap_or_default()
    }

    pub fn values(&self, types: &[DataType]) -> Result<Vec<Datum<'_>>> {
        let row = self.0.strip_prefix(&(types.len() as u32).to_be_bytes());
        row.and_then(|row| (0..types.len()).map(|field| read_field(row, types, field)).collect())
            .ok_or_else(|| Error::fatal("a key or a partition in a manifest doesn't fit the table's schema"))
    }
}

/// Some of a table's columns, such as its key.
#[derive(Debug, Clone, Default)]
pub struct RowShape {
    pub columns: Vec<usize>,
    pub types: Vec<DataType>,
}

impl RowShape {
    pub fn select(&self, table_columns: &[ArrayRef]) -> Vec<ArrayRef> {
        self.columns.iter().map(|&index| table_columns[index].clone()).collect()
    }

    pub fn cells<'a>(&self, table_columns: &'a [ArrayRef]) -> Vec<Cells<'a>> {
        let typed = self.columns.iter().zip(&self.types);
        typed.map(|(&index, &kind)| Cells::new(table_columns[index].as_ref(), kind)).collect()
    }

    pub fn encoder<'a>(&'a self, table_columns: &'a [ArrayRef]) -> RowEncoder<'a> {
        RowEncoder { types: &self.types, cells: self.cells(table_columns), row: Vec::new() }
    }
}

/// Encodes a batch's rows one after another, into the same buffer.
pub struct RowEncoder<'a> {
    types: &'a [DataType],
    cells: Vec<Cells<'a>>,
    row: Vec<u8>,
}

impl RowEncoder<'_> {
    pub fn encode(&mut self, row: usize) -> &[u8] {
        write_row(&mut self.row, self.types, self.cells.iter().map(|cells| cells.get(row)));
        &self.row
    }

    pub fn stored(&mut self, row: usize) -> StoredRow {
        StoredRow::from_encoded(self.types.len(), self.encode(row))
    }
}

fn slot_offset(fields: usize, field: usize) -> usize {
    ((fields + HEADER_BITS).div_ceil(64) + field) * SLOT
}

fn write_row<'a>(row: &mut Vec<u8>, types: &[DataType], values: impl Iterator<Item = Datum<'a>>) {
    row.clear();
    row.resize(slot_offset(types.len(), types.len()), 0);
    for (field, (value, &data_type)) in values.zip(types).enumerate() {
        if value == Datum::Null {
            row[(field + HEADER_BITS) / 8] |= 1 << (field % 8);
        }
        let slot = write_value(row, value, data_type);
        let at = slot_offset(types.len(), field);
        row[at..at + SLOT].copy_from_slice(&slot.to_le_bytes());
    }
}

/// Gives the field's slot. Wide decimals and timestamps take their room even when NULL.
#[inline]
fn write_value(row: &mut Vec<u8>, value: Datum<'_>, data_type: DataType) -> u64 {
    let mut append = |bytes: &[u8], room: usize, low_half: usize| {
        let offset = row.len();
        row.extend_from_slice(bytes);
        row.resize(offset + room, 0);
        (offset as u64) << 32 | low_half as u64
    };
    match (data_type, value) {
        (DataType::Decimal { precision, .. }, _) if precision > MAX_COMPACT_DECIMAL => {
            let Datum::Decimal(unscaled) = value else { return append(&[], 16, 0) };
            let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
            let shortest = &unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..];
            append(shortest, 16, shortest.len())
        }
        (DataType::Timestamp(precision) | DataType::TimestampLtz(precision), _)
            if precision > MAX_MILLIS_PRECISION =>
        {
            let nanos = match value {
                Datum::Int(micros) => i128::from(micros) * 1000,
                Datum::Decimal(nanos) => nanos,
                _ => return append(&[], SLOT, 0),
            };
            let millis = nanos.div_euclid(NANOS_IN_A_MILLI) as i64;
            append(&millis.to_le_bytes(), SLOT, nanos.rem_euclid(NANOS_IN_A_MILLI) as usize)
        }
        (_, Datum::Null) => 0,
        (DataType::Timestamp(_) | DataType::TimestampLtz(_), Datum::Int(micros)) => {
            micros.div_euclid(1000) as u64
        }
        (DataType::BigInt, Datum::Int(number)) => number as u64,
        (DataType::Boolean | DataType::TinyInt, Datum::Int(number)) => (number as u8).into(),
        (DataType::SmallInt, Datum::Int(number)) => (number as u16).into(),
        (_, Datum::Int(number)) => (number as u32).into(),
        (DataType::Float, Datum::Float(number)) => (number.get() as f32).to_bits().into(),
        (_, Datum::Float(number)) => number.get().to_bits(),
        (_, Datum::Decimal(unscaled)) => unscaled as u64,
        (_, Datum::Bytes(bytes)) if bytes.len() < SLOT => {
            let mut slot = [0; SLOT];
            slot[..bytes.len()].copy_from_slice(bytes);
            slot[SLOT - 1] = INLINE_MARK | bytes.len() as u8;
            u64::from_le_bytes(slot)
        }
        (_, Datum::Bytes(bytes)) => append(bytes, bytes.len().next_multiple_of(SLOT), bytes.len()),
    }
}

fn read_field<'a>(row: &'a [u8], types: &[DataType], field: usize) -> Option<Datum<'a>> {
    if row.get((field + HEADER_BITS) / 8)? & (1 << (field % 8)) != 0 {
        return Some(Datum::Null);
    }
    let slot_bytes: &[u8; SLOT] = row.get(slot_offset(types.len(), field)..)?.first_chunk()?;
    let slot = i64::from_le_bytes(*slot_bytes);
    let (offset, low_half) = ((slot >> 32) as u32 as usize, slot as u32 as usize);
    let outside = |length: usize| row.get(offset..)?.get(..length);
    Some(match types[field] {
        DataType::Boolean | DataType::TinyInt => Datum::Int((slot as i8).into()),
        DataType::SmallInt => Datum::Int((slot as i16).into()),
        DataType::Int | DataType::Date | DataType::Time(_) => Datum::Int((slot as i32).into()),
        DataType::BigInt => Datum::Int(slot),
        DataType::Float => Datum::Float(OrderedFloat::new(f32::from_bits(slot as u32).into())),
        DataType::Double => Datum::Float(OrderedFloat::new(f64::from_bits(slot as u64))),
        DataType::Decimal { precision: ..=MAX_COMPACT_DECIMAL, .. } => Datum::Decimal(slot.into()),
        DataType::Decimal { .. } => {
            let (first, rest) = outside(low_half)?.split_first()?;
            Datum::Decimal(
                rest.iter().fold(i128::from(*first as i8), |high, &byte| high << 8 | i128::from(byte)),
            )
        }
        DataType::Timestamp(..=MAX_MILLIS_PRECISION) | DataType::TimestampLtz(..=MAX_MILLIS_PRECISION) => {
            Datum::Int(slot.checked_mul(1000)?)
        }
        DataType::Timestamp(_) | DataType::TimestampLtz(_) => {
            let millis = i64::from_le_bytes(*outside(SLOT)?.first_chunk()?);
            let nanos = i128::from(millis) * NANOS_IN_A_MILLI + low_half as i128;
            if has_nanos(types[field]) {
                Datum::Decimal(nanos)
            } else {
                Datum::Int((nanos / 1000).try_into().ok()?)
            }
        }
        DataType::Char(_) | DataType::VarChar(_) | DataType::Binary(_) | DataType::VarBinary(_) => {
            match slot_bytes[SLOT - 1] {
                mark @ INLINE_MARK.. => Datum::Bytes(slot_bytes.get(..usize::from(mark - INLINE_MARK))?),
                _ => Datum::Bytes(outside(low_half)?),
            }
        }
        // They have no bounds, and can't be in a key.
        DataType::Array(_) | DataType::Map(_) | DataType::Row(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edge_values_come_back() {
        let wide = DataType::Decimal { precision: 38, scale: 0 };
        let fields = [
            (DataType::TinyInt, Datum::Int(-128)),
            (DataType::Int, Datum::Int(-1)),
            (DataType::Float, Datum::Float(OrderedFloat::new(-1.5))),
            (wide, Datum::Decimal(0)),
            (wide, Datum::Decimal(128)),
            (wide, Datum::Decimal(-129)),
            (wide, Datum::Decimal(1 - 10i128.pow(38))),
            (wide, Datum::Null),
            (DataType::Timestamp(6), Datum::Int(-1)),
            (DataType::Timestamp(3), Datum::Int(-1000)),
            (DataType::Timestamp(9), Datum::Decimal(-1)),
            (DataType::STRING, Datum::Bytes(b"")),
            (DataType::STRING, Datum::Bytes(b"1234567")),
            (DataType::BYTES, Datum::Bytes(b"12345678")),
        ];
        let (types, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        assert_eq!(StoredRow::new(&types, &values).values(&types).unwrap(), values);
    }
}
