//! The JSON that creates a table, and what Fluss asks of one.

use inlet_sdk::{Column, SinkError, SinkResult, Table};
use serde_json::{Map, Value, json};

use super::{Field, Kind, type_json};
use crate::options::Settings;

const RESERVED_COLUMNS: [&str; 6] =
    ["__offset", "__timestamp", "__bucket", "_change_type", "_log_offset", "_commit_timestamp"];
const MAX_NAME_LENGTH: usize = 200;

/// Why Fluss would refuse this as the name of a database or a table, or as a partition's value.
pub fn name_fault(name: &str) -> Option<&'static str> {
    if name.is_empty() {
        Some("it's empty")
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')) {
        Some("only ASCII letters, digits, `_` and `-` are allowed")
    } else if name.len() > MAX_NAME_LENGTH {
        Some("it has more than 200 characters")
    } else if name.starts_with("__") {
        Some("it starts with `__`")
    } else {
        None
    }
}

pub fn field(table: &str, column: &Column) -> SinkResult<Field> {
    let (name, type_name) = (&column.name, &column.data_type.name);
    if RESERVED_COLUMNS.contains(&name.as_str()) {
        return Err(SinkError::unsupported(format!(
            "{table} can't have a column `{name}`: the name is reserved in Fluss"
        ))
        .with_fix("rename it, or leave it out, in the rule's `projection`"));
    }
    Field::parse(name, type_name, column.nullable).ok_or_else(|| {
        SinkError::unsupported(format!("`{name}` of {table} has the type {type_name}, which Fluss lacks"))
            .with_fix("cast it in the rule's `projection`")
    })
}

pub fn check_names(table: &Table) -> SinkResult<()> {
    for name in [&table.database, &table.name] {
        if let Some(fault) = name_fault(name) {
            let message =
                format!("{} can't be in Fluss, which refuses the name `{name}`: {fault}", table.full_name());
            return Err(SinkError::fatal(message).with_fix("give the table another name with a `route`"));
        }
    }
    Ok(())
}

pub fn write(table: &Table, settings: &Settings) -> SinkResult<Vec<u8>> {
    let full_name = table.full_name();
    let mut fields: Vec<_> =
        table.columns.iter().map(|column| field(&full_name, column)).collect::<SinkResult<_>>()?;
    let keys = Keys::of(table, settings);
    keys.check(&full_name, &fields)?;

    let (mut columns, mut next_id) = (Vec::new(), 0);
    for (field, column) in fields.iter_mut().zip(&table.columns) {
        field.nullable &= !keys.primary.contains(&field.name.as_str());
        let id = next_id;
        next_id += 1;
        let node = json!({"name": field.name, "data_type": type_json::write(field, &mut next_id), "id": id});
        columns.push(with_comment(node, &column.comment));
    }
    let mut schema = json!({"version": 1, "columns": columns, "highest_field_id": next_id.saturating_sub(1)});
    if !keys.primary.is_empty() {
        schema["primary_key"] = json!(keys.primary);
    }
    let properties: Map<_, _> =
        settings.table_properties.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
    let mut root = json!({
        "version": 1,
        "schema": schema,
        "partition_key": keys.partition,
        "bucket_key": keys.bucket,
        "properties": properties,
        "custom_properties": {},
    });
    if let Some(count) = settings.bucket_counts.get(&full_name) {
        root["bucket_count"] = json!(count);
    }
    Ok(with_comment(root, &table.comment).to_string().into_bytes())
}

fn with_comment(mut node: Value, comment: &str) -> Value {
    if !comment.is_empty() {
        node["comment"] = comment.into();
    }
    node
}

struct Keys<'a> {
    primary: Vec<&'a str>,
    partition: Vec<&'a str>,
    bucket: Vec<&'a str>,
}

