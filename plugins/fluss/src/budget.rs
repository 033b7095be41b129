//! How much of a call's time may be spent.

use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Budget {
    /// Nothing new is begun after this.
    pub soft: Instant,
    /// What was begun is given up at this.
    pub hard: Instant,
}

impl Budget {
    pub fn start(call_timeout: Duration) -> Self {
        let (now, tenth) = (Instant::now(), call_timeout.min(Duration::from_secs(86_400)) / 10);
        Self { soft: now + tenth * 4, hard: now + tenth * 8 }
    }

    pub fn is_spent(self) -> bool {
        Instant::now() >= self.soft
    }
}
