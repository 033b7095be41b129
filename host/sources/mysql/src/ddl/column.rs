//! A column as CREATE TABLE and ALTER TABLE define it.

use inlet_core::{Position, Result};

use super::lexer::{Token, Tokens};
use super::{Dialect, Session};
use crate::schema::{ColumnDefinition, ColumnKind, UniqueKey};
use crate::values::charset::{BINARY, charset_in};

#[derive(Debug, PartialEq)]
pub struct WrittenColumn {
    /// Its collation is the one that it names, if any.
    pub definition: ColumnDefinition,
    pub is_key: bool,
    pub is_unique: bool,
    /// Other than NULL.
    pub has_default: bool,

    /// `Last` when none is written.
    pub position: Position,
    is_unsigned: bool,
    /// Labels that are written as numbers, by their index. They're bytes in the column's character set.
    raw_labels: Vec<(usize, Vec<u8>)>,
}

/// Turns bytes in a character set into text.
pub type Decode<'a> = &'a dyn Fn(&str, &[u8]) -> Option<String>;

impl WrittenColumn {
    pub fn parse(mut tokens: Tokens<'_>, session: &Session) -> Option<Self> {
        parse_type(tokens.name()?.to_owned(), tokens, session)
    }

    /// As the server makes it, in a table with this default collation.
    pub fn define(&self, id: u32, default: Option<&String>, decode: Decode<'_>) -> Option<ColumnDefinition> {
        let mut column = ColumnDefinition { id, ..self.definition.clone() };
        column.set_collation(self.definition.collation.as_ref().or(default));
        if let ColumnKind::Enum(labels) | ColumnKind::Set(labels) = &mut column.kind {
            let charset = column.collation.as_deref().map_or(BINARY, charset_in);
            for (index, bytes) in &self.raw_labels {
                labels[*index] = decode(charset, bytes)?;
            }
            for label in labels.iter_mut().filter(|_| column.collation.as_deref() != Some(BINARY)) {
                label.truncate(label.trim_end_matches(' ').len());
            }
        }
        Some(column)
    }

    pub fn unique_key(&self) -> Option<UniqueKey> {
        self.is_unique.then(|| UniqueKey::new(None, vec![self.definition.name.clone()]))
    }

    fn read_attributes(&mut self, mut tokens: Tokens<'_>) {
        let column = &mut self.definition;
        while !tokens.is_empty() {
            if read_collation(&mut tokens, &mut column.collation) {
                continue;
            } else if tokens.accept_any(&["UNSIGNED", "ZEROFILL"]) {
                self.is_unsigned = true;
            } else if tokens.accept_any(&["UNIQUE KEY", "UNIQUE"]) {
                self.is_unique = true;
            } else if tokens.accept("SERIAL DEFAULT VALUE") {
                (column.nullable, column.is_auto_increment, self.is_unique) = (false, true, true);
            } else if tokens.accept("AUTO_INCREMENT") {
                (column.nullable, column.is_auto_increment) = (false, true);
            } else if tokens.accept("NOT NULL") {
                column.nullable = false;
            } else if tokens.accept_any(&["PRIMARY KEY", "KEY"]) {
                self.is_key = true;
            } else if let Some((_, charset)) = [("BYTE", BINARY), ("ASCII", "latin1"), ("UNICODE", "ucs2")]
                .iter()
                .find(|(word, _)| tokens.accept(word))
            {
                column.collation = Some((*charset).to_owned());
            } else if tokens.accept("COMMENT") {
                column.comment = tokens.name().filter(|text| !text.is_empty()).map(str::to_owned);
            } else if tokens.accept("INVISIBLE") {
                column.is_invisible = true;
            } else if tokens.accept("FIRST") {
                self.position = Position::First;
            } else if tokens.accept("AFTER") {
                self.position = tokens.name().map_or(Position::Last, |name| Position::After(name.to_owned()));
            } else if tokens.accept("REFERENCES") {
                tokens.table_name("");
            } else if tokens.accept_any(&["DEFAULT NULL", "COLUMN_FORMAT DEFAULT", "STORAGE DEFAULT"])
                || tokens.accept_any(&["SET DEFAULT", "SET NULL"])
            {
                continue;
            } else if tokens.accept("NULL") {
                column.nullable = true;
            } else if tokens.accept("DEFAULT") {
                self.has_default = true;
                tokens.skip();
            } else if tokens.accept("AS") {
                column.is_generated = true;
            } else {
                tokens.skip();
            }
        }
    }
}

