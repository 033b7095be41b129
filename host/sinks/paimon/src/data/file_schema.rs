//! A data file's columns: the key's, the sequence number, the kind, and then the table's. Without a key, only the last.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use inlet_core::{DataType, Result};

use super::Records;
use super::forms::{self, Form, arrow_field};
use crate::format::field_type::FieldType;
use crate::layout::{KEY_PREFIX, KIND_COLUMN, Layout, SEQUENCE_COLUMN};

const KEY_ID_OFFSET: u32 = i32::MAX as u32 / 2;
const SEQUENCE_ID: u32 = i32::MAX as u32 - 1;
const KIND_ID: u32 = i32::MAX as u32 - 2;

pub fn file_schema(layout: &Layout) -> SchemaRef {
    let own =
        |name: &str, id, data_type| arrow_field(name, &FieldType::scalar(id, data_type), false, Form::Stored);
    let keys = layout.key.columns.iter().map(|&index| &layout.columns[index]);
    let mut fields: Vec<_> = keys
        .map(|key| own(&format!("{KEY_PREFIX}{}", key.name), key.id + KEY_ID_OFFSET, key.data_type))
        .collect();
    if layout.has_key() {
        fields.push(own(SEQUENCE_COLUMN, SEQUENCE_ID, DataType::BigInt));
        fields.push(own(KIND_COLUMN, KIND_ID, DataType::TinyInt));
    }
    let typed = layout.columns.iter().zip(&layout.types);
    fields
        .extend(typed.map(|(column, field)| arrow_field(&column.name, field, column.nullable, Form::Stored)));
    Arc::new(Schema::new(fields))
}

pub fn to_file_batch(layout: &Layout, schema: &SchemaRef, records: &Records) -> Result<RecordBatch> {
    let values =
        records.columns.iter().zip(&layout.types).map(|(values, field)| forms::stored(values, field));
    let values = values.collect::<Result<Vec<_>>>()?;
    let mut columns = layout.key.select(&values);
    if layout.has_key() {
        columns.extend([Arc::new(records.sequences.clone()) as ArrayRef, Arc::new(records.kinds.clone())]);
    }
    columns.extend(values);
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}
