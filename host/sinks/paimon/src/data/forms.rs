//! A column's three forms in Arrow, and the conversions between them.

use std::collections::HashMap;
use std::sync::{Arc, Once};

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Field, Int64Type, TimeUnit, TimestampMicrosecondType,
    TimestampMillisecondType,
};
use inlet_core::{DataType, Error, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::int96;
use super::retype::read_as;
use crate::format::binary_row::MAX_MILLIS_PRECISION;
use crate::format::datum::has_nanos;
use crate::format::field_type::FieldType;

/// A timestamp with nanoseconds, as seconds since 1970. 64 bits wouldn't reach the year 9999.
pub const NANOS: ArrowType = ArrowType::Decimal128(38, 9);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// As the rest of Inlet has it.
    Pipeline,
    /// In `Records`: with nanoseconds, so that a compaction loses none.
    Held,
    /// For a Parquet file.
    Stored,
}

pub fn arrow_field(name: &str, field: &FieldType, nullable: bool, form: Form) -> Field {
    let id = (form == Form::Stored).then(|| (PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string()));
    Field::new(name, arrow_type(field, form), nullable).with_metadata(HashMap::from_iter(id))
}

pub fn arrow_type(field: &FieldType, form: Form) -> ArrowType {
    let member =
        |index: usize, name: &str, nullable| arrow_field(name, &field.members[index], nullable, form);
    match (field.data_type, form) {
        (DataType::Array(_), _) => ArrowType::List(member(0, "element", true).into()),
        (DataType::Map(_), _) => {
            let entry = ArrowType::Struct(vec![member(0, "key", false), member(1, "value", true)].into());
            ArrowType::Map(Field::new("key_value", entry, false).into(), false)
        }
        (DataType::Row(fields), _) => ArrowType::Struct(
            fields.iter().enumerate().map(|(index, each)| member(index, &each.name, true)).collect(),
        ),
        (precise, Form::Held) if has_nanos(precise) => NANOS,
        (precise, Form::Stored) if has_nanos(precise) => int96::ARROW_TYPE,
        (DataType::Timestamp(..=MAX_MILLIS_PRECISION), Form::Stored) => {
            ArrowType::Timestamp(TimeUnit::Millisecond, None)
        }
        (DataType::TimestampLtz(..=MAX_MILLIS_PRECISION), Form::Stored) => {
            ArrowType::Timestamp(TimeUnit::Millisecond, Some("+00:00".into()))
        }
        (other, _) => other.arrow(),
    }
}

/// From any form, or from what another writer's file gives. A value that doesn't fit is an error, not NULL.
pub fn held(values: &ArrayRef, field: &FieldType) -> Result<ArrayRef> {
    convert(values, field, field, Form::Held)
}

pub fn stored(values: &ArrayRef, field: &FieldType) -> Result<ArrayRef> {
    convert(values, field, field, Form::Stored)
}

pub fn for_pipeline(values: &ArrayRef, field: &FieldType) -> Result<ArrayRef> {
    convert(values, field, field, Form::Pipeline)
}

