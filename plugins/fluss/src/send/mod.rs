//! Holds rows until their buckets' leaders have acknowledged them.
//!
//! A guest runs only within the host's calls, so each call moves all connections along as far as they'll go.

mod answers;
mod queue;
mod requests;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use inlet_sdk::{SinkError, SinkResult};
use target::{Pause, Target, TargetKey};

use crate::cluster::Cluster;
use crate::format::Rows;
use crate::route::Routes;
use crate::rpc::messages::BucketId;
use crate::rpc::{self, Link};
use crate::table::Path;

/// How long a fault may hold up all rows before the host hears of it. An election takes less.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often to see whether a pause is over.
const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Sender {
    targets: BTreeMap<TargetKey, Target>,
    /// Those that may have something to send, so that idle tables cost nothing.
    ready: BTreeSet<TargetKey>,
    servers: BTreeMap<i32, Server>,
    /// The id for each bucket that needs one.
    writer: Option<i64>,
    /// The memory of all batches.
    held: usize,
    /// The latest fault that may pass.
    trouble: Option<SinkError>,
    stored_batches: u64,
    /// After a lookup that failed outright, as those for other tables would too.
    lookup_pause: Pause,
}

#[derive(Default)]
struct Server {
    link: Option<Link>,
    /// Between attempts to connect.
    pause: Pause,
    /// The batches of each request that's under way.
    requests: BTreeMap<i32, Vec<Ticket>>,
}

struct Ticket {
    target: TargetKey,
    bucket: BucketId,
    number: u64,
}

impl Sender {
    pub fn take(&mut self, rows: &Rows, routes: &Routes, batch_size: usize) {
        let mut key: TargetKey = (rows.table.id, "".into());
        for (partition, bucket, picked) in routes.groups() {
            if *key.1 != *partition {
                key.1 = partition.into();
            }
            let target = self.targets.entry(key.clone()).or_insert_with(|| Target::new(rows.table, &key.1));
            let queue = &mut target.queues[bucket];
            self.held -= queue.memory();
            queue.append(rows, picked, batch_size);
            self.held += queue.memory();
            self.ready.insert(key.clone());
        }
    }

    /// Only when all its rows are flushed.
    pub fn forget(&mut self, path: &Path) {
        self.targets.retain(|_, target| target.table.path != *path);
    }

    /// Reads the answers that have come, and sends what can go. Waits for no acknowledgement, and fails only fatally.
    pub fn advance(&mut self, cluster: &mut Cluster) -> SinkResult<()> {
        self.read_answers()?;
        self.find_leaders(cluster)?;
        self.send_requests(cluster)
    }

    /// Goes on until it holds at most `limit` bytes.
    pub fn drain(&mut self, cluster: &mut Cluster, limit: usize) -> SinkResult<()> {
        let (mut progress_at, mut stored) = (Instant::now(), self.stored_batches);
        while self.held > limit {
            self.advance(cluster)?;
            if self.held <= limit {
                self.trouble = None;
                break;
            }
            let now = Instant::now();
            if stored != self.stored_batches {
                (progress_at, stored) = (now, self.stored_batches);
            }
            let is_stuck = self.trouble.is_some() && !self.ready.is_empty() && now - progress_at >= PATIENCE;
            if is_stuck || cluster.budget.is_spent() {
                cluster.change_informant();
                let slow = || SinkError::retry("Fluss hasn't yet acknowledged all rows");
                return Err(self.trouble.take().unwrap_or_else(slow));
            }
            let deadline = if self.ready.is_empty() { cluster.budget.soft } else { now + TICK };
            rpc::wait(self.servers.values().filter_map(|server| server.link.as_ref()), deadline);
        }
        Ok(())
    }

    fn find_leaders(&mut self, cluster: &mut Cluster) -> SinkResult<()> {
        let window = cluster.client.window;
        for key in &self.ready {
            let Some(target) = self.targets.get_mut(key) else { continue };
            if !target.lacks_leader(window) || !target.pause.is_over() {
                continue;
            }
            if !self.lookup_pause.is_over() || cluster.budget.is_spent() {
                break;
            }
            match cluster.locate(&target.table, &target.partition) {
                Ok(placement) => {
                    self.lookup_pause = Pause::default();
                    target.place(placement);
                    if target.lacks_leader(window) {
                        self.trouble =
                            Some(SinkError::retry(format!("a bucket of {target} has no leader in Fluss")));
                    }
                }
                Err(error) => {
                    self.lookup_pause.begin();
                    note(&mut self.trouble, error)?;
                }
            }
            target.pause.begin();
        }
        Ok(())
    }
}

/// Keeps a fault that may pass, and gives back any other.
fn note(trouble: &mut Option<SinkError>, error: SinkError) -> SinkResult<()> {
    if !error.is_retry() {
        return Err(error);
    }
    *trouble = Some(error);
    Ok(())
}
