//! Global transaction ids and their sets, in MySQL's form and in MariaDB's.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::str::FromStr;

use inlet_core::{Error, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::event::{self, Event};
use crate::cursor::{Malformed, Parsed};

const MAX_TAG_LENGTH: usize = 32;

/// A server's UUID, and a tag or "".
type Origin = (Uuid, String);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gtid {
    MySql { origin: Origin, number: u64 },
    MariaDb { domain: u32, server: u32, number: u64 },
}

impl Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MySql { origin: (server, tag), number } if tag.is_empty() => write!(f, "{server}:{number}"),
            Self::MySql { origin: (server, tag), number } => write!(f, "{server}:{tag}:{number}"),
            Self::MariaDb { domain, server, number } => write!(f, "{domain}-{server}-{number}"),
        }
    }
}

/// The event that starts a transaction.
#[derive(Default)]
pub struct Announcement {
    pub gtid: Option<Gtid>,
    /// In milliseconds since 1970.
    pub commit_time: i64,
    /// Unless a BEGIN follows, its first statement ends it.
    pub stands_alone: bool,
    pub prepares_xa: bool,
    /// It has touched what can't roll back, so it's logged even if it ends in ROLLBACK.
    pub may_roll_back: bool,
}

impl Announcement {
    pub fn read(event: &Event<'_>) -> Parsed<Self> {
        let (mut body, mut micros) = (event.body, None);
        let mut found = Self { stands_alone: true, ..Self::default() };
        match event.kind {
            event::MARIADB_GTID => {
                let (number, domain, flags) = (body.le(8)?, body.le(4)? as u32, body.u8()?);
                found.gtid = Some(Gtid::MariaDb { domain, server: event.server_id, number });
                (found.stands_alone, found.may_roll_back, found.prepares_xa) =
                    (flags & 1 != 0, flags & 4 == 0, flags & 64 != 0);
            }
            event::TAGGED_GTID => {
                let (mut server, mut tag, mut number) = ([0; 16], String::new(), 0);
                let (_version, _size, _last_needed_field) =
                    (body.varying()?, body.varying()?, body.varying()?);
                while micros.is_none() {
                    match body.varying()? {
                        1 => server
                            .iter_mut()
                            .try_for_each(|byte| body.varying().map(|read| *byte = read as u8))?,
                        // The lowest bit is the sign.
                        2 => number = body.varying()? >> 1,
                        3 => {
                            let length = body.varying()?;
                            tag = str::from_utf8(body.take(length as usize)?)
                                .ok()
                                .and_then(parse_tag)
                                .ok_or(Malformed)?;
                        }
                        6 => micros = Some(body.varying()?),
                        _ => _ = body.varying()?,
                    }
                }
                found.gtid = Some(Gtid::MySql { origin: (Uuid::from_bytes(server), tag), number });
            }
            _ => {
                let server = Uuid::from_slice(&body.take(17)?[1..]).map_err(|_| Malformed)?;
                let gtid = Gtid::MySql { origin: (server, String::new()), number: body.le(8)? };
                found.gtid = Some(gtid).filter(|_| event.kind == event::GTID);
                // After the logical clock, with a flag in the top bit. MySQL 5.7 has none.
                micros = body.take(17).and_then(|_| body.le(7)).ok().map(|flagged| flagged & ((1 << 55) - 1));
            }
        }
        found.commit_time = micros.map_or(i64::from(event.seconds) * 1000, |micros| (micros / 1000) as i64);
        Ok(found)
    }
}

/// Stored as the server prints it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GtidSet {
    /// MySQL's: sorted, with gaps between them.
    ranges: BTreeMap<Origin, Vec<Range<u64>>>,
    /// MariaDB's: each domain's last server and number.
    domains: BTreeMap<u32, (u32, u64)>,
}

impl GtidSet {
    pub fn insert(&mut self, gtid: Gtid) {
        match gtid {
            Gtid::MySql { origin, number } => self.insert_range(origin, number..number.saturating_add(1)),
            Gtid::MariaDb { domain, server, number } => _ = self.domains.insert(domain, (server, number)),
        }
    }

    fn insert_range(&mut self, origin: Origin, new: Range<u64>) {
        let ranges = self.ranges.entry(origin).or_default();
        let touching = ranges.partition_point(|range| range.end < new.start)
            ..ranges.partition_point(|range| range.start <= new.end);
        let merged = ranges[touching.clone()]
            .iter()
            .fold(new, |all, range| all.start.min(range.start)..all.end.max(range.end));
        ranges.splice(touching, [merged]);
    }

    pub fn contains_all(&self, other: &Self) -> bool {
        let has_ranges = |(origin, theirs): (&Origin, &Vec<Range<u64>>)| {
            let ours = self.ranges.get(origin).map_or(&[][..], Vec::as_slice);
            theirs
                .iter()
                .all(|wanted| ours.iter().any(|range| range.start <= wanted.start && wanted.end <= range.end))
        };
        let has_reached = |(domain, (_, wanted)): (&u32, &(u32, u64))| {
            self.domains.get(domain).is_some_and(|(_, number)| number >= wanted)
        };
        other.ranges.iter().all(has_ranges) && other.domains.iter().all(has_reached)
    }

