//! Time zones, by Java's names and with its rules for gaps and overlaps.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::{Error, Result};

const MICROS_PER_SECOND: i64 = 1_000_000;

#[derive(Debug, Clone)]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

impl Zone {
    pub fn utc() -> Self {
        Self { name: "UTC".to_owned(), rules: TimeZone::UTC }
    }

    /// `TZ`, or else the machine's zone, or else UTC.
    pub fn system() -> Self {
        let rules = TimeZone::try_system().unwrap_or(TimeZone::UTC);
        let name = match rules.iana_name() {
            Some(name) => name.to_owned(),
            None => format!("GMT{}", Timestamp::UNIX_EPOCH.to_zoned(rules.clone()).strftime("%:z")),
        };
        Self { name, rules }
    }

    /// Takes `Asia/Shanghai`, `UTC`, `+08:00`, `GMT+8` and the like.
    pub fn parse(text: &str) -> Result<Self> {
        let name = text.trim();
        let rules = fixed_offset(name).map(TimeZone::fixed).or_else(|| TimeZone::get(name).ok());
        rules.map(|rules| Self { name: name.to_owned(), rules }).ok_or_else(|| {
            Error::definition(format!("`{text}` isn't a time zone"))
                .with_fix("write a name such as Asia/Shanghai or UTC, or an offset such as GMT+08:00")
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the two tell the same time on every day from 1970 to 2100, whatever their names.
    pub fn agrees_with(&self, name: &str) -> bool {
        let days = (0..130 * 366).map(|day| day * 86_400 * MICROS_PER_SECOND);
        self.name == name
            || Self::parse(name)
                .is_ok_and(|other| days.into_iter().all(|at| self.to_local(at) == other.to_local(at)))
    }

    /// From microseconds since 1970 in UTC to those on the zone's clocks.
    pub fn to_local(&self, instant: i64) -> i64 {
        instant.saturating_add(micros_of(self.rules.to_offset(nearest_timestamp(instant))))
    }

    /// A time in a gap or an overlap takes the offset from before it.
    pub fn to_instant(&self, local: i64) -> i64 {
        let civil = Offset::UTC.to_datetime(nearest_timestamp(local));
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { before: offset, .. }) = self.rules.to_ambiguous_timestamp(civil).offset();
        local.saturating_sub(micros_of(offset))
    }
}

fn micros_of(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * MICROS_PER_SECOND
}

fn nearest_timestamp(micros: i64) -> Timestamp {
    Timestamp::from_second(micros.div_euclid(MICROS_PER_SECOND)).unwrap_or(if micros < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

fn fixed_offset(name: &str) -> Option<Offset> {
    let rest = ["UTC", "GMT", "UT", "Z"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let (sign, digits) = match rest.split_at_checked(1) {
        Some(("+", digits)) => (1, digits),
        Some(("-", digits)) => (-1, digits),
        _ => return (rest.is_empty() && !name.is_empty()).then_some(Offset::UTC),
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let (hours, minutes) = (i32::from(hours.parse::<u8>().ok()?), i32::from(minutes.parse::<u8>().ok()?));
    (hours <= 18 && minutes < 60).then(|| Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3600 * MICROS_PER_SECOND;

    #[test]
    fn names_and_offsets_are_javas() {
        for name in ["Asia/Shanghai", "GMT+08:00", "UTC+8", "+0800"] {
            assert_eq!(Zone::parse(name).unwrap().to_local(0), 8 * HOUR, "{name}");
        }
        assert!(Zone::parse("Etc/UTC").unwrap().agrees_with("UTC"));
        assert!(Zone::parse("Mars/Olympus").is_err() && Zone::parse("").is_err());
    }

    #[test]
    fn a_skipped_or_repeated_time_takes_the_earlier_offset() {
        let berlin = Zone::parse("Europe/Berlin").unwrap();
        let (spring, autumn) = (1_711_852_200 * MICROS_PER_SECOND, 1_729_996_200 * MICROS_PER_SECOND);
        assert_eq!(berlin.to_instant(spring), spring - HOUR);
        assert_eq!(berlin.to_instant(autumn), autumn - 2 * HOUR);
    }
}
