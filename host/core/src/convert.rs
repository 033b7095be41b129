//! A column's values into another type. One that doesn't fit is named, never made NULL.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryBuilder, BooleanArray, PrimitiveArray, StringBuilder,
};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time32MillisecondType, TimestampMicrosecondType,
};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Timelike};

use crate::java_text::{MICROS_PER_DAY, write_decimal, write_value};
use crate::{DataType, Zone};

/// The first row whose value the type can't hold.
#[derive(Debug, PartialEq)]
pub struct Misfit {
    pub row: usize,
}

#[derive(Clone, Copy)]
pub struct Conversion<'a> {
    pub from: DataType,
    pub to: DataType,
    /// Joins times on a clock to instants.
    pub zone: &'a Zone,
    /// Lets fraction digits go: a number's are rounded half up, and a time's are cut. Also lets text become bytes.
    pub may_round: bool,
}

#[derive(Clone, Copy)]
enum Scalar<'a> {
    Exact { unscaled: i128, scale: u8 },
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    TimeOfDay(i64),
    Local(i64),
    Instant(i64),
    Nested,
}

impl Conversion<'_> {
    /// Text is written as Flink CDC writes it when it merges shards.
    pub fn apply(self, values: &ArrayRef) -> Result<ArrayRef, Misfit> {
        if self.to.holds(self.from) && self.to.arrow() == self.from.arrow() {
            return Ok(values.clone());
        }
        let scratch = &mut String::new();
        let mut whole = |value: Scalar<'_>| self.exact(value, 0, false, scratch);
        match self.to {
            DataType::Boolean => {
                let flags = self.each(values, |value| flag(value, &mut whole));
                Ok(Arc::new(flags.collect::<Result<BooleanArray, _>>()?))
            }
            DataType::TinyInt => self.collect::<Int8Type>(values, |value| whole(value)?.try_into().ok()),
            DataType::SmallInt => self.collect::<Int16Type>(values, |value| whole(value)?.try_into().ok()),
            DataType::Int => self.collect::<Int32Type>(values, |value| whole(value)?.try_into().ok()),
            DataType::BigInt => self.collect::<Int64Type>(values, |value| whole(value)?.try_into().ok()),
            DataType::Float => self.collect::<Float32Type>(values, |value| {
                let double = self.double(value, scratch)?;
                let float = double as f32;
                let is_same = f64::from(float) == double || as_printed(float, scratch) == Some(double);
                (is_same || (self.may_round && float.is_finite())).then_some(float)
            }),
            DataType::Double => self.collect::<Float64Type>(values, |value| self.double(value, scratch)),
            DataType::Decimal { precision, scale } => self.collect::<Decimal128Type>(values, |value| {
                self.exact(value, scale, self.may_round, scratch)
                    .filter(|unscaled| unscaled.unsigned_abs() < 10u128.pow(precision.into()))
            }),
            DataType::Char(length) | DataType::VarChar(length) => self.texts(values, length as usize),
            DataType::Binary(length) | DataType::VarBinary(length) => self.bytes(values, length as usize),
            DataType::Date => self.collect::<Date32Type>(values, |value| {
                let micros =
                    self.local(value).filter(|micros| self.may_round || micros % MICROS_PER_DAY == 0)?;
                micros.div_euclid(MICROS_PER_DAY).try_into().ok()
            }),
            DataType::Time(digits) => self.collect::<Time32MillisecondType>(values, |value| {
                Some((self.cut(time_of_day(value)?, digits.min(3))? / 1000) as i32)
            }),
            DataType::Timestamp(digits) => {
                self.collect::<TimestampMicrosecondType>(values, |value| self.cut(self.local(value)?, digits))
            }
            DataType::TimestampLtz(digits) => {
                self.collect::<TimestampMicrosecondType>(values, |value| match value {
                    Scalar::Instant(micros) => self.cut(micros, digits),
                    other => self.cut(self.zone.to_instant(self.local(other)?), digits),
                })
            }
            DataType::Array(_) | DataType::Map(_) | DataType::Row(_) => {
                self.each(values, |_| None::<()>).try_for_each(|converted| converted.map(drop))?;
                Ok(arrow::array::new_null_array(&self.to.arrow(), values.len()))
            }
        }
    }

    fn each<'v, T>(
        self,
        values: &'v ArrayRef,
        mut convert: impl FnMut(Scalar<'v>) -> Option<T>,
    ) -> impl Iterator<Item = Result<Option<T>, Misfit>> {
        let from = self.from;
        (0..values.len()).map(move |row| {
            values.is_valid(row).then(|| convert(scalar(values, from, row)).ok_or(Misfit { row })).transpose()
        })
    }

    fn collect<T: ArrowPrimitiveType>(
        self,
        values: &ArrayRef,
        convert: impl FnMut(Scalar<'_>) -> Option<T::Native>,
    ) -> Result<ArrayRef, Misfit> {
        let converted = self.each(values, convert).collect::<Result<PrimitiveArray<T>, _>>()?;
        Ok(Arc::new(converted.with_data_type(self.to.arrow())))
    }

    fn texts(self, values: &ArrayRef, max_characters: usize) -> Result<ArrayRef, Misfit> {
        let (mut texts, mut text) = (StringBuilder::new(), String::new());
        for row in 0..values.len() {
            text.clear();
            write_value(&mut text, values, self.from, row);
            if values.is_valid(row) && text.len() > max_characters && text.chars().count() > max_characters {
                return Err(Misfit { row });
            }
            texts.append_option(values.is_valid(row).then_some(&text));
        }
        Ok(Arc::new(texts.finish()))
    }

    fn bytes(self, values: &ArrayRef, max_length: usize) -> Result<ArrayRef, Misfit> {
        let fitting = self.each(values, |value| {
            let bytes = match value {
                Scalar::Bytes(bytes) => bytes,
                // It may be a shard's bytes in base64.
                Scalar::Text(text) if self.may_round => text.as_bytes(),
                _ => return None,
            };
            (bytes.len() <= max_length).then_some(bytes)
        });
        let mut all = BinaryBuilder::new();
        for bytes in fitting {
            all.append_option(bytes?);
        }
        Ok(Arc::new(all.finish()))
    }

    /// The number times ten to the `wanted` scale.
    fn exact(self, value: Scalar<'_>, wanted: u8, may_round: bool, scratch: &mut String) -> Option<i128> {
        scratch.clear();
        let (unscaled, scale) = match value {
            Scalar::Exact { unscaled, scale } => (unscaled, scale.into()),
            Scalar::Text(text) => parse_decimal(text)?,
            Scalar::Float(float) if !may_round => {
                write!(scratch, "{float}").ok().and(parse_decimal(scratch))?
            }
            Scalar::Float(float) => return self.exact(Scalar::Double(float.into()), wanted, true, scratch),
            Scalar::Double(double) => write!(scratch, "{double}").ok().and(parse_decimal(scratch))?,
            _ => return None,
        };
        let Some(excess) = scale.checked_sub(wanted.into()) else {
            return unscaled.checked_mul(10i128.pow(u32::from(wanted) - scale));
        };
        let Some(unit) = 10i128.checked_pow(excess) else { return (may_round || unscaled == 0).then_some(0) };
        let lost = (unscaled % unit).abs();
        (may_round || lost == 0)
            .then(|| unscaled / unit + if lost >= unit - lost { unscaled.signum() } else { 0 })
    }

    fn double(self, value: Scalar<'_>, scratch: &mut String) -> Option<f64> {
        match value {
            Scalar::Float(float) => Some(float.into()),
            Scalar::Double(double) => Some(double),
            Scalar::Text(text) => text.parse().ok().filter(|double: &f64| double.is_finite()),
            Scalar::Exact { unscaled, scale } => {
                scratch.clear();
                write_decimal(scratch, unscaled, scale);
                let double = scratch.parse().ok()?;
                (self.may_round
                    || self.exact(Scalar::Double(double), scale, false, scratch) == Some(unscaled))
                .then_some(double)
            }
            _ => None,
        }
    }

    fn local(self, value: Scalar<'_>) -> Option<i64> {
        match value {
            Scalar::Local(micros) => Some(micros),
            Scalar::Instant(micros) => Some(self.zone.to_local(micros)),
            Scalar::Text(text) => ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"]
                .iter()
                .find_map(|format| NaiveDateTime::parse_from_str(text, format).ok())
                .or_else(|| text.parse::<NaiveDate>().ok().map(NaiveDateTime::from))
                .map(|moment| moment.and_utc().timestamp_micros()),
            _ => None,
        }
    }

    fn cut(self, micros: i64, digits: u8) -> Option<i64> {
        let lost = micros.rem_euclid(10i64.pow(6u8.saturating_sub(digits).into()));
        (self.may_round || lost == 0).then_some(micros - lost)
    }
}

