//! Durations, times, sizes and switches, written as Flink and Paimon write them.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime};
use inlet_core::{Error, Result, Zone};

/// Java's own limit.
const LARGEST: u64 = i64::MAX as u64;
/// A longer time stands for "never", and counts as this, which no sum overflows with.
const A_CENTURY: Duration = Duration::from_secs(36_500 * 86_400);

/// A bare number is milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let millis = scaled(text, |unit| match unit {
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => Some(1),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1000),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60_000),
        "h" | "hour" | "hours" => Some(3_600_000),
        "d" | "day" | "days" => Some(86_400_000),
        _ => None,
    });
    let forms = "500ms, 10s, 2min or 1h, from 0s to 36500d";
    millis
        .map(|millis| Duration::from_millis(millis).min(A_CENTURY))
        .ok_or_else(|| invalid(text, "a duration", forms))
}

/// A parser of durations between two, given as they're written.
pub fn duration_in<'a>(min: &'a str, max: &'a str) -> impl Fn(&str) -> Result<Duration> + 'a {
    move |text| between(text, parse_duration, min, max)
}

/// A parser of sizes between two, given as they're written.
pub fn size_in<'a>(min: &'a str, max: &'a str) -> impl Fn(&str) -> Result<usize> + 'a {
    move |text| between(text, parse_size, min, max)
}

fn between<T: PartialOrd>(text: &str, parse: fn(&str) -> Result<T>, min: &str, max: &str) -> Result<T> {
    let (allowed, fix) = (parse(min)?..=parse(max)?, format!("write a value from {min} to {max}"));
    let value = parse(text).map_err(|error| error.with_fix(&fix))?;
    if allowed.contains(&value) {
        Ok(value)
    } else {
        Err(Error::definition(format!("`{text}` isn't allowed")).with_fix(fix))
    }
}

/// A bare number is bytes.
pub fn parse_size(text: &str) -> Result<usize> {
    let bytes = scaled(text, |unit| match unit {
        "" | "b" | "bytes" => Some(1),
        "k" | "kb" | "kib" | "kibibytes" => Some(1 << 10),
        "m" | "mb" | "mib" | "mebibytes" => Some(1 << 20),
        "g" | "gb" | "gib" | "gibibytes" => Some(1 << 30),
        "t" | "tb" | "tib" | "tebibytes" => Some(1 << 40),
        _ => None,
    });
    bytes
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or_else(|| invalid(text, "a size", "64kb, 512mb or 2gb, from 0b to 8388607tb"))
}

/// A day, with or without a time, as the zone's clocks show it; or with an offset of its own. Gives milliseconds
/// since 1970.
pub fn parse_moment(text: &str, zone: &Zone) -> Result<i64> {
    let text = text.trim();
    if let Ok(instant) = DateTime::parse_from_rfc3339(text) {
        return Ok(instant.timestamp_millis());
    }
    let endings = ["", ":00", ":00:00", " 00:00:00"].map(|ending| text.replacen('T', " ", 1) + ending);
    let read = |text: &String| {
        ["%Y-%m-%d %H:%M:%S%.f", "%Y%m%d %H:%M:%S%.f"]
            .iter()
            .find_map(|form| NaiveDateTime::parse_from_str(text, form).ok())
    };
    let local = endings
        .iter()
        .find_map(read)
        .ok_or_else(|| invalid(text, "a time", "2018-10-17, or 2018-10-17T13:00:00"))?;
    Ok(zone.to_instant(local.and_utc().timestamp_micros()).div_euclid(1000))
}

pub fn parse_bool(text: &str) -> Result<bool> {
    text.trim().to_ascii_lowercase().parse().map_err(|_| invalid(text, "a switch", "true or false"))
}

/// A parser of whole numbers from `min` to `max`.
pub fn number_in<T>(min: T, max: T) -> impl Fn(&str) -> Result<T>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    move |text| {
        let number = text.trim().parse().ok().filter(|number| *number >= min && *number <= max);
        number.ok_or_else(|| invalid(text, "allowed", &format!("a whole number from {min} to {max}")))
    }
}

/// The trimmed, non-empty parts of a list such as `a, b`.
pub fn split_list(text: &str, separator: &str) -> Vec<String> {
    text.split(separator).map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// Such as `1 table` or `25,000 tables`.
pub fn counted(number: u64, noun: &str) -> String {
    let mut digits = number.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|place| digits.insert(place, ','));
    format!("{digits} {noun}{}", if number == 1 { "" } else { "s" })
}

fn scaled(text: &str, factor: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    number.parse::<u64>().ok()?.checked_mul(factor(unit.trim())?).filter(|value| *value <= LARGEST)
}

fn invalid(text: &str, what: &str, forms: &str) -> Error {
    Error::definition(format!("`{text}` isn't {what}")).with_fix(format!("write {forms}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped_in_thousands() {
        let texts = [0, 1, 999, 1000, 1_234_567].map(|number| counted(number, "row"));
        assert_eq!(texts, ["0 rows", "1 row", "999 rows", "1,000 rows", "1,234,567 rows"]);
    }

    #[test]
    fn durations_and_sizes_take_flinks_forms() {
        for text in ["10s", "10 s", "10000", " 10 Seconds"] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_secs(10));
        }
        assert_eq!(parse_duration("10 m").unwrap(), Duration::from_secs(600));
        assert_eq!(parse_size("128 MB").unwrap(), 128 << 20);
        for text in ["", "s", "-1s", "1.5s", "99999999999999999999", "18446744073709551615d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
