//! The Avro files of the `manifest` folder: building their schemas and rows, and reading fields by name.

use apache_avro::types::Value;
use inlet_core::{Error, Result, Within};
use inlet_store::Store;

use super::damaged;
use serde_json::{Value as Json, json};

use super::avro_container::{Encoder, for_each_row};
use super::unique_name;

pub fn path(name: &str) -> String {
    format!("manifest/{name}")
}

pub fn record<const N: usize>(name: &str, fields: [(&str, Json); N]) -> Json {
    let fields = fields.map(|(name, kind)| match kind.is_array() {
        true => json!({"name": name, "type": kind, "default": null}),
        false => json!({"name": name, "type": kind}),
    });
    json!({"type": "record", "name": name, "namespace": "org.apache.paimon.avro.generated", "fields": fields.as_slice()})
}

pub fn nullable(kind: impl Into<Json>) -> Json {
    json!(["null", kind.into()])
}

pub fn array(items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into()})
}

pub fn row<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// A value of a `nullable` type.
pub fn optional(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

/// One kind of file.
pub struct AvroFile(Result<Encoder>);

pub struct WrittenFile {
    pub name: String,
    pub size: i64,
}

impl AvroFile {
    pub fn new<const N: usize>(fields: [(&str, Json); N]) -> Self {
        Self(Encoder::new(&record("record", fields).to_string()))
    }

    /// The file is still to be synced.
    pub fn write(
        &self,
        table: &Store,
        prefix: &str,
        rows: impl Iterator<Item = Value>,
    ) -> Result<WrittenFile> {
        let encoder = self.0.as_ref().map_err(Error::clone);
        let bytes = encoder.and_then(|encoder| encoder.encode(rows)).within(|| "can't encode a manifest")?;
        let name = unique_name(prefix);
        table.write_unsynced(&path(&name), &bytes)?;
        Ok(WrittenFile { name, size: bytes.len() as i64 })
    }
}

/// `size` is the one that the file was written with, where that's recorded.
pub fn read<T>(
    table: &Store,
    name: &str,
    size: Option<i64>,
    mut parse: impl FnMut(Fields) -> Result<T>,
) -> Result<Vec<T>> {
    let gone = || damaged(Error::fatal(format!("{} is gone", table.describe(&path(name)))));
    let (mut rows, bytes) = (Vec::new(), table.read_if_exists(&path(name))?.ok_or_else(gone)?);
    if let Some(size) = size.filter(|size| *size != bytes.len() as i64) {
        let problem = format!(
            "{} is damaged: it has {} bytes, and was written with {size}",
            table.describe(&path(name)),
            bytes.len()
        );
        return Err(damaged(Error::fatal(problem)));
    }
    let read = for_each_row(&bytes, |row| {
        rows.push(parse(Fields::from_avro(bare(row)).ok_or_else(|| Error::fatal("a row isn't a record"))?)?);
        Ok(())
    });
    read.within(|| table.describe(&path(name))).map(|()| rows).map_err(damaged)
}

/// A record's fields. One that an older writer left out reads as NULL.
pub struct Fields(Vec<(String, Value)>);

impl Fields {
    pub fn take<T: FromAvro>(&mut self, name: &str) -> Result<T> {
        let found = self.0.iter().position(|(field, _)| field == name);
        let value = found.map_or(Value::Null, |index| self.0.swap_remove(index).1);
        T::from_avro(bare(value))
            .ok_or_else(|| Error::fatal(format!("the field {name} is missing or has another type")))
    }
}

fn bare(value: Value) -> Value {
    match value {
        Value::Union(_, inner) => *inner,
        other => other,
    }
}

pub trait FromAvro: Sized {
    fn from_avro(value: Value) -> Option<Self>;
}

macro_rules! from_avro {
    ($target:ty, $pattern:pat => $result:expr) => {
        impl FromAvro for $target {
            fn from_avro(value: Value) -> Option<Self> {
                match value {
                    $pattern => Some($result),
                    _ => None,
                }
            }
        }
    };
}

from_avro!(i32, Value::Int(number) => number);
from_avro!(i64, Value::Long(number) | Value::TimestampMillis(number) | Value::LocalTimestampMillis(number) => number);
from_avro!(String, Value::String(text) => text);
from_avro!(Vec<u8>, Value::Bytes(bytes) => bytes);
from_avro!(Fields, Value::Record(fields) => Fields(fields));

impl<T: FromAvro> FromAvro for Option<T> {
    fn from_avro(value: Value) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::from_avro(value).map(Some) }
    }
}

impl<T: FromAvro> FromAvro for Vec<T> {
    fn from_avro(value: Value) -> Option<Self> {
        let Value::Array(items) = value else { return None };
        items.into_iter().map(|item| T::from_avro(bare(item))).collect()
    }
}
