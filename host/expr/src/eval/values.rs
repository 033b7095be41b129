//! A column, or one value that stands for every row.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, StringArray, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{interleave, take};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, Time32MillisecondType, TimestampMicrosecondType,
};
use inlet_core::DataType;

use super::{Outcome, ensure_room};
use crate::calendar::{DAY, MAX_MICROS, MILLI};
use crate::decimal::Decimal;

#[derive(Clone)]
pub(crate) struct Values {
    pub array: ArrayRef,
    pub is_scalar: bool,
}

impl Datum for Values {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array.as_ref(), self.is_scalar)
    }
}

impl Values {
    pub fn column(array: ArrayRef) -> Self {
        Self { array, is_scalar: false }
    }

    pub fn scalar(array: ArrayRef) -> Self {
        Self { array, is_scalar: true }
    }

    pub fn null(data_type: DataType) -> Self {
        Self::scalar(new_null_array(&data_type.arrow(), 1))
    }

    pub fn text(text: &str) -> Self {
        Self::scalar(Arc::new(StringArray::from(vec![text])))
    }

    /// Where a row's value is in the array.
    #[inline]
    pub fn index(&self, row: usize) -> usize {
        if self.is_scalar { 0 } else { row }
    }

    pub fn into_column(self, rows: usize) -> Outcome<ArrayRef> {
        if !self.is_scalar {
            return Ok(self.array);
        }
        self.ensure_room_for_copies(rows)?;
        Ok(take(&self.array, &UInt32Array::from_value(0, rows), None)?)
    }

    pub fn ensure_room_for_copies(&self, copies: usize) -> Outcome<()> {
        if self.is_scalar && !self.array.data_type().is_primitive() {
            ensure_room(self.array.to_data().get_slice_memory_size()?.saturating_mul(copies))?;
        }
        Ok(())
    }

    /// The rows that aren't NULL.
    pub fn present(&self, rows: usize) -> BooleanBuffer {
        match self.array.nulls() {
            Some(nulls) => self.spread(nulls.inner().clone(), rows),
            None => BooleanBuffer::new_set(rows),
        }
    }

    /// The rows at which a BOOLEAN has this value.
    pub fn rows_that_are(&self, wanted: bool, rows: usize) -> BooleanBuffer {
        let bits = self.array.as_boolean().values();
        let bits = if wanted { bits.clone() } else { !bits };
        self.spread(self.array.nulls().map_or_else(|| bits.clone(), |nulls| &bits & nulls.inner()), rows)
    }

    fn spread(&self, bits: BooleanBuffer, rows: usize) -> BooleanBuffer {
        match self.is_scalar {
            false => bits,
            true if bits.value(0) => BooleanBuffer::new_set(rows),
            true => BooleanBuffer::new_unset(rows),
        }
    }

    pub fn texts<'a>(&'a self) -> impl Fn(usize) -> &'a str {
        let texts = self.array.as_string::<i32>();
        move |row| texts.value(self.index(row))
    }

    pub fn optional_texts<'a>(&'a self) -> impl Fn(usize) -> Option<&'a str> {
        let texts = self.array.as_string::<i32>();
        move |row| texts.is_valid(self.index(row)).then(|| texts.value(self.index(row)))
    }

    /// Of a string or of a binary value.
    pub fn bytes<'a>(&'a self) -> impl Fn(usize) -> &'a [u8] {
        let (offsets, data) = match self.array.as_string_opt::<i32>() {
            Some(texts) => (texts.value_offsets(), texts.value_data()),
            None => {
                (self.array.as_binary::<i32>().value_offsets(), self.array.as_binary::<i32>().value_data())
            }
        };
        move |row| &data[offsets[self.index(row)] as usize..offsets[self.index(row) + 1] as usize]
    }

    /// Of any integer, or of a BOOLEAN as 0 and 1.
    pub fn integers(&self) -> impl Fn(usize) -> i64 {
        fn widen<T: Copy + Into<i64>>(values: &[T]) -> Cow<'static, [i64]> {
            values.iter().map(|&value| value.into()).collect()
        }
        let values = match self.array.data_type() {
            ArrowType::Boolean => self.array.as_boolean().values().iter().map(i64::from).collect(),
            ArrowType::Int8 => widen(self.array.as_primitive::<Int8Type>().values()),
            ArrowType::Int16 => widen(self.array.as_primitive::<Int16Type>().values()),
            ArrowType::Int32 => widen(self.array.as_primitive::<Int32Type>().values()),
            _ => Cow::Borrowed(&self.array.as_primitive::<Int64Type>().values()[..]),
        };
        move |row| values[self.index(row)]
    }

    /// Of any date or time: microseconds since 1970, or since midnight.
    pub fn micros(&self) -> impl Fn(usize) -> i64 {
        let scale = |values: &[i32], unit: i64| {
            values.iter().map(|&value| unit.saturating_mul(value.into())).collect()
        };
        let values: Cow<[i64]> = match self.array.data_type() {
            ArrowType::Date32 => scale(self.array.as_primitive::<Date32Type>().values(), DAY),
            ArrowType::Time32(_) => scale(self.array.as_primitive::<Time32MillisecondType>().values(), MILLI),
            _ => Cow::Borrowed(&self.array.as_primitive::<TimestampMicrosecondType>().values()[..]),
        };
        move |row| values[self.index(row)].clamp(-MAX_MICROS, MAX_MICROS)
    }

    /// That of the values, which may not be that of their type; 0 for integers.
    pub fn scale(&self) -> i32 {
        match self.array.data_type() {
            ArrowType::Decimal128(_, scale) => (*scale).into(),
            _ => 0,
        }
    }

    /// Of a decimal, or of whatever `integers` reads.
    pub fn decimals(&self) -> impl Fn(usize) -> Decimal {
        let values: Cow<[i128]> = match self.array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => Cow::Borrowed(&decimals.values()[..]),
            None => (0..self.array.len()).map(self.integers()).map(i128::from).collect(),
        };
        let scale = self.scale();
        move |row| Decimal { unscaled: values[self.index(row)], scale }
    }

    /// Of any number.
    pub fn doubles(&self) -> impl Fn(usize) -> f64 {
        let all = 0..self.array.len();
        let values: Cow<[f64]> = match self.array.data_type() {
            ArrowType::Float64 => Cow::Borrowed(&self.array.as_primitive::<Float64Type>().values()[..]),
            ArrowType::Float32 => self
                .array
                .as_primitive::<Float32Type>()
                .values()
                .iter()
                .map(|&value| f64::from(value))
                .collect(),
            ArrowType::Decimal128(..) => all.map(self.decimals()).map(Decimal::to_double).collect(),
            _ => all.map(self.integers()).map(|value| value as f64).collect(),
        };
        move |row| values[self.index(row)]
    }
}

/// One value for each pick, which is a source's number and a row. The sources are of one Arrow type.
pub(crate) fn gather(sources: &[Values], picks: impl Iterator<Item = (usize, usize)>) -> Outcome<ArrayRef> {
    let mut copies = vec![0; sources.len()];
    let picks: Vec<_> = picks
        .map(|(source, row)| {
            copies[source] += 1;
            (source, sources[source].index(row))
        })
        .collect();
    sources.iter().zip(copies).try_for_each(|(source, copies)| source.ensure_room_for_copies(copies))?;
    let arrays: Vec<_> = sources.iter().map(|source| source.array.as_ref()).collect();
    Ok(interleave(&arrays, &picks)?)
}
