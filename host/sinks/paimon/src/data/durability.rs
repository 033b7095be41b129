//! Makes finished files durable on threads of its own, so that the few that encode never wait for the disk.

use std::sync::LazyLock;

use inlet_core::{Context, Error, Result, Task};
use inlet_store::Store;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// From this many tables or buckets with changes, their files are synced together.
pub const GROUP_SYNC_FILES: usize = 32;

static SYNCERS: LazyLock<Result<ThreadPool>> = LazyLock::new(|| start_threads("sync", 8));
static UPLOADERS: LazyLock<Result<ThreadPool>> = LazyLock::new(|| start_threads("upload", 64));

fn start_threads(name: &'static str, count: usize) -> Result<ThreadPool> {
    ThreadPoolBuilder::new()
        .num_threads(count)
        .thread_name(|_| name.into())
        .build()
        .context(|| "can't start threads")
}

/// No checkpoint or snapshot may name its files before `wait` has returned.
#[derive(Default)]
pub struct Syncs {
    running: Mutex<Vec<Task<()>>>,
    /// Those that cost less when they're all synced together, with their table.
    deferred: Mutex<Option<(Store, Vec<String>)>>,
}

impl Syncs {
    pub fn start(&self, store: &Store, path: String) -> Result<()> {
        if store.syncs_in_group() {
            self.deferred.lock().get_or_insert_with(|| (store.clone(), Vec::new())).1.push(path);
            return Ok(());
        }
        let pool = if store.capabilities().uploads_at_sync { &UPLOADERS } else { &SYNCERS };
        let (pool, store) = (pool.as_ref().map_err(Error::clone)?, store.clone());
        self.running.lock().push(Task::spawn_on(pool, move || store.sync(&[path])));
        Ok(())
    }

    pub fn wait(&self) -> Result<()> {
        let (tasks, deferred) = (std::mem::take(&mut *self.running.lock()), self.deferred.lock().take());
        deferred.map_or(Ok(()), |(store, paths)| store.sync(&paths))?;
        tasks.into_iter().try_for_each(Task::wait)
    }
}
