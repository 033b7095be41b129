//! Work on the shared pool, which has a thread for each core.

use crossbeam_channel::{Receiver, bounded};

use crate::{Error, Result};

/// A result that's being computed. A task must never wait for another: the pool is small.
pub struct Task<T>(Receiver<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let (task, job) = Self::prepare(work);
        rayon::spawn_fifo(job);
        task
    }

    /// Like `spawn`, on a pool of the caller's.
    pub fn spawn_on(pool: &rayon::ThreadPool, work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let (task, job) = Self::prepare(work);
        pool.spawn_fifo(job);
        task
    }

    fn prepare(work: impl FnOnce() -> Result<T> + Send) -> (Self, impl FnOnce() + Send) {
        let (done, result) = bounded(1);
        // Nobody listens when the run has already failed.
        (Self(result), move || drop(done.send(work())))
    }

    pub fn is_done(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn wait(self) -> Result<T> {
        self.0.recv().map_err(|_| Error::fatal("a worker ended without a result"))?
    }
}
