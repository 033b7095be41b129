//! A table map: what the binlog itself says of a table's columns.

use inlet_core::{Error, Result, TableName};

use super::column_type as code;
use crate::cursor::{Cursor, Malformed, Parsed, bit};
use crate::schema::{ColumnDefinition, ColumnKind, TableDefinition};
use crate::values::Charsets;
use crate::values::charset::{BINARY, charset_of_id, width};

/// MySQL's own limit.
const MAX_COLUMNS: usize = 4096;

pub struct TableMap {
    pub columns: Vec<LoggedColumn>,
    primary_key: Vec<usize>,
    pub is_mariadb: bool,
}

/// Names and labels are there only with `binlog_row_metadata = FULL`. MySQL 5.7, and MariaDB by default,
/// log neither signs nor character sets.
#[derive(Default, Clone)]
pub struct LoggedColumn {
    pub code: u8,
    metadata: [u8; 2],
    /// The most bytes that a string may have.
    max_bytes: u32,
    nullable: bool,
    unsigned: Option<bool>,
    pub charset: Option<String>,
    pub name: Option<String>,
    labels: Vec<Vec<u8>>,
}

/// Takes the event's body after the table's id, and leaves the cursor at the columns.
pub fn read_name(body: &mut Cursor<'_>) -> Parsed<TableName> {
    body.take(2)?;
    let mut name = || body.packed_bytes().and_then(|name| body.u8().map(|_| String::from_utf8_lossy(name)));
    Ok(TableName::new(name()?, name()?))
}

impl TableMap {
    pub fn read(mut body: Cursor<'_>, is_mariadb: bool) -> Result<Self> {
        let codes = Some(body.packed_bytes()?)
            .filter(|codes| (1..=MAX_COLUMNS).contains(&codes.len()))
            .ok_or(Malformed)?;
        let mut metadata = Cursor(body.packed_bytes()?);
        let nullable = body.take(codes.len().div_ceil(8))?;
        let columns = codes
            .iter()
            .enumerate()
            .map(|(index, &code)| LoggedColumn::read(code, &mut metadata, bit(nullable, index)));
        let mut map = Self { columns: columns.collect::<Result<_>>()?, primary_key: Vec::new(), is_mariadb };
        while !body.is_empty() {
            map.read_optional_field(body.u8()?, Cursor(body.packed_bytes()?))?;
        }
        Ok(map)
    }

