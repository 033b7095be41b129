//! Places in the binlog.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::gtid::GtidSet;

/// Where reading goes on. Part of the state's format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// With `offset`, the end of the last finished transaction.
    pub file: String,
    pub offset: u64,
    /// The finished transactions. When there's a set, it decides, and the file only informs.
    pub gtids: Option<GtidSet>,
    /// How many bytes of an unfinished transaction's row images are delivered, by its GTID; by "" without
    /// GTIDs. Bytes, because a replica may group the rows into other events.
    pub partly_read: BTreeMap<String, u64>,
    /// Until the first transaction has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<Skip>,
}

/// How much of a transaction Flink CDC had read when it stopped. Part of the state's format.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Skip {
    /// From its BEGIN on.
    pub events: u64,
    /// Of the first row event after those.
    pub rows: u64,
}

/// An event that the stream has read. A binlog that was reset has other events at the same places, and with the same
/// GTIDs. Part of the state's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    pub file: String,
    pub offset: u64,
    /// Of its transaction's commit, or of its file's start, in milliseconds since 1970.
    pub time: i64,
}

impl Position {
    /// After the file's magic number.
    pub const FIRST_OFFSET: u64 = 4;

    pub fn start_of(file: &str) -> Self {
        Self { file: file.to_owned(), offset: Self::FIRST_OFFSET, ..Self::default() }
    }

    pub fn mark(&self) -> Mark {
        Mark::new(&self.file, self.offset)
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gtids {
            Some(gtids) if self.file.is_empty() => write!(f, "the GTID set `{gtids}`"),
            None if self.file.is_empty() => f.write_str("the start"),
            _ => write!(f, "{}:{}", self.file, self.offset),
        }
    }
}

/// A place in one server's binlog, in a form that compares.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    file_number: u64,
    pub offset: u64,
}

impl Mark {
    pub fn new(file: &str, offset: u64) -> Self {
        Self {
            file_number: file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0),
            offset,
        }
    }
}
