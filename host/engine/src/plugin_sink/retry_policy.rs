//! Repeats a sink plugin's calls while it says that a retry can help.

use std::time::{Duration, Instant};

use inlet_config::{Form, Key};
use inlet_connector::{CommitId, Destination, Guarantee};
use inlet_core::{ChangeBatch, ErrorKind, Result, Table, TableChange};

use crate::handle::StopHandle;

pub const RETRY_TIMEOUT: Key = Key::new(
    "retry.timeout",
    Form::Duration,
    "How long one failing call is retried. The default is 30 s until the destination has answered once; then 2 \
     minutes for a run that ends by itself, and otherwise for ever.",
);
const BEFORE_CONTACT: Duration = Duration::from_secs(30);
const BOUNDED_RUN: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const WARNING_INTERVAL: Duration = Duration::from_secs(15);
/// A request to stop waits this long for a last checkpoint.
const WHEN_STOPPING: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct RetryPolicy {
    /// The timeout that the user has set.
    pub timeout: Option<Duration>,
    /// A limit that overrides the user's timeout.
    pub at_most: Option<Duration>,
    pub is_bounded_run: bool,
    pub stop: StopHandle,
}

impl RetryPolicy {
    pub fn new(stop: StopHandle, is_bounded_run: bool) -> Self {
        Self { timeout: None, at_most: None, is_bounded_run, stop }
    }
}

pub struct Patient {
    destination: Box<dyn Destination>,
    retry_policy: RetryPolicy,
    /// A wrong address shouldn't be waited for as a restart is.
    has_answered: bool,
}

impl Patient {
    pub fn new(destination: Box<dyn Destination>, retry_policy: RetryPolicy) -> Self {
        Self { destination, retry_policy, has_answered: false }
    }

    fn limit(&self) -> Duration {
        let limit = match &self.retry_policy {
            RetryPolicy { timeout: Some(timeout), .. } => *timeout,
            _ if !self.has_answered => BEFORE_CONTACT,
            RetryPolicy { is_bounded_run: true, .. } => BOUNDED_RUN,
            _ => Duration::MAX,
        };
        let stopping = self.retry_policy.stop.is_stopped().then_some(WHEN_STOPPING);
        [stopping, self.retry_policy.at_most].into_iter().flatten().fold(limit, Duration::min)
    }

    fn retry<T>(&mut self, mut call: impl FnMut(&mut dyn Destination) -> Result<T>) -> Result<T> {
        let (started, mut pause, mut warned) = (Instant::now(), FIRST_PAUSE, None::<Instant>);
        loop {
            let error = match call(self.destination.as_mut()) {
                Err(error) if error.kind() == ErrorKind::Transient => error,
                outcome => return outcome,
            };
            if started.elapsed() >= self.limit() {
                let fix = format!(
                    "{}. Inlet tried for {} s; the sink's `retry.timeout` sets that for a run. Nothing is lost",
                    error.fix().unwrap_or_default(),
                    started.elapsed().as_secs()
                );
                return Err(error.with_fix(fix));
            }
            if warned.is_none_or(|warned| warned.elapsed() >= WARNING_INTERVAL) {
                tracing::warn!("{error}. Retrying");
                warned = Some(Instant::now());
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

impl Destination for Patient {
    fn guarantee(&self) -> Guarantee {
        self.destination.guarantee()
    }

    fn has_catalog(&self) -> bool {
        self.destination.has_catalog()
    }

    fn supports(&self, change: &TableChange) -> bool {
        self.destination.supports(change)
    }

    fn describe(&mut self, wanted: &Table) -> Result<Option<Table>> {
        self.retry(|sink| sink.describe(wanted)).inspect(|_| self.has_answered = true)
    }

    fn create_table(&mut self, table: &Table) -> Result<()> {
        self.retry(|sink| sink.create_table(table))
    }

    fn check_change(&mut self, table: &Table, change: &TableChange) -> Result<TableChange> {
        self.retry(|sink| sink.check_change(table, change))
    }

    fn apply_change(&mut self, table: &Table, change: &TableChange) -> Result<()> {
        self.retry(|sink| sink.apply_change(table, change))
    }

    fn write(&mut self, batch: &ChangeBatch, id: &str) -> Result<()> {
        self.retry(|sink| sink.write(batch, id))
    }

    fn flush(&mut self, checkpoint: &CommitId) -> Result<Vec<u8>> {
        self.retry(|sink| sink.flush(checkpoint)).inspect(|_| self.has_answered = true)
    }

    fn commit(&mut self, checkpoint: &CommitId, pending: &[u8]) -> Result<()> {
        self.retry(|sink| sink.commit(checkpoint, pending))
    }

    fn recover(&mut self, last: &CommitId) -> Result<()> {
        self.retry(|sink| sink.recover(last))
    }

    fn is_due_for_recycling(&self) -> bool {
        self.destination.is_due_for_recycling()
    }

    fn renew(&mut self, last: &CommitId) -> Result<()> {
        self.retry(|sink| sink.renew(last))
    }
}
