//! A table map: what the binlog itself says of a table's columns.

use inlet_core::{Error, Result, TableName};

use super::column_type as code;
use crate::cursor::{Cursor, Malformed, Parsed, bit};
use crate::schema::{ColumnDefinition, ColumnKind, TableDefinition};
use crate::values::Charset;

const BINARY_COLLATION: u16 = 63;

pub struct TableMap {
    pub columns: Vec<LoggedColumn>,
    primary_key: Vec<usize>,
}

/// Names and labels are there only with `binlog_row_metadata = FULL`.
#[derive(Default)]
pub struct LoggedColumn {
    code: u8,
    metadata: [u8; 2],
    /// The most bytes that a string may have.
    max_bytes: u32,
    nullable: bool,
    unsigned: bool,
    pub collation: u16,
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
    pub fn read(mut body: Cursor<'_>) -> Result<Self> {
        let codes = body.packed_bytes()?;
        let mut metadata = Cursor(body.packed_bytes()?);
        let nullable = body.take(codes.len().div_ceil(8))?;
        let columns = codes
            .iter()
            .enumerate()
            .map(|(index, &code)| LoggedColumn::read(code, &mut metadata, bit(nullable, index)));
        let mut map = Self { columns: columns.collect::<Result<_>>()?, primary_key: Vec::new() };
        while !body.is_empty() {
            map.read_optional_field(body.u8()?, Cursor(body.packed_bytes()?))?;
        }
        Ok(map)
    }

    fn read_optional_field(&mut self, field: u8, mut value: Cursor<'_>) -> Parsed<()> {
        use code::*;
        const NUMBERS: &[u8] = &[TINY, SHORT, INT24, LONG, LONGLONG, YEAR, FLOAT, DOUBLE, DECIMAL];
        const STRINGS: &[u8] = &[STRING, VARCHAR, BLOB];
        let count = self.columns.len();
        match field {
            // Signedness, most significant bit first.
            1 => {
                for (index, column) in self.of_types(NUMBERS).enumerate() {
                    column.unsigned = value.0.get(index / 8).ok_or(Malformed)? & (0x80 >> (index % 8)) != 0;
                }
            }
            // The commonest collation, then the exceptions.
            2 | 10 => {
                let mut columns: Vec<_> =
                    self.of_types(if field == 2 { STRINGS } else { &[ENUM, SET] }).collect();
                let usual = value.packed()? as u16;
                columns.iter_mut().for_each(|column| column.collation = usual);
                while !value.is_empty() {
                    let column = columns.get_mut(value.packed()? as usize).ok_or(Malformed)?;
                    column.collation = value.packed()? as u16;
                }
            }
            // Each column's collation.
            3 | 11 => {
                for column in self.of_types(if field == 3 { STRINGS } else { &[ENUM, SET] }) {
                    column.collation = value.packed()? as u16;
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
    pub fn definition(&self, name: &TableName) -> Option<TableDefinition> {
        let mut table = TableDefinition::new(name.clone());
        for column in &self.columns {
            table.push_column(ColumnDefinition::new(column.name.clone()?, column.kind(), column.nullable));
        }
        table.set_primary_key(self.primary_key.clone());
        Some(table)
    }
}

impl LoggedColumn {
    fn read(code: u8, metadata: &mut Cursor<'_>, nullable: bool) -> Result<Self> {
        use code::*;
        let metadata = match code {
            TINY | SHORT | INT24 | LONG | LONGLONG | YEAR | DATE => [0, 0],
            FLOAT | DOUBLE | TIMESTAMP | DATETIME | TIME | JSON | BLOB | GEOMETRY => [metadata.u8()?, 0],
            VARCHAR | BIT | DECIMAL | STRING => [metadata.u8()?, metadata.u8()?],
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
            code::STRING | code::VARCHAR => 1 + usize::from(self.max_bytes > 255),
            code::ENUM | code::SET => self.metadata[1].min(8).into(),
            _ => self.metadata[0].min(4).into(),
        }
    }

    pub fn kind(&self) -> ColumnKind {
        use code::*;
        let integer = |bytes| ColumnKind::Integer { bytes, unsigned: self.unsigned };
        let labels =
            || self.labels.iter().map(|label| Charset::decode_lossy(self.collation, label)).collect();
        let characters = || self.max_bytes / Charset::width(self.collation);
        let [first, second] = self.metadata;
        match (self.code, self.collation == BINARY_COLLATION) {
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
            (TIME, _) => ColumnKind::Time(first.min(6)),
            (DATETIME, _) => ColumnKind::DateTime(first.min(6)),
            (TIMESTAMP, _) => ColumnKind::Timestamp(first.min(6)),
            (STRING, true) => ColumnKind::Binary(self.max_bytes),
            (STRING, false) => ColumnKind::Char(characters()),
            (VARCHAR, true) => ColumnKind::VarBinary(self.max_bytes),
            (VARCHAR, false) => ColumnKind::VarChar(characters()),
            (BLOB, true) => ColumnKind::Blob,
            (BLOB, false) => ColumnKind::Text,
            (ENUM, _) => ColumnKind::Enum(labels()),
            (SET, _) => ColumnKind::Set(labels()),
            (JSON, _) => ColumnKind::Json,
            _ => ColumnKind::Unsupported("GEOMETRY".to_owned()),
        }
    }
}
