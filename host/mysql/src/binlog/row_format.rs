//! How one table's row images are decoded. It's made from a table map that's checked against the tracked schema.

use std::sync::Arc;

use inlet_core::{DataType, Error, Result, Within};

use super::table_map::{LoggedColumn, TableMap};
use crate::START_OVER;
use crate::cursor::{Cursor, Parsed, bit};
use crate::schema::{CapturedColumn, CapturedTable, ColumnKind};
use crate::values::decimal::Groups;
use crate::values::temporal::{Moment, binlog_timestamp};
use crate::values::{Charset, ColumnBuilder, json};

pub struct RowFormat {
    pub table: Arc<CapturedTable>,
    cells: Vec<Cell>,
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
    },
}

impl RowFormat {
    pub fn new(table: Arc<CapturedTable>, map: &TableMap) -> Result<Self> {
        let tracked = table.definition.columns.len();
        if map.columns.len() != tracked {
            return Err(mismatch(format!("{} columns, and we know of {tracked}", map.columns.len()))
                .within(&table.table.name));
        }
        let cell = |(index, logged)| {
            let column = table.column(index);
            Cell::new(column, logged)
                .within(|| format!("{}, column `{}`", table.table.name, column.definition.name))
        };
        Ok(Self { cells: map.columns.iter().enumerate().map(cell).collect::<Result<_>>()?, table })
    }

    pub fn columns(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn decode_image(&self, image: &mut Cursor<'_>, columns: &mut [ColumnBuilder<'_>]) -> Parsed<()> {
        let nulls = image.take(self.cells.len().div_ceil(8))?;
        for (index, (cell, column)) in self.cells.iter().zip(columns).enumerate() {
            if bit(nulls, index) { column.push_null() } else { cell.decode(image, column)? }
        }
        Ok(())
    }
}

fn mismatch(logged: String) -> Error {
    Error::fatal(format!(
        "the binlog has {logged}: the table's schema was different at this position, and no \
         statement that we've read says how"
    ))
    .with_fix(format!("start after the change, or {START_OVER}"))
}

impl Cell {
    fn new(column: CapturedColumn<'_>, logged: &LoggedColumn) -> Result<Self> {
        use ColumnKind::*;
        let definition = column.definition;
        if let Some(name) =
            logged.name.as_ref().filter(|name| name.to_lowercase() != definition.name.to_lowercase())
        {
            return Err(mismatch(format!("the column `{name}` in its place")));
        }
        let prefix = logged.prefix_bytes();
        // Only full metadata has labels, and then they're the truth.
        let labels = |logged: Vec<String>, tracked: &Vec<String>| {
            if logged.is_empty() { tracked.clone() } else { logged }
        };
        Ok(match (logged.kind(), &definition.kind) {
            (Integer { bytes: 1, unsigned: false }, TinyFlag) => Self::Flag,
            (Float { .. }, Float { .. }) => Self::Float,
            (Enum(logged), Enum(tracked)) => Self::Enum { bytes: prefix, labels: labels(logged, tracked) },
            (Set(logged), Set(tracked)) => Self::Set { bytes: prefix, labels: labels(logged, tracked) },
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
            (Time(digits), _) => Self::Time(digits),
            (DateTime(digits), _) => Self::DateTime(digits),
            (Timestamp(digits), _) => Self::Timestamp(digits),
            (Char(_) | VarChar(_) | Text | VarBinary(_) | Blob, _) => {
                Self::Text { prefix, charset: Charset::of_collation_id(logged.collation)? }
            }
            (Binary(length), _) => Self::Padded { prefix, length: length as usize },
            (Json, _) => Self::Json { prefix },
            (other, _) => return Err(mismatch(format!("the type {other:?}"))),
        })
    }

    #[inline]
    fn decode(&self, image: &mut Cursor<'_>, column: &mut ColumnBuilder<'_>) -> Parsed<()> {
        match self {
            Self::Signed(bytes) => column.push_integer(image.signed_le(*bytes)?),
            Self::Unsigned(bytes) => column.push_unsigned(image.le(*bytes)?),
            Self::Flag => column.push_flag(image.signed_le(1)?),
            Self::Float => column.push_float(f32::from_bits(image.le(4)? as u32)),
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
            Self::Timestamp(digits) => match binlog_timestamp(image, *digits)? {
                0 => column.push_date(Moment::default()),
                micros => column.push_integer(micros),
            },
            Self::Text { prefix, charset } => column.push_text(image.prefixed(*prefix)?, *charset),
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
                Some(label) => column.push_text(label.as_bytes(), Charset::Unchanged),
                None => column.fail(mismatch("an ENUM label that we don't know".to_owned())),
            },
            Self::Set { bytes, labels } => push_set(image.le(*bytes)?, labels, column)?,
            Self::Json { prefix } => {
                column.push_with(|out| json::write_text(image.prefixed(*prefix)?, out))?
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
