//! Calcite's rules of typing, as Flink CDC configures them.

use inlet_core::{DataType, RowField};

use super::Binder;
use crate::decimal::MAX_DIGITS;

pub(crate) const MAX_BINARY_LENGTH: u32 = 65_536;
const MAX_TIME_PRECISION: u8 = 3;
const DEFAULT_MAX_DIGITS: u8 = 19;

/// Values of one family compare with each other as they are, unless they're nested.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Boolean,
    Number,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Instant,
    Nested,
}

pub(crate) fn family(data_type: DataType) -> Family {
    use DataType::*;
    match data_type {
        Boolean => Family::Boolean,
        TinyInt | SmallInt | Int | BigInt | Float | Double | Decimal { .. } => Family::Number,
        Char(_) | VarChar(_) => Family::Text,
        Binary(_) | VarBinary(_) => Family::Binary,
        Date => Family::Date,
        Time(_) => Family::Time,
        Timestamp(_) => Family::Timestamp,
        TimestampLtz(_) => Family::Instant,
        Array(_) | Map(_) | Row(_) => Family::Nested,
    }
}

pub(crate) fn is_integer(data_type: DataType) -> bool {
    matches!(data_type, DataType::TinyInt | DataType::SmallInt | DataType::Int | DataType::BigInt)
}

pub(crate) fn is_decimal(data_type: DataType) -> bool {
    matches!(data_type, DataType::Decimal { .. })
}

/// The digits before and after the point, of an integer or a decimal.
pub(crate) fn digits(data_type: DataType) -> Option<(u8, u8)> {
    Some(match data_type {
        DataType::TinyInt => (3, 0),
        DataType::SmallInt => (5, 0),
        DataType::Int => (10, 0),
        DataType::BigInt => (19, 0),
        DataType::Decimal { precision, scale } => (precision.saturating_sub(scale), scale),
        _ => return None,
    })
}

impl Binder<'_> {
    pub fn max_digits(&self) -> u8 {
        if self.settings.wide_decimals { MAX_DIGITS } else { DEFAULT_MAX_DIGITS }
    }

    pub fn decimal(&mut self, precision: u8, scale: u8) -> DataType {
        self.has_capped_decimal |= precision > self.max_digits();
        let precision = precision.clamp(1, self.max_digits());
        DataType::Decimal { precision, scale: scale.min(precision) }
    }

    /// Gives up digits after the point to keep those before it.
    pub fn decimal_keeping_whole(&mut self, whole: u8, scale: u8) -> DataType {
        let scale = scale.min(self.max_digits().saturating_sub(whole));
        self.decimal(whole + scale, scale)
    }

    /// The type that a column has inside an expression.
    pub fn as_operand(&mut self, data_type: DataType) -> DataType {
        match data_type {
            DataType::Decimal { precision, scale } => self.decimal(precision, scale),
            other => within_calcite(other),
        }
    }

    /// The narrowest type that takes the values of both.
    pub fn common_type(&mut self, left: DataType, right: DataType) -> Option<DataType> {
        use DataType::*;
        Some(match (left, right) {
            _ if left == right => left,
            (Array(&left), Array(&right)) => DataType::array(self.common_type(left, right)?),
            (Map(left), Map(right)) => {
                DataType::map(self.common_type(left.0, right.0)?, self.common_type(left.1, right.1)?)
            }
            (Row(left), Row(right)) if left.len() == right.len() => {
                let fields = left.iter().zip(right).map(|(left, right)| {
                    Some(RowField {
                        data_type: self.common_type(left.data_type, right.data_type)?,
                        ..left.clone()
                    })
                });
                DataType::row(fields.collect::<Option<_>>()?)
            }
            (Binary(left) | VarBinary(left), Binary(right) | VarBinary(right)) => VarBinary(left.max(right)),
            (Time(left), Time(right)) => Time(left.max(right)),
            (Timestamp(left), Timestamp(right)) => Timestamp(left.max(right)),
            (TimestampLtz(left), TimestampLtz(right)) => TimestampLtz(left.max(right)),
            _ if (family(left), family(right)) != (Family::Number, Family::Number) => return None,
            (Float, other) | (other, Float) if is_integer(other) => Float,
            _ => match digits(left).zip(digits(right)) {
                None => Double,
                Some((ours, theirs)) if is_integer(left) && is_integer(right) => {
                    if ours > theirs {
                        left
                    } else {
                        right
                    }
                }
                Some((left, right)) => self.decimal_keeping_whole(left.0.max(right.0), left.1.max(right.1)),
            },
        })
    }
}

/// Calcite's limits on lengths and precisions. The Arrow type stays as it is.
pub(crate) fn within_calcite(data_type: DataType) -> DataType {
    use DataType::*;
    match data_type {
        Char(_) | VarChar(_) => DataType::STRING,
        Binary(length) => Binary(length.min(MAX_BINARY_LENGTH)),
        VarBinary(length) => VarBinary(length.min(MAX_BINARY_LENGTH)),
        Time(precision) => Time(precision.min(MAX_TIME_PRECISION)),
        Timestamp(precision) => Timestamp(precision.min(MAX_TIME_PRECISION)),
        TimestampLtz(precision) => TimestampLtz(precision.min(MAX_TIME_PRECISION)),
        Array(&element) => DataType::array(within_calcite(element)),
        Map(&(key, value)) => DataType::map(within_calcite(key), within_calcite(value)),
        Row(fields) => DataType::row(
            fields
                .iter()
                .map(|field| RowField { data_type: within_calcite(field.data_type), ..field.clone() })
                .collect(),
        ),
        other => other,
    }
}

/// The levels of ARRAY, MAP and ROW in it.
pub(crate) fn nesting(data_type: DataType) -> usize {
    match data_type {
        DataType::Array(&element) => 1 + nesting(element),
        DataType::Map(&(key, value)) => 1 + nesting(key).max(nesting(value)),
        DataType::Row(fields) => 1 + fields.iter().map(|field| nesting(field.data_type)).max().unwrap_or(0),
        _ => 0,
    }
}
