//! Makes finished files durable on threads of its own, so that the few that encode never wait for the disk.

use std::sync::LazyLock;

use inlet_core::{Context, Error, Result, Task};
use inlet_store::Store;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

const THREADS: usize = 8;

static POOL: LazyLock<Result<ThreadPool>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(THREADS)
        .thread_name(|_| "sync".into())
        .build()
        .context(|| "can't start threads")
});

/// No checkpoint or snapshot may name its files before `wait` has returned.
#[derive(Default)]
pub struct Syncs(Mutex<Vec<Task<()>>>);

impl Syncs {
    pub fn start(&self, store: Store, path: String) -> Result<()> {
        let task = Task::spawn_on(POOL.as_ref().map_err(Error::clone)?, move || store.sync(&path));
        self.0.lock().push(task);
        Ok(())
    }

    pub fn wait(&self) -> Result<()> {
        let tasks = std::mem::take(&mut *self.0.lock());
        tasks.into_iter().try_for_each(Task::wait)
    }
}
