//! Keeps answers small enough for an assistant's context.

use serde_json::Value;

pub const MAX_ANSWER_BYTES: usize = 64 << 10;
const MAX_ERROR_BYTES: usize = 8 << 10;

/// An object as JSON. If it's too large, its longest lists and texts are cut, and it says `truncated`.
pub fn answer(mut value: Value) -> String {
    let (mut items, mut bytes) = (512, 4096);
    loop {
        let text = value.to_string();
        if text.len() <= MAX_ANSWER_BYTES {
            return text;
        }
        if items == 0 {
            return r#"{"truncated":true}"#.to_owned();
        }
        shorten(&mut value, items, bytes);
        value["truncated"] = true.into();
        (items, bytes) = (items / 2, 200.max(bytes / 2));
    }
}

pub fn error(mut text: String) -> String {
    cut(&mut text, MAX_ERROR_BYTES);
    text
}

/// Each list to so many items, and each text to about so many bytes.
pub fn shorten(value: &mut Value, items: usize, bytes: usize) {
    match value {
        Value::String(text) => cut(text, bytes),
        Value::Array(list) => {
            list.truncate(items);
            list.iter_mut().for_each(|item| shorten(item, items, bytes));
        }
        Value::Object(members) => members.values_mut().for_each(|member| shorten(member, items, bytes)),
        _ => {}
    }
}

fn cut(text: &mut String, bytes: usize) {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
    }
}
