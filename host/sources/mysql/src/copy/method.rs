//! What the copier asks of one table's copy, whichever way it's read.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Result};
use serde::{Deserialize, Serialize};

use super::chunk_key::{Bound, ChunkKey};
use super::chunked::ChunkedCopy;
use super::whole::WholeCopy;
use super::worker::{Work, WorkerMessage};
use crate::binlog::position::Mark;
use crate::client::Link;
use crate::schema::CapturedTable;

/// Part of the state's format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extent {
    /// Every key up to this has been delivered. `None` before the first chunk.
    pub copied_up_to: Option<Bound>,
    pub estimated_rows_left: u64,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub rows: u64,
    pub bytes: usize,
    /// No event is waiting.
    pub is_caught_up: bool,
}

pub struct Delivery {
    pub batches: Box<dyn Iterator<Item = Result<ChangeBatch>>>,
    /// The table's copy ends with it.
    pub is_last: bool,
}

pub trait Method {
    fn extent(&self) -> &Extent;

    fn open_jobs(&self) -> usize;

    fn has_job(&self, id: u64) -> bool;

    fn has_opened_last_job(&self) -> bool;

    /// `None` when it must wait for news.
    fn open_job(&mut self, id: u64, limits: Limits) -> Option<Work>;

    fn receive(&mut self, id: u64, news: WorkerMessage) -> Result<()>;

    /// Gives the changes to rows that are already copied, and holds the others if an open job may need them.
    fn filter(&mut self, batch: ChangeBatch, next_job: u64, link: &mut Link) -> Result<ChangeBatch>;

    fn held_bytes(&self) -> usize;

    /// What they read will be read again.
    fn discard_open_jobs(&mut self);

    fn is_ready(&self, mark: Mark) -> bool;

    /// Call it when it's ready, and every change so far has been through `filter`.
    fn advance(&mut self, link: &mut Link) -> Result<Delivery>;
}

pub fn choose(table: Arc<CapturedTable>, extent: Extent) -> Box<dyn Method> {
    match ChunkKey::can_cut(&table) {
        true => Box::new(ChunkedCopy::new(table, extent)),
        false => Box::new(WholeCopy::new(table, extent)),
    }
}