/// Takes CHARACTER SET or COLLATE, with its value. A collation says more than its character set.
pub fn read_collation(tokens: &mut Tokens<'_>, collation: &mut Option<String>) -> bool {
    let is_collate = tokens.accept("COLLATE");
    if !is_collate && !tokens.accept_any(&["CHARACTER SET", "CHAR SET", "CHARSET"]) {
        return false;
    }
    tokens.accept_symbol('=');
    // MariaDB has these.
    let keeps_charset = |name: &String| name.starts_with("uca1400") || (is_collate && name == "default");
    let name = tokens.name().map(str::to_lowercase).filter(|name| !keeps_charset(name));
    if let Some(name) = name.filter(|name| collation.as_ref().is_none_or(|_| name.contains('_'))) {
        *collation = Some(name);
    }
    true
}

/// The type's main name, whichever of its synonyms is written.
fn type_name(tokens: &mut Tokens<'_>) -> Option<String> {
    let varchars =
        ["CHAR VARYING", "CHARACTER VARYING", "NCHAR VARYING", "NCHAR VARCHAR", "NVARCHAR", "VARCHARACTER"];
    let synonyms: [(&[&str], &str); 4] = [
        (&varchars, "varchar"),
        (&["LONG VARBINARY"], "blob"),
        (&["LONG"], "text"),
        (&["NCHAR", "CHARACTER"], "char"),
    ];
    let synonym = synonyms.iter().find(|(spellings, _)| tokens.accept_any(spellings));
    let name = synonym.map(|(_, name)| *name).or_else(|| tokens.name())?.to_ascii_lowercase();
    tokens.accept("PRECISION");
    Some(name)
}

/// A string, or bytes in hexadecimal or binary digits.
fn label(written: Tokens<'_>) -> Option<Result<String, Vec<u8>>> {
    let (radix, digits) = match written.0 {
        [Token::Quoted(text)] => return Some(Ok(text.clone())),
        [Token::Word(radix), Token::Quoted(digits)] => (radix.as_str(), digits.as_str()),
        [Token::Word(number)] => number.strip_prefix('0')?.split_at_checked(1)?,
        _ => return None,
    };
    let (radix, in_a_byte) = if radix.eq_ignore_ascii_case("x") { (16, 2) } else { (2, 8) };
    let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    digits.as_bytes().rchunks(in_a_byte).rev().map(byte).collect::<Option<_>>().map(Err)
}

