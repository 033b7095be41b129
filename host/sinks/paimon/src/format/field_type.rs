//! A column's type as a schema file has it: text for a scalar, and an object for a nested one.

use inlet_core::{DataType, RowField};
use serde_json::{Value, json};

const NOT_NULL: &str = " NOT NULL";
/// An ARRAY's and a MAP's members have no ids of their own. Files derive them from these.
const DERIVED_ID_BASE: u32 = i32::MAX as u32 / 4;
const DERIVED_IDS_FOR_A_FIELD: u32 = 1024;

#[derive(Debug, Clone, PartialEq)]
pub struct FieldType {
    pub id: u32,
    pub data_type: DataType,
    pub nullable: bool,
    /// An ARRAY's element, a MAP's key and value, or a ROW's fields.
    pub members: Vec<FieldType>,
}

impl FieldType {
    pub fn scalar(id: u32, data_type: DataType) -> Self {
        Self { id, data_type, nullable: false, members: Vec::new() }
    }

    pub fn read(json: &Value, id: u32) -> Option<Self> {
        read(json, id, id, 0)
    }
}

/// `field` is the nearest enclosing one with an id of its own, `depth` levels up.
fn read(json: &Value, id: u32, field: u32, depth: u32) -> Option<FieldType> {
    let text = json.as_str().or(json["type"].as_str())?;
    let bare = text.strip_suffix(NOT_NULL);
    let offset = field.wrapping_mul(DERIVED_IDS_FOR_A_FIELD) + depth + 1;
    let member = |json: &Value| read(json, DERIVED_ID_BASE.wrapping_add(offset), field, depth + 1);
    let key = |json: &Value| read(json, DERIVED_ID_BASE.wrapping_sub(offset), field, depth + 1);
    let members = match bare.unwrap_or(text) {
        "ARRAY" => vec![member(&json["element"])?],
        "MAP" => vec![key(&json["key"])?, member(&json["value"])?],
        "MULTISET" => vec![key(&json["element"])?, member(&"INT".into())?],
        "ROW" => {
            let own = |field: &Value| FieldType::read(&field["type"], field["id"].as_u64()? as u32);
            json["fields"].as_array()?.iter().map(own).collect::<Option<_>>()?
        }
        _ => Vec::new(),
    };
    let data_type = match bare.unwrap_or(text) {
        "ARRAY" => DataType::array(members[0].data_type),
        "MAP" | "MULTISET" => DataType::map(members[0].data_type, members[1].data_type),
        "ROW" => {
            let named = |(json, member): (&Value, &FieldType)| {
                Some(RowField { name: json["name"].as_str()?.to_owned(), data_type: member.data_type })
            };
            DataType::row(json["fields"].as_array()?.iter().zip(&members).map(named).collect::<Option<_>>()?)
        }
        scalar => scalar.parse().ok().filter(|parsed: &DataType| !parsed.is_nested())?,
    };
    Some(FieldType { id, data_type, nullable: bare.is_none(), members })
}

/// `highest_id` grows by the ids that a ROW's members take.
pub fn to_json(data_type: DataType, nullable: bool, highest_id: &mut i64) -> Value {
    let json = match data_type {
        DataType::Array(&element) => json!({"type": "ARRAY", "element": to_json(element, true, highest_id)}),
        DataType::Map(&(key, value)) => {
            json!({"type": "MAP", "key": to_json(key, false, highest_id), "value": to_json(value, true, highest_id)})
        }
        DataType::Row(fields) => {
            let member = |field: &RowField| {
                *highest_id += 1;
                let id = *highest_id;
                json!({"id": id, "name": field.name, "type": to_json(field.data_type, true, highest_id)})
            };
            json!({"type": "ROW", "fields": fields.iter().map(member).collect::<Vec<_>>()})
        }
        scalar => scalar.to_string().into(),
    };
    with_nullability(json, nullable)
}

pub fn with_nullability(mut json: Value, nullable: bool) -> Value {
    if let Value::String(text) = if json.is_object() { &mut json["type"] } else { &mut json } {
        text.truncate(text.strip_suffix(NOT_NULL).unwrap_or(text).len());
        *text += if nullable { "" } else { NOT_NULL };
    }
    json
}
