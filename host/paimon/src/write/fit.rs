//! Matches a batch's columns to the table's, which another engine may have changed since the engine last asked.

use arrow::array::{ArrayRef, new_null_array};
use inlet_core::{ChangeBatch, Column, Error, Result};

use crate::layout::Layout;

pub fn fit(batch: &ChangeBatch, layout: &Layout) -> Result<Vec<ArrayRef>> {
    let input = &batch.table;
    let stores = |target: &Column, column: &Column| {
        target.name == column.name
            && target.data_type.holds(column.data_type)
            && target.data_type.arrow() == column.data_type.arrow()
    };
    if input.columns.len() == layout.columns.len()
        && layout.columns.iter().zip(&input.columns).all(|(a, b)| stores(a, b))
    {
        return Ok(batch.columns.clone());
    }
    if let Some(lost) =
        input.columns.iter().find(|column| !layout.columns.iter().any(|target| stores(target, column)))
    {
        return Err(Error::fatal(format!("another writer has changed the column `{}`", lost.name))
            .with_fix("run again: nothing is lost"));
    }
    let fill = |target: &Column| match input.column_index(&target.name) {
        Some(index) => batch.columns[index].clone(),
        None => new_null_array(&target.data_type.arrow(), batch.len()),
    };
    Ok(layout.columns.iter().map(fill).collect())
}
