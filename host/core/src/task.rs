//! Work on the shared pool, which has a thread for each core.

use std::sync::LazyLock;

use crossbeam_channel::{Receiver, bounded};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Context, Error, Result};

/// Not rayon's global pool: from another pool's thread, that would mean the other pool, which may be waiting for us.
static WORKERS: LazyLock<Result<ThreadPool>> = LazyLock::new(|| {
    ThreadPoolBuilder::new().thread_name(|_| "work".into()).build().context(|| "can't start threads")
});

/// A result that's being computed. A task must never wait for another: the pool is small.
pub struct Task<T>(Receiver<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        match &*WORKERS {
            Ok(pool) => Self::spawn_on(pool, work),
            Err(error) => {
                let (task, job) = Self::prepare(|| Err(error.clone()));
                job();
                task
            }
        }
    }

    /// Like `spawn`, on a pool of the caller's.
    pub fn spawn_on(pool: &ThreadPool, work: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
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
