//! Reads a time by a pattern. The legacy dialect rolls fields over and ignores any text that is left;
//! the modern one does neither.

use std::ops::Range;

use inlet_core::{Zone, now_millis};

use super::iso::{take_digits, take_offset};
use super::time_pattern::{Dialect, Field, Piece, TimePattern};
use super::time_printing::value_of;
use crate::calendar::{DAY, Date, HOUR, MILLI, MINUTE, SECOND, within_range};

/// How far back a year of two digits can be, in the legacy dialect.
const YEARS_BACK: i64 = 80;

pub(crate) struct Parsed {
    pub local: i64,
    pub has_time: bool,
    offset: Option<i64>,
}

impl Parsed {
    pub fn legacy_instant(&self, zone: &Zone) -> i64 {
        self.offset.map_or_else(|| legacy_instant(zone, self.local), |offset| self.local - offset)
    }
}

/// Java's `Calendar` takes the later instant when clocks show a time twice.
pub(crate) fn legacy_instant(zone: &Zone, local: i64) -> i64 {
    let earlier = zone.to_instant(local);
    let later = local - (zone.to_local(earlier + 3 * HOUR) - (earlier + 3 * HOUR));
    if later != earlier && zone.to_local(later) == local { later } else { earlier }
}

#[derive(Clone, Copy, Default)]
struct Fields {
    values: [Option<i64>; Field::Nanos as usize + 1],
    offset: Option<i64>,
}

impl TimePattern {
    pub fn parse(&self, text: &str) -> Option<Parsed> {
        let (mut fields, mut rest) = (Fields::default(), text);
        self.read_all(0..self.pieces.len(), &mut rest, &mut fields)?;
        match self.dialect {
            Dialect::Legacy => fields.resolve(),
            Dialect::Modern if rest.is_empty() => {
                fields.checked()?.resolve().filter(|parsed| fields.agrees_with(parsed))
            }
            Dialect::Modern => None,
        }
    }

    fn read_all(&self, mut indexes: Range<usize>, rest: &mut &str, fields: &mut Fields) -> Option<()> {
        while let Some(index) = indexes.next() {
            let Piece::Optional(length) = self.pieces[index] else {
                self.read(index, rest, fields)?;
                continue;
            };
            let before = (*rest, *fields);
            indexes.start += length;
            if self.read_all(index + 1..indexes.start, rest, fields).is_none() {
                (*rest, *fields) = before;
            }
        }
        Some(())
    }

    fn read(&self, index: usize, rest: &mut &str, fields: &mut Fields) -> Option<()> {
        let (piece, is_legacy) = (&self.pieces[index], self.dialect == Dialect::Legacy);
        if is_legacy && !matches!(piece, Piece::Text(_)) {
            *rest = rest.trim_start_matches([' ', '\t']);
        }
        match *piece {
            Piece::Text(ref text) => *rest = rest.strip_prefix(text.as_str())?,
            Piece::Number { field, width } => {
                fields.values[field as usize] = Some(self.read_number(index, field, width, rest)?);
            }
            Piece::Name { field, names, length } => {
                let lengths = if is_legacy { [usize::MAX, 3] } else { [length; 2] };
                let (value, length) = lengths.into_iter().find_map(|length| {
                    names.iter().zip(1..).find_map(|(name, value)| {
                        let name = &name[..length.min(name.len())];
                        let found = rest.get(..name.len())?;
                        (found == name || (is_legacy && found.eq_ignore_ascii_case(name)))
                            .then_some((value, name.len()))
                    })
                })?;
                (fields.values[field as usize], *rest) = (Some(value), &rest[length..]);
            }
            Piece::Offset { .. } => fields.offset = Some(take_offset(rest)?),
            Piece::ZoneName => {
                *rest = rest
                    .trim_start_matches(|next: char| next.is_ascii_alphanumeric() || "/_+-:".contains(next))
            }
            Piece::Optional(_) => {}
        }
        Some(())
    }

