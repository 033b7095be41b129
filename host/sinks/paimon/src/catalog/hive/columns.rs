//! A table's columns and partition keys, as the metastore has them.

use std::collections::BTreeMap;

use inlet_config::units::parse_bool;
use inlet_core::{DataType, Error, Result};
use serde_json::Value as Json;

use super::value::Record;
use crate::catalog::{PARTITIONED_TABLE, TAG_TO_PARTITION};
use crate::format::schema::{Field, Schema};

const MAX_CHAR: u32 = 255;
const MAX_VARCHAR: u32 = 65_535;
/// In UTF-16 units. A partition key's may be longer.
const MAX_COMMENT: usize = 255;
const CUT: &str = "...";
/// From Hive 3 on.
pub const ZONED: &str = "timestamp with local time zone";
/// The fields of a `FieldSchema`.
pub const NAME: i16 = 1;
pub const TYPE: i16 = 2;
const COMMENT: i16 = 3;

pub fn shows_own_partitions(options: &BTreeMap<String, String>) -> bool {
    options.get(PARTITIONED_TABLE).is_some_and(|text| parse_bool(text).is_ok_and(|is_on| is_on))
}

/// In lower case.
pub fn partition_key_names(table: &Schema) -> Vec<String> {
    match table.options.get(TAG_TO_PARTITION) {
        _ if shows_own_partitions(&table.options) && !table.partition_keys.is_empty() => {
            table.partition_keys.iter().map(|name| name.to_lowercase()).collect()
        }
        tag_key => tag_key.iter().map(|name| name.to_lowercase()).collect(),
    }
}

/// The columns, and then the partition keys that have these names.
pub fn describe(table: &Schema, key_names: &[String]) -> Result<(Vec<Record>, Vec<Record>)> {
    let is_key = |field: &&Field| {
        table.partition_keys.contains(&field.name) && key_names.contains(&field.name.to_lowercase())
    };
    let columns = table.fields.iter().filter(|field| !is_key(field));
    let key = |name: &String| match table
        .fields
        .iter()
        .filter(is_key)
        .find(|field| field.name.to_lowercase() == *name)
    {
        Some(field) => column(field, field.description.clone()),
        None => Ok(Record::new().with(NAME, name.as_str()).with(TYPE, "string")),
    };
    Ok((
        columns
            .map(|field| column(field, field.description.as_deref().map(short_line)))
            .collect::<Result<_>>()?,
        key_names.iter().map(key).collect::<Result<_>>()?,
    ))
}

fn column(field: &Field, comment: Option<String>) -> Result<Record> {
    let hive_type = type_name(&field.data_type).ok_or_else(|| {
        Error::unsupported(format!("Hive has no type for the column `{}`, {}", field.name, field.data_type))
    })?;
    Ok(Record::new().with(NAME, field.name.to_lowercase()).with(TYPE, hive_type).with_some(COMMENT, comment))
}

fn short_line(comment: &str) -> String {
    let line = comment.replace(['\n', '\r'], " ");
    if line.encode_utf16().count() <= MAX_COMMENT {
        return line;
    }
    let mut length = CUT.len();
    let fits = |c: &char| {
        length += c.len_utf16();
        length <= MAX_COMMENT
    };
    line.chars().take_while(fits).chain(CUT.chars()).collect()
}

fn type_name(json: &Json) -> Option<String> {
    let text = json.as_str().or(json["type"].as_str())?;
    Some(match text.strip_suffix(" NOT NULL").unwrap_or(text) {
        "ARRAY" => format!("array<{}>", type_name(&json["element"])?),
        "MULTISET" => format!("map<{},int>", type_name(&json["element"])?),
        "MAP" => format!("map<{},{}>", type_name(&json["key"])?, type_name(&json["value"])?),
        "ROW" => {
            let member =
                |field: &Json| Some(format!("{}:{}", field["name"].as_str()?, type_name(&field["type"])?));
            let members: Option<Vec<_>> = json["fields"].as_array()?.iter().map(member).collect();
            format!("struct<{}>", members?.join(","))
        }
        scalar => match scalar.parse().ok()? {
            DataType::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            DataType::Char(length @ 1..=MAX_CHAR) => format!("char({length})"),
            DataType::VarChar(length @ 1..=MAX_VARCHAR) => format!("varchar({length})"),
            DataType::Char(_) | DataType::VarChar(_) | DataType::Time(_) => "string".to_owned(),
            DataType::Binary(_) | DataType::VarBinary(_) => "binary".to_owned(),
            DataType::Timestamp(_) => "timestamp".to_owned(),
            DataType::TimestampLtz(_) => ZONED.to_owned(),
            nested if nested.is_nested() => return None,
            _ => scalar.to_lowercase(),
        },
    })
}

/// Whether a metastore that checks types lets a column's place go from one to the other. In doubt, it doesn't.
pub fn is_compatible(from: &str, to: &str) -> bool {
    const NUMBERS: [&str; 7] = ["tinyint", "smallint", "int", "bigint", "decimal", "float", "double"];
    if from.contains('<') || to.contains('<') {
        return from == to;
    }
    let [from, to] = [from, to].map(|name| name.split('(').next().unwrap_or(name));
    let rank = |name| NUMBERS.iter().position(|number| *number == name);
    let is_text = |name| matches!(name, "string" | "varchar" | "char");
    from == to
        || rank(from).zip(rank(to)).is_some_and(|(from, to)| from < to)
        || is_text(to) && (is_text(from) || rank(from).is_some() || matches!(from, "date" | "timestamp"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_types_are_spelt_as_hive_does() {
        let map = json!({"type": "MAP", "key": "STRING NOT NULL", "value": "DECIMAL(9, 2)"});
        let row = json!({"type": "ROW NOT NULL", "fields": [{"name": "a", "type": {"type": "ARRAY", "element": map}}]});
        assert_eq!(type_name(&row).unwrap(), "struct<a:array<map<string,decimal(9,2)>>>");
        assert_eq!(type_name(&json!("VARIANT")), None);
    }

    #[test]
    fn a_long_comment_is_cut_between_characters() {
        assert_eq!(short_line(&"é".repeat(255)), "é".repeat(255));
        assert_eq!(short_line(&format!("\n{}", "😀".repeat(200))), format!(" {}...", "😀".repeat(125)));
    }
}
