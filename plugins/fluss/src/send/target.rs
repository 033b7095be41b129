//! A table, or one partition of one: its buckets, and who leads them.

use std::fmt::{self, Display, Formatter};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::queue::Queue;
use crate::rpc::messages::Placement;
use crate::rpc::refusal::Doubt;
use crate::table::TableInfo;

/// A table's id, and a partition's name or nothing. In this order, a table's partitions are neighbours.
pub type TargetKey = (i64, Rc<str>);

pub struct Target {
    pub table: Rc<TableInfo>,
    pub partition: Rc<str>,
    pub partition_id: Option<i64>,
    pub queues: Vec<Queue>,
    /// Between lookups of its leaders.
    pub pause: Pause,
    pub doubt: Doubt,
}

impl Target {
    pub fn new(table: &Rc<TableInfo>, partition: &Rc<str>) -> Self {
        Self {
            table: table.clone(),
            partition: partition.clone(),
            partition_id: None,
            queues: (0..table.bucket_count).map(|_| Queue::default()).collect(),
            pause: Pause::default(),
            doubt: Doubt::default(),
        }
    }

    pub fn lacks_leader(&self, window: usize) -> bool {
        self.queues.iter().any(|queue| queue.leader.is_none() && queue.can_send(window))
    }

    pub fn place(&mut self, placement: Placement) {
        self.partition_id = placement.partition_id;
        for (bucket, leader) in placement.leaders {
            if let Some(queue) = self.queues.get_mut(bucket) {
                queue.leader = (leader >= 0).then_some(leader);
            }
        }
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if !self.partition.is_empty() {
            write!(out, "the partition `{}` of ", self.partition)?;
        }
        self.table.path.fmt(out)
    }
}

/// A wait that doubles each time.
#[derive(Default)]
pub struct Pause {
    length: Duration,
    until: Option<Instant>,
}

impl Pause {
    const SHORTEST: Duration = Duration::from_millis(10);
    const LONGEST: Duration = Duration::from_millis(500);

    pub fn begin(&mut self) {
        self.length = (self.length * 2).clamp(Self::SHORTEST, Self::LONGEST);
        self.until = Some(Instant::now() + self.length);
    }

    pub fn is_over(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() >= until)
    }
}
