//! Runs work that mostly waits for a server on threads of its own.

use std::sync::atomic::{AtomicBool, Ordering};

use inlet_core::Result;
use parking_lot::Mutex;

/// Gives the results in order, or an error, after which no more work starts. Unlike a pool's thread, the caller takes on
/// nothing else while it waits, so it may hold a lock.
pub fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    width: usize,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let items: Vec<_> = items.into_iter().collect();
    let helpers = items.len().min(width).saturating_sub(1);
    let (queue, done) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let has_failed = AtomicBool::new(false);
    let next = || queue.lock().next().filter(|_| !has_failed.load(Ordering::Relaxed));
    let drain = || {
        while let Some((place, item)) = next() {
            let result = work(item);
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            done.lock().push((place, result));
        }
    };
    std::thread::scope(|scope| {
        // With fewer threads it only takes longer.
        (0..helpers).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, drain));
        drain();
    });
    let mut done = done.into_inner();
    done.sort_by_key(|(place, _)| *place);
    done.into_iter().map(|(_, result)| result).collect()
}
