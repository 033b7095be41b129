//! How one table's row images are decoded. It's made from a table map that's checked against the tracked schema.

use std::sync::Arc;

use inlet_core::{DataType, Error, Result, Within};

use super::column_type as code;
use super::event::RowsEvent;
use super::table_map::{LoggedColumn, TableMap};
use crate::RESNAPSHOT_AND_RERUN;
use crate::cursor::{Cursor, Malformed, Parsed, bit};
use crate::schema::{CapturedColumn, CapturedTable, ColumnKind};
use crate::server::Quirks;
use crate::values::decimal::Groups;
use crate::values::json::{self, Spelling};
use crate::values::temporal::{Moment, binlog_timestamp};
use crate::values::{Charset, Charsets, ColumnBuilder, geometry, json_diff, mariadb};

const ALIBABA_ROW_ID: &str = "__#alibaba_rds_row_id#__";

pub struct RowFormat {
    pub table: Arc<CapturedTable>,
    cells: Vec<Cell>,
    /// Each is a BIGINT after the others: MariaDB's hash for a UNIQUE key, or Alibaba's row id.
    hidden_columns: usize,
    may_lack_generated_columns: bool,
    /// Neither the catalog nor the binlog gives every label of an ENUM or a SET, so only a SELECT shows its values.
    pub lacks_labels: bool,
}

enum Cell {
    Signed(usize),
    Unsigned(usize),
    Flag,
    Float,
    Double,
    Decimal(Groups),
    DecimalAsText(Groups),
    Bits(usize),
    Year,
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    OldTime,
    OldDateTime,
    OldTimestamp,
    Compressed {
        prefix: usize,
        charset: Charset,
    },
    Identifier,
    Geometry {
        prefix: usize,
    },
    Text {
        prefix: usize,
        charset: Charset,
    },
    /// The log leaves out a BINARY's trailing zero bytes.
    Padded {
        prefix: usize,
        length: usize,
    },
    Enum {
        bytes: usize,
        labels: Vec<String>,
    },
    Set {
        bytes: usize,
        labels: Vec<String>,
    },
    Json {
        prefix: usize,
        spelling: Spelling,
    },
}

impl RowFormat {
    pub fn new(table: Arc<CapturedTable>, map: &TableMap, quirks: Quirks) -> Result<Self> {
        let tracked = table.definition.columns.len();
        let is_hash = |logged: &&LoggedColumn| {
            logged.code == code::LONGLONG
                && logged.name.as_ref().is_none_or(|name| name.starts_with("DB_ROW_HASH_"))
        };
        let may_hash = map.is_mariadb && table.definition.may_have_hashes;
        let hidden_columns =
            match map.columns.get(tracked..) {
                Some([last])
                    if last.code == code::LONGLONG
                        && last.name.as_ref().map_or(
                            quirks.has_row_ids && table.definition.lacks_declared_key(),
                            |name| name == ALIBABA_ROW_ID,
                        ) =>
                {
                    1
                }
                extra => extra.into_iter().flatten().filter(|_| may_hash).filter(is_hash).count(),
            };
        if map.columns.len() != tracked + hidden_columns {
            return Err(mismatch(format!("{} columns, and we know of {tracked}", map.columns.len()))
                .within(&table.table.name));
        }
        let cell = |(index, logged)| {
            let column = table.column(index);
            Cell::new(column, logged, &table.charsets, quirks)
                .within(|| format!("{}, column `{}`", table.table.name, column.definition.name))
        };
        let cells = map.columns[..tracked].iter().enumerate().map(cell).collect::<Result<_>>()?;
        let lacks_labels = table
            .definition
            .columns
            .iter()
            .zip(&map.columns)
            .any(|(tracked, logged)| tracked.has_unsure_labels && logged.name.is_none());
        let may_lack_generated_columns =
            map.is_mariadb && table.definition.columns.iter().any(|column| column.is_generated);
        Ok(Self { cells, hidden_columns, may_lack_generated_columns, lacks_labels, table })
    }

