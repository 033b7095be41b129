//! Checks a guest's answer, and applies it. Nothing that a guest wrote is trusted.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{Date32Type, Decimal128Type, Time32MillisecondType, TimestampMicrosecondType};
use inlet_core::{ChangeBatch, Column, DataType, Error, Result, RowKind, Within};

use crate::bindings::inlet::plugin::types::{ColumnData, ColumnEdit, Edit};
use crate::instance::MEND_THE_PLUGIN;

/// The years 0 to 9999.
const DAYS: RangeInclusive<i64> = -719_528..=2_932_896;
const MILLIS_PER_DAY: i64 = 86_400_000;

pub fn apply(batch: ChangeBatch, edit: Edit) -> Result<ChangeBatch> {
    apply_unexplained(batch, edit)
        .map_err(|error| error.within("its answer is invalid").with_fix(MEND_THE_PLUGIN))
}

fn apply_unexplained(mut batch: ChangeBatch, edit: Edit) -> Result<ChangeBatch> {
    let (table, rows) = (batch.table.clone(), batch.len());
    if let Some(kinds) = edit.kinds {
        expect_length("the kinds", &kinds, rows)?;
        for (kind, number) in batch.kinds.iter_mut().zip(kinds) {
            *kind = RowKind::from_number(number)
                .ok_or_else(|| Error::fatal(format!("{number} isn't a row kind")))?;
        }
    }
    let mut edited = Vec::new();
    for ColumnEdit { index, data } in edit.columns {
        let column = table
            .columns
            .get(index as usize)
            .ok_or_else(|| Error::fatal(format!("there's no column {index}")))?;
        batch.columns[index as usize] =
            lift(column.data_type, data, rows).within(|| format!("column `{}`", column.name))?;
        edited.push(index as usize);
    }
    let kept = edit.rows.map(|bytes| kept_rows(&bytes, rows)).transpose()?;
    if let Some(kept) = &kept {
        batch = batch.take(kept.clone())?;
    }
    for index in edited {
        let column = &table.columns[index];
        if let Some((row, problem)) = first_misfit(column, batch.columns[index].as_ref()) {
            return Err(Error::fatal(format!(
                "column `{}` {problem}, in the row with {}",
                column.name,
                batch.describe_key(row)
            )));
        }
    }
    separate_broken_updates(&mut batch.kinds, kept.as_deref());
    Ok(batch)
}

fn expect_length(what: &str, bytes: &[u8], expected: usize) -> Result<()> {
    if bytes.len() == expected {
        Ok(())
    } else {
        Err(Error::fatal(format!("{what} take {} bytes, not {expected}", bytes.len())))
    }
}

fn kept_rows(bytes: &[u8], rows: usize) -> Result<Vec<u32>> {
    let (indexes, rest) = bytes.as_chunks();
    let kept: Vec<_> = indexes.iter().map(|&index| u32::from_le_bytes(index)).collect();
    if rest.is_empty()
        && kept.is_sorted_by(|a, b| a < b)
        && kept.last().is_none_or(|&last| (last as usize) < rows)
    {
        return Ok(kept);
    }
    Err(Error::fatal(format!("the rows to keep must be ascending indexes below {rows}")))
}

fn lift(data_type: DataType, data: ColumnData, rows: usize) -> Result<ArrayRef> {
    let arrow_type = data_type.arrow();
    let fixed_bytes = if data_type == DataType::Boolean {
        Some(rows.div_ceil(8))
    } else {
        arrow_type.primitive_width().map(|width| rows * width)
    };
    let buffers = match fixed_bytes {
        Some(bytes) => {
            expect_length("the values", &data.values, bytes).map(|()| vec![Buffer::from_vec(data.values)])?
        }
        None => expect_length("the offsets", &data.offsets, (rows + 1) * 4)
            .map(|()| vec![Buffer::from_vec(data.offsets), Buffer::from_vec(data.values)])?,
    };
    let validity = data
        .validity
        .map(|bits| {
            expect_length("the validity bits", &bits, rows.div_ceil(8)).map(|()| Buffer::from_vec(bits))
        })
        .transpose()?;
    // Arrow checks the offsets and the UTF-8. Its message quotes no data.
    Ok(make_array(
        ArrayData::builder(arrow_type)
            .len(rows)
            .buffers(buffers)
            .null_bit_buffer(validity)
            .align_buffers(true)
            .build()?,
    ))
}

