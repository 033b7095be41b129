//! A step between the source and the sink.

use crate::{ChangeBatch, Result};

/// Called on the worker pool, for several batches at once.
pub trait Transform: Send + Sync {
    fn apply(&self, batch: ChangeBatch) -> Result<ChangeBatch>;
}
