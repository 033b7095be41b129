//! Types as Fluss writes them in JSON.

use serde_json::{Value, json};

use super::{Field, Kind};

/// Columns and the fields of rows draw their ids from one counter.
pub fn write(field: &Field, next_id: &mut u32) -> Value {
    let mut node = match field.kind {
        Kind::Int => json!({"type": "INTEGER"}),
        Kind::Decimal(precision, scale) => json!({"type": "DECIMAL", "precision": precision, "scale": scale}),
        Kind::Char(length) => json!({"type": "CHAR", "length": length}),
        Kind::Binary(length) => json!({"type": "BINARY", "length": length}),
        Kind::Time(digits) => json!({"type": "TIME_WITHOUT_TIME_ZONE", "precision": digits}),
        Kind::Timestamp(digits) => json!({"type": "TIMESTAMP_WITHOUT_TIME_ZONE", "precision": digits}),
        Kind::TimestampLtz(digits) => json!({"type": "TIMESTAMP_WITH_LOCAL_TIME_ZONE", "precision": digits}),
        Kind::Array => json!({"type": "ARRAY", "element_type": write(&field.children[0], next_id)}),
        Kind::Map => json!({
            "type": "MAP",
            "key_type": write(&field.children[0], next_id),
            "value_type": write(&field.children[1], next_id),
        }),
        Kind::Row => {
            let member = |child: &Field| {
                let id = *next_id;
                *next_id += 1;
                json!({"name": child.name, "field_type": write(child, next_id), "field_id": id})
            };
            json!({"type": "ROW", "fields": field.children.iter().map(member).collect::<Value>()})
        }
        _ => json!({"type": field.type_name()}),
    };
    if !field.nullable {
        node["nullable"] = false.into();
    }
    node
}

pub fn read(name: &str, node: &Value) -> Option<Field> {
    let small = |key: &str| u8::try_from(node[key].as_u64()?).ok();
    let length = || u32::try_from(node["length"].as_u64()?).ok();
    let kind = match node["type"].as_str()? {
        "INTEGER" => Kind::Int,
        "DECIMAL" => Kind::Decimal(small("precision")?, small("scale")?),
        "CHAR" => Kind::Char(length()?),
        "BINARY" => Kind::Binary(length()?),
        "TIME_WITHOUT_TIME_ZONE" => Kind::Time(small("precision")?),
        "TIMESTAMP_WITHOUT_TIME_ZONE" => Kind::Timestamp(small("precision")?),
        "TIMESTAMP_WITH_LOCAL_TIME_ZONE" => Kind::TimestampLtz(small("precision")?),
        "ARRAY" => Kind::Array,
        "MAP" => Kind::Map,
        "ROW" => Kind::Row,
        plain => Field::parse(name, plain, true)?.kind,
    };
    let children = match kind {
        Kind::Array => vec![read("element", &node["element_type"])?],
        Kind::Map => vec![read("key", &node["key_type"])?, read("value", &node["value_type"])?],
        Kind::Row => {
            let member = |member: &Value| read(member["name"].as_str()?, &member["field_type"]);
            node["fields"].as_array()?.iter().map(member).collect::<Option<_>>()?
        }
        _ => Vec::new(),
    };
    Some(Field { name: name.to_owned(), kind, nullable: node["nullable"] != false, children })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_go_both_ways_and_fields_get_their_own_ids() {
        let name = "ROW<a INT, b MAP<BINARY(2), ARRAY<ROW<c TIME(3), d BYTES>>>, e DECIMAL(30, 2)>";
        let field = Field::parse("c", name, false).unwrap();
        let mut next_id = 1;
        let node = write(&field, &mut next_id);
        assert_eq!((next_id, &node["fields"][2]["field_id"]), (6, &json!(5)));
        assert_eq!(read("c", &node), Some(field));
    }
}
