use crate::bindings::inlet::plugin::types::ColumnData;
use crate::{DataType, Result};

/// One cell.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    /// Any integer; also a date (days since 1970), a time (milliseconds) or a timestamp (microseconds since 1970).
    Int(i64),
    Float(f64),
    /// The number times 10 to the column's scale.
    Decimal(i128),
    Text(&'a str),
    Binary(&'a [u8]),
}

/// One column of a batch.
pub struct Values {
    data_type: DataType,
    rows: usize,
    data: ColumnData,
}

impl Values {
    pub(crate) fn new(data_type: DataType, rows: usize, data: ColumnData) -> Self {
        Self { data_type, rows, data }
    }

    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    pub fn iter(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.rows).map(|row| self.get(row))
    }

    /// Panics when there's no such row.
    pub fn get(&self, row: usize) -> Value<'_> {
        assert!(row < self.rows, "there's no row {row} among {}", self.rows);
        let ColumnData { validity, offsets, values } = &self.data;
        let bit = |bits: &[u8]| bits[row / 8] >> (row % 8) & 1 == 1;
        let bytes = || {
            &values[i32::from_le_bytes(nth(offsets, row)) as usize
                ..i32::from_le_bytes(nth(offsets, row + 1)) as usize]
        };
        match self.data_type {
            _ if validity.as_deref().is_some_and(|validity| !bit(validity)) => Value::Null,
            DataType::Boolean => Value::Boolean(bit(values)),
            DataType::TinyInt => Value::Int(i8::from_le_bytes(nth(values, row)).into()),
            DataType::SmallInt => Value::Int(i16::from_le_bytes(nth(values, row)).into()),
            DataType::Int | DataType::Date | DataType::Time(_) => {
                Value::Int(i32::from_le_bytes(nth(values, row)).into())
            }
            DataType::BigInt | DataType::Timestamp(_) | DataType::TimestampLtz(_) => {
                Value::Int(i64::from_le_bytes(nth(values, row)))
            }
            DataType::Float => Value::Float(f32::from_le_bytes(nth(values, row)).into()),
            DataType::Double => Value::Float(f64::from_le_bytes(nth(values, row))),
            DataType::Decimal(_) => Value::Decimal(i128::from_le_bytes(nth(values, row))),
            DataType::Text(_) => Value::Text(str::from_utf8(bytes()).expect("the host sends UTF-8")),
            DataType::Binary(_) => Value::Binary(bytes()),
        }
    }
}

fn nth<const WIDTH: usize>(bytes: &[u8], index: usize) -> [u8; WIDTH] {
    bytes.as_chunks().0[index]
}

/// A column's new values, pushed row by row.
pub struct ValuesBuilder {
    data_type: DataType,
    rows: usize,
    validity: Vec<u8>,
    offsets: Vec<u8>,
    values: Vec<u8>,
}

impl ValuesBuilder {
    pub fn new(data_type: DataType) -> Self {
        let offsets = if matches!(data_type, DataType::Text(_) | DataType::Binary(_)) {
            vec![0; 4]
        } else {
            Vec::new()
        };
        Self { data_type, rows: 0, validity: Vec::new(), offsets, values: Vec::new() }
    }

    /// Fails when the value is of another kind than the column, or too large for its integers.
    pub fn push(&mut self, value: Value<'_>) -> Result<()> {
        use DataType::*;
        let filler = match self.data_type {
            Boolean => Value::Boolean(false),
            Float | Double => Value::Float(0.0),
            Decimal(_) => Value::Decimal(0),
            Text(_) => Value::Text(""),
            Binary(_) => Value::Binary(&[]),
            _ => Value::Int(0),
        };
        match (self.data_type, if value == Value::Null { filler } else { value }) {
            (Boolean, Value::Boolean(flag)) => push_bit(&mut self.values, self.rows, flag),
            (TinyInt, Value::Int(number)) => self.values.extend(i8::try_from(number)?.to_le_bytes()),
            (SmallInt, Value::Int(number)) => self.values.extend(i16::try_from(number)?.to_le_bytes()),
            (Int | Date | Time(_), Value::Int(number)) => {
                self.values.extend(i32::try_from(number)?.to_le_bytes())
            }
            (BigInt | Timestamp(_) | TimestampLtz(_), Value::Int(number)) => {
                self.values.extend(number.to_le_bytes())
            }
            (Float, Value::Float(number)) => self.values.extend((number as f32).to_le_bytes()),
            (Double, Value::Float(number)) => self.values.extend(number.to_le_bytes()),
            (Decimal(_), Value::Decimal(unscaled)) => self.values.extend(unscaled.to_le_bytes()),
            (Text(_), Value::Text(text)) => self.push_bytes(text.as_bytes())?,
            (Binary(_), Value::Binary(bytes)) => self.push_bytes(bytes)?,
            (data_type, _) => {
                return Err(format!("a value of another kind was pushed to a column of {data_type:?}").into());
            }
        }
        push_bit(&mut self.validity, self.rows, value != Value::Null);
        self.rows += 1;
        Ok(())
    }

    fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.offsets.extend(i32::try_from(self.values.len() + bytes.len())?.to_le_bytes());
        self.values.extend(bytes);
        Ok(())
    }
}

fn push_bit(bits: &mut Vec<u8>, index: usize, set: bool) {
    bits.resize(index / 8 + 1, 0);
    bits[index / 8] |= u8::from(set) << (index % 8);
}

impl From<ValuesBuilder> for ColumnData {
    fn from(builder: ValuesBuilder) -> Self {
        Self { validity: Some(builder.validity), offsets: builder.offsets, values: builder.values }
    }
}
