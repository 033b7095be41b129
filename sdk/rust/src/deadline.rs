//! Waiting on WASI's pollables, but never for good.

use std::time::Instant;

use wasip2::clocks::monotonic_clock;
use wasip2::io::poll::{self, Pollable};

/// The indexes of those that are ready; none once the deadline has passed, so that a busy peer can't outlast it.
pub fn wait_for_any(pollables: &[&Pollable], deadline: Instant) -> Vec<usize> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() {
        return Vec::new();
    }
    let timer = monotonic_clock::subscribe_duration(left.as_nanos().try_into().unwrap_or(u64::MAX));
    let ready = poll::poll(&[pollables, &[&timer]].concat());
    ready.into_iter().map(|index| index as usize).filter(|&index| index < pollables.len()).collect()
}

/// Whether it got ready in time.
pub fn wait_for(pollable: &Pollable, deadline: Instant) -> bool {
    !wait_for_any(&[pollable], deadline).is_empty()
}
