//! `schema/schema-N`: a table's columns, keys and options.

use std::collections::BTreeMap;

use inlet_core::{Column, Context, DataType, Error, Result, Table, now_millis};
use inlet_store::Store;
use serde::{Deserialize, Serialize};

use super::numbered;

const VERSION: i32 = 3;
const NOT_NULL: &str = " NOT NULL";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    #[serde(default)]
    version: i32,
    pub id: i64,
    pub fields: Vec<Field>,
    highest_field_id: i64,
    pub partition_keys: Vec<String>,
    pub primary_keys: Vec<String>,
    pub options: BTreeMap<String, String>,
    #[serde(default)]
    time_millis: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: u32,
    pub name: String,
    /// Text for a scalar type, and an object for a nested one.
    #[serde(rename = "type")]
    pub data_type: serde_json::Value,
}

fn path(id: i64) -> String {
    format!("schema/schema-{id}")
}

impl Schema {
    pub fn first(table: &Table, options: BTreeMap<String, String>) -> Self {
        let field = |(id, column): (usize, &Column)| Field {
            id: id as u32,
            name: column.name.clone(),
            data_type: format!("{}{}", column.data_type, if column.nullable { "" } else { NOT_NULL }).into(),
        };
        Self {
            version: VERSION,
            id: 0,
            fields: table.columns.iter().enumerate().map(field).collect(),
            highest_field_id: table.columns.len() as i64 - 1,
            partition_keys: table.column_names(&table.partition_keys),
            primary_keys: table.column_names(&table.primary_key),
            options,
            time_millis: now_millis(),
        }
    }

    pub fn read(table: &Store, id: i64) -> Result<Self> {
        let mut schema: Self =
            serde_json::from_slice(&table.read(&path(id))?).context(|| table.describe(&path(id)))?;
        // Paimon 0.7 had another default.
        if schema.version <= 1 {
            schema.options.entry("bucket".into()).or_insert("1".into());
        }
        Ok(schema)
    }

    /// `None` when there's no such table.
    pub fn latest(table: &Store) -> Result<Option<Self>> {
        numbered(table, "schema", "schema-")?.into_iter().max().map(|id| Self::read(table, id)).transpose()
    }

    pub fn is_superseded(&self, table: &Store) -> Result<bool> {
        table.exists(&path(self.id + 1))
    }

    /// Does nothing when this schema is already there, and fails when a different one is.
    pub fn publish(&self, table: &Store) -> Result<()> {
        let json = serde_json::to_vec_pretty(self).context(|| "can't encode a schema")?;
        if table.create_if_absent(&path(self.id), &json)? {
            return Ok(());
        }
        let there = Self { time_millis: self.time_millis, ..Self::read(table, self.id)? };
        if there == *self {
            return Ok(());
        }
        Err(Error::fatal(format!(
            "another writer has made {} with different contents",
            table.describe(&path(self.id))
        ))
        .with_fix("start again with a new --state, to write into that table"))
    }
}

impl Field {
    pub fn column(&self) -> Result<Column> {
        let text = self.data_type.as_str().unwrap_or_default();
        let bare = text.strip_suffix(NOT_NULL);
        let data_type = parse_type(bare.unwrap_or(text)).ok_or_else(|| {
            Error::fatal(format!(
                "the column `{}` has the type {}, which isn't supported yet",
                self.name, self.data_type
            ))
        })?;
        Ok(Column { id: self.id, name: self.name.clone(), data_type, nullable: bare.is_none() })
    }
}

fn parse_type(text: &str) -> Option<DataType> {
    let (name, rest) = text.split_once('(').unwrap_or((text, ")"));
    let (arguments, suffix) = rest.split_once(')')?;
    let numbers: Vec<u32> =
        arguments.split_terminator(',').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
    Some(match (name, numbers.as_slice(), suffix) {
        ("BOOLEAN", [], "") => DataType::Boolean,
        ("TINYINT", [], "") => DataType::TinyInt,
        ("SMALLINT", [], "") => DataType::SmallInt,
        ("INT", [], "") => DataType::Int,
        ("BIGINT", [], "") => DataType::BigInt,
        ("FLOAT", [], "") => DataType::Float,
        ("DOUBLE", [], "") => DataType::Double,
        ("DECIMAL", &[precision @ 1..=38, scale], "") if scale <= precision => {
            DataType::Decimal { precision: precision as u8, scale: scale as u8 }
        }
        ("STRING", [], "") => DataType::STRING,
        ("BYTES", [], "") => DataType::BYTES,
        ("CHAR", &[length], "") => DataType::Char(length),
        ("VARCHAR", &[length], "") => DataType::VarChar(length),
        ("BINARY", &[length], "") => DataType::Binary(length),
        ("VARBINARY", &[length], "") => DataType::VarBinary(length),
        ("DATE", [], "") => DataType::Date,
        ("TIME", &[precision @ ..=9], "") => DataType::Time(precision as u8),
        ("TIMESTAMP", &[precision @ ..=6], "") => DataType::Timestamp(precision as u8),
        ("TIMESTAMP", &[precision @ ..=6], " WITH LOCAL TIME ZONE") => {
            DataType::TimestampLtz(precision as u8)
        }
        _ => return None,
    })
}
