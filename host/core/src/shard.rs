//! Which of several processes writes a sink table.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::schema::TableName;
use crate::value::checksum;

const MAX_SHARDS: u32 = 1024;

/// One of several processes that run a pipeline. Part of the state's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub number: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    /// This never changes, or a table would get a second writer.
    pub fn has(self, sink: &TableName) -> bool {
        self.count == 1
            || checksum(format!("{}.{}", sink.database, sink.table).to_lowercase().as_bytes()) % self.count
                == self.number - 1
    }

    /// Whether any table could be in both.
    pub fn meets(self, other: Self) -> bool {
        let (mut divisor, mut rest) = (self.count, other.count);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        self.number % divisor == other.number % divisor
    }
}

impl Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = |(number, count): (&str, &str)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        };
        let is_sound = |shard: &Self| (1..=shard.count).contains(&shard.number) && shard.count <= MAX_SHARDS;
        text.split_once('/').and_then(read).filter(is_sound).ok_or_else(|| {
            Error::definition(format!("`{text}` isn't a shard"))
                .with_fix(format!("write K/N, with K from 1 to N, and N up to {MAX_SHARDS}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_stays_with_its_shard_in_every_release() {
        let shard_of = |table: &str, count| {
            let all = (1..=count).map(|number| Shard { number, count });
            all.filter(|shard| shard.has(&TableName::new("shop", table)))
                .map(|shard| shard.number)
                .collect::<Vec<_>>()
        };
        assert_eq!([shard_of("orders", 3), shard_of("items", 7), shard_of("Items", 7)], [[3], [5], [5]]);
    }

    #[test]
    fn shards_that_never_meet_have_no_table_in_common() {
        let names: Vec<_> = (0..500).map(|number| TableName::new("db", format!("t{number}"))).collect();
        let shards: Vec<_> =
            (1..=6).flat_map(|count| (1..=count).map(move |number| Shard { number, count })).collect();
        for (one, other) in shards.iter().flat_map(|one| shards.iter().map(move |other| (*one, *other))) {
            assert_eq!(
                one.meets(other),
                names.iter().any(|name| one.has(name) && other.has(name)),
                "{one} {other}"
            );
        }
    }
}
