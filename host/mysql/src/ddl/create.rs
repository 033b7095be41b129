//! The body of a CREATE TABLE: columns, their types, and the primary key.

use inlet_core::TableName;

use super::lexer::{Token, Tokens};
use crate::schema::{ColumnDefinition, ColumnKind, TableDefinition};

/// `None` when it isn't understood.
pub fn parse_body(name: TableName, body: Tokens<'_>) -> Option<TableDefinition> {
    let mut columns = Vec::new();
    let mut key_names = Vec::new();
    for mut item in body.split_at_commas() {
        let mut constraint = item;
        if constraint.accept_any(&[
            "CONSTRAINT",
            "PRIMARY",
            "KEY",
            "INDEX",
            "UNIQUE",
            "FOREIGN",
            "FULLTEXT",
            "SPATIAL",
            "CHECK",
        ]) {
            if item.skip_past("PRIMARY KEY") {
                while item.name().is_some() {}
                key_names =
                    item.group()?.split_at_commas().iter_mut().map(Tokens::name).collect::<Option<_>>()?;
            }
            continue;
        }
        let name = item.name()?;
        let (kind, attributes) = parse_type(item)?;
        if attributes.is_key {
            key_names = vec![name];
        }
        columns.push(ColumnDefinition {
            name: name.to_owned(),
            kind,
            nullable: !attributes.not_null,
            collation: None,
        });
    }
    let find =
        |name: &&str| columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase());
    let primary_key: Vec<_> = key_names.iter().map(find).collect::<Option<_>>()?;
    primary_key.iter().for_each(|&index| columns[index].nullable = false);
    Some(TableDefinition { name, columns, primary_key })
}

#[derive(Default)]
pub struct Attributes {
    unsigned: bool,
    not_null: bool,
    is_key: bool,
    binary_charset: bool,
}

fn parse_attributes(mut tokens: Tokens<'_>) -> Attributes {
    let mut attributes = Attributes::default();
    while !tokens.is_empty() {
        if tokens.accept_any(&["UNSIGNED", "ZEROFILL"]) {
            attributes.unsigned = true;
        } else if tokens.accept_any(&["NOT NULL", "AUTO_INCREMENT", "SERIAL DEFAULT VALUE"]) {
            attributes.not_null = true;
        } else if tokens.accept_any(&["PRIMARY KEY", "KEY"]) {
            attributes.is_key = true;
        } else if tokens.accept_any(&["CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE"]) {
            attributes.binary_charset |=
                tokens.name().is_some_and(|name| name.eq_ignore_ascii_case("binary"));
        } else if tokens.accept("BYTE") {
            attributes.binary_charset = true;
        } else if !tokens.accept("UNIQUE KEY") {
            tokens.skip();
        }
    }
    attributes
}

/// The type's main name, whichever of its synonyms is written.
fn type_name(tokens: &mut Tokens<'_>) -> Option<String> {
    tokens.accept("NATIONAL");
    let synonyms: [(&[&str], &str); 4] = [
        (
            &[
                "CHAR VARYING",
                "CHARACTER VARYING",
                "NCHAR VARYING",
                "NCHAR VARCHAR",
                "NVARCHAR",
                "VARCHARACTER",
            ],
            "varchar",
        ),
        (&["LONG VARBINARY"], "blob"),
        (&["LONG"], "text"),
        (&["NCHAR", "CHARACTER"], "char"),
    ];
    let synonym = synonyms.iter().find(|(spellings, _)| tokens.accept_any(spellings));
    let name = synonym.map(|(_, name)| *name).or_else(|| tokens.name())?.to_ascii_lowercase();
    tokens.accept("PRECISION");
    Some(name)
}

pub fn parse_type(mut tokens: Tokens<'_>) -> Option<(ColumnKind, Attributes)> {
    let name = type_name(&mut tokens)?;
    let arguments = tokens.group().map(Tokens::split_at_commas).unwrap_or_default();
    let mut attributes = parse_attributes(tokens);
    let number = |index: usize| arguments.get(index).copied()?.name()?.parse::<u32>().ok();
    let small = |index: usize, default: u8, max: u8| {
        number(index)
            .map_or(Some(default), |number| u8::try_from(number).ok().filter(|&number| number <= max))
    };
    let labels = || {
        let label = |argument: &Tokens<'_>| match argument.0 {
            [Token::Quoted(label)] => Some(label.trim_end_matches(' ').to_owned()),
            _ => None,
        };
        arguments.iter().map(label).collect::<Option<Vec<_>>>()
    };
    let (unsigned, binary) = (attributes.unsigned, attributes.binary_charset);
    let integer = |bytes| ColumnKind::Integer { bytes, unsigned };
    let kind = match name.as_str() {
        "bool" | "boolean" => ColumnKind::TinyFlag,
        "tinyint" | "int1" if number(0) == Some(1) && !unsigned => ColumnKind::TinyFlag,
        "tinyint" | "int1" => integer(1),
        "smallint" | "int2" => integer(2),
        "mediumint" | "middleint" | "int3" => integer(3),
        "int" | "integer" | "int4" => integer(4),
        "bigint" | "int8" => integer(8),
        "serial" => {
            attributes.not_null = true;
            ColumnKind::Integer { bytes: 8, unsigned: true }
        }
        "float" | "float4" if arguments.len() == 2 => ColumnKind::Float { scale: Some(small(1, 0, 30)?) },
        "float" | "float4" if number(0).is_none_or(|bits| bits <= 24) => ColumnKind::Float { scale: None },
        "float" | "float4" | "double" | "real" | "float8" => ColumnKind::Double,
        "decimal" | "dec" | "numeric" | "fixed" => {
            let precision = Some(small(0, 0, 65)?).filter(|&digits| digits > 0).unwrap_or(10);
            ColumnKind::Decimal { precision, scale: small(1, 0, precision)? }
        }
        "bit" => ColumnKind::Bit(small(0, 1, 64)?),
        "year" => ColumnKind::Year,
        "date" => ColumnKind::Date,
        "time" => ColumnKind::Time(small(0, 0, 6)?),
        "datetime" => ColumnKind::DateTime(small(0, 0, 6)?),
        "timestamp" => ColumnKind::Timestamp(small(0, 0, 6)?),
        "char" if !binary => ColumnKind::Char(number(0).unwrap_or(1)),
        "char" | "binary" => ColumnKind::Binary(number(0).unwrap_or(1)),
        "varchar" if !binary => ColumnKind::VarChar(number(0)?),
        "varchar" | "varbinary" => ColumnKind::VarBinary(number(0)?),
        "tinytext" | "text" | "mediumtext" | "longtext" if !binary => ColumnKind::Text,
        "tinytext" | "text" | "mediumtext" | "longtext" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
            ColumnKind::Blob
        }
        "enum" => ColumnKind::Enum(labels()?),
        "set" => ColumnKind::Set(labels()?),
        "json" => ColumnKind::Json,
        _ => ColumnKind::Unsupported(name.to_ascii_uppercase()),
    };
    Some((kind, attributes))
}
