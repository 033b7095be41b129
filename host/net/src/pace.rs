//! Retries for one server, no sooner than it has asked.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use inlet_core::{ErrorKind, Result, RetryPolicy};
use parking_lot::Mutex;
use ureq::http::HeaderMap;

/// So that a request is still tried again within the usual retry timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(100);

#[derive(Debug, Default)]
pub struct Pace {
    has_answered: AtomicBool,
    not_before: Mutex<Option<Instant>>,
}

impl Pace {
    /// Gives up soon on a server that has never answered, even with a refusal to be hurried.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let has_answered = || self.has_answered.load(Ordering::Relaxed);
        if !has_answered() {
            match RetryPolicy::BEFORE_CONTACT.retry(&mut attempt) {
                Err(error) if error.kind() == ErrorKind::Transient && has_answered() => {}
                outcome => return outcome.inspect(|_| self.has_answered.store(true, Ordering::Relaxed)),
            }
        }
        RetryPolicy::USUAL.retry(attempt)
    }

    /// Call it before each request.
    pub fn wait(&self) {
        let not_before = *self.not_before.lock();
        std::thread::sleep(
            not_before.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now())),
        );
    }

    /// For an answer that says that the server is busy. The wait holds for all threads.
    pub fn slow_down(&self, wait: Option<Duration>) {
        self.has_answered.store(true, Ordering::Relaxed);
        let mut not_before = self.not_before.lock();
        *not_before = not_before.max(wait.map(|wait| Instant::now() + wait.min(LONGEST_WAIT)));
    }
}

/// It's given in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    let until_date = || (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok();
    text.parse().map(Duration::from_secs).ok().or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_both_forms_and_has_a_limit() {
        let read = |text: &str| {
            retry_after(&HeaderMap::from_iter([(ureq::http::header::RETRY_AFTER, text.parse().unwrap())]))
        };
        assert_eq!(read("7"), Some(Duration::from_secs(7)));
        assert_eq!(["-1", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"].map(read), [None; 3]);

        let pace = Pace::default();
        pace.slow_down(read(&u64::MAX.to_string()));
        pace.slow_down(read("Fri, 31 Dec 9999 23:59:59 GMT").or_else(|| panic!("it isn't read")));
        assert!(pace.not_before.lock().unwrap() <= Instant::now() + LONGEST_WAIT);
    }
}