/// `from` is the type that the values were written with. A ROW's members are matched by their ids.
pub fn convert(values: &ArrayRef, from: &FieldType, to: &FieldType, form: Form) -> Result<ArrayRef> {
    let target = arrow_type(to, form);
    if from.data_type == to.data_type && from.members == to.members && *values.data_type() == target {
        return Ok(values.clone());
    }
    let mismatch =
        || Error::fatal(format!("values of {} can't be read as {}", values.data_type(), to.data_type));
    let member = |values: &ArrayRef, index: usize| {
        convert(values, from.members.get(index).ok_or_else(mismatch)?, &to.members[index], form)
    };
    let nulls = values.nulls().cloned();
    Ok(match (&target, from.data_type) {
        (ArrowType::List(field), DataType::Array(_)) => {
            let list = values.as_list_opt::<i32>().ok_or_else(mismatch)?;
            Arc::new(ListArray::try_new(
                field.clone(),
                list.offsets().clone(),
                member(list.values(), 0)?,
                nulls,
            )?)
        }
        (ArrowType::Map(field, _), DataType::Map(_)) => {
            // Avro has a list of pairs where the keys aren't text.
            let as_pairs = || {
                values
                    .as_list_opt::<i32>()
                    .and_then(|list| Some((list.offsets(), list.values().as_struct_opt()?)))
            };
            let (offsets, entries) = values
                .as_map_opt()
                .map(|map| (map.offsets(), map.entries()))
                .or_else(as_pairs)
                .ok_or_else(mismatch)?;
            let (ArrowType::Struct(parts), [keys, items]) = (field.data_type(), entries.columns()) else {
                return Err(mismatch());
            };
            let entries =
                StructArray::try_new(parts.clone(), vec![member(keys, 0)?, member(items, 1)?], None)?;
            Arc::new(MapArray::try_new(field.clone(), offsets.clone(), entries, nulls, false)?)
        }
        (ArrowType::Struct(parts), DataType::Row(_)) => {
            let row = values.as_struct_opt().ok_or_else(mismatch)?;
            let part = |new: &FieldType| match from
                .members
                .iter()
                .zip(row.columns())
                .find(|(old, _)| old.id == new.id)
            {
                Some((old, values)) => convert(values, old, new, form),
                None => Ok(new_null_array(&arrow_type(new, form), row.len())),
            };
            let columns = to.members.iter().map(part).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(parts.clone(), columns, nulls, row.len())?)
        }
        _ if from.data_type.is_nested() || to.data_type.is_nested() => return Err(mismatch()),
        _ if from.data_type == to.data_type || has_nanos(from.data_type) && has_nanos(to.data_type) => {
            scalar(values, to.data_type, &target)?
        }
        _ => {
            let old = scalar(values, from.data_type, &from.data_type.arrow())?;
            scalar(&read_as(&old, from.data_type, to.data_type)?, to.data_type, &target)?
        }
    })
}

fn scalar(values: &ArrayRef, data_type: DataType, target: &ArrowType) -> Result<ArrayRef> {
    let cast = |values: &dyn Array, to: &ArrowType| {
        cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })
    };
    if values.data_type() == target
        || !matches!(data_type, DataType::Timestamp(_) | DataType::TimestampLtz(_))
    {
        return Ok(cast(values, target)?);
    }
    if let (Some(micros), ArrowType::Timestamp(TimeUnit::Millisecond, zone)) =
        (values.as_primitive_opt::<TimestampMicrosecondType>(), target)
    {
        let millis = micros.unary::<_, TimestampMillisecondType>(|micros| micros.div_euclid(1000));
        return Ok(Arc::new(millis.with_timezone_opt(zone.clone())));
    }
    // A zone only labels the number, whichever side has one.
    let nanos = match values.data_type() {
        ArrowType::Timestamp(unit, _) => {
            let (numbers, factor) = (cast(values, &ArrowType::Int64)?, nanos_in(*unit));
            let numbers = numbers.as_primitive::<Int64Type>();
            if *target == data_type.arrow() && factor >= 1000 {
                let micros =
                    numbers.unary::<_, TimestampMicrosecondType>(|n| n.saturating_mul(factor / 1000));
                return Ok(Arc::new(micros.with_data_type(target.clone())));
            }
            numbers.unary::<_, Decimal128Type>(|number| i128::from(number) * i128::from(factor))
        }
        &NANOS => values.as_primitive::<Decimal128Type>().clone(),
        &int96::ARROW_TYPE => int96::decode(values.as_fixed_size_binary()),
        other => return Err(Error::fatal(format!("values of {other} can't be read as {data_type}"))),
    };
    Ok(match *target {
        NANOS => Arc::new(nanos.with_data_type(NANOS)),
        int96::ARROW_TYPE => Arc::new(int96::encode(&nanos)?),
        _ => {
            static WARNED: Once = Once::new();
            if nanos.iter().flatten().any(|nanos| nanos % 1000 != 0) {
                WARNED.call_once(|| {
                    tracing::info!("note: a {data_type} is read to the microsecond, without its last digits")
                });
            }
            let micros = nanos.unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1000) as i64);
            Arc::new(micros.with_data_type(target.clone()))
        }
    })
}

fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}
