//! A sink's tables as they can be read back: their rows, and who has written them.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Result, Table, TableName};

use crate::sink::{Claim, CommitId, Receipt, RowOwner};

pub trait ReadBack {
    fn lake(&self) -> Arc<dyn Lake>;

    /// Those of the tables whose rows have changed after these commits, or by others after this time, in milliseconds since
    /// 1970, and any others beside them that these writers have changed since.
    fn changed_since(&self, tables: &[TableName], lasts: &[CommitId], time: i64) -> Result<Vec<TableName>>;

    /// For an open table's commits from here on.
    fn set_claim(&mut self, name: &TableName, claim: Claim) -> Result<()>;

    /// Of an open table, with the rows that aren't committed yet.
    fn row_owner(&mut self, name: &TableName) -> Result<RowOwner>;

    /// Names the table's last commit, for a later run's `check_receipts`.
    fn receipt(&self, name: &TableName) -> Result<Option<Vec<u8>>>;

    /// Fails for each table that has lost the commit, or that another state of this pipeline has written since.
    fn check_receipts(&mut self, receipts: &[Receipt]) -> Result<()>;
}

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