/// The first row whose value the column's type doesn't allow, and why.
fn first_misfit(column: &Column, values: &dyn Array) -> Option<(usize, String)> {
    fn find<T>(mut values: impl Iterator<Item = Option<T>>, fits: impl Fn(T) -> bool) -> Option<usize> {
        values.position(|value| value.is_some_and(|value| !fits(value)))
    }
    if !column.nullable && values.null_count() > 0 {
        return (0..values.len())
            .find(|&row| values.is_null(row))
            .map(|row| (row, "is NULL, which it may not be".to_owned()));
    }
    let step = |finest: u8, digits: u8| 10i64.pow(finest.saturating_sub(digits).into());
    let row = match column.data_type {
        DataType::Char(length) | DataType::VarChar(length) => {
            find(values.as_string::<i32>().iter(), |text| {
                text.len() <= length as usize || text.chars().count() <= length as usize
            })
        }
        DataType::Binary(length) | DataType::VarBinary(length) => {
            find(values.as_binary::<i32>().iter(), |bytes| bytes.len() <= length as usize)
        }
        DataType::Decimal { precision, .. } => {
            find(values.as_primitive::<Decimal128Type>().iter(), |number| {
                number.unsigned_abs() < 10u128.pow(precision.into())
            })
        }
        DataType::Date => {
            find(values.as_primitive::<Date32Type>().iter(), |days| DAYS.contains(&days.into()))
        }
        DataType::Time(digits) => find(values.as_primitive::<Time32MillisecondType>().iter(), |millis| {
            (0..MILLIS_PER_DAY).contains(&millis.into()) && i64::from(millis) % step(3, digits) == 0
        }),
        DataType::Timestamp(digits) | DataType::TimestampLtz(digits) => {
            find(values.as_primitive::<TimestampMicrosecondType>().iter(), |micros| {
                DAYS.contains(&micros.div_euclid(MILLIS_PER_DAY * 1000)) && micros % step(6, digits) == 0
            })
        }
        _ => None,
    };
    row.map(|row| (row, format!("has a value that {} can't hold", column.data_type)))
}

/// Keeps the promise that a `-U` is followed by its own `+U`. `kept` has each row's index before the edit.
fn separate_broken_updates(kinds: &mut [RowKind], kept: Option<&[u32]>) {
    let mut row = 0;
    while row < kinds.len() {
        match kinds[row..] {
            [RowKind::UpdateBefore, RowKind::UpdateAfter, ..]
                if kept.is_none_or(|kept| kept[row] + 1 == kept[row + 1]) =>
            {
                row += 1
            }
            [RowKind::UpdateBefore, ..] => kinds[row] = RowKind::Delete,
            [RowKind::UpdateAfter, ..] => kinds[row] = RowKind::Insert,
            _ => {}
        }
        row += 1;
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, StringArray};

    use super::*;
    use crate::lower;

    #[test]
    fn halves_of_different_updates_are_not_joined() {
        use RowKind::*;
        let mut kinds = [UpdateBefore, UpdateAfter, UpdateBefore, UpdateAfter];
        separate_broken_updates(&mut kinds, Some(&[0, 3, 4, 5]));
        assert_eq!(kinds, [Delete, Insert, UpdateBefore, UpdateAfter]);
    }

    #[test]
    fn a_slice_crosses_both_ways() {
        let text = StringArray::from(vec![Some("a"), None, Some("é"), Some("")]).slice(1, 3);
        assert_eq!(lift(DataType::STRING, lower::column(&text), 3).unwrap().as_string(), &text);
        let flags = BooleanArray::from(vec![Some(true), None, Some(false), Some(true)]).slice(1, 3);
        assert_eq!(lift(DataType::Boolean, lower::column(&flags), 3).unwrap().as_boolean(), &flags);
    }

    #[test]
    fn bad_offsets_and_lengths_are_refused() {
        let text = |offsets: [i32; 3]| ColumnData {
            validity: None,
            offsets: offsets.iter().flat_map(|n| n.to_le_bytes()).collect(),
            values: "aé".into(),
        };
        assert!(lift(DataType::STRING, text([0, 1, 3]), 2).is_ok());
        for offsets in [[0, 1, 4], [0, 3, 1], [-1, 1, 3], [0, 2, 3]] {
            assert!(lift(DataType::STRING, text(offsets), 2).is_err(), "{offsets:?}");
        }
        assert!(
            lift(DataType::STRING, text([0, 1, 3]), 3).is_err()
                && lift(DataType::Int, text([0, 1, 3]), 1).is_err()
        );
    }
}
