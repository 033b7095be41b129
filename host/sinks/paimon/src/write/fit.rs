//! Matches a batch's columns to the table's, which another engine may have changed since the engine last asked.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::datatypes::TimestampMicrosecondType;
use inlet_core::{ChangeBatch, Column, DataType, Error, Result};

use crate::data::forms;
use crate::format::binary_row::MAX_MILLIS_PRECISION;
use crate::layout::Layout;

pub fn fit(batch: &ChangeBatch, layout: &Layout) -> Result<Vec<ArrayRef>> {
    let mut columns = by_name(batch, layout)?;
    // A computed timestamp may be finer than its type. Two keys that are stored alike must sort alike.
    for &index in &layout.key.columns {
        let data_type = layout.columns[index].data_type;
        if let DataType::Timestamp(..=MAX_MILLIS_PRECISION)
        | DataType::TimestampLtz(..=MAX_MILLIS_PRECISION) = data_type
        {
            let micros = columns[index].as_primitive::<TimestampMicrosecondType>();
            let cut = micros.unary::<_, TimestampMicrosecondType>(|micros| micros.div_euclid(1000) * 1000);
            columns[index] = Arc::new(cut.with_data_type(data_type.arrow()));
        }
    }
    columns.iter().zip(&layout.types).map(|(values, field)| forms::held(values, field)).collect()
}

fn by_name(batch: &ChangeBatch, layout: &Layout) -> Result<Vec<ArrayRef>> {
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
