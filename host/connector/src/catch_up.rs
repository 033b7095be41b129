//! Reading only some of a source's tables, from a position of their own: for shards, and for tables that were paused.

use std::sync::Arc;

use inlet_core::{Result, StateEntries, TableName};

use crate::Source;

/// Says which of the selected source tables are meant.
pub type TableFilter = Arc<dyn Fn(&TableName) -> bool + Send + Sync>;

/// One server's source, confined by a table filter. A state here is that server's alone.
pub trait CatchUpSource: Source {
    /// Leaves out what concerns only other tables.
    fn own_state(&self, state: StateEntries) -> Result<StateEntries>;

    /// The state of both readers' tables together, if they stand at one position.
    fn joined(&self, ours: &StateEntries, theirs: &StateEntries) -> Result<Option<StateEntries>>;

    /// The log's end, for `end_at` of any catch-up reader of this server.
    fn head(&self) -> Result<Vec<u8>>;

    /// Makes `run` return just there, whatever is still to be copied.
    fn end_at(&mut self, head: &[u8]) -> Result<()>;

    /// Whether the log no longer goes on from the state's position.
    fn has_gap(&self, state: &StateEntries) -> Result<bool>;

    /// Whether a table that it has no history of is copied, or only followed.
    fn copies_new_tables(&self) -> bool;

    /// Makes the next run go on from the log's end. All its tables must be about to get a resnapshot.
    fn skip_backlog(&self, state: &mut StateEntries);
}
