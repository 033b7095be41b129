//! What CREATE TABLE and ALTER TABLE define: columns, their types, and the primary key.

use inlet_core::{Position, TableName};

use super::lexer::{Token, Tokens};
use crate::schema::{ColumnDefinition, ColumnKind, TableDefinition};

const CONSTRAINTS: &[&str] =
    &["CONSTRAINT", "PRIMARY", "KEY", "INDEX", "UNIQUE", "FOREIGN", "FULLTEXT", "SPATIAL", "CHECK"];

/// A column as a statement defines it.
#[derive(Debug, PartialEq)]
pub struct WrittenColumn {
    pub definition: ColumnDefinition,
    pub is_key: bool,
    /// Other than NULL; a generated column has one too.
    pub has_default: bool,
    /// `Last` when none is written.
    pub position: Position,
}

impl WrittenColumn {
    pub fn with_id(&self, id: u32) -> ColumnDefinition {
        ColumnDefinition { id, ..self.definition.clone() }
    }
}

/// `options` follow the body. `None` when it isn't understood.
pub fn parse_body(name: TableName, body: Tokens<'_>, options: Tokens<'_>) -> Option<TableDefinition> {
    let mut table = TableDefinition::new(name);
    table.comment = table_comment(options).filter(|text| !text.is_empty());
    let mut key = Vec::new();
    for item in body.split_at_commas() {
        if CONSTRAINTS.iter().any(|word| item.starts_with(word)) {
            key.extend(key_names(item)?);
            continue;
        }
        let column = parse_column(item)?;
        key.extend(column.is_key.then(|| column.definition.name.clone()));
        table.push_column(column.definition);
    }
    table.set_primary_key(key.iter().map(|name| table.find_column(name)).collect::<Option<_>>()?);
    Some(table)
}

/// The columns of a PRIMARY KEY constraint; none for another kind.
pub fn key_names(mut constraint: Tokens<'_>) -> Option<Vec<String>> {
    if !constraint.skip_past("PRIMARY KEY") {
        return Some(Vec::new());
    }
    while constraint.name().is_some() {}
    constraint.group()?.split_at_commas().iter_mut().map(|part| part.name().map(str::to_owned)).collect()
}

pub fn table_comment(mut options: Tokens<'_>) -> Option<String> {
    options.skip_past("COMMENT");
    options.accept_symbol('=');
    options.name().map(str::to_owned)
}

pub fn parse_column(mut tokens: Tokens<'_>) -> Option<WrittenColumn> {
    let name = tokens.name()?.to_owned();
    let (kind, Attributes { not_null, is_key, has_default, comment, position, .. }) = parse_type(tokens)?;
    let definition = ColumnDefinition { comment, ..ColumnDefinition::new(name, kind, !not_null) };
    Some(WrittenColumn { definition, is_key, has_default, position: position.unwrap_or(Position::Last) })
}

#[derive(Default)]
pub struct Attributes {
    unsigned: bool,
    not_null: bool,
    is_key: bool,
    binary_charset: bool,
    has_default: bool,
    comment: Option<String>,
    position: Option<Position>,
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
        } else if tokens.accept("COMMENT") {
            attributes.comment = tokens.name().filter(|text| !text.is_empty()).map(str::to_owned);
        } else if tokens.accept("FIRST") {
            attributes.position = Some(Position::First);
        } else if tokens.accept("AFTER") {
            attributes.position = tokens.name().map(|name| Position::After(name.to_owned()));
        } else if tokens.accept("REFERENCES") {
            tokens.table_name("");
        } else if tokens.accept_any(&["UNIQUE KEY", "DEFAULT NULL", "COLUMN_FORMAT DEFAULT"]) {
            continue;
        } else if tokens.accept_any(&["DEFAULT", "AS"]) {
            attributes.has_default = true;
        } else {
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
