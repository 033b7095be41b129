//! Guests run on the caller's thread. This drives their timers and sockets, so that a guest asleep in WASI meets its
//! deadline too.

use std::sync::Arc;

use inlet_core::{Context, Result};
use tokio::runtime::{Builder, Handle, Runtime};

#[derive(Clone)]
pub struct Timers {
    handle: Handle,
    _thread: Arc<Thread>,
}

struct Thread(Option<Runtime>);

impl Timers {
    pub fn start() -> Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("plugin-timers").enable_all().build();
        let runtime = runtime.context(|| "can't start the plugins' timers")?;
        Ok(Self { handle: runtime.handle().clone(), _thread: Arc::new(Thread(Some(runtime))) })
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(task);
    }

    pub fn block_on<T>(&self, call: impl Future<Output = T>) -> T {
        self.handle.block_on(call)
    }
}

impl Drop for Thread {
    /// The last plugin may be dropped in another runtime's task, where waiting for this one would panic.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
