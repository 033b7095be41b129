//! The ISO 8601 forms that CAST reads. Each `take_` function moves `rest` past what it read.

use inlet_core::Zone;

use crate::calendar::{DAY, Date, HOUR, MINUTE, SECOND};

/// More than any field needs, and few enough that no sum of fields overflows.
const MAX_DIGITS: usize = 9;

/// A time with an offset is moved to `zone`, unless it also names a zone of its own.
pub(crate) fn parse_iso_timestamp(text: &str, zone: &Zone) -> Option<i64> {
    let rest = &mut &*text;
    let date = Date {
        year: take_digits(rest, 4)?,
        month: take_field(rest, '-', 12)?,
        day: take_field(rest, '-', 31)?,
    };
    if Date::of_days(date.days()) != date {
        return None;
    }
    let mut local = date.days() * DAY;
    if rest.is_empty() {
        return Some(local);
    }
    local += take_field(rest, 'T', 23)? * HOUR + take_field(rest, ':', 59)? * MINUTE;
    let has_seconds = rest.starts_with(':');
    if has_seconds {
        local += take_field(rest, ':', 59)? * SECOND;
        if let Some(fraction) = rest.strip_prefix('.') {
            let count = fraction.bytes().take_while(u8::is_ascii_digit).count();
            *rest = fraction;
            local += take_digits(rest, count)? * SECOND / 10i64.pow(count as u32);
        }
    }
    if rest.is_empty() {
        return Some(local);
    }
    let offset = take_offset(rest)?;
    match rest.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(name) => Zone::parse(name).ok().map(|_| local),
        None => rest.is_empty().then(|| if has_seconds { zone.to_local(local - offset) } else { local }),
    }
}

pub(super) fn take_digits(rest: &mut &str, count: usize) -> Option<i64> {
    let (digits, after) = rest.split_at_checked(count).filter(|_| (1..=MAX_DIGITS).contains(&count))?;
    let value =
        digits.chars().try_fold(0, |value, digit| Some(value * 10 + i64::from(digit.to_digit(10)?)))?;
    *rest = after;
    Some(value)
}

fn take_field(rest: &mut &str, separator: char, max: i64) -> Option<i64> {
    *rest = rest.strip_prefix(separator)?;
    take_digits(rest, 2).filter(|&value| value <= max)
}

/// `Z`, `+08`, `+0800` or `+08:00`, in microseconds.
pub(super) fn take_offset(rest: &mut &str) -> Option<i64> {
    let (sign, after) = rest.split_at_checked(1)?;
    *rest = after;
    let sign = match sign {
        "Z" => return Some(0),
        "+" => 1,
        "-" => -1,
        _ => return None,
    };
    let hours = take_digits(rest, 2).filter(|&hours| hours <= 18)?;
    let minutes =
        if rest.starts_with(':') { take_field(rest, ':', 59)? } else { take_digits(rest, 2).unwrap_or(0) };
    Some(sign * (hours * HOUR + minutes * MINUTE))
}
