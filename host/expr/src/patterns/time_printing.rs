//! Prints a time by a pattern.

use inlet_core::Zone;

use super::time_pattern::{Dialect, Field, Piece, TimePattern};
use crate::calendar::{DAY, Date, HOUR, MILLI, MINUTE, SECOND};

/// A time on a zone's clocks. Both numbers are in microseconds.
pub(crate) struct Moment<'a> {
    pub local: i64,
    offset: i64,
    zone_name: &'a str,
}

impl<'a> Moment<'a> {
    pub fn local(local: i64) -> Self {
        Self { local, offset: 0, zone_name: "" }
    }

    /// Of an instant, or else of a time on the zone's clocks, which moves on if they skipped it.
    pub fn of(micros: i64, is_instant: bool, zone: &'a Zone) -> Self {
        let instant = if is_instant { micros } else { zone.to_instant(micros) };
        let local = zone.to_local(instant);
        Self { local, offset: local - instant, zone_name: zone.name() }
    }
}

impl TimePattern {
    pub fn print(&self, out: &mut String, moment: &Moment) {
        let (date, of_day) = (Date::of_micros(moment.local), moment.local.rem_euclid(DAY));
        for piece in &self.pieces {
            match *piece {
                Piece::Text(ref text) => out.push_str(text),
                Piece::Number { field, width } => {
                    let value = value_of(field, date, of_day);
                    let value = match field {
                        Field::Year | Field::WeekYear if width == 2 => value % 100,
                        Field::Fraction => value / 10i64.pow(9 - width as u32),
                        _ => value,
                    };
                    if field == Field::Year && value > 9999 && width == 4 && self.dialect == Dialect::Modern {
                        out.push('+');
                    }
                    push_padded(out, value, width);
                }
                Piece::Name { field, names, length } => {
                    let name = names[value_of(field, date, of_day) as usize - 1];
                    out.push_str(&name[..length.min(name.len())]);
                }
                Piece::Offset { zero_is_z: true, .. } if moment.offset == 0 => out.push('Z'),
                Piece::Offset { has_colon, always_has_minutes, .. } => {
                    let minutes = moment.offset.abs() / MINUTE;
                    out.push(if moment.offset < 0 { '-' } else { '+' });
                    push_padded(out, minutes / 60, 2);
                    if always_has_minutes || (minutes % 60 != 0 && self.dialect == Dialect::Modern) {
                        out.extend(has_colon.then_some(':'));
                        push_padded(out, minutes % 60, 2);
                    }
                }
                Piece::ZoneName => out.push_str(moment.zone_name),
                Piece::Optional(_) => {}
            }
        }
    }
}

/// Never negative; and from 1, for a field that has names.
#[inline]
pub(super) fn value_of(field: Field, date: Date, of_day: i64) -> i64 {
    let of_era = |year: i64| if year > 0 { year } else { 1 - year };
    match field {
        Field::Era => 1 + i64::from(date.year > 0),
        Field::Year => of_era(date.year),
        Field::WeekYear => of_era(date.us_week().0),
        Field::Quarter => date.quarter(),
        Field::Month => date.month,
        Field::Week => date.us_week().1,
        Field::WeekOfMonth => (date.day + 12 - date.weekday()) / 7,
        Field::WeekdayInMonth => (date.day + 6) / 7,
        Field::DayOfYear => date.day_of_year(),
        Field::Day => date.day,
        Field::WeekdayFromMonday => (date.weekday() + 6) % 7 + 1,
        Field::WeekdayFromSunday => date.weekday() + 1,
        Field::HalfDay => 1 + of_day / (12 * HOUR),
        Field::Hour => of_day / HOUR,
        Field::HourFromOne => (of_day / HOUR + 23) % 24 + 1,
        Field::HourOfHalfDay => of_day / HOUR % 12,
        Field::HourOfHalfDayFromOne => (of_day / HOUR + 11) % 12 + 1,
        Field::Minute => of_day / MINUTE % 60,
        Field::Second => of_day / SECOND % 60,
        Field::Millis => of_day % SECOND / MILLI,
        Field::MillisOfDay => of_day / MILLI,
        Field::Fraction | Field::Nanos => of_day % SECOND * 1000,
    }
}

/// Several times faster than `write!`.
#[inline]
fn push_padded(out: &mut String, value: i64, width: usize) {
    let (mut digits, mut rest) = ([b'0'; 20], value.unsigned_abs());
    let mut first = digits.len();
    while rest > 0 {
        first -= 1;
        digits[first] += (rest % 10) as u8;
        rest /= 10;
    }
    out.extend(digits[first.min(digits.len() - width)..].iter().map(|&digit| char::from(digit & 0x7F)));
}