    pub fn suits(&self, is_mariadb: bool) -> bool {
        if is_mariadb { self.ranges.is_empty() } else { self.domains.is_empty() }
    }

    /// For MySQL's dump request. Servers from before tags know only the form without them.
    pub fn encode(&self) -> Vec<u8> {
        let (count, has_tags) =
            (self.ranges.len() as u64, self.ranges.keys().any(|(_, tag)| !tag.is_empty()));
        let mut bytes = Vec::from(if has_tags { 1 << 56 | count << 8 | 1 } else { count }.to_le_bytes());
        for ((server, tag), ranges) in &self.ranges {
            bytes.extend(server.as_bytes());
            bytes.extend(has_tags.then_some(2 * tag.len() as u8));
            bytes.extend(tag.as_bytes());
            bytes.extend((ranges.len() as u64).to_le_bytes());
            bytes.extend(ranges.iter().flat_map(|range| [range.start, range.end]).flat_map(u64::to_le_bytes));
        }
        bytes
    }

    fn add_entry(&mut self, entry: &str) -> Option<()> {
        let Some((server, parts)) = entry.split_once(':') else {
            let mut numbers = entry.splitn(3, '-');
            let (domain, server) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
            self.insert(Gtid::MariaDb { domain, server, number: numbers.next()?.parse().ok()? });
            return Some(());
        };
        let mut origin = (server.trim().parse().ok()?, String::new());
        for part in parts.split(':').map(str::trim) {
            if !part.starts_with(|c: char| c.is_ascii_digit()) {
                origin.1 = parse_tag(part).filter(|tag| !tag.is_empty())?;
                continue;
            }
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (first.parse::<i64>().ok()?, last.parse::<i64>().ok()?);
            (1..=last)
                .contains(&first)
                .then(|| self.insert_range(origin.clone(), first as u64..last as u64 + 1))?;
        }
        Some(())
    }
}

fn parse_tag(text: &str) -> Option<String> {
    let is_tag = text.len() <= MAX_TAG_LENGTH
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !text.starts_with(|c: char| c.is_ascii_digit());
    is_tag.then(|| text.to_ascii_lowercase())
}

impl FromStr for GtidSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut set = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            set.add_entry(entry).ok_or_else(|| {
                Error::definition(format!("`{entry}` isn't a GTID set"))
                    .with_fix("write it as SELECT @@gtid_executed shows it, or @@gtid_binlog_pos on MariaDB")
            })?;
        }
        Ok(set)
    }
}

impl Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last = None;
        for ((server, tag), ranges) in &self.ranges {
            match last.replace(server) {
                Some(same) if same == server => {}
                earlier => write!(f, "{}{server}", if earlier.is_some() { "," } else { "" })?,
            }
            write!(f, "{}{tag}", if tag.is_empty() { "" } else { ":" })?;
            for range in ranges {
                write!(f, ":{}", range.start)?;
                if range.end - range.start > 1 {
                    write!(f, "-{}", range.end - 1)?;
                }
            }
        }
        for (index, (&domain, &(server, number))) in self.domains.iter().enumerate() {
            let comma = if index > 0 || last.is_some() { "," } else { "" };
            write!(f, "{comma}{}", Gtid::MariaDb { domain, server, number })?;
        }
        Ok(())
    }
}

impl TryFrom<String> for GtidSet {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(ranges: &str) -> GtidSet {
        format!("{SERVER}:{ranges}").parse().unwrap()
    }

    #[test]
    fn gaps_stay_until_they_are_filled() {
        let gtid = |number| Gtid::MySql { origin: (SERVER.parse().unwrap(), String::new()), number };
        let mut gtids = set("7:1-4");
        gtids.insert(gtid(5));
        assert_eq!(gtids.to_string(), format!("{SERVER}:1-5:7"));
        assert!(gtids.contains_all(&set("2-3:7")) && !gtids.contains_all(&set("5-7")));
        gtids.insert(gtid(6));
        assert_eq!(gtids, set("1-7"));
    }

    #[test]
    fn tags_and_domains_count_apart_and_print_as_the_server_does() {
        assert_eq!(set("1-5:OPS:1:3").to_string(), format!("{SERVER}:1-5:ops:1:3"));
        assert!(!set("1-5").contains_all(&set("ops:1")));
        let domains: GtidSet = "1-2-9,0-1-5".parse().unwrap();
        assert_eq!(domains.to_string(), "0-1-5,1-2-9");
        assert!(
            domains.contains_all(&"1-7-8".parse().unwrap())
                && !domains.contains_all(&"0-1-6".parse().unwrap())
        );
    }
}
