//! Reads a type's name, in either form that `DataType` prints.

use std::str::FromStr;

use crate::{DataType, Error, RowField};

const MAX_DEPTH: usize = 32;

impl FromStr for DataType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_shallow = text.matches('<').count() <= MAX_DEPTH;
        is_shallow
            .then(|| parse(text))
            .flatten()
            .ok_or_else(|| Error::fatal(format!("`{text}` isn't a type")))
    }
}

fn parse(text: &str) -> Option<DataType> {
    let Some((name, inside)) = text.trim().split_once('<') else { return parse_scalar(text.trim()) };
    match (name, split_members(inside.strip_suffix('>')?).as_slice()) {
        ("ARRAY", [element]) => Some(DataType::array(parse(element)?)),
        ("MAP", [key, value]) => Some(DataType::map(parse(key)?, parse(value)?)),
        ("ROW", members) => {
            let field = |member: &&str| {
                let (name, data_type) = member.trim().split_once(' ')?;
                Some(RowField { name: name.to_owned(), data_type: parse(data_type)? })
            };
            members.iter().map(field).collect::<Option<_>>().map(DataType::row)
        }
        _ => None,
    }
}

fn split_members(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let ends_member = |c: char| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    text.split(ends_member).collect()
}

fn parse_scalar(text: &str) -> Option<DataType> {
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
        ("TIMESTAMP", &[precision @ ..=9], "") => DataType::Timestamp(precision as u8),
        ("TIMESTAMP", &[precision @ ..=9], " WITH LOCAL TIME ZONE")
        | ("TIMESTAMP_LTZ", &[precision @ ..=9], "") => DataType::TimestampLtz(precision as u8),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_printed_forms_are_read_back() {
        let text = "ROW<a DECIMAL(9, 2), b MAP<STRING, ARRAY<TIMESTAMP_LTZ(3)>>>";
        let parsed: DataType = text.parse().unwrap();
        assert_eq!(parsed.flink_name(), text);
        assert_eq!(parsed.to_string().parse::<DataType>().unwrap(), parsed);
        assert!("DECIMAL(2, 3)".parse::<DataType>().is_err() && "ARRAY<INT".parse::<DataType>().is_err());
    }
}
