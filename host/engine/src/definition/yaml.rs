//! YAML text into a tree of strings. The only module that knows the parser.

use std::collections::BTreeMap;
use std::fmt;

use inlet_core::{Error, OptionValue, Result};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_yaml::Value;

const MERGE_KEY: &str = "<<";

/// The first pass finds the shape. The second reads each scalar as typed, so that `1e3` isn't 1000.0.
pub fn parse(text: &str) -> Result<OptionValue> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let parsed = serde_yaml::from_str::<Value>(text)
        .and_then(|shape| AsTyped(&shape).deserialize(serde_yaml::Deserializer::from_str(text)));
    parsed.map_err(|cause| {
        Error::definition(format!("not valid YAML: {cause}")).with_fix(
            "indent with plain spaces, and write each key once. Write `\\*` for every column. \
             Put single quotes, not double ones, round a value that has `: ` in it or \
             starts with one of * & ! % @ `",
        )
    })
}

struct AsTyped<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for AsTyped<'_> {
    type Value = OptionValue;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<OptionValue, D::Error> {
        match self.0 {
            Value::Mapping(_) => deserializer.deserialize_map(self),
            Value::Sequence(_) => deserializer.deserialize_seq(self),
            // The tag isn't shown: it may be the start of a password.
            Value::Tagged(_) => Err(de::Error::custom("a value starts with `!`")),
            _ => String::deserialize(deserializer).map(OptionValue::Text),
        }
    }
}

impl<'de> Visitor<'de> for AsTyped<'_> {
    type Value = OptionValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a section")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<OptionValue, A::Error> {
        let mut list = Vec::new();
        for shape in self.0.as_sequence().into_iter().flatten() {
            list.extend(items.next_element_seed(AsTyped(shape))?);
        }
        Ok(OptionValue::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<OptionValue, A::Error> {
        let mut map = BTreeMap::new();
        for (_, shape) in self.0.as_mapping().into_iter().flatten() {
            if let Some(key) = entries.next_key::<String>()? {
                map.insert(key, entries.next_value_seed(AsTyped(shape))?);
            }
        }
        let merged = match map.remove(MERGE_KEY) {
            Some(OptionValue::List(sections)) => sections,
            single => single.into_iter().collect(),
        };
        for section in merged {
            let OptionValue::Map(defaults) = section else {
                return Err(de::Error::custom("`<<` must name a section"));
            };
            for (key, value) in defaults {
                map.entry(key).or_insert(value);
            }
        }
        Ok(OptionValue::Map(map))
    }
}

#[cfg(test)]
mod tests {
    use inlet_core::Options;

    use super::*;

    #[test]
    fn scalars_stay_as_typed() {
        for typed in ["0123", "1e3", "no", "0x1F", "1.50", "null", "True"] {
            let tree = parse(&format!("\u{feff}---\r\npassword: {typed}\r\n")).unwrap();
            assert_eq!(Options::new("", tree).unwrap().required("password").unwrap(), typed);
        }
    }

    #[test]
    fn a_syntax_error_names_its_line() {
        let message = parse("a: 1\nb:\n\tc: 2\n").err().unwrap().to_string();
        assert!(message.contains("line 3"), "{message}");
    }
}