pub fn parse_type(column: String, mut tokens: Tokens<'_>, session: &Session) -> Option<WrittenColumn> {
    // In MariaDB, a type may be that of one of its SQL modes.
    let named = [
        ("oracle_schema", Dialect::Oracle),
        ("maxdb_schema", Dialect::MaxDb),
        ("mariadb_schema", Dialect::Plain),
    ];
    let dialect =
        named.iter().find(|(word, _)| tokens.accept(word)).map_or(session.dialect, |(_, dialect)| *dialect);
    tokens.accept_symbol('.');
    let is_national =
        tokens.accept("NATIONAL") || tokens.starts_with("NCHAR") || tokens.starts_with("NVARCHAR");
    let name = match (type_name(&mut tokens)?.as_str(), dialect) {
        ("date", Dialect::Oracle) | ("timestamp", Dialect::MaxDb) => "datetime".to_owned(),
        (name, _) => name.to_owned(),
    };
    let arguments = tokens.group().map(Tokens::split_at_commas).unwrap_or_default();
    let implies_not_null =
        name == "serial" || (name == "timestamp" && session.has_old_timestamps && !tokens.contains("AS"));
    let mut written = WrittenColumn {
        definition: ColumnDefinition::new(column, ColumnKind::Text, !implies_not_null),
        is_key: false,
        is_unique: name == "serial",
        has_default: false,

        position: Position::Last,
        is_unsigned: false,
        raw_labels: Vec::new(),
    };
    written.definition.is_auto_increment = name == "serial";
    written.read_attributes(tokens);
    let number = |index: usize| arguments.get(index).copied()?.name()?.parse::<u32>().ok();
    let small = |index: usize, default: u8, max: u8| {
        number(index)
            .map_or(Some(default), |number| u8::try_from(number).ok().filter(|&number| number <= max))
    };
    let mut labels = || {
        let text = |(index, &argument)| {
            Some(
                label(argument)?.map_err(|bytes| written.raw_labels.push((index, bytes))).unwrap_or_default(),
            )
        };
        arguments.iter().enumerate().map(text).collect::<Option<Vec<_>>>()
    };
    let unsigned = written.is_unsigned;
    let integer = |bytes| ColumnKind::Integer { bytes, unsigned };
    written.definition.kind = match if name == "real" && session.takes_real_as_float {
        "float"
    } else {
        &name
    } {
        "bool" | "boolean" => ColumnKind::TinyFlag,
        "tinyint" | "int1" if number(0) == Some(1) && !unsigned => ColumnKind::TinyFlag,
        "tinyint" | "int1" => integer(1),
        "smallint" | "int2" => integer(2),
        "mediumint" | "middleint" | "int3" => integer(3),
        "int" | "integer" | "int4" => integer(4),
        "bigint" | "int8" => integer(8),
        "serial" => ColumnKind::Integer { bytes: 8, unsigned: true },
        "float" | "float4" if arguments.len() == 2 => ColumnKind::Float { scale: Some(small(1, 0, 30)?) },
        "float" | "float4" if number(0).is_none_or(|bits| bits <= 24) => ColumnKind::Float { scale: None },
        "double" | "real" | "float8" if arguments.len() == 2 => ColumnKind::RoundedDouble(small(1, 0, 30)?),
        "float" | "float4" | "double" | "real" | "float8" => ColumnKind::Double,
        "decimal" | "dec" | "numeric" | "fixed" => {
            let precision = Some(small(0, 0, 65)?).filter(|&digits| digits > 0).unwrap_or(10);
            ColumnKind::Decimal { precision, scale: small(1, 0, precision)? }
        }
        "bit" => ColumnKind::Bit(small(0, 1, 64)?.max(1)),
        "year" | "sql_tsi_year" => ColumnKind::Year,
        "date" => ColumnKind::Date,
        "time" => ColumnKind::Time(small(0, 0, 6)?),
        "datetime" => ColumnKind::DateTime(small(0, 0, 6)?),
        "timestamp" => ColumnKind::Timestamp(small(0, 0, 6)?),
        "char" => ColumnKind::Char(number(0).unwrap_or(1)),
        "binary" => ColumnKind::Binary(number(0).unwrap_or(1)),
        "varchar" => ColumnKind::VarChar(number(0)?),
        "varbinary" => ColumnKind::VarBinary(number(0)?),
        "tinytext" | "text" | "mediumtext" | "longtext" => ColumnKind::Text,
        "tinyblob" | "blob" | "mediumblob" | "longblob" => ColumnKind::Blob,
        "enum" => ColumnKind::Enum(labels()?),
        "set" => ColumnKind::Set(labels()?),
        "json" if session.is_mariadb => ColumnKind::Text,
        "json" => ColumnKind::Json,
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
        | "multipolygon" | "geometrycollection" | "geomcollection" => ColumnKind::Geometry,
        "vector" => ColumnKind::Vector,
        "inet4" => ColumnKind::Inet4,
        "inet6" => ColumnKind::Inet6,
        "uuid" => ColumnKind::Uuid,
        _ => ColumnKind::Unsupported(format!("the type {}", name.to_ascii_uppercase())),
    };
    let implied = if is_national { Some("utf8mb3") } else { (name == "json").then_some("utf8mb4_bin") };
    let named = written.definition.collation.take().filter(|name| name != "default");
    written.definition.collation = named.or(implied.map(str::to_owned));
    Some(written)
}