impl<'a> Keys<'a> {
    fn of(table: &'a Table, settings: &'a Settings) -> Self {
        let names = |indexes: &[u32]| -> Vec<_> {
            indexes.iter().map(|&index| table.columns[index as usize].name.as_str()).collect()
        };
        let (mut primary, partition) = (names(&table.primary_key), names(&table.partition_keys));
        let bucket = match settings.bucket_keys.get(&table.full_name()) {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => primary.iter().copied().filter(|name| !partition.contains(name)).collect(),
        };
        if !primary.is_empty() {
            primary.extend(partition.iter().filter(|name| !table.is_primary_key(name)));
        }
        Self { primary, partition, bucket }
    }

    fn check(&self, table: &str, fields: &[Field]) -> SinkResult<()> {
        let refuse = |message: String, fix: &str| Err(SinkError::fatal(message).with_fix(fix));
        for name in &self.bucket {
            let fault = if !fields.iter().any(|field| field.name == *name) {
                "no such column exists"
            } else if self.partition.contains(name) {
                "it's a partition key"
            } else if !self.primary.is_empty() && !self.primary.contains(name) {
                "it isn't in the primary key"
            } else {
                continue;
            };
            let fix =
                "name columns that aren't partition keys, and that are in the primary key if there's one";
            return refuse(format!("`bucket.key` names `{name}` for {table}, but {fault}"), fix);
        }
        if !self.primary.is_empty() && self.bucket.is_empty() {
            let message =
                format!("the primary key of {table} has only partition keys, which Fluss doesn't allow");
            return refuse(message, "change the rule's `partition-keys` or `primary-keys`");
        }
        for field in fields {
            let is_in = |key: &[&str]| key.contains(&field.name.as_str());
            let role = match field.kind {
                Kind::Decimal(..) | Kind::Array | Kind::Map | Kind::Row if is_in(&self.partition) => {
                    "partition"
                }
                kind if kind.is_nested() && is_in(&self.primary) => "primary",
                kind if kind.is_nested() && is_in(&self.bucket) => "bucket",
                _ => continue,
            };
            let (name, type_name) = (&field.name, field.type_name());
            let message =
                format!("`{name}` of {table} is {type_name}, which can't be in a {role} key in Fluss");
            return refuse(message, "cast it to STRING in the rule's `projection`, or choose another key");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use inlet_sdk::{DataType, TypeKind};

    use super::*;
    use crate::options::tests::settings;
    use crate::table::{Path, TableInfo};

    fn table(names: &[&str]) -> Table {
        let data_type = DataType { kind: TypeKind::Int, size: 0, scale: 0, name: "INT".into() };
        let column = |name: &&str| Column {
            name: name.to_string(),
            data_type: data_type.clone(),
            nullable: true,
            comment: String::new(),
        };
        Table {
            database: "d".into(),
            name: "t".into(),
            columns: names.iter().map(column).collect(),
            primary_key: vec![0],
            partition_keys: vec![1],
            comment: String::new(),
            options: Vec::new(),
        }
    }

    #[test]
    fn partition_keys_join_the_primary_key() {
        let json =
            write(&table(&["id", "day", "v"]), &settings(&[("bucket.num", "d.t:4")]).unwrap()).unwrap();
        let info = TableInfo::parse(&Path::new("d", "t"), 1, 1, &json).unwrap();
        assert_eq!(
            (&info.primary_key[..], &info.bucket_keys[..], info.bucket_count),
            (&[0, 1][..], &[0][..], 4)
        );
        assert_eq!(info.columns.iter().map(|field| field.nullable).collect::<Vec<_>>(), [false, false, true]);
    }

    #[test]
    fn what_fluss_would_refuse_is_named() {
        let fault = |names, options| write(&table(names), &settings(options).unwrap()).unwrap_err().message;
        assert!(fault(&["id", "day", "__offset"], &[]).contains("reserved"));
        assert!(fault(&["id", "day", "v"], &[("bucket.key", "d.t:v")]).contains("isn't in the primary key"));
    }
}
