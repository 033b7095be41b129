//! Where changes go.

use std::sync::Arc;

use crate::{ChangeBatch, Result, Table, TableName};

/// Names a checkpoint's commits, so that a sink can tell whether it has made them.
#[derive(Debug, Clone)]
pub struct CommitId {
    /// Made with the state, and the same in every run on it.
    pub pipeline: String,
    /// Grows with each checkpoint.
    pub checkpoint: u64,
}

/// What a sink will do to one table once the checkpoint is stored. Only the sink reads the bytes.
#[derive(Debug, Clone)]
pub struct PendingWork {
    pub table: TableName,
    pub steps: Vec<u8>,
}

/// What the state knows of a sink's table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableHistory {
    Unknown,
    /// A checkpoint made or wrote it, so it must be there.
    Written,
    /// Likewise, and the last run ended before the sink had tidied it.
    OwesUpkeep,
}

/// Adds what a sink's own options say of a table's keys.
pub type KeyRule = Box<dyn Fn(&mut Table) -> Result<()> + Send>;

/// One object for all tables. A checkpoint calls `flush`, `commit` and `settle`, in that order.
pub trait Sink {
    /// The engine splits updates by the keys that this gives.
    fn key_rule(&self) -> KeyRule;

    /// Announces a table before its first batch. It changes nothing that a reader can see.
    fn open_table(&mut self, table: Arc<Table>, history: TableHistory) -> Result<()>;

    fn write(&mut self, batch: ChangeBatch) -> Result<()>;

    /// Makes everything written durable, but not visible.
    fn flush(&mut self) -> Result<Vec<PendingWork>>;

    /// Makes it visible. Every run starts with this call, for the last checkpoint and whatever of its
    /// work may be unfinished, so it must do only what's missing.
    fn commit(&mut self, id: &CommitId, work: &[PendingWork]) -> Result<()>;

    /// The state now records these tables' commits, so the sink needn't keep their proof.
    fn settle(&mut self, tables: &[TableName]) -> Result<()>;

    /// The tables whose background work has caught up with their commits since the last call.
    fn take_tidied(&mut self) -> Vec<TableName>;

    /// Ends background work: finishes it when `thorough`, and otherwise drops it.
    fn close(&mut self, thorough: bool) -> Result<()>;
}