fn scalar(values: &ArrayRef, data_type: DataType, row: usize) -> Scalar<'_> {
    let whole = |number: i64| Scalar::Exact { unscaled: number.into(), scale: 0 };
    let micros = || values.as_primitive::<TimestampMicrosecondType>().value(row);
    match data_type {
        DataType::Boolean => whole(values.as_boolean().value(row).into()),
        DataType::TinyInt => whole(values.as_primitive::<Int8Type>().value(row).into()),
        DataType::SmallInt => whole(values.as_primitive::<Int16Type>().value(row).into()),
        DataType::Int => whole(values.as_primitive::<Int32Type>().value(row).into()),
        DataType::BigInt => whole(values.as_primitive::<Int64Type>().value(row)),
        DataType::Float => Scalar::Float(values.as_primitive::<Float32Type>().value(row)),
        DataType::Double => Scalar::Double(values.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal { scale, .. } => {
            Scalar::Exact { unscaled: values.as_primitive::<Decimal128Type>().value(row), scale }
        }
        DataType::Char(_) | DataType::VarChar(_) => Scalar::Text(values.as_string::<i32>().value(row)),
        DataType::Binary(_) | DataType::VarBinary(_) => Scalar::Bytes(values.as_binary::<i32>().value(row)),
        DataType::Date => Scalar::Local(
            i64::from(values.as_primitive::<Date32Type>().value(row)).saturating_mul(MICROS_PER_DAY),
        ),
        DataType::Time(_) => {
            Scalar::TimeOfDay(i64::from(values.as_primitive::<Time32MillisecondType>().value(row)) * 1000)
        }
        DataType::Timestamp(_) => Scalar::Local(micros()),
        DataType::TimestampLtz(_) => Scalar::Instant(micros()),
        DataType::Array(_) | DataType::Map(_) | DataType::Row(_) => Scalar::Nested,
    }
}

