//! What a kernel is given, and the loops that build its result.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, NullBufferBuilder, PrimitiveArray, StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, Time32MillisecondType, TimestampMicrosecondType,
};
use inlet_core::{DataType, Error, Result};

use super::{Failure, Kernel, Live, Outcome, Values};
use crate::calendar::{DAY, MILLI};

const MAX_RESULT_MIB: usize = 256;

/// Refuses a result for one batch that could exhaust memory.
#[inline]
pub(crate) fn ensure_room(bytes: usize) -> Result<()> {
    if bytes <= MAX_RESULT_MIB << 20 {
        return Ok(());
    }
    Err(Error::fatal(format!("the results for one batch of rows take more than {MAX_RESULT_MIB} MiB"))
        .with_fix("make the expression's results shorter"))
}

pub(crate) struct Call<'a> {
    pub arguments: &'a [Values],
    /// 1 when every argument is a scalar.
    pub rows: usize,
    pub result_type: DataType,
    /// The rows to compute, if not all; the rest are NULL.
    wanted: Option<BooleanBuffer>,
}

pub(super) fn apply(
    kernel: &Kernel,
    arguments: &[Values],
    is_strict: bool,
    result_type: DataType,
    rows: usize,
    live: Live,
) -> Outcome<Values> {
    let is_scalar = arguments.iter().all(|argument| argument.is_scalar);
    let (rows, mut wanted) = if is_scalar { (1, None) } else { (rows, live.cloned()) };
    for argument in arguments.iter().filter(|argument| is_strict && argument.array.null_count() > 0) {
        let present = argument.present(rows);
        wanted = Some(wanted.map_or_else(|| present.clone(), |wanted| &wanted & &present));
    }
    match kernel(&Call { arguments, rows, result_type, wanted }) {
        Ok(array) => Ok(Values { array, is_scalar }),
        Err(mut failure) => {
            if is_scalar {
                failure.row = live.map_or(Some(0), |live| live.set_indices().next());
            }
            Err(failure)
        }
    }
}

/// In each loop, `compute` gives a row's value, or `None` for NULL, or the error that stops the table.
impl Call<'_> {
    /// `None` for all rows.
    pub fn wanted(&self) -> Option<&BooleanBuffer> {
        self.wanted.as_ref()
    }

    /// Reads an integer argument that may have been left out.
    pub fn integers_or(&self, index: usize, default: i64) -> impl Fn(usize) -> i64 {
        let given = self.arguments.get(index).map(Values::integers);
        move |row| given.as_ref().map_or(default, |given| given(row))
    }

    /// `visit` is told whether the row is wanted, and says whether it got a value.
    #[inline]
    fn each_row(&self, mut visit: impl FnMut(usize, bool) -> Result<bool>) -> Outcome<Option<NullBuffer>> {
        let mut nulls = NullBufferBuilder::new(self.rows);
        for row in 0..self.rows {
            let is_wanted = self.wanted.as_ref().is_none_or(|wanted| wanted.value(row));
            nulls.append(visit(row, is_wanted).map_err(|error| Box::new(Failure { row: Some(row), error }))?);
        }
        Ok(nulls.finish())
    }

    #[inline]
    pub fn collect<T: Default + Clone>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Outcome<(Vec<T>, Option<NullBuffer>)> {
        let mut values = vec![T::default(); self.rows];
        let nulls = self.each_row(|row, is_wanted| {
            Ok(is_wanted && compute(row)?.map(|value| values[row] = value).is_some())
        })?;
        Ok((values, nulls))
    }

    pub fn booleans(&self, compute: impl FnMut(usize) -> Result<Option<bool>>) -> Outcome<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }

    /// For an integer, which wraps to the result's width, or for a date or time in microseconds.
    pub fn longs(&self, compute: impl FnMut(usize) -> Result<Option<i64>>) -> Outcome<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        Ok(narrowed(values, nulls, self.result_type))
    }

    /// For a FLOAT or a DOUBLE.
    pub fn doubles(&self, compute: impl FnMut(usize) -> Result<Option<f64>>) -> Outcome<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        Ok(match self.result_type {
            DataType::Float => {
                primitives::<Float32Type>(values.iter().map(|&value| value as f32).collect(), nulls)
            }
            _ => primitives::<Float64Type>(values, nulls),
        })
    }

    pub fn decimals(
        &self,
        precision: u8,
        scale: i32,
        compute: impl FnMut(usize) -> Result<Option<i128>>,
    ) -> Outcome<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        let values = PrimitiveArray::<Decimal128Type>::new(values.into(), nulls);
        Ok(Arc::new(values.with_data_type(ArrowType::Decimal128(precision, scale as i8))))
    }

    /// `write` appends a row's value, or gives `false` for NULL.
    pub fn texts(&self, write: impl FnMut(usize, &mut String) -> Result<bool>) -> Outcome<ArrayRef> {
        let (offsets, data, nulls) = self.appended(String::len, write)?;
        Ok(Arc::new(StringArray::try_new(offsets, data.into_bytes().into(), nulls)?))
    }

    /// For strings that are never NULL and never fail.
    pub fn written(&self, mut write: impl FnMut(usize, &mut String)) -> Outcome<ArrayRef> {
        self.texts(|row, out| {
            write(row, out);
            Ok(true)
        })
    }

    pub fn binaries(&self, write: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>) -> Outcome<ArrayRef> {
        let (offsets, data, nulls) = self.appended(Vec::len, write)?;
        Ok(Arc::new(BinaryArray::try_new(offsets, data.into(), nulls)?))
    }

    /// For values of varying length, which `write` appends to one buffer.
    #[inline]
    pub fn appended<B: Default>(
        &self,
        length: impl Fn(&B) -> usize,
        mut write: impl FnMut(usize, &mut B) -> Result<bool>,
    ) -> Outcome<(OffsetBuffer<i32>, B, Option<NullBuffer>)> {
        let (mut data, mut offsets) = (B::default(), vec![0; self.rows + 1]);
        let nulls = self.each_row(|row, is_wanted| {
            let is_present = is_wanted && write(row, &mut data)?;
            ensure_room(length(&data))?;
            offsets[row + 1] = length(&data) as i32;
            Ok(is_present)
        })?;
        Ok((OffsetBuffer::new(offsets.into()), data, nulls))
    }
}

fn narrowed(values: Vec<i64>, nulls: Option<NullBuffer>, data_type: DataType) -> ArrayRef {
    let each = values.iter();
    match data_type {
        DataType::TinyInt => primitives::<Int8Type>(each.map(|&value| value as i8).collect(), nulls),
        DataType::SmallInt => primitives::<Int16Type>(each.map(|&value| value as i16).collect(), nulls),
        DataType::Int => primitives::<Int32Type>(each.map(|&value| value as i32).collect(), nulls),
        DataType::Date => {
            primitives::<Date32Type>(each.map(|value| value.div_euclid(DAY) as i32).collect(), nulls)
        }
        DataType::Time(_) => {
            let millis = each.map(|value| (value.rem_euclid(DAY) / MILLI) as i32);
            primitives::<Time32MillisecondType>(millis.collect(), nulls)
        }
        DataType::Timestamp(_) | DataType::TimestampLtz(_) => {
            let micros = PrimitiveArray::<TimestampMicrosecondType>::new(values.into(), nulls);
            Arc::new(micros.with_data_type(data_type.arrow()))
        }
        _ => primitives::<Int64Type>(values, nulls),
    }
}

fn primitives<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
}
