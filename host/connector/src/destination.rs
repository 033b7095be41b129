//! What the engine asks of a sink plugin. wit/sink.wit gives the order of the calls.

use inlet_core::{ChangeBatch, Result, Table, TableChange};

use crate::CommitId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guarantee {
    AtLeastOnce,
    /// It gets a batch only once that's stored with a checkpoint.
    WrittenAhead,
    TwoPhase,
}

/// After a transient error the same call may be made again. After one of the kind `Rewind`, no call may.
pub trait Destination {
    fn guarantee(&self) -> Guarantee;

    /// Otherwise `describe` mustn't be called.
    fn has_catalog(&self) -> bool;

    /// Whether it can make any change of this kind.
    fn supports(&self, change: &TableChange) -> bool;

    fn describe(&mut self, wanted: &Table) -> Result<Option<Table>>;

    fn create_table(&mut self, table: &Table) -> Result<()>;

    /// Gives the change as it would be made. Here and below, `table` is as it is before the change.
    fn check_change(&mut self, table: &Table, change: &TableChange) -> Result<TableChange>;

    fn apply_change(&mut self, table: &Table, change: &TableChange) -> Result<()>;

    fn write(&mut self, batch: &ChangeBatch, id: &str) -> Result<()>;

    fn flush(&mut self, checkpoint: &CommitId) -> Result<Vec<u8>>;

    fn commit(&mut self, checkpoint: &CommitId, pending: &[u8]) -> Result<()>;

    fn recover(&mut self, last: &CommitId) -> Result<()>;

    /// Its memory has grown so far that it should be renewed.
    fn is_due_for_recycling(&self) -> bool;

    /// Starts afresh, and recovers. All that it was given must be flushed and committed, up to `last`.
    fn renew(&mut self, last: &CommitId) -> Result<()>;
}