    fn read_optional_field(&mut self, field: u8, mut value: Cursor<'_>) -> Parsed<()> {
        use code::*;
        const NUMBERS: &[u8] = &[TINY, SHORT, INT24, LONG, LONGLONG, YEAR, FLOAT, DOUBLE, DECIMAL];
        let strings: &[u8] = match self.is_mariadb {
            true => &[STRING, VARCHAR, BLOB, COMPRESSED_VARCHAR, COMPRESSED_BLOB, GEOMETRY],
            false => &[STRING, VARCHAR, BLOB, VECTOR],
        };
        let charset = |value: &mut Cursor<'_>| Ok(charset_of_id(value.packed()? as u16));
        let count = self.columns.len();
        match field {
            // Signedness, most significant bit first.
            1 => {
                for (index, column) in self.of_types(NUMBERS).enumerate() {
                    column.unsigned =
                        Some(value.0.get(index / 8).ok_or(Malformed)? & (0x80 >> (index % 8)) != 0);
                }
            }
            // The commonest collation, then the exceptions.
            2 | 10 => {
                let mut columns: Vec<_> =
                    self.of_types(if field == 2 { strings } else { &[ENUM, SET] }).collect();
                let usual = charset(&mut value)?;
                columns.iter_mut().for_each(|column| column.charset = usual.clone());
                while !value.is_empty() {
                    let column = columns.get_mut(value.packed()? as usize).ok_or(Malformed)?;
                    column.charset = charset(&mut value)?;
                }
            }
            // Each column's collation.
            3 | 11 => {
                for column in self.of_types(if field == 3 { strings } else { &[ENUM, SET] }) {
                    column.charset = charset(&mut value)?;
                }
            }
            4 => {
                for column in &mut self.columns {
                    column.name = Some(String::from_utf8_lossy(value.packed_bytes()?).into_owned());
                }
            }
            5 | 6 => {
                for column in self.of_types(if field == 5 { &[SET] } else { &[ENUM] }) {
                    column.labels = (0..value.packed()?)
                        .map(|_| value.packed_bytes().map(<[u8]>::to_vec))
                        .collect::<Parsed<_>>()?;
                }
            }
            // The primary key, without or with the length of each prefix.
            8 | 9 => {
                while !value.is_empty() {
                    self.primary_key.push(
                        Some(value.packed()? as usize).filter(|&index| index < count).ok_or(Malformed)?,
                    );
                    if field == 9 {
                        value.packed()?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn of_types(&mut self, codes: &[u8]) -> impl Iterator<Item = &mut LoggedColumn> {
        self.columns.iter_mut().filter(|column| codes.contains(&column.code))
    }

    /// `None` without full metadata.
    pub fn definition(&self, name: &TableName, charsets: &Charsets) -> Result<Option<TableDefinition>> {
        let mut table = TableDefinition::new(name.clone());
        for column in &self.columns {
            let Some(name) = column.name.clone() else { return Ok(None) };
            table.push_column(ColumnDefinition::new(name, column.kind(charsets)?, column.nullable));
        }
        table.set_primary_key(self.primary_key.clone());
        Ok(Some(table))
    }
}

impl LoggedColumn {
    fn read(code: u8, metadata: &mut Cursor<'_>, nullable: bool) -> Result<Self> {
        use code::*;
        let metadata = match code {
            TINY | SHORT | INT24 | LONG | LONGLONG | YEAR | DATE | OLD_TIME | OLD_DATETIME
            | OLD_TIMESTAMP => [0, 0],
            FLOAT | DOUBLE | TIMESTAMP | DATETIME | TIME | JSON | BLOB | COMPRESSED_BLOB | GEOMETRY
            | VECTOR => [metadata.u8()?, 0],
            VARCHAR | COMPRESSED_VARCHAR | BIT | DECIMAL | STRING => [metadata.u8()?, metadata.u8()?],
            _ => {
                return Err(Error::fatal(format!("a column of type {code} isn't supported"))
                    .with_fix("leave the table out with `tables.exclude`"));
            }
        };
        let (code, max_bytes) = match code {
            // The first byte is the real type, with two high bits of the length folded in.
            STRING => (metadata[0] | 0x30, u32::from(!metadata[0] & 0x30) << 4 | u32::from(metadata[1])),
            _ => (code, u16::from_le_bytes(metadata).into()),
        };
        Ok(Self { code, metadata, max_bytes, nullable, ..Self::default() })
    }

    /// The bytes of a string's length, or of an ENUM's or a SET's value.
    pub fn prefix_bytes(&self) -> usize {
        match self.code {
            code::STRING | code::VARCHAR | code::COMPRESSED_VARCHAR => 1 + usize::from(self.max_bytes > 255),
            code::ENUM | code::SET => self.metadata[1].clamp(1, 8).into(),
            _ => self.metadata[0].min(4).into(),
        }
    }

    /// Takes one value's bytes off a row's image.
    pub fn take_value<'a>(&self, image: &mut Cursor<'a>) -> Parsed<&'a [u8]> {
        use code::*;
        let [first, second] = self.metadata.map(usize::from);
        let decimal = |digits: usize| digits / 9 * 4 + (digits % 9).div_ceil(2);
        image.take(match self.code {
            TINY | YEAR => 1,
            SHORT => 2,
            INT24 | DATE | OLD_TIME => 3,
            LONG | FLOAT | OLD_TIMESTAMP => 4,
            LONGLONG | DOUBLE | OLD_DATETIME => 8,
            TIME => 3 + first.div_ceil(2),
            TIMESTAMP => 4 + first.div_ceil(2),
            DATETIME => 5 + first.div_ceil(2),
            BIT => second + usize::from(first > 0),
            DECIMAL => decimal(first.saturating_sub(second)) + decimal(second),
            ENUM | SET => self.prefix_bytes(),
            _ => return image.prefixed(self.prefix_bytes()),
        })
    }

    /// With what the log leaves out taken from the tracked column.
    pub fn completed_by(&self, tracked: &ColumnDefinition) -> Self {
        let is_unsigned = matches!(tracked.kind, ColumnKind::Integer { unsigned: true, .. });
        let charset =
            if tracked.kind.has_charset() { tracked.collation.clone() } else { Some(BINARY.to_owned()) };
        Self {
            unsigned: self.unsigned.or(Some(is_unsigned)),
            charset: self.charset.clone().or(charset),
            ..self.clone()
        }
    }

    pub fn kind(&self, charsets: &Charsets) -> Result<ColumnKind> {
        use code::*;
        let charset = self.charset.as_deref().unwrap_or_default();
        let integer = |bytes| ColumnKind::Integer { bytes, unsigned: self.unsigned == Some(true) };
        let labels =
            || self.labels.iter().map(|label| charsets.decode_lossy(charset, label)).collect::<Result<_>>();
        // A compressed value has a byte of header.
        let bytes = self.max_bytes.saturating_sub((self.code == COMPRESSED_VARCHAR).into());
        let characters = || bytes / width(charset);
        let [first, second] = self.metadata;
        Ok(match (self.code, charset == BINARY) {
            (TINY, _) => integer(1),
            (SHORT, _) => integer(2),
            (INT24, _) => integer(3),
            (LONG, _) => integer(4),
            (LONGLONG, _) => integer(8),
            (FLOAT, _) => ColumnKind::Float { scale: None },
            (DOUBLE, _) => ColumnKind::Double,
            (DECIMAL, _) => ColumnKind::Decimal { precision: first, scale: second },
            (BIT, _) => ColumnKind::Bit(second.saturating_mul(8).saturating_add(first)),
            (YEAR, _) => ColumnKind::Year,
            (DATE, _) => ColumnKind::Date,
            (TIME | OLD_TIME, _) => ColumnKind::Time(first.min(6)),
            (DATETIME | OLD_DATETIME, _) => ColumnKind::DateTime(first.min(6)),
            (TIMESTAMP | OLD_TIMESTAMP, _) => ColumnKind::Timestamp(first.min(6)),
            (STRING, true) => ColumnKind::Binary(bytes),
            (STRING, false) => ColumnKind::Char(characters()),
            (VARCHAR | COMPRESSED_VARCHAR, true) => ColumnKind::VarBinary(bytes),
            (VARCHAR | COMPRESSED_VARCHAR, false) => ColumnKind::VarChar(characters()),
            (BLOB | COMPRESSED_BLOB, true) => ColumnKind::Blob,
            (BLOB | COMPRESSED_BLOB, false) => ColumnKind::Text,
            (ENUM, _) => ColumnKind::Enum(labels()?),
            (SET, _) => ColumnKind::Set(labels()?),
            (JSON, _) => ColumnKind::Json,
            (GEOMETRY, _) => ColumnKind::Geometry,
            (VECTOR, _) => ColumnKind::Vector,
            _ => return Err(Malformed.into()),
        })
    }
}
