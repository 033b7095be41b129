//! A data file's columns: the key's, the sequence number, the kind, and then the table's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType as ArrowType, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType,
    TimestampMillisecondType,
};
use inlet_core::{DataType, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::Records;
use crate::format::binary_row::MAX_MILLIS_PRECISION;
use crate::layout::{KEY_PREFIX, KIND_COLUMN, Layout, SEQUENCE_COLUMN};

const KEY_ID_OFFSET: u32 = i32::MAX as u32 / 2;
const SEQUENCE_ID: u32 = i32::MAX as u32 - 1;
const KIND_ID: u32 = i32::MAX as u32 - 2;

pub fn file_schema(layout: &Layout) -> SchemaRef {
    let field = |name: &str, data_type, nullable, id: u32| {
        Field::new(name, data_type, nullable)
            .with_metadata(HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())]))
    };
    let keys = layout.key.columns.iter().map(|&index| &layout.columns[index]);
    let fields = keys
        .map(|key| {
            field(
                &format!("{KEY_PREFIX}{}", key.name),
                stored_type(key.data_type),
                false,
                key.id + KEY_ID_OFFSET,
            )
        })
        .chain([
            field(SEQUENCE_COLUMN, ArrowType::Int64, false, SEQUENCE_ID),
            field(KIND_COLUMN, ArrowType::Int8, false, KIND_ID),
        ])
        .chain(
            layout
                .columns
                .iter()
                .map(|column| field(&column.name, stored_type(column.data_type), column.nullable, column.id)),
        );
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Where the table's own columns start.
pub fn first_value_column(layout: &Layout) -> usize {
    layout.key.columns.len() + 2
}

fn stored_type(data_type: DataType) -> ArrowType {
    match (data_type, data_type.arrow()) {
        (
            DataType::Timestamp(..=MAX_MILLIS_PRECISION) | DataType::TimestampLtz(..=MAX_MILLIS_PRECISION),
            ArrowType::Timestamp(_, zone),
        ) => ArrowType::Timestamp(TimeUnit::Millisecond, zone),
        (_, same) => same,
    }
}

pub fn to_file_batch(layout: &Layout, schema: &SchemaRef, records: &Records) -> Result<RecordBatch> {
    let store = |(column, field): (&ArrayRef, &Arc<Field>)| -> ArrayRef {
        match field.data_type() {
            ArrowType::Timestamp(TimeUnit::Millisecond, zone) => {
                let millis = column
                    .as_primitive::<TimestampMicrosecondType>()
                    .unary::<_, TimestampMillisecondType>(|micros| micros.div_euclid(1000));
                Arc::new(millis.with_timezone_opt(zone.clone()))
            }
            _ => column.clone(),
        }
    };
    let values: Vec<_> =
        records.columns.iter().zip(&schema.fields()[first_value_column(layout)..]).map(store).collect();
    let mut columns = layout.key.select(&values);
    columns.extend([Arc::new(records.sequences.clone()) as ArrayRef, Arc::new(records.kinds.clone())]);
    columns.extend(values);
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

/// A stored column as the rest of Inlet holds it. A value that doesn't fit is an error, not NULL.
pub fn from_stored(column: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, &data_type.arrow(), &CastOptions { safe: false, ..Default::default() })?)
}
