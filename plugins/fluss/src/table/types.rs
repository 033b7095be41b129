//! Fluss's types, and their names in the plugin interface.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal(u8, u8),
    Char(u32),
    String,
    Binary(u32),
    Bytes,
    Date,
    Time(u8),
    Timestamp(u8),
    TimestampLtz(u8),
    Array,
    Map,
    Row,
}

impl Kind {
    pub fn is_nested(self) -> bool {
        matches!(self, Self::Array | Self::Map | Self::Row)
    }

    /// A value's bytes in the interface's buffers, for the kinds whose values are whole bytes of one size.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::TinyInt => Some(1),
            Self::SmallInt => Some(2),
            Self::Int | Self::Float | Self::Date | Self::Time(_) => Some(4),
            Self::BigInt | Self::Double | Self::Timestamp(_) | Self::TimestampLtz(_) => Some(8),
            Self::Decimal(..) => Some(16),
            _ => None,
        }
    }
}

/// A column, or a part of a nested one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
    pub nullable: bool,
    /// An array's element, a map's key and value, or a row's fields.
    pub children: Vec<Field>,
}

impl Field {
    /// Reads a `data-type.name`. Fluss has no bounded VARCHAR or VARBINARY.
    pub fn parse(name: &str, type_name: &str, nullable: bool) -> Option<Self> {
        let (kind, children) = match type_name.trim().split_once('<') {
            None => (parse_scalar(type_name.trim())?, Vec::new()),
            Some((outer, inside)) => parse_nested(outer, &members(inside.strip_suffix('>')?))?,
        };
        Some(Self { name: name.to_owned(), kind, nullable, children })
    }

    pub fn type_name(&self) -> String {
        let list = |name: fn(&Self) -> String| self.children.iter().map(name).collect::<Vec<_>>().join(", ");
        match self.kind {
            Kind::Boolean => "BOOLEAN".into(),
            Kind::TinyInt => "TINYINT".into(),
            Kind::SmallInt => "SMALLINT".into(),
            Kind::Int => "INT".into(),
            Kind::BigInt => "BIGINT".into(),
            Kind::Float => "FLOAT".into(),
            Kind::Double => "DOUBLE".into(),
            Kind::Decimal(precision, scale) => format!("DECIMAL({precision}, {scale})"),
            Kind::Char(length) => format!("CHAR({length})"),
            Kind::String => "STRING".into(),
            Kind::Binary(length) => format!("BINARY({length})"),
            Kind::Bytes => "BYTES".into(),
            Kind::Date => "DATE".into(),
            Kind::Time(precision) => format!("TIME({precision})"),
            Kind::Timestamp(precision) => format!("TIMESTAMP({precision})"),
            Kind::TimestampLtz(precision) => format!("TIMESTAMP_LTZ({precision})"),
            Kind::Array => format!("ARRAY<{}>", list(Self::type_name)),
            Kind::Map => format!("MAP<{}>", list(Self::type_name)),
            Kind::Row => format!("ROW<{}>", list(|field| format!("{} {}", field.name, field.type_name()))),
        }
    }

    /// Whether each value of `other` is one of this type too, in the same buffers. NULLs are checked apart.
    pub fn holds(&self, other: &Self) -> bool {
        use Kind::*;
        match (self.kind, other.kind) {
            (String, Char(_)) | (Bytes, Binary(_)) => true,
            (Char(ours), Char(theirs)) => ours >= theirs,
            (Decimal(ours, our_scale), Decimal(theirs, scale)) => ours >= theirs && our_scale == scale,
            (Time(ours), Time(theirs))
            | (Timestamp(ours), Timestamp(theirs))
            | (TimestampLtz(ours), TimestampLtz(theirs)) => ours >= theirs,
            (ours, theirs) => {
                let mut pairs = self.children.iter().zip(&other.children);
                ours == theirs
                    && self.children.len() == other.children.len()
                    && pairs.all(|(ours, theirs)| ours.name == theirs.name && ours.holds(theirs))
            }
        }
    }
}

fn parse_nested(outer: &str, members: &[&str]) -> Option<(Kind, Vec<Field>)> {
    Some(match (outer, members) {
        ("ARRAY", [element]) => (Kind::Array, vec![Field::parse("element", element, true)?]),
        ("MAP", [key, value]) => {
            (Kind::Map, vec![Field::parse("key", key, false)?, Field::parse("value", value, true)?])
        }
        ("ROW", _) => {
            let field = |member: &&str| {
                let (name, type_name) = member.trim().split_once(' ')?;
                Field::parse(name, type_name, true)
            };
            (Kind::Row, members.iter().map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

fn members(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter| {
        match letter {
            '<' | '(' => depth += 1,
            '>' | ')' => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0
    };
    list.split(is_separator).collect()
}

fn parse_scalar(text: &str) -> Option<Kind> {
    let mut words = text.split(['(', ',', ')']).map(str::trim);
    let name = words.next()?;
    let mut number = || words.next()?.parse::<u32>().ok();
    let mut small = || u8::try_from(number()?).ok();
    Some(match name {
        "BOOLEAN" => Kind::Boolean,
        "TINYINT" => Kind::TinyInt,
        "SMALLINT" => Kind::SmallInt,
        "INT" => Kind::Int,
        "BIGINT" => Kind::BigInt,
        "FLOAT" => Kind::Float,
        "DOUBLE" => Kind::Double,
        "DECIMAL" => Kind::Decimal(small()?, small()?),
        "CHAR" => Kind::Char(number()?),
        "VARCHAR" | "STRING" => Kind::String,
        "BINARY" => Kind::Binary(number()?),
        "VARBINARY" | "BYTES" => Kind::Bytes,
        "DATE" => Kind::Date,
        "TIME" => Kind::Time(small()?),
        "TIMESTAMP" => Kind::Timestamp(small()?),
        "TIMESTAMP_LTZ" => Kind::TimestampLtz(small()?),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(type_name: &str) -> Field {
        Field::parse("c", type_name, true).unwrap()
    }

    #[test]
    fn names_are_read_back() {
        let name = "ROW<a DECIMAL(9, 2), b MAP<CHAR(3), ARRAY<TIMESTAMP_LTZ(3)>>>";
        assert_eq!(field(name).type_name(), name);
        assert_eq!(field("ARRAY<VARCHAR(9)>").type_name(), "ARRAY<STRING>");
        assert_eq!(Field::parse("c", "VARIANT", true), None);
    }

    #[test]
    fn a_type_holds_only_what_it_keeps_whole() {
        assert!(field("ARRAY<STRING>").holds(&field("ARRAY<CHAR(3)>")));
        assert!(!field("TIMESTAMP(3)").holds(&field("TIMESTAMP(6)")));
        assert!(!field("DECIMAL(20, 3)").holds(&field("DECIMAL(10, 2)")));
        assert!(!field("ROW<a INT>").holds(&field("ROW<b INT>")));
    }
}
