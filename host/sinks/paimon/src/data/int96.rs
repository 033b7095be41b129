//! Parquet's INT96, the only form in which Paimon 1 reads a timestamp finer than microseconds.
//!
//! The parquet crate can't write it from Arrow, and reads it only up to the year 2262. Its pages are those of twelve
//! fixed bytes, so the crate is given that type, and only the file's footer says INT96.

use std::sync::Arc;

use arrow::array::{Array, Decimal128Array, FixedSizeBinaryArray};
use arrow::datatypes::DataType as ArrowType;
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};

const BYTES: i32 = 12;
pub const ARROW_TYPE: ArrowType = ArrowType::FixedSizeBinary(BYTES);
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOS_IN_A_DAY: i128 = 86_400_000_000_000;

/// Each is the nanoseconds of its day, and then the day.
pub fn encode(nanos: &Decimal128Array) -> inlet_core::Result<FixedSizeBinaryArray> {
    let mut bytes = Vec::with_capacity(nanos.len() * BYTES as usize);
    for nanos in nanos.values() {
        bytes.extend((nanos.rem_euclid(NANOS_IN_A_DAY) as i64).to_le_bytes());
        bytes.extend(((nanos.div_euclid(NANOS_IN_A_DAY) + JULIAN_DAY_OF_1970) as i32).to_le_bytes());
    }
    Ok(FixedSizeBinaryArray::try_new(BYTES, bytes.into(), nanos.nulls().cloned())?)
}

pub fn decode(values: &FixedSizeBinaryArray) -> Decimal128Array {
    let nanos = |bytes: &[u8]| {
        let (time, day) =
            (i64::from_le_bytes(*bytes.first_chunk()?), i32::from_le_bytes(*bytes.last_chunk()?));
        Some((i128::from(day) - JULIAN_DAY_OF_1970) * NANOS_IN_A_DAY + i128::from(time))
    };
    values.iter().map(|bytes| nanos(bytes?)).collect()
}

/// A decimal may have twelve fixed bytes too, and then says so.
pub fn is_disguised(leaf: &Type) -> bool {
    matches!(
        leaf,
        Type::PrimitiveType {
            physical_type: Physical::FIXED_LEN_BYTE_ARRAY,
            type_length: BYTES,
            precision: ..=0,
            ..
        }
    )
}

pub fn disguised(schema: &TypePtr) -> Result<TypePtr> {
    replace_leaves(
        schema,
        |leaf| leaf.get_physical_type() == Physical::INT96,
        Physical::FIXED_LEN_BYTE_ARRAY,
        BYTES,
    )
}

pub fn revealed(schema: &TypePtr) -> Result<TypePtr> {
    replace_leaves(schema, is_disguised, Physical::INT96, -1)
}

fn replace_leaves(
    node: &TypePtr,
    is_wanted: fn(&Type) -> bool,
    new: Physical,
    length: i32,
) -> Result<TypePtr> {
    let info = node.get_basic_info();
    Ok(Arc::new(match &**node {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(|field| replace_leaves(field, is_wanted, new, length));
            Type::GroupType { basic_info: basic_info.clone(), fields: fields.collect::<Result<_>>()? }
        }
        leaf if is_wanted(leaf) => Type::primitive_type_builder(info.name(), new)
            .with_length(length)
            .with_repetition(info.repetition())
            .with_id(info.has_id().then(|| info.id()))
            .build()?,
        _ => return Ok(node.clone()),
    }))
}

/// The same chunk, as one of `column`.
pub fn reveal_chunk(chunk: &ColumnChunkMetaData, column: ColumnDescPtr) -> Result<ColumnChunkMetaData> {
    ColumnChunkMetaData::builder(column)
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_compression(chunk.compression())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_data_page_offset(chunk.data_page_offset())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .build()
}