    fn read_number(&self, index: usize, field: Field, width: usize, rest: &mut &str) -> Option<i64> {
        let available = rest.bytes().take_while(u8::is_ascii_digit).count();
        // The digits that the numbers right after this one need.
        let following = self.pieces[index + 1..].iter().map_while(|piece| match piece {
            Piece::Number { width, .. } => Some(width),
            _ => None,
        });
        let reserved: usize = following.sum();
        let count = match (self.dialect, field, width) {
            (Dialect::Legacy, ..) if reserved > 0 => available.min(width),
            (Dialect::Legacy, ..) => available,
            (_, Field::Fraction, _) => width,
            (_, _, 1) | (_, Field::Year, 3) | (_, Field::DayOfYear, 2) | (_, Field::Nanos, _) => {
                available.saturating_sub(reserved).max(width)
            }
            _ => width,
        };
        let value = take_digits(rest, count)?;
        Some(match (field, self.dialect) {
            (Field::Year, Dialect::Modern) if width == 2 => 2000 + value,
            (Field::Year, Dialect::Legacy) if width <= 2 && count == 2 => {
                let earliest = Date::of_micros(now_millis() * MILLI).year - YEARS_BACK;
                earliest + (value - earliest).rem_euclid(100)
            }
            (Field::Fraction, _) => value * 10i64.pow(9 - width as u32),
            _ => value,
        })
    }
}

impl Fields {
    fn get(&self, field: Field) -> Option<i64> {
        self.values[field as usize]
    }

    /// Refuses what is missing or out of range, but moves a day past the month's end to its last.
    fn checked(mut self) -> Option<Self> {
        use Field::*;
        let ranges = [
            (Year, 1..=i64::MAX),
            (Month, 1..=12),
            (Day, 1..=31),
            (DayOfYear, 1..=366),
            (Hour, 0..=24),
            (HourFromOne, 0..=24),
            (HourOfHalfDay, 0..=11),
            (HourOfHalfDayFromOne, 0..=12),
            (Minute, 0..=59),
            (Second, 0..=59),
            (Nanos, 0..=999_999_999),
        ];
        let is_past_midnight = self.get(Hour) == Some(24)
            && [Minute, Second, Fraction].iter().any(|&field| self.get(field) > Some(0));
        if is_past_midnight
            || ranges
                .iter()
                .any(|(field, range)| self.get(*field).is_some_and(|value| !range.contains(&value)))
        {
            return None;
        }
        let year = self.get(Year)?;
        if self.get(DayOfYear).is_none() {
            let date = Date { year, month: self.get(Month)?, day: self.get(Day)? };
            self.values[Day as usize] = Some(date.day.min(date.days_in_month()));
        }
        Some(self)
    }

    /// Whether the fields that only repeat what the others say are right.
    fn agrees_with(&self, parsed: &Parsed) -> bool {
        let date = Date::of_micros(parsed.local - if self.get(Field::Hour) == Some(24) { DAY } else { 0 });
        let repeated = [Field::Year, Field::Quarter, Field::Month, Field::WeekdayFromSunday];
        repeated
            .into_iter()
            .all(|field| self.get(field).is_none_or(|value| value == value_of(field, date, 0)))
    }

    fn resolve(&self) -> Option<Parsed> {
        use Field::*;
        let year = self.get(Year).map_or(1970, |year| if self.get(Era) == Some(1) { 1 - year } else { year });
        let first = Date { year, month: self.get(Month).unwrap_or(1), day: 1 };
        let date = match (self.get(DayOfYear), self.get(Day), self.get(WeekdayFromSunday)) {
            (Some(day), ..) => Date { year, month: 1, day },
            (_, Some(day), _) => Date { day, ..first },
            (.., Some(weekday)) => Date { day: 1 + (weekday - 1 - first.weekday()).rem_euclid(7), ..first },
            _ => first,
        };
        let from_zero = |field, top| self.get(field).map(|hour| if hour == top { 0 } else { hour });
        let (of_day, of_half) = (
            self.get(Hour).or(from_zero(HourFromOne, 24)),
            self.get(HourOfHalfDay).or(from_zero(HourOfHalfDayFromOne, 12)),
        );
        let hour = of_day.unwrap_or(of_half.unwrap_or(0) + if self.get(HalfDay) == Some(2) { 12 } else { 0 });
        let or_zero = |field| self.get(field).unwrap_or(0);
        let time =
            hour * HOUR + or_zero(Minute) * MINUTE + or_zero(Second) * SECOND + or_zero(Millis) * MILLI;
        let time = time + (or_zero(Fraction) + or_zero(Nanos)) / 1000;
        let local = within_range(date.days().checked_mul(DAY)?.checked_add(time)).ok()?;
        let has_time = of_day.is_some() || of_half.and(self.get(HalfDay)).is_some();
        Some(Parsed { local, has_time, offset: self.offset })
    }
}
