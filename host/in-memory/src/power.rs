//! Crashes a process at a chosen step.

use std::sync::Arc;

use inlet_core::{Error, Result};
use parking_lot::Mutex;

/// Once it's off, nothing can be made durable, so the run that goes on unwinding changes nothing.
#[derive(Clone, Default)]
pub struct Power(Arc<Mutex<Supply>>);

#[derive(Default)]
struct Supply {
    /// `None` while no crash is planned.
    steps_left: Option<usize>,
    has_failed: bool,
}

impl Power {
    /// Each durable change has two steps: one before it, and one after.
    pub fn fail_after(&self, steps: usize) {
        self.0.lock().steps_left.get_or_insert(steps);
    }

    /// Calls off any planned crash, and gives whether one has happened.
    pub fn restore(&self) -> bool {
        std::mem::take(&mut *self.0.lock()).has_failed
    }

    pub(crate) fn durably<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.step()?;
        change().and_then(|outcome| self.step().map(|()| outcome))
    }

    fn step(&self) -> Result<()> {
        let supply = &mut *self.0.lock();
        supply.has_failed |= supply.steps_left == Some(0);
        supply.steps_left = supply.steps_left.map(|left| left.saturating_sub(1));
        if supply.has_failed { Err(Error::fatal("the power is off").concerning_all()) } else { Ok(()) }
    }
}
