//! Tables and columns as a guest gets them.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType as ArrowType;
use inlet_core::{Column, DataType, Table};

use crate::bindings::inlet::plugin::types as wit;

pub fn table(table: &Table) -> wit::Table {
    let column = |column: &Column| wit::Column {
        name: column.name.clone(),
        data_type: data_type(column.data_type),
        nullable: column.nullable,
    };
    let indexes = |indexes: &[usize]| indexes.iter().map(|&index| index as u32).collect();
    wit::Table {
        database: table.name.database.clone(),
        name: table.name.table.clone(),
        columns: table.columns.iter().map(column).collect(),
        primary_key: indexes(&table.primary_key),
        partition_keys: indexes(&table.partition_keys),
    }
}

fn data_type(data_type: DataType) -> wit::DataType {
    match data_type {
        DataType::Boolean => wit::DataType::Boolean,
        DataType::TinyInt => wit::DataType::TinyInt,
        DataType::SmallInt => wit::DataType::SmallInt,
        DataType::Int => wit::DataType::Int,
        DataType::BigInt => wit::DataType::BigInt,
        DataType::Float => wit::DataType::Float,
        DataType::Double => wit::DataType::Double,
        DataType::Decimal { precision, scale } => {
            wit::DataType::Decimal(wit::DecimalType { precision, scale })
        }
        DataType::Char(length) | DataType::VarChar(length) => wit::DataType::Text(length),
        DataType::Binary(length) | DataType::VarBinary(length) => wit::DataType::Binary(length),
        DataType::Date => wit::DataType::Date,
        DataType::Time(precision) => wit::DataType::Time(precision),
        DataType::Timestamp(precision) => wit::DataType::Timestamp(precision),
        DataType::TimestampLtz(precision) => wit::DataType::TimestampLtz(precision),
        DataType::Array(_) | DataType::Map(_) | DataType::Row(_) => unreachable!("the plan refuses them"),
    }
}

/// The array may be a slice of a larger one; the guest gets just its part.
pub fn column(column: &dyn Array) -> wit::ColumnData {
    let (data, rows) = (column.to_data(), column.len());
    let bytes_of = |bits: &BooleanBuffer| bits.sliced()[..rows.div_ceil(8)].to_vec();
    let (offsets, values) = match (column.data_type(), column.data_type().primitive_width()) {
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
    let validity = column.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| bytes_of(nulls.inner()));
    wit::ColumnData { validity, offsets, values }
}
