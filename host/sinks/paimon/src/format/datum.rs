//! Single values, borrowed from an Arrow column or a binary row.

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time32MillisecondType, TimestampMicrosecondType,
};
use inlet_core::DataType;

/// Values of one column compare as Paimon orders them. Integers stand for booleans, dates,
/// times and timestamps (in microseconds) too, and decimals for timestamps in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Datum<'a> {
    Null,
    Int(i64),
    Float(OrderedFloat),
    Decimal(i128),
    Bytes(&'a [u8]),
}

impl Datum<'_> {
    pub fn is_null(self) -> bool {
        self == Self::Null
    }

    /// An integer, or a decimal without its point.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Int(number) => Some(number.into()),
            Self::Decimal(unscaled) => Some(unscaled),
            _ => None,
        }
    }

    pub fn float(self) -> Option<f64> {
        if let Self::Float(number) = self { Some(number.get()) } else { None }
    }
}

/// The pipeline holds microseconds, so within this crate such a column is a decimal of seconds.
pub fn has_nanos(data_type: DataType) -> bool {
    matches!(data_type, DataType::Timestamp(7..) | DataType::TimestampLtz(7..))
}

/// A double's bits, arranged so that they sort as the numbers do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OrderedFloat(i64);

impl OrderedFloat {
    pub fn new(value: f64) -> Self {
        Self(Self::flip(value.to_bits() as i64))
    }

    pub fn get(self) -> f64 {
        f64::from_bits(Self::flip(self.0) as u64)
    }

    fn flip(bits: i64) -> i64 {
        if bits < 0 { bits ^ i64::MAX } else { bits }
    }
}

/// A column with its type resolved once, so that reading a cell is cheap.
pub struct Cells<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Boolean(&'a BooleanArray),
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Decimal(&'a [i128]),
    Bytes(&'a [i32], &'a [u8]),
    /// Only whether they're NULL counts: they have no order, and can't be in a key.
    Nested,
}

impl<'a> Cells<'a> {
    pub fn new(column: &'a dyn Array, data_type: DataType) -> Self {
        let values = match data_type {
            _ if has_nanos(data_type) => Values::Decimal(column.as_primitive::<Decimal128Type>().values()),
            DataType::Boolean => Values::Boolean(column.as_boolean()),
            DataType::TinyInt => Values::I8(column.as_primitive::<Int8Type>().values()),
            DataType::SmallInt => Values::I16(column.as_primitive::<Int16Type>().values()),
            DataType::Int => Values::I32(column.as_primitive::<Int32Type>().values()),
            DataType::Date => Values::I32(column.as_primitive::<Date32Type>().values()),
            DataType::Time(_) => Values::I32(column.as_primitive::<Time32MillisecondType>().values()),
            DataType::BigInt => Values::I64(column.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(_) | DataType::TimestampLtz(_) => {
                Values::I64(column.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::Float => Values::F32(column.as_primitive::<Float32Type>().values()),
            DataType::Double => Values::F64(column.as_primitive::<Float64Type>().values()),
            DataType::Decimal { .. } => Values::Decimal(column.as_primitive::<Decimal128Type>().values()),
            DataType::Char(_) | DataType::VarChar(_) => {
                let text = column.as_string::<i32>();
                Values::Bytes(text.value_offsets(), text.value_data())
            }
            DataType::Binary(_) | DataType::VarBinary(_) => {
                let bytes = column.as_binary::<i32>();
                Values::Bytes(bytes.value_offsets(), bytes.value_data())
            }
            DataType::Array(_) | DataType::Map(_) | DataType::Row(_) => Values::Nested,
        };
        Self { nulls: column.nulls(), values }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Datum<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Datum::Null;
        }
        match self.values {
            Values::Boolean(values) => Datum::Int(values.value(row).into()),
            Values::I8(values) => Datum::Int(values[row].into()),
            Values::I16(values) => Datum::Int(values[row].into()),
            Values::I32(values) => Datum::Int(values[row].into()),
            Values::I64(values) => Datum::Int(values[row]),
            Values::F32(values) => Datum::Float(OrderedFloat::new(values[row].into())),
            Values::F64(values) => Datum::Float(OrderedFloat::new(values[row])),
            Values::Decimal(values) => Datum::Decimal(values[row]),
            Values::Bytes(offsets, data) => {
                Datum::Bytes(&data[offsets[row] as usize..offsets[row + 1] as usize])
            }
            Values::Nested => Datum::Bytes(&[]),
        }
    }
}
