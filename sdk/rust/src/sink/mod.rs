//! Sinks. `wit/sink.wit` says when each call comes, and what a crash does.

mod error;
#[doc(hidden)]
pub mod exports;

use std::time::Duration;

pub use error::{SinkError, SinkResult};

pub use crate::bindings::sink::exports::inlet::plugin::destination::{
    Change, ChangeKind, Checkpoint, Delivery, ErrorKind, ExistingColumn, ExistingTable, Position, TableName,
};
use crate::{Batch, Options, Table};

/// A place that changes go to. One instance serves all tables, one call at a time. If its memory grows, the host
/// replaces it once its rows are flushed and committed.
///
/// After [`SinkError::retry`] the same call comes again, so fail before taking a batch, or be able to take it twice.
pub trait Sink: Sized {
    /// Must connect to nothing. Each call must end within `timeout`: give up on a silent peer before that.
    fn open(options: &Options, timeout: Duration) -> SinkResult<Self>;

    /// Asked once, after `open`, as are `has_catalog` and `supports`.
    fn delivery(&self) -> Delivery {
        Delivery::AtLeastOnce
    }

    /// Whether `describe` can tell what's there.
    fn has_catalog(&self) -> bool {
        false
    }

    /// The host refuses the other kinds. The default suits a sink that takes the columns from each batch.
    fn supports(&self) -> Vec<ChangeKind> {
        ChangeKind::ALTERATIONS.to_vec()
    }

    /// With a catalog: the table as it's there now, if it is. Must change nothing.
    fn describe(&mut self, _wanted: &Table) -> SinkResult<Option<ExistingTable>> {
        Ok(None)
    }

    /// Before the table's first batch. After a crash it may come again.
    fn create_table(&mut self, _table: &Table) -> SinkResult<()> {
        Ok(())
    }

    /// Gives the change as the sink would make it, or [`SinkError::unsupported`]. Must change nothing.
    fn check_change(&mut self, _table: &TableName, change: Change) -> SinkResult<Change> {
        Ok(change)
    }

    /// Comes when every earlier row is committed. After a crash, the last one may come again.
    fn apply_change(&mut self, _table: &TableName, _change: &Change) -> SinkResult<()> {
        Ok(())
    }

    /// No batch with other rows has this `id`. Its table may be one that this instance hasn't seen.
    fn write(&mut self, batch: &Batch, id: &str) -> SinkResult<()>;

    /// Makes all that was written durable. A two-phase sink gives what `commit` needs, and the others nothing.
    fn flush(&mut self, _checkpoint: &Checkpoint) -> SinkResult<Vec<u8>> {
        Ok(Vec::new())
    }

    /// For a two-phase sink: makes visible what `flush` gave. After a crash it comes again, in a new instance.
    fn commit(&mut self, _checkpoint: &Checkpoint, _pending: &[u8]) -> SinkResult<()> {
        Ok(())
    }

    /// All up to `last` is committed. Throws away whatever else this pipeline has flushed.
    fn recover(&mut self, _last: &Checkpoint) -> SinkResult<()> {
        Ok(())
    }
}

impl ChangeKind {
    /// All but the two that remove rows: `TruncateTable` and `DropTable`.
    pub const ALTERATIONS: [Self; 8] = [
        Self::AddColumn,
        Self::DropColumn,
        Self::RenameColumn,
        Self::RetypeColumn,
        Self::AllowNull,
        Self::MoveColumn,
        Self::CommentColumn,
        Self::CommentTable,
    ];
}

impl TableName {
    /// `DATABASE.TABLE`.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }
}
