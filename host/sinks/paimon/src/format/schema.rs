//! `schema/schema-N`: a table's columns, keys and options.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_core::{Column, Context, Error, Result, Table, now_millis};
use inlet_store::Store;
use serde::{Deserialize, Serialize};

use super::field_type::{self, FieldType};
use super::numbered;

const VERSION: i32 = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    #[serde(default)]
    version: i32,
    pub id: i64,
    pub fields: Arc<[Field]>,
    pub highest_field_id: i64,
    pub partition_keys: Vec<String>,
    pub primary_keys: Vec<String>,
    pub options: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Such as a default that another engine has set.
    #[serde(flatten)]
    other: serde_json::Map<String, serde_json::Value>,
}

fn path(id: i64) -> String {
    format!("schema/schema-{id}")
}

impl Schema {
    pub fn first(table: &Table, options: BTreeMap<String, String>) -> Self {
        let mut highest_field_id = table.columns.len() as i64 - 1;
        let field = |(id, column)| Field::new(id, column, &mut highest_field_id);
        Self {
            version: VERSION,
            id: 0,
            fields: (0..).zip(&table.columns).map(field).collect(),
            highest_field_id,
            partition_keys: table.column_names(&table.partition_keys),
            primary_keys: table.column_names(&table.primary_key),
            options,
            comment: table.comment.clone(),
            time_millis: now_millis(),
        }
    }

    /// With the columns of `table`, whose ids are this schema's or `next_field_id`.
    pub fn next(&self, table: &Table) -> Self {
        let ids = table.columns.iter().map(|column| column.id.into());
        let mut highest_field_id = ids.fold(self.highest_field_id, i64::max);
        let field = |column: &Column| match self.fields.iter().find(|field| field.id == column.id) {
            Some(earlier) => earlier.altered_to(column, &mut highest_field_id),
            None => Field::new(column.id, column, &mut highest_field_id),
        };
        Self {
            // The version decides some options' defaults.
            version: self.version,
            id: self.id + 1,
            fields: table.columns.iter().map(field).collect(),
            highest_field_id,
            ..Self::first(table, self.options.clone())
        }
    }

    /// An id is never used again, or a new column would show a dropped one's values.
    pub fn next_field_id(&self) -> u32 {
        (self.highest_field_id + 1) as u32
    }

    pub fn read(table: &Store, id: i64) -> Result<Self> {
        let mut schema: Self = super::parse_json(table, &path(id), &table.read(&path(id))?)?;
        // Paimon 0.7 had another default.
        if schema.version <= 1 {
            schema.options.entry("bucket".into()).or_insert("1".into());
        }
        Ok(schema)
    }

    pub fn exists(table: &Store, id: i64) -> Result<bool> {
        table.exists(&path(id))
    }

    /// `None` when there's no such table.
    pub fn latest(table: &Store) -> Result<Option<Self>> {
        numbered(table, "schema", "schema-")?.into_iter().max().map(|id| Self::read(table, id)).transpose()
    }

    /// Whether a file that was written by the one can be read by the other.
    pub fn has_columns_of(&self, other: &Self) -> bool {
        let shape = |field: &Field| {
            let kind = field.field_type().ok()?;
            Some((field.id, field.name.clone(), kind.data_type, kind.members))
        };
        self.fields.iter().map(shape).eq(other.fields.iter().map(shape))
            && (&self.primary_keys, &self.partition_keys) == (&other.primary_keys, &other.partition_keys)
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
    /// `highest_id` grows by the ids that a ROW's members take.
    fn new(id: u32, column: &Column, highest_id: &mut i64) -> Self {
        let (name, description) = (column.name.clone(), column.comment.clone());
        let data_type = field_type::to_json(column.data_type, column.nullable, highest_id);
        Self { id, name, data_type, description, other: Default::default() }
    }

    pub fn field_type(&self) -> Result<FieldType> {
        FieldType::read(&self.data_type, self.id).ok_or_else(|| {
            Error::fatal(format!(
                "the column `{}` has the type {}, which isn't supported yet",
                self.name, self.data_type
            ))
        })
    }

    pub fn column(&self) -> Result<Column> {
        let FieldType { data_type, nullable, .. } = self.field_type()?;
        Ok(Column {
            comment: self.description.clone(),
            ..Column::new(self.id, &self.name, data_type, nullable)
        })
    }

    fn altered_to(&self, column: &Column, highest_id: &mut i64) -> Self {
        // A nested type has ids and more that the column doesn't show.
        let data_type = match self.column() {
            Ok(old) if old.data_type == column.data_type => {
                field_type::with_nullability(self.data_type.clone(), column.nullable)
            }
            _ => field_type::to_json(column.data_type, column.nullable, highest_id),
        };
        Self { name: column.name.clone(), description: column.comment.clone(), data_type, ..self.clone() }
    }
}