    pub fn columns(&self) -> usize {
        self.cells.len() + self.hidden_columns
    }

    pub fn check_whole_rows(&self, event: &RowsEvent<'_>) -> Result<()> {
        let columns = Some(self.columns()).filter(|&columns| columns == event.columns).ok_or(Malformed)?;
        let is_whole = |present| (0..self.cells.len()).all(|column| bit(present, column));
        if event.present.chunks(columns.div_ceil(8)).all(is_whole) {
            return Ok(());
        }
        Err(Error::fatal(format!("{}: a change was logged without all its columns", self.table.table.name))
            .with_fix(format!("set binlog_row_image = FULL in every session, and {RESNAPSHOT_AND_RERUN}")))
    }

    /// MariaDB 11.8 leaves them out of updates and deletes, whatever `binlog_row_image` says.
    pub fn lacks_only_generated_columns(&self, event: &RowsEvent<'_>) -> bool {
        if !self.may_lack_generated_columns || event.columns != self.columns() {
            return false;
        }
        let is_missing = |index: &usize| {
            event.present.chunks(event.columns.div_ceil(8)).any(|present| !bit(present, *index))
        };
        let mut missing = (0..self.cells.len()).filter(is_missing).peekable();
        missing.peek().is_some() && missing.all(|index| self.table.definition.columns[index].is_generated)
    }

    /// How many hidden columns each of a row's images has. MariaDB 11 leaves them out of updates and deletes.
    pub fn hidden_in(&self, event: &RowsEvent<'_>) -> [u8; 2] {
        let count =
            |present| (self.cells.len()..self.columns()).filter(|&column| bit(present, column)).count() as u8;
        let mut counts = event.present.chunks(self.columns().div_ceil(8)).map(count);
        [counts.next(), counts.next()].map(Option::unwrap_or_default)
    }

