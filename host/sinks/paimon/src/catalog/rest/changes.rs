//! The difference between two schemas, as the changes that make the server arrive at the second.

use serde_json::{Value, json};

use crate::format::schema::{Field, Schema};

const NOT_NULL: &str = " NOT NULL";
/// The options of a field that the server renames with it.
const FOLLOWING: [&str; 6] = [
    "aggregate-function",
    "ignore-retract",
    "distinct",
    "list-agg-delimiter",
    "sequence-group",
    "nested-key",
];

/// In the order in which they're made. Those after a rename use the new name.
#[derive(Debug, PartialEq)]
pub enum Change<'a> {
    Drop(&'a Field),
    Rename { old: &'a Field, new: &'a Field },
    Retype { old: &'a Field, new: &'a Field },
    SetNullability { old: &'a Field, new: &'a Field },
    Describe(&'a Field),
    Add(&'a Field, Position<'a>),
    Move(&'a Field, Position<'a>),
    SetOption(&'a str, &'a str),
    RemoveOption(&'a str),
    Comment(Option<&'a str>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Position<'a> {
    First,
    After(&'a str),
}

/// Fields are matched by their ids. The server gives an added one the next id.
pub fn between<'a>(old: &'a Schema, new: &'a Schema) -> Vec<Change<'a>> {
    let same = |field: &Field, among: &'a Schema| among.fields.iter().find(|other| other.id == field.id);
    let mut changes: Vec<_> =
        old.fields.iter().filter(|field| same(field, new).is_none()).map(Change::Drop).collect();
    let mut order = Vec::new();
    for (old, new) in old.fields.iter().filter_map(|field| Some((field, same(field, new)?))) {
        order.push(new.id);
        changes.extend((old.name != new.name).then_some(Change::Rename { old, new }));
        changes.extend((bare_type(old) != bare_type(new)).then_some(Change::Retype { old, new }));
        changes.extend((is_nullable(old) != is_nullable(new)).then_some(Change::SetNullability { old, new }));
        changes.extend((old.description != new.description).then_some(Change::Describe(new)));
    }
    for (index, field) in new.fields.iter().enumerate() {
        let position =
            index.checked_sub(1).map_or(Position::First, |last| Position::After(&new.fields[last].name));
        match order.iter().position(|id| *id == field.id) {
            Some(at) if at == index => continue,
            Some(at) => {
                order.remove(at);
                changes.push(Change::Move(field, position));
            }
            None => changes.push(Change::Add(field, position)),
        }
        order.insert(index, field.id);
    }

    let has_rename = changes.iter().any(|change| matches!(change, Change::Rename { .. }));
    let is_ours = |key: &str| !(has_rename && follows_renames(key));
    let removed = old.options.keys().filter(|key| is_ours(key) && !new.options.contains_key(*key));
    changes.extend(removed.map(|key| Change::RemoveOption(key)));
    let set = new.options.iter().filter(|(key, value)| is_ours(key) && old.options.get(*key) != Some(value));
    changes.extend(set.map(|(key, value)| Change::SetOption(key, value)));
    changes.extend((old.comment != new.comment).then_some(Change::Comment(new.comment.as_deref())));
    changes
}

fn follows_renames(key: &str) -> bool {
    let setting = key.strip_prefix("fields.").and_then(|rest| rest.rsplit_once('.'));
    matches!(key, "bucket-key" | "sequence.field")
        || setting.is_some_and(|(_, name)| FOLLOWING.contains(&name))
}

/// Such as `DECIMAL(9, 2) NOT NULL` or `ARRAY`.
fn outer_type(field: &Field) -> &str {
    field.data_type.as_str().or(field.data_type["type"].as_str()).unwrap_or_default()
}

pub fn type_name(field: &Field) -> &str {
    outer_type(field).trim_end_matches(NOT_NULL)
}

pub fn is_nullable(field: &Field) -> bool {
    !outer_type(field).ends_with(NOT_NULL)
}

fn bare_type(field: &Field) -> Value {
    let mut bare = field.data_type.clone();
    *(if bare.is_object() { &mut bare["type"] } else { &mut bare }) = type_name(field).into();
    bare
}

impl Change<'_> {
    pub fn to_json(&self) -> Value {
        match *self {
            Self::Drop(field) => json!({"action": "dropColumn", "fieldNames": [field.name]}),
            Self::Rename { old, new } => {
                json!({"action": "renameColumn", "fieldNames": [old.name], "newName": new.name})
            }
            Self::Retype { new, .. } => json!({
                "action": "updateColumnType",
                "fieldNames": [new.name],
                "newDataType": bare_type(new),
                "keepNullability": true,
            }),
            Self::SetNullability { new, .. } => json!({
                "action": "updateColumnNullability",
                "fieldNames": [new.name],
                "newNullability": is_nullable(new),
            }),
            Self::Describe(field) => json!({
                "action": "updateColumnComment",
                "fieldNames": [field.name],
                "newComment": field.description,
            }),
            Self::Add(field, position) => json!({
                "action": "addColumn",
                "fieldNames": [field.name],
                "dataType": field.data_type,
                "comment": field.description,
                "move": position.to_json(field),
            }),
            Self::Move(field, position) => {
                json!({"action": "updateColumnPosition", "move": position.to_json(field)})
            }
            Self::SetOption(key, value) => json!({"action": "setOption", "key": key, "value": value}),
            Self::RemoveOption(key) => json!({"action": "removeOption", "key": key}),
            Self::Comment(comment) => json!({"action": "updateComment", "comment": comment}),
        }
    }
}

impl Position<'_> {
    fn to_json(self, field: &Field) -> Value {
        match self {
            Self::First => json!({"fieldName": field.name, "type": "FIRST"}),
            Self::After(other) => {
                json!({"fieldName": field.name, "referenceFieldName": other, "type": "AFTER"})
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Its key is the field with the id 0.
    pub fn definition(fields: &[(u32, &str, &str)], options: &[(&str, &str)]) -> Schema {
        let schema = serde_json::json!({
            "id": 0,
            "fields": Value::from_iter(fields.iter().map(|(id, name, kind)| serde_json::json!({"id": id, "name": name, "type": kind}))),
            "highestFieldId": fields.iter().map(|field| field.0).max(),
            "partitionKeys": [],
            "primaryKeys": Value::from_iter(fields.iter().filter(|field| field.0 == 0).map(|field| field.1)),
            "options": Value::from_iter(options.iter().copied()),
        });
        serde_json::from_value(schema).unwrap()
    }

    #[test]
    fn a_column_with_an_old_name_and_a_new_id_is_another_column() {
        let old = definition(&[(0, "id", "INT"), (1, "a", "INT"), (2, "b", "INT")], &[]);
        let new = definition(&[(2, "b", "INT"), (3, "a", "INT"), (0, "id", "INT")], &[]);
        let expected = [
            Change::Drop(&old.fields[1]),
            Change::Move(&new.fields[0], Position::First),
            Change::Add(&new.fields[1], Position::After("b")),
        ];
        assert_eq!(between(&old, &new), expected);
    }

    #[test]
    fn a_rename_sets_only_the_options_that_the_server_would_leave() {
        let old = [("sequence.field", "a"), ("fields.a.distinct", "true"), ("fields.a.stats-mode", "none")];
        let new = [("sequence.field", "b"), ("fields.b.distinct", "true"), ("fields.b.stats-mode", "none")];
        let (old, new) = (definition(&[(1, "a", "INT")], &old), definition(&[(1, "b", "INT")], &new));
        let expected =
            [Change::RemoveOption("fields.a.stats-mode"), Change::SetOption("fields.b.stats-mode", "none")];
        assert_eq!(between(&old, &new)[1..], expected);
    }
}
