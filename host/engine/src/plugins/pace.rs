//! Sizes a plugin's calls to its speed, so that slow rows don't add up to its timeout.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use inlet_core::{ErrorCode, Result};

/// Until a call has shown the plugin's speed.
const FIRST_ROWS: usize = 256;
/// How many times larger or smaller the next call may be.
const STEP: usize = 8;
/// A call aims at this part of the timeout, since rows differ.
const SHARE_OF_TIMEOUT: u32 = 4;

pub struct CallSize {
    rows: AtomicUsize,
    aim: Duration,
}

impl CallSize {
    pub fn new(timeout: Duration) -> Self {
        Self { rows: FIRST_ROWS.into(), aim: timeout / SHARE_OF_TIMEOUT }
    }

    /// Calls for one range of the rows after another. A call that times out is made again with fewer rows.
    /// `continues` says whether a row must stay with the one before it.
    pub fn in_parts<T>(
        &self,
        rows: usize,
        continues: impl Fn(usize) -> bool,
        mut call: impl FnMut(Range<usize>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut answers, mut start) = (Vec::new(), 0);
        while start < rows {
            let end_after = |count: usize| (start + count..rows).find(|&row| !continues(row)).unwrap_or(rows);
            let (limit, started) = (self.rows.load(Relaxed), Instant::now());
            let end = end_after(limit);
            match call(start..end) {
                Ok(answer) => {
                    self.note(end - start, limit, started.elapsed());
                    answers.push(answer);
                    start = end;
                }
                Err(error) if error.code() == Some(ErrorCode::TimedOut) && end > end_after(1) => {
                    self.rows.store(((end - start) / STEP).clamp(1, FIRST_ROWS), Relaxed);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(answers)
    }

    fn note(&self, rows: usize, limit: usize, took: Duration) {
        // A short call that was quick says little, since its fixed costs count most.
        if rows >= limit || took > self.aim {
            let fitting = rows as f64 * self.aim.div_duration_f64(took);
            self.rows.store((fitting as usize).clamp(1, rows.saturating_mul(STEP)), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use inlet_core::Error;

    use super::*;

    fn parts(rows: usize, most: usize, continues: fn(usize) -> bool) -> Result<Vec<Range<usize>>> {
        CallSize::new(Duration::MAX).in_parts(rows, continues, |part| match part.len() <= most {
            true => Ok(part),
            false => Err(Error::fatal("too slow").with_code(ErrorCode::TimedOut)),
        })
    }

    #[test]
    fn calls_grow_while_they_are_quick() {
        assert_eq!(parts(5000, 5000, |_| false).unwrap(), [0..256, 256..2304, 2304..5000]);
    }

    #[test]
    fn a_call_that_times_out_is_made_again_in_parts_that_keep_updates_whole() {
        let found = parts(100, 4, |row| row % 2 == 1).unwrap();
        assert!(found.iter().all(|part| part.start % 2 == 0));
        assert!(found.into_iter().flatten().eq(0..100));
    }

    #[test]
    fn one_change_that_times_out_is_an_error() {
        assert!(parts(100, 1, |row| row % 2 == 1).is_err());
    }
}
