//! Sets of global transaction ids.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::str::FromStr;

use inlet_core::{Error, Result};
use mysql_common::packets::{GnoInterval, Sid};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gtid {
    pub server: Uuid,
    pub number: u64,
}

impl Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.server, self.number)
    }
}

/// For each server, sorted ranges with gaps between them. Stored as MySQL prints it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GtidSet(BTreeMap<Uuid, Vec<Range<u64>>>);

impl GtidSet {
    pub fn insert(&mut self, gtid: Gtid) {
        self.insert_range(gtid.server, gtid.number..gtid.number.saturating_add(1));
    }

    fn insert_range(&mut self, server: Uuid, new: Range<u64>) {
        let ranges = self.0.entry(server).or_default();
        let touching = ranges.partition_point(|range| range.end < new.start)
            ..ranges.partition_point(|range| range.start <= new.end);
        let merged = ranges[touching.clone()]
            .iter()
            .fold(new, |all, range| all.start.min(range.start)..all.end.max(range.end));
        ranges.splice(touching, [merged]);
    }

    pub fn contains_all(&self, other: &Self) -> bool {
        other.0.iter().all(|(server, theirs)| {
            let ours = self.0.get(server).map_or(&[][..], Vec::as_slice);
            theirs
                .iter()
                .all(|wanted| ours.iter().any(|range| range.start <= wanted.start && wanted.end <= range.end))
        })
    }

    pub fn to_sids(&self) -> Vec<Sid<'static>> {
        let intervals = |ranges: &[Range<u64>]| {
            ranges.iter().map(|range| GnoInterval::new(range.start, range.end)).collect()
        };
        self.0
            .iter()
            .map(|(server, ranges)| Sid::new(server.into_bytes()).with_intervals(intervals(ranges)))
            .collect()
    }
}

impl FromStr for GtidSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut set = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let invalid = || {
                Error::definition(format!("`{entry}` isn't a GTID set"))
                    .with_fix("write it as SELECT @@gtid_executed shows it")
            };
            let (server, ranges) = entry.split_once(':').ok_or_else(invalid)?;
            let server = server.parse().map_err(|_| invalid())?;
            for range in ranges.split(':') {
                if range.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
                    return Err(tagged_gtids());
                }
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                match (first.parse::<i64>(), last.parse::<i64>()) {
                    (Ok(first @ 1..), Ok(last)) if first <= last => {
                        set.insert_range(server, first as u64..last as u64 + 1)
                    }
                    _ => return Err(invalid()),
                }
            }
        }
        Ok(set)
    }
}

pub fn tagged_gtids() -> Error {
    Error::fatal("tagged GTIDs aren't supported yet")
        .with_fix("start from a file and an offset, with `scan.startup.mode: specific-offset`")
}

impl Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (server, ranges)) in self.0.iter().enumerate() {
            write!(f, "{}{server}", if index > 0 { "," } else { "" })?;
            for range in ranges {
                write!(f, ":{}", range.start)?;
                if range.end - range.start > 1 {
                    write!(f, "-{}", range.end - 1)?;
                }
            }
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
        let mut gtids = set("7:1-4");
        gtids.insert(Gtid { server: SERVER.parse().unwrap(), number: 5 });
        assert_eq!(gtids.to_string(), format!("{SERVER}:1-5:7"));
        assert!(gtids.contains_all(&set("2-3:7")) && !gtids.contains_all(&set("5-7")));
        gtids.insert(Gtid { server: SERVER.parse().unwrap(), number: 6 });
        assert_eq!(gtids, set("1-7"));
    }
}
