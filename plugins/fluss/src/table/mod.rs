//! A table as the server has it.

pub mod descriptor;
pub mod rules;
pub mod type_json;
mod types;

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use inlet_sdk::sink::{ExistingColumn, ExistingTable};
use inlet_sdk::{SinkError, SinkResult};
use serde_json::Value;
pub use types::{Field, Kind};

use crate::format::{Codec, KeyFormat, Layout, RowFormat};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub database: String,
    pub name: String,
}

impl Path {
    pub fn new(database: &str, name: &str) -> Self {
        Self { database: database.to_owned(), name: name.to_owned() }
    }
}

impl Display for Path {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.database, self.name)
    }
}

pub struct TableInfo {
    pub path: Path,
    pub id: i64,
    pub schema_id: i16,
    pub columns: Vec<Field>,
    /// Indexes into `columns`, as are the other keys.
    pub primary_key: Vec<usize>,
    pub partition_keys: Vec<usize>,
    pub bucket_keys: Vec<usize>,
    pub bucket_count: usize,
    pub has_auto_increment: bool,
    properties: BTreeMap<String, String>,
}

impl TableInfo {
    pub fn parse(path: &Path, id: i64, schema_id: i16, json: &[u8]) -> SinkResult<Self> {
        let unreadable = || SinkError::fatal(format!("Fluss's description of {path} is unreadable"));
        let root: Value = serde_json::from_slice(json).map_err(|_| unreadable())?;
        let schema = &root["schema"];
        let column = |node: &Value| {
            let (name, data_type) = (node["name"].as_str().ok_or_else(unreadable)?, &node["data_type"]);
            type_json::read(name, data_type).ok_or_else(|| {
                SinkError::fatal(format!("`{name}` of {path} has a type that Inlet can't write: {data_type}"))
            })
        };
        let columns: Vec<_> = items(&schema["columns"]).map(column).collect::<SinkResult<_>>()?;
        let indexes = |names: &Value| {
            let index = |name: &Value| columns.iter().position(|column| *name == *column.name);
            items(names).map(index).collect::<Option<Vec<_>>>().ok_or_else(unreadable)
        };
        let properties = root["properties"].as_object().into_iter().flatten();
        Ok(Self {
            path: path.clone(),
            id,
            schema_id,
            primary_key: indexes(&schema["primary_key"])?,
            partition_keys: indexes(&root["partition_key"])?,
            bucket_keys: indexes(&root["bucket_key"])?,
            bucket_count: root["bucket_count"].as_u64().filter(|&count| count > 0).ok_or_else(unreadable)?
                as usize,
            has_auto_increment: items(&schema["auto_increment_column"]).next().is_some(),
            properties: properties
                .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_lowercase())))
                .collect(),
            columns,
        })
    }

    /// In lower case, as Fluss ignores the case of a choice.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    pub fn has_key(&self) -> bool {
        !self.primary_key.is_empty()
    }

    pub fn names(&self, indexes: &[usize]) -> Vec<String> {
        indexes.iter().map(|&index| self.columns[index].name.clone()).collect()
    }

    pub fn to_existing(&self) -> ExistingTable {
        let column = |field: &Field| ExistingColumn {
            name: field.name.clone(),
            type_name: field.type_name(),
            nullable: field.nullable,
        };
        ExistingTable {
            columns: self.columns.iter().map(column).collect(),
            primary_key: self.names(&self.primary_key),
            partition_keys: self.names(&self.partition_keys),
        }
    }

    /// The encoding of the bucket key, which also picks the hash.
    pub fn bucket_format(&self) -> SinkResult<KeyFormat> {
        let formats =
            [("", KeyFormat::Compacted), ("lance", KeyFormat::Compacted), ("paimon", KeyFormat::Paimon)];
        if self.bucket_keys.is_empty() {
            return Ok(KeyFormat::Compacted);
        }
        self.choose("table.datalake.format", &formats)
    }

    pub fn layout(&self) -> SinkResult<Layout> {
        let (compacted, indexed) = (("compacted", RowFormat::Compacted), ("indexed", RowFormat::Indexed));
        if self.has_key() {
            let is_stored = |index: &usize| !self.partition_keys.contains(index);
            let key: Vec<_> = self.primary_key.iter().copied().filter(is_stored).collect();
            // From version 2, a longer key than the bucket's is always compacted, so that prefixes can be looked up.
            let has_prefixes = self.choose("table.kv.format-version", &[("1", false), ("2", true)])?;
            let lake_format = self.bucket_format()?;
            let key_format =
                if has_prefixes && key != self.bucket_keys { KeyFormat::Compacted } else { lake_format };
            let rows = self.choose("table.kv.format", &[compacted, indexed])?;
            return Ok(Layout::Keyed { key, key_format, rows });
        }
        let formats = [("arrow", None), (compacted.0, Some(compacted.1)), (indexed.0, Some(indexed.1))];
        let codecs = [("zstd", Some(Codec::Zstd)), ("lz4_frame", Some(Codec::Lz4)), ("none", None)];
        Ok(match self.choose("table.log.format", &formats)? {
            Some(rows) => Layout::Rows(rows),
            None => Layout::Arrow(self.choose("table.log.arrow.compression.type", &codecs)?),
        })
    }

    /// The first choice is the default.
    fn choose<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> SinkResult<T> {
        let value = self.property(key).unwrap_or(choices[0].0);
        choices.iter().find(|choice| choice.0 == value).map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> =
                choices.iter().map(|choice| choice.0).filter(|name| !name.is_empty()).collect();
            SinkError::fatal(format!("{} has `{key}` = {value}, which Inlet can't write", self.path))
                .with_fix(format!("use a table whose `{key}` is unset, or one of: {}", names.join(", ")))
        })
    }
}

fn items(node: &Value) -> impl Iterator<Item = &Value> {
    node.as_array().into_iter().flatten()
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    /// With the columns `a`, `b` and `p`, and partitioned by `p`.
    pub fn table(primary_key: &[&str], bucket_key: &[&str], properties: Value) -> TableInfo {
        let columns = ["a", "b", "p"].map(|name| json!({"name": name, "data_type": {"type": "INTEGER"}}));
        let json = json!({
            "schema": {"columns": columns, "primary_key": primary_key},
            "partition_key": ["p"], "bucket_key": bucket_key, "bucket_count": 8, "properties": properties,
        });
        TableInfo::parse(&Path::new("d", "t"), 1, 1, json.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn a_lake_table_s_key_is_compacted_only_when_it_has_a_prefix() {
        let format = |bucket_key: &[&str], version: &str| {
            let properties = json!({"table.datalake.format": "PAIMON", "table.kv.format-version": version});
            match table(&["a", "p", "b"], bucket_key, properties).layout().unwrap() {
                Layout::Keyed { key, key_format, .. } if key == [0, 1] => key_format,
                _ => panic!("the key is wrong"),
            }
        };
        assert_eq!(format(&["a", "b"], "2"), KeyFormat::Paimon);
        assert_eq!(format(&["a"], "2"), KeyFormat::Compacted);
        assert_eq!(format(&["a"], "1"), KeyFormat::Paimon);
    }

    #[test]
    fn other_formats_are_refused_by_name() {
        let iceberg = table(&["a", "p"], &["a"], json!({"table.datalake.format": "iceberg"}));
        assert!(iceberg.layout().unwrap_err().message.contains("`table.datalake.format` = iceberg"));
    }
}