fn flag<'a>(value: Scalar<'a>, whole: impl FnOnce(Scalar<'a>) -> Option<i128>) -> Option<bool> {
    match value {
        Scalar::Text("true") => Some(true),
        Scalar::Text("false") => Some(false),
        number => whole(number).filter(|number| matches!(number, 0 | 1)).map(|number| number == 1),
    }
}

fn time_of_day(value: Scalar<'_>) -> Option<i64> {
    match value {
        Scalar::TimeOfDay(micros) => Some(micros),
        Scalar::Text(text) => text.parse::<NaiveTime>().ok().map(|time| {
            i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000)
        }),
        _ => None,
    }
}

/// The double that the float's shortest digits stand for.
fn as_printed(float: f32, scratch: &mut String) -> Option<f64> {
    scratch.clear();
    write!(scratch, "{float}").ok()?;
    scratch.parse().ok()
}

/// The digits without the point, and how many were after it.
fn parse_decimal(text: &str) -> Option<(i128, u32)> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let append = |high: i128, digit: char| high.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    let unscaled = whole.chars().chain(fraction.chars()).try_fold(0, append)?;
    (!whole.is_empty()).then_some((sign * unscaled, fraction.len() as u32))
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;
    use crate::cell_text;

    /// Reads the text as `from` first.
    fn convert(text: &str, from: &str, to: &str, may_round: bool) -> Option<String> {
        let zone = &Zone::parse("+08:00").unwrap();
        let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
        let texts: ArrayRef = Arc::new(StringArray::from(vec![None, Some(text)]));
        let values =
            Conversion { from: DataType::STRING, to: from, zone, may_round: false }.apply(&texts).unwrap();
        let converted = Conversion { from, to, zone, may_round }.apply(&values);
        let converted = converted.inspect_err(|misfit| assert_eq!(misfit.row, 1)).ok()?;
        assert!(converted.is_null(0) && *converted.data_type() == to.arrow());
        cell_text(&converted, to, 1)
    }

    #[test]
    fn a_value_arrives_whole_or_is_named() {
        for (text, from, to, expected) in [
            ("7", "BIGINT", "INT", Some("7")),
            ("2147483648", "BIGINT", "INT", None),
            ("9007199254740993", "BIGINT", "DOUBLE", None),
            ("0.10", "DECIMAL(5, 2)", "DOUBLE", Some("0.1")),
            ("-1.50", "DECIMAL(5, 2)", "DECIMAL(2, 1)", Some("-1.5")),
            ("1.55", "DECIMAL(5, 2)", "DECIMAL(5, 1)", None),
            ("100", "INT", "DECIMAL(4, 2)", None),
            ("7.7", "DOUBLE", "FLOAT", Some("7.7")),
            ("2", "INT", "BOOLEAN", None),
            ("x1", "STRING", "INT", None),
            ("天地", "STRING", "VARCHAR(2)", Some("天地")),
            ("1234", "INT", "VARCHAR(3)", None),
            ("2024-01-02 08:00:00", "TIMESTAMP(0)", "TIMESTAMP_LTZ(0)", Some("2024-01-02 00:00:00Z")),
            ("2024-01-02 08:00:00.5", "TIMESTAMP(3)", "TIMESTAMP(0)", None),
            ("2024-01-02", "DATE", "TIMESTAMP(0)", Some("2024-01-02 00:00:00")),
        ] {
            assert_eq!(convert(text, from, to, false).as_deref(), expected, "{text} {from} to {to}");
        }
    }

    #[test]
    fn rounding_lets_only_fraction_digits_go() {
        assert_eq!(convert("-1.55", "DECIMAL(5, 2)", "DECIMAL(5, 1)", true).unwrap(), "-1.6");
        assert_eq!(convert("9.99", "DECIMAL(3, 2)", "DECIMAL(2, 1)", true), None);
        assert_eq!(convert("300", "INT", "TINYINT", true), None);
    }
}