    #[inline]
    pub fn decode_image(
        &self,
        image: &mut Cursor<'_>,
        hidden: u8,
        columns: &mut [ColumnBuilder<'_>],
    ) -> Parsed<()> {
        let logged = self.cells.len() + usize::from(hidden);
        let nulls = image.take(logged.div_ceil(8))?;
        for (index, (cell, column)) in self.cells.iter().zip(columns).enumerate() {
            if bit(nulls, index) { column.push_null() } else { cell.decode(image, column)? }
        }
        (self.cells.len()..logged)
            .filter(|&index| !bit(nulls, index))
            .try_for_each(|_| image.take(8).map(drop))
    }

    /// Both images. In the second, a JSON column may hold only its changes.
    pub fn decode_partial_update(
        &self,
        image: &mut Cursor<'_>,
        columns: &mut [ColumnBuilder<'_>],
    ) -> Parsed<()> {
        const HAS_PARTIAL_JSON: u64 = 1;
        let (nulls, mut documents) = (image.take(self.cells.len().div_ceil(8))?, Vec::new());
        for (index, (cell, column)) in self.cells.iter().zip(&mut *columns).enumerate() {
            if let Cell::Json { prefix, .. } = cell {
                documents.push((!bit(nulls, index)).then(|| Cursor(image.0).prefixed(*prefix)).transpose()?);
            }
            if bit(nulls, index) { column.push_null() } else { cell.decode(image, column)? }
        }
        if image.packed()? & HAS_PARTIAL_JSON == 0 {
            return self.decode_image(image, 0, columns);
        }
        let (partial, nulls) =
            (image.take(documents.len().div_ceil(8))?, image.take(self.cells.len().div_ceil(8))?);
        let mut documents = documents.into_iter().enumerate();
        for (index, (cell, column)) in self.cells.iter().zip(columns).enumerate() {
            let document = matches!(cell, Cell::Json { .. }).then(|| documents.next()).flatten();
            match (cell, document) {
                _ if bit(nulls, index) => column.push_null(),
                (Cell::Json { prefix, .. }, Some((number, old))) if bit(partial, number) => {
                    let (old, changes) = (old.ok_or(Malformed)?, image.prefixed(*prefix)?);
                    column.push_with(|out| json_diff::write_patched(old, changes, out))?;
                }
                _ => cell.decode(image, column)?,
            }
        }
        Ok(())
    }
}

fn mismatch(logged: String) -> Error {
    Error::fatal(format!(
        "the binlog has {logged}: the table's schema was different at this position, and no \
         statement that we've read says how"
    ))
    .with_fix(format!("start after the change, or {RESNAPSHOT_AND_RERUN}"))
}

impl Cell {
    fn new(
        column: CapturedColumn<'_>,
        logged: &LoggedColumn,
        charsets: &Charsets,
        quirks: Quirks,
    ) -> Result<Self> {
        use ColumnKind::*;
        let definition = column.definition;
        if let Some(name) =
            logged.name.as_ref().filter(|name| name.to_lowercase() != definition.name.to_lowercase())
        {
            return Err(mismatch(format!("the column `{name}` in its place")));
        }
        let (prefix, logged) = (logged.prefix_bytes(), logged.completed_by(definition));
        let charset = || match &logged.charset {
            Some(name) => charsets.get(name),
            None => Err(Error::fatal("neither the binlog nor a statement in it gives its character set")
                .with_fix(
                    "record with binlog_row_metadata = FULL, or list the files from its CREATE DATABASE on",
                )),
        };
        definition.kind.is_text().then(charset).transpose()?;
        // Only full metadata has labels, and then they're the truth.
        let labels = |logged: Vec<String>, tracked: &Vec<String>| {
            if logged.is_empty() { tracked.clone() } else { logged }
        };
        Ok(match (logged.kind(charsets)?, &definition.kind) {
            (Integer { bytes: 1, unsigned: false }, TinyFlag) => Self::Flag,
            (Float { .. }, Float { .. }) => Self::Float,
            (Double, RoundedDouble(_)) => Self::Double,
            (Enum(logged), Enum(tracked)) => Self::Enum { bytes: prefix, labels: labels(logged, tracked) },
            (Set(logged), Set(tracked)) => Self::Set { bytes: prefix, labels: labels(logged, tracked) },
            // That's how MariaDB logs it.
            (VarBinary(_), Vector) => Self::Text { prefix, charset: Charset::Unchanged },
            (Binary(4), Inet4) | (Binary(16), Inet6 | Uuid) => Self::Identifier,
            (logged, tracked) if logged != *tracked => {
                return Err(mismatch(format!("the type {logged:?}, not {tracked:?}")));
            }
            (Integer { bytes, unsigned: true }, _) => Self::Unsigned(bytes.into()),
            (Integer { bytes, .. }, _) => Self::Signed(bytes.into()),
            (Double, _) => Self::Double,
            (Decimal { precision, scale }, _) if column.data_type == DataType::STRING => {
                Self::DecimalAsText(Groups::new(precision, scale)?)
            }
            (Decimal { precision, scale }, _) => Self::Decimal(Groups::new(precision, scale)?),
            (Bit(bits), _) => Self::Bits(bits.div_ceil(8).into()),
            (Year, _) => Self::Year,
            (Date, _) => Self::Date,
            _ if logged.code == code::OLD_TIME => Self::OldTime,
            _ if logged.code == code::OLD_DATETIME => Self::OldDateTime,
            _ if logged.code == code::OLD_TIMESTAMP => Self::OldTimestamp,
            _ if matches!(logged.code, code::COMPRESSED_BLOB | code::COMPRESSED_VARCHAR) => {
                Self::Compressed { prefix, charset: charset()? }
            }
            (Geometry, _) => Self::Geometry { prefix },
            (Time(digits), _) => Self::Time(digits),
            (DateTime(digits), _) => Self::DateTime(digits),
            (Timestamp(digits), _) => Self::Timestamp(digits),
            (Char(_) | VarChar(_) | Text | VarBinary(_) | Blob | Vector, _) => {
                Self::Text { prefix, charset: charset()? }
            }
            (Binary(length), _) => Self::Padded { prefix, length: length as usize },
            (Json, _) => Self::Json { prefix, spelling: quirks.json },
            (other, _) => return Err(mismatch(format!("the type {other:?}"))),
        })
    }

    #[inline]
    fn decode(&self, image: &mut Cursor<'_>, column: &mut ColumnBuilder<'_>) -> Parsed<()> {
        match self {
            Self::Signed(bytes) => column.push_integer(image.signed_le(*bytes)?),
            Self::Unsigned(bytes) => column.push_unsigned(image.le(*bytes)?),
            Self::Flag => column.push_flag(image.signed_le(1)?),
            Self::Float => column.push_double(f32::from_bits(image.le(4)? as u32).into()),
            Self::Double => column.push_double(f64::from_bits(image.le(8)?)),
            Self::Decimal(groups) => column.push_decimal(groups.read_unscaled(image)?),
            Self::DecimalAsText(groups) => column.push_with(|out| groups.read_text(image, out))?,
            Self::Bits(bytes) => column.push_bits(image.take(*bytes)?),
            Self::Year => column.push_integer(
                Some(image.le(1)? as i64).filter(|&year| year > 0).map_or(0, |year| year + 1900),
            ),
            Self::Date => column.push_date(Moment::from_binlog_date(image)?),
            Self::Time(digits) => column.push_time(Moment::from_binlog_time(image, *digits)?),
            Self::DateTime(digits) => column.push_date(Moment::from_binlog_datetime(image, *digits)?),
            Self::Timestamp(digits) => column.push_timestamp(binlog_timestamp(image, *digits)?),
            Self::OldTime => column.push_time(Moment::from_digits(image.signed_le(3)?, false)),
            Self::OldDateTime => column.push_date(Moment::from_digits(image.signed_le(8)?, true)),
            Self::OldTimestamp => column.push_timestamp(image.le(4)? as i64 * 1_000_000),
            Self::Compressed { prefix, charset } => {
                let mut text = Vec::new();
                mariadb::inflate(image.prefixed(*prefix)?, &mut text)?;
                column.push_text(&text, charset);
            }
            Self::Identifier => {
                let kind = &column.column.definition.kind;
                column.push_with(|out| mariadb::write_identifier(kind, image.prefixed(1)?, out))?
            }
            Self::Geometry { prefix } => {
                column.push_with(|out| geometry::write_text(image.prefixed(*prefix)?, out))?
            }
            Self::Text { prefix, charset } => column.push_text(image.prefixed(*prefix)?, charset),
            Self::Padded { prefix, length } => column.push_with(|out| {
                let bytes = image.prefixed(*prefix)?;
                out.extend(bytes.iter().chain(std::iter::repeat_n(&0, length.saturating_sub(bytes.len()))));
                Ok(())
            })?,
            // 0 is the empty string that stands for an invalid value.
            Self::Enum { bytes, labels } => match (image.le(*bytes)? as usize)
                .checked_sub(1)
                .map_or(Some(""), |index| labels.get(index).map(String::as_str))
            {
                Some(label) => column.push_text(label.as_bytes(), &Charset::Unchanged),
                None => column.fail(mismatch("an ENUM label that we don't know".to_owned())),
            },
            Self::Set { bytes, labels } => push_set(image.le(*bytes)?, labels, column)?,
            Self::Json { prefix, spelling } => {
                column.push_with(|out| json::write_text(image.prefixed(*prefix)?, *spelling, out))?
            }
        }
        Ok(())
    }
}

fn push_set(members: u64, labels: &[String], column: &mut ColumnBuilder<'_>) -> Parsed<()> {
    if members.unbounded_shr(labels.len() as u32) != 0 {
        column.fail(mismatch("a SET label that we don't know".to_owned()));
        return Ok(());
    }
    column.push_with(|out| {
        let start = out.len();
        for (_, label) in labels.iter().take(64).enumerate().filter(|(index, _)| members >> index & 1 == 1) {
            if out.len() > start {
                out.push(b',');
            }
            out.extend(label.as_bytes());
        }
        Ok(())
    })
}
