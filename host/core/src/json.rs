//! Values of any type as JSON, both ways. Integers, finite floats and booleans are JSON's own; the rest are strings.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Float32Array, Float64Array, ListArray, MapArray, StringArray,
    StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as ArrowType;
use serde_json::{Map, Value, json};

use crate::{ChangeBatch, Table};
use crate::{Column, Conversion, DataType, Error, Result, Zone, cell_text};

pub fn to_json(values: &dyn Array, data_type: DataType, row: usize) -> Value {
    use DataType::*;
    match data_type {
        _ if values.is_null(row) => Value::Null,
        Array(&element) => {
            let elements = values.as_list::<i32>().value(row);
            (0..elements.len()).map(|index| to_json(&elements, element, index)).collect()
        }
        DataType::Map(&(key, value)) => {
            let entries = values.as_map().value(row);
            let entry = |index| {
                (
                    cell_text(entries.column(0), key, index).unwrap_or_default(),
                    to_json(entries.column(1), value, index),
                )
            };
            Value::Object((0..entries.len()).map(entry).collect())
        }
        Row(fields) => {
            let members = fields.iter().zip(values.as_struct().columns());
            Value::Object(
                members
                    .map(|(field, values)| (field.name.clone(), to_json(values, field.data_type, row)))
                    .collect(),
            )
        }
        _ => {
            let text = cell_text(values, data_type, row).unwrap_or_default();
            let is_native = matches!(data_type, Boolean | TinyInt | SmallInt | Int | BigInt | Float | Double);
            is_native.then(|| text.parse().ok()).flatten().unwrap_or(Value::String(text))
        }
    }
}

/// The row's values, by their columns' names.
pub fn row_to_json(columns: &[Column], values: &[ArrayRef], row: usize) -> Map<String, Value> {
    columns
        .iter()
        .zip(values)
        .map(|(column, values)| (column.name.clone(), to_json(values, column.data_type, row)))
        .collect()
}

/// As `inlet plugin test` reads and writes a table.
pub fn table_line(table: &Table) -> Value {
    let column = |column: &Column| {
        (
            column.name.clone(),
            format!("{}{}", column.data_type, if column.nullable { "" } else { " NOT NULL" }).into(),
        )
    };
    let columns: Map<String, Value> = table.columns.iter().map(column).collect();
    json!({ "table": table.name.to_string(), "columns": columns, "primary_key": table.column_names(&table.primary_key) })
}

/// As `inlet plugin test` reads and writes rows.
pub fn row_lines(batch: &ChangeBatch) -> impl Iterator<Item = Value> {
    (0..batch.len()).map(|row| json!({ "kind": batch.kinds[row].symbol(), "row": row_to_json(&batch.table.columns, &batch.columns, row) }))
}

