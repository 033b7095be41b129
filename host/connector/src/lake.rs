//! A sink's tables as they can be read back, for `inlet verify`.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Result, Table, TableName};

pub trait Lake: Send + Sync {
    /// The table as it's committed now, if it's there. It writes nothing.
    fn open(&self, name: &TableName) -> Result<Option<Box<dyn StoredTable>>>;
}

pub trait StoredTable: Send {
    fn table(&self) -> &Arc<Table>;

    /// Why it isn't meant to hold its sources' rows as they are, such as "its merge engine is aggregation".
    fn why_unlike_sources(&self) -> Option<&'static str>;

    fn ignores_deletes(&self) -> bool;

    /// How many rows it has, with the changes that aren't merged yet. It reads only keys.
    fn count_rows(&self) -> Result<u64>;

    /// Its rows come as inserts. Any other kind is a committed change that isn't merged into them yet.
    fn each_batch(&self, take: &mut dyn FnMut(ChangeBatch) -> Result<()>) -> Result<()>;
}

/// Why a table can't be compared with its sources.
#[derive(Debug, Clone, PartialEq)]
pub struct Obstacle {
    pub why: String,
    /// It goes away as the pipeline runs on.
    pub is_passing: bool,
}

impl Obstacle {
    pub fn lasting(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_passing: false }
    }

    pub fn passing(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_passing: true }
    }
}
