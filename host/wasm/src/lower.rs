//! Tables and columns as a guest gets them.

use arrow::array::{Array, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType as ArrowType;
use inlet_core::json::to_json;
use inlet_core::{Column, DataType, Table};

use crate::bindings::inlet::plugin::types::{self as wit, TypeKind};

pub fn column_of(column: &Column) -> wit::Column {
    wit::Column {
        name: column.name.clone(),
        data_type: data_type(column.data_type),
        nullable: column.nullable,
        comment: column.comment.clone().unwrap_or_default(),
    }
}

pub fn table(table: &Table) -> wit::Table {
    let indexes = |indexes: &[usize]| indexes.iter().map(|&index| index as u32).collect();
    wit::Table {
        database: table.name.database.clone(),
        name: table.name.table.clone(),
        columns: table.columns.iter().map(column_of).collect(),
        primary_key: indexes(&table.primary_key),
        partition_keys: indexes(&table.partition_keys),
        comment: table.comment.clone().unwrap_or_default(),
        options: table.options.clone().into_iter().collect(),
    }
}

pub fn data_type(data_type: DataType) -> wit::DataType {
    let (kind, size) = match data_type {
        DataType::Boolean => (TypeKind::Boolean, 0),
        DataType::TinyInt => (TypeKind::TinyInt, 0),
        DataType::SmallInt => (TypeKind::SmallInt, 0),
        DataType::Int => (TypeKind::Int, 0),
        DataType::BigInt => (TypeKind::BigInt, 0),
        DataType::Float => (TypeKind::Float, 0),
        DataType::Double => (TypeKind::Double, 0),
        DataType::Decimal { precision, .. } => (TypeKind::Decimal, precision.into()),
        DataType::Char(length) | DataType::VarChar(length) => (TypeKind::Text, length),
        DataType::Binary(length) | DataType::VarBinary(length) => (TypeKind::Binary, length),
        DataType::Date => (TypeKind::Date, 0),
        DataType::Time(precision) => (TypeKind::Time, precision.into()),
        DataType::Timestamp(precision) => (TypeKind::Timestamp, precision.into()),
        DataType::TimestampLtz(precision) => (TypeKind::TimestampLtz, precision.into()),
        DataType::Array(_) | DataType::Map(_) | DataType::Row(_) => (TypeKind::Nested, 0),
    };
    let scale = if let DataType::Decimal { scale, .. } = data_type { scale } else { 0 };
    wit::DataType { kind, size, scale, name: data_type.flink_name() }
}

/// The array may be a slice of a larger one; the guest gets just its part.
pub fn column(values: &dyn Array, data_type: DataType) -> wit::ColumnData {
    let rows = values.len();
    if data_type.is_nested() {
        let texts =
            (0..rows).map(|row| values.is_valid(row).then(|| to_json(values, data_type, row).to_string()));
        return column(&texts.collect::<StringArray>(), DataType::STRING);
    }
    let data = values.to_data();
    let bytes_of = |bits: &BooleanBuffer| bits.sliced()[..rows.div_ceil(8)].to_vec();
    let (offsets, bytes) = match (values.data_type(), values.data_type().primitive_width()) {
        (_, Some(width)) => (Vec::new(), data.buffers()[0][data.offset() * width..][..rows * width].to_vec()),
        (ArrowType::Boolean, _) => {
            (Vec::new(), bytes_of(&BooleanBuffer::new(data.buffers()[0].clone(), data.offset(), rows)))
        }
        _ => {
            let offsets = &data.buffer::<i32>(0)[..=rows];
            let from_zero = offsets.iter().flat_map(|offset| (offset - offsets[0]).to_le_bytes());
            (from_zero.collect(), data.buffers()[1][offsets[0] as usize..offsets[rows] as usize].to_vec())
        }
    };
    let validity = values.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| bytes_of(nulls.inner()));
    wit::ColumnData { validity: validity.unwrap_or_default(), offsets, values: bytes }
}