pub fn from_json(values: &[&Value], data_type: DataType) -> Result<ArrayRef> {
    let wrong = |value: &Value| {
        Error::fatal(format!(
            "{} isn't a value of {data_type}",
            value.to_string().chars().take(60).collect::<String>()
        ))
    };
    let nulls = Some(NullBuffer::from_iter(values.iter().map(|value| !value.is_null())));
    let present = || values.iter().copied().filter(|value| !value.is_null());
    let offsets = |length: fn(&Value) -> Option<usize>| {
        let lengths = values
            .iter()
            .map(|value| length(value).or(value.is_null().then_some(0)).ok_or_else(|| wrong(value)));
        lengths.collect::<Result<Vec<_>>>().map(OffsetBuffer::from_lengths)
    };
    Ok(match (data_type, data_type.arrow()) {
        (DataType::Array(&element), ArrowType::List(field)) => {
            let offsets = offsets(|value| value.as_array().map(Vec::len))?;
            let elements: Vec<_> = present().filter_map(Value::as_array).flatten().collect();
            Arc::new(ListArray::try_new(field, offsets, from_json(&elements, element)?, nulls)?)
        }
        (DataType::Map(&(key, value)), ArrowType::Map(field, _)) => {
            let offsets = offsets(|value| value.as_object().map(Map::len))?;
            let entries = present().filter_map(Value::as_object).flatten();
            let (keys, members): (Vec<_>, Vec<_>) =
                entries.map(|(key, member)| (Value::from(key.as_str()), member)).unzip();
            let columns =
                vec![from_json(&keys.iter().collect::<Vec<_>>(), key)?, from_json(&members, value)?];
            let ArrowType::Struct(parts) = field.data_type().clone() else { return Err(wrong(&Value::Null)) };
            Arc::new(MapArray::try_new(
                field,
                offsets,
                StructArray::try_new(parts, columns, None)?,
                nulls,
                false,
            )?)
        }
        (DataType::Row(fields), ArrowType::Struct(parts)) => {
            let is_known = |name: &String| fields.iter().any(|field| field.name == *name);
            if let Some(other) =
                present().find(|value| !value.as_object().is_some_and(|row| row.keys().all(is_known)))
            {
                return Err(wrong(other));
            }
            let member = |name: &str| values.iter().map(|value| &value[name]).collect::<Vec<_>>();
            let columns = fields.iter().map(|field| from_json(&member(&field.name), field.data_type));
            Arc::new(StructArray::try_new(parts, columns.collect::<Result<_>>()?, nulls)?)
        }
        _ => scalars(values, data_type).map_err(|row| wrong(values[row]))?,
    })
}

/// The error is the row that doesn't fit.
fn scalars(values: &[&Value], data_type: DataType) -> Result<ArrayRef, usize> {
    fn each<T, A: FromIterator<Option<T>>>(
        values: &[&Value],
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<A, usize> {
        let one = |(row, value): (usize, &&Value)| match value {
            Value::Null => Ok(None),
            Value::String(text) => read(text).map(Some).ok_or(row),
            Value::Bool(_) | Value::Number(_) => read(&value.to_string()).map(Some).ok_or(row),
            Value::Array(_) | Value::Object(_) => Err(row),
        };
        values.iter().enumerate().map(one).collect()
    }
    let (read, from): (ArrayRef, _) = match data_type {
        DataType::Float => {
            (Arc::new(each::<_, Float32Array>(values, |text| text.parse::<f32>().ok())?), data_type)
        }
        DataType::Double => {
            (Arc::new(each::<_, Float64Array>(values, |text| text.parse::<f64>().ok())?), data_type)
        }
        _ if data_type.is_binary() => {
            (Arc::new(each::<_, BinaryArray>(values, |text| hex::decode(text).ok())?), DataType::BYTES)
        }
        _ => {
            let suffix = if matches!(data_type, DataType::TimestampLtz(_)) { "Z" } else { "" };
            let bare = |text: &str| Some(text.strip_suffix(suffix).unwrap_or(text).to_owned());
            (Arc::new(each::<_, StringArray>(values, bare)?), DataType::STRING)
        }
    };
    Conversion { from, to: data_type, zone: &Zone::utc(), may_round: false }
        .apply(&read)
        .map_err(|misfit| misfit.row)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_values_go_both_ways() {
        let data_type =
            "ROW<a MAP<INT, ARRAY<DECIMAL(4, 2)>>, b BYTES, c TIMESTAMP_LTZ(3), d DOUBLE>".parse().unwrap();
        let row = json!({"a": {"7": ["1.50", null]}, "b": "00ff", "c": "2024-01-31 12:00:00.500Z", "d": 0.1});
        let values = from_json(&[&Value::Null, &row], data_type).unwrap();
        assert_eq!([0, 1].map(|index| to_json(&values, data_type, index)), [Value::Null, row]);
        assert!(
            from_json(&[&json!({"e": 1})], data_type).is_err()
                && from_json(&[&json!([])], data_type).is_err()
        );
    }
}
