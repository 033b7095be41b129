//! Where changes come from.

use std::sync::Arc;

use crossbeam_channel::Receiver;

use crate::{ChangeBatch, MemoryBudget, Progress, Result, StateDelta, StateEntries, Table, TableName};

pub trait Source: Send {
    /// Sends events until it's stopped or has no more, and ends with a barrier.
    /// Runs on a thread of its own.
    fn run(self: Box<Self>, context: SourceContext) -> Result<()>;
}

pub struct SourceContext {
    /// The sum of the barriers' deltas up to the last stored checkpoint; empty on a first run.
    pub state: StateEntries,
    pub outlet: Box<dyn Outlet>,
    pub control: Receiver<Control>,
    /// End at the position that the source has reached now.
    pub until_caught_up: bool,
    pub parallelism: usize,
    pub budget: MemoryBudget,
    pub progress: Arc<Progress>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// Send a barrier soon.
    Checkpoint,
    /// Send a barrier now, and return.
    Stop,
}

/// The source's end of the bus.
pub trait Outlet: Send {
    /// Blocks while the bus is full.
    fn send(&mut self, event: Event) -> Result<()>;
}

pub enum Event {
    Changes(EncodedBatch),
    Schema(SchemaChange),
    /// Everything before it is covered by this state, and nothing after it is.
    Barrier(StateDelta),
}

pub enum SchemaChange {
    /// Sent once in each run, before the table's first batch. For a table that the state has,
    /// before the first barrier.
    Create(Arc<Table>),
}

/// A batch whose decoding is left to the worker pool.
pub struct EncodedBatch {
    pub table: TableName,
    pub bytes: usize,
    pub decode: Box<dyn FnOnce() -> Result<ChangeBatch> + Send>,
}

impl From<ChangeBatch> for EncodedBatch {
    fn from(batch: ChangeBatch) -> Self {
        Self { table: batch.table.name.clone(), bytes: batch.memory_size(), decode: Box::new(|| Ok(batch)) }
    }
}
