//! Checks a guest's answer to a batch, and applies it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use inlet_core::{ChangeBatch, Column, Error, Result, RowKind, Table, Within};

use crate::bindings::inlet::plugin::types::{ColumnEdit, Edit};
use crate::lift::{self, expect_length, first_misfit};

/// What the host keeps beside each row.
const ROW_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub struct Bounds {
    pub may_repeat: bool,
    /// For the copies that repeated rows make.
    pub bytes: usize,
}

pub fn apply(input: ChangeBatch, edit: Edit, output: &Arc<Table>, bounds: Bounds) -> Result<ChangeBatch> {
    let origins = edit.rows.map(|bytes| origins(&bytes, &input, bounds)).transpose()?;
    let picked = origins.as_ref().map(|rows| UInt32Array::from(rows.clone()));
    let rows = origins.as_ref().map_or(input.len(), Vec::len);

    let mut edited = vec![None; output.columns.len()];
    for ColumnEdit { index, data } in edit.columns {
        let column = output
            .columns
            .get(index as usize)
            .ok_or_else(|| Error::fatal(format!("there's no column {index}")))?;
        edited[index as usize] =
            Some(lift::values(column.data_type, data, rows).within(|| format!("column `{}`", column.name))?);
    }
    let is_edited: Vec<_> = edited.iter().map(Option::is_some).collect();
    let fill = |((index, column), edited): ((usize, &Column), Option<ArrayRef>)| match (edited, &picked) {
        (Some(values), _) => Ok(values),
        (None, None) => carried(&input, index, column).cloned(),
        (None, Some(picked)) => Ok(take(carried(&input, index, column)?, picked, None)?),
    };
    let columns = output.columns.iter().enumerate().zip(edited).map(fill).collect::<Result<_>>()?;
    // A zero date is NULL even in a NOT NULL column, and that's no fault of the plugin's.
    let has_zero_dates = |column: &Column| {
        let given = input.table.column_index(&column.name);
        given.is_some_and(|index| {
            !input.table.columns[index].nullable && input.columns[index].null_count() > 0
        })
    };
    let may_be_null: Vec<_> =
        output.columns.iter().map(|column| column.nullable || has_zero_dates(column)).collect();
    let bare = ChangeBatch { columns: Vec::new(), ..input };
    let bare = match &origins {
        Some(rows) => bare.take(rows.clone())?,
        None => bare,
    };
    let mut batch = ChangeBatch { table: output.clone(), columns, ..bare };

    if let Some(kinds) = edit.kinds {
        expect_length("the kinds", &kinds, rows)?;
        for (kind, number) in batch.kinds.iter_mut().zip(kinds) {
            *kind = RowKind::from_number(number)
                .ok_or_else(|| Error::fatal(format!("{number} isn't a row kind")))?;
        }
    }
    for (index, (column, values)) in output.columns.iter().zip(&batch.columns).enumerate() {
        let nullable = may_be_null[index];
        let may_misfit = is_edited[index] || (!nullable && values.null_count() > 0);
        if let Some((row, problem)) =
            may_misfit.then(|| first_misfit(&Column { nullable, ..column.clone() }, values)).flatten()
        {
            return Err(Error::fatal(format!(
                "column `{}` {problem}, in the row with {}",
                column.name,
                batch.describe_key(row)
            )));
        }
    }
    separate_broken_updates(&mut batch.kinds, origins.as_deref());
    if bounds.may_repeat {
        // Copies of an update's images may stand side by side, and still be different rows.
        batch.split_updates_of(&output.identity())?;
    }
    Ok(batch)
}

fn carried<'a>(input: &'a ChangeBatch, index: usize, column: &Column) -> Result<&'a ArrayRef> {
    let is_same = |&index: &usize| {
        input
            .table
            .columns
            .get(index)
            .is_some_and(|own| own.name == column.name && own.data_type == column.data_type)
    };
    let found = Some(index).filter(is_same).or_else(|| (0..input.columns.len()).find(is_same));
    found
        .map(|index| &input.columns[index])
        .ok_or_else(|| Error::fatal(format!("it gives no values for `{}`", column.name)))
}

/// For each output row, the input row that it comes from.
fn origins(bytes: &[u8], input: &ChangeBatch, bounds: Bounds) -> Result<Vec<u32>> {
    let (indexes, rest) = bytes.as_chunks();
    let rows: Vec<_> = indexes.iter().map(|&index| u32::from_le_bytes(index)).collect();
    let is_in_order = rows.is_sorted_by(|a, b| a < b || (a == b && bounds.may_repeat));
    if !(rest.is_empty() && is_in_order && rows.last().is_none_or(|&last| (last as usize) < input.len())) {
        let repeats = if bounds.may_repeat { "" } else { ", and a converter can't repeat one" };
        return Err(Error::fatal(format!(
            "its rows must be ascending indexes below {}{repeats}",
            input.len()
        )));
    }
    let size_of_row = |row: u32| {
        let size =
            |values: &ArrayRef| values.slice(row as usize, 1).to_data().get_slice_memory_size().unwrap_or(0);
        ROW_BYTES + input.columns.iter().map(size).sum::<usize>()
    };
    let repeated = || rows.chunk_by(|a, b| a == b).filter(|copies| copies.len() > 1);
    let most = repeated().map(<[_]>::len).max().unwrap_or(0);
    // Measuring each row is slow, and seldom needed.
    if most.saturating_mul(input.memory_size() + input.len() * ROW_BYTES) > bounds.bytes
        && repeated().map(|copies| copies.len() * size_of_row(copies[0])).sum::<usize>() > bounds.bytes
    {
        return Err(Error::fatal(format!(
            "its {} rows would take more than its `limits.memory`",
            rows.len()
        ))
        .with_fix("raise `limits.memory` in the plugin's entry, or mend the plugin; nothing is lost"));
    }
    Ok(rows)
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
    use super::*;

    #[test]
    fn halves_of_different_updates_are_not_joined() {
        use RowKind::*;
        let mut kinds = [UpdateBefore, UpdateAfter, UpdateBefore, UpdateAfter];
        separate_broken_updates(&mut kinds, Some(&[0, 3, 4, 5]));
        assert_eq!(kinds, [Delete, Insert, UpdateBefore, UpdateAfter]);
    }
}
