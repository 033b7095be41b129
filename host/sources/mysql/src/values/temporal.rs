//! Dates and times as MySQL has them, which needn't exist.

use std::io::Write;

use chrono::{DateTime, Datelike, NaiveDate, Timelike};

use crate::cursor::{Cursor, Parsed};

const MICROS_PER_SECOND: i64 = 1_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Moment {
    pub negative: bool,
    pub year: u32,
    pub month: u32,
    pub day: u32,
    /// Up to 838 in a TIME.
    pub hour: u32,
    pub minute: u32,
    pub second: u32,
    pub micros: u32,
}

impl Moment {
    /// `None` for a date that doesn't exist.
    #[inline]
    pub fn days_since_1970(&self) -> Option<i64> {
        NaiveDate::from_ymd_opt(self.year as i32, self.month, self.day)
            .map(|date| date.to_epoch_days().into())
    }

    #[inline]
    pub fn micros_since_midnight(&self) -> i64 {
        ((i64::from(self.hour) * 60 + i64::from(self.minute)) * 60 + i64::from(self.second))
            * MICROS_PER_SECOND
            + i64::from(self.micros)
    }

    pub fn is_zero_date(&self) -> bool {
        (self.year, self.month, self.day) == (0, 0, 0) && self.micros_since_midnight() == 0
    }

    /// As a SELECT shows it: with a date or not, and with a time of so many fraction digits or none.
    pub fn write(&self, out: &mut Vec<u8>, date: bool, time: Option<u8>) {
        // Writing to a vector can't fail.
        if date {
            let _ = write!(
                out,
                "{:04}-{:02}-{:02}{}",
                self.year,
                self.month,
                self.day,
                if time.is_some() { " " } else { "" }
            );
        }
        if let Some(digits) = time {
            let _ = write!(
                out,
                "{}{:02}:{:02}:{:02}",
                if self.negative { "-" } else { "" },
                self.hour,
                self.minute,
                self.second
            );
            if digits > 0 {
                let _ = write!(out, ".{:06}", self.micros);
                out.truncate(out.len() - 6 + usize::from(digits));
            }
        }
    }

    /// From the server's packed form: the fields above 24 bits of microseconds.
    #[inline]
    pub fn from_packed_datetime(packed: i64) -> Self {
        let fields = (packed >> 24) as u64;
        let year_month = (fields >> 22) as u32;
        Self {
            year: year_month / 13,
            month: year_month % 13,
            day: (fields >> 17) as u32 & 31,
            hour: (fields >> 12) as u32 & 31,
            ..Self::from_packed_time(packed)
        }
    }

    #[inline]
    pub fn from_packed_time(packed: i64) -> Self {
        let (fields, micros) =
            ((packed.unsigned_abs() >> 24) as u32, packed.unsigned_abs() as u32 & 0xff_ffff);
        Self {
            negative: packed < 0,
            hour: fields >> 12 & 1023,
            minute: fields >> 6 & 63,
            second: fields & 63,
            micros,
            ..Self::default()
        }
    }

    #[inline]
    pub fn from_binlog_date(row: &mut Cursor<'_>) -> Parsed<Self> {
        let fields = row.le(3)? as u32;
        Ok(Self { year: fields >> 9, month: fields >> 5 & 15, day: fields & 31, ..Self::default() })
    }

    #[inline]
    pub fn from_binlog_datetime(row: &mut Cursor<'_>, digits: u8) -> Parsed<Self> {
        let fields = (row.be(5)? & 0x7f_ffff_ffff) as i64;
        Ok(Self::from_packed_datetime(fields << 24 | binlog_micros(row, digits)?))
    }

    /// The fields and the fraction form one number with an offset, so a negative time borrows across them.
    pub fn from_binlog_time(row: &mut Cursor<'_>, digits: u8) -> Parsed<Self> {
        let fraction_bits = 8 * u32::from(digits.div_ceil(2));
        let signed = row.be(3 + fraction_bits as usize / 8)? as i64 - (0x80_0000 << fraction_bits);
        let (fields, fraction) = (signed.abs() >> fraction_bits, signed.abs() & ((1 << fraction_bits) - 1));
        Ok(Self::from_packed_time(signed.signum() * ((fields << 24) + fraction * fraction_unit(digits))))
    }

    /// Since 1970, in UTC.
    pub fn from_micros(micros: i64) -> Self {
        let time = DateTime::from_timestamp_micros(micros).unwrap_or_default();
        Self {
            negative: false,
            year: time.year() as u32,
            month: time.month(),
            day: time.day(),
            hour: time.hour(),
            minute: time.minute(),
            second: time.second(),
            micros: time.timestamp_subsec_micros(),
        }
    }

    /// A TIME or a DATETIME of a table from before MySQL 5.6: its decimal digits are the fields.
    pub fn from_digits(number: i64, has_date: bool) -> Self {
        let above = |digits| (number.unsigned_abs() / 10u64.pow(digits)) as u32;
        let pair = |digits| (number.unsigned_abs() / 10u64.pow(digits) % 100) as u32;
        let time = Self {
            negative: number < 0,
            hour: above(4),
            minute: pair(2),
            second: pair(0),
            ..Self::default()
        };
        if has_date {
            Self { year: above(10) % 10_000, month: pair(8), day: pair(6), hour: pair(4), ..time }
        } else {
            time
        }
    }

    /// A DATE, DATETIME or TIMESTAMP of the binary protocol, which leaves out trailing zero fields.
    #[inline]
    pub fn from_result_datetime(row: &mut Cursor<'_>) -> Parsed<Self> {
        let [year_low, year_high, month, day, hour, minute, second, micros @ ..] =
            padded::<11>(row.prefixed(1)?);
        Ok(Self {
            negative: false,
            year: u16::from_le_bytes([year_low, year_high]).into(),
            month: month.into(),
            day: day.into(),
            hour: hour.into(),
            minute: minute.into(),
            second: second.into(),
            micros: u32::from_le_bytes(micros),
        })
    }

    pub fn from_result_time(row: &mut Cursor<'_>) -> Parsed<Self> {
        let [negative, days, _, _, _, hour, minute, second, micros @ ..] = padded::<12>(row.prefixed(1)?);
        Ok(Self {
            negative: negative != 0,
            hour: u32::from(days) * 24 + u32::from(hour),
            minute: minute.into(),
            second: second.into(),
            micros: u32::from_le_bytes(micros),
            ..Self::default()
        })
    }
}

/// Microseconds since 1970; 0 is the zero date.
#[inline]
pub fn binlog_timestamp(row: &mut Cursor<'_>, digits: u8) -> Parsed<i64> {
    Ok(row.be(4)? as i64 * MICROS_PER_SECOND + binlog_micros(row, digits)?)
}

#[inline]
fn binlog_micros(row: &mut Cursor<'_>, digits: u8) -> Parsed<i64> {
    if digits == 0 { Ok(0) } else { Ok(row.be(digits.div_ceil(2).into())? as i64 * fraction_unit(digits)) }
}

/// A byte holds two digits.
#[inline]
fn fraction_unit(digits: u8) -> i64 {
    match digits {
        ..=2 => 10_000,
        3 | 4 => 100,
        _ => 1,
    }
}

#[inline]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}
