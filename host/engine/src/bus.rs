//! The way from the source to the sink: batches are worked on in parallel, and arrive in order.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use inlet_core::{
    ChangeBatch, EncodedBatch, Error, MemoryPool, Next, Outlet, Report, Reservation, Result, SchemaChange,
    StateDelta, Task, Zone,
};

use crate::check::lint;
use crate::evolution::Order;
use crate::routing::{Job, Router, run_jobs};
use crate::state::SOURCE;

pub enum Delivery {
    Changes(Task<Vec<ChangeBatch>>, Reservation),
    Orders(Vec<Order>),
    Barrier(StateDelta),
}

pub struct Bus {
    router: Router,
    report: Report,
    zone: Arc<Zone>,
    has_checked_names: bool,
    unsaved: StateDelta,
    /// Bounds the queue, in bytes.
    memory: Arc<MemoryPool>,
    queue: Sender<Delivery>,
}

impl Bus {
    /// `report` is the router's.
    pub fn new(router: Router, report: Report) -> (Self, Receiver<Delivery>) {
        let (queue, deliveries) = unbounded();
        let settings = &router.rules.settings;
        let (zone, memory) = (Arc::new(settings.zone.clone()), MemoryPool::new(settings.budget.bus()));
        (
            Self {
                router,
                report,
                zone,
                has_checked_names: false,
                unsaved: StateDelta::new(),
                memory,
                queue,
            },
            deliveries,
        )
    }

    fn start(&self, jobs: Vec<Job>) -> Result<()> {
        let reservation = self.memory.reserve(jobs.iter().map(|job| job.batch.bytes).sum());
        let zone = self.zone.clone();
        self.deliver(Delivery::Changes(Task::spawn(move || run_jobs(jobs, &zone)), reservation))
    }

    fn deliver(&self, delivery: Delivery) -> Result<()> {
        self.queue.send(delivery).map_err(|_| Error::fatal("the sink has stopped"))
    }
}

impl Outlet for Bus {
    fn send(&mut self, batches: Vec<EncodedBatch>) -> Result<()> {
        let mut merged = Vec::new();
        for batch in batches {
            let job = self.router.job(batch)?;
            if job.is_merged { merged.push(job) } else { self.start(vec![job])? }
        }
        if merged.is_empty() { Ok(()) } else { self.start(merged) }
    }

    fn announce(&mut self, change: SchemaChange) -> Result<Next> {
        let orders = self.router.follow(change).and_then(|orders| self.report.log_or_fail().map(|()| orders));
        // A refused change leaves no trace in the state.
        let unsaved = self.router.take_unsaved();
        let orders = orders?;
        self.unsaved.extend(unsaved);
        let removes_rows = orders.iter().any(|order| matches!(order, Order::Truncate(_) | Order::Drop(_)));
        let next = if removes_rows { Next::Barrier } else { Next::GoOn };
        self.deliver(Delivery::Orders(orders)).map(|()| next)
    }

    fn barrier(&mut self, state: StateDelta) -> Result<()> {
        if !self.has_checked_names {
            let sources = self.router.sources();
            self.has_checked_names = !sources.is_empty();
            if self.has_checked_names {
                lint::check_names(&self.router.rules, &sources, &self.report);
                self.report.log_or_fail()?;
            }
        }
        let mut delta = std::mem::take(&mut self.unsaved);
        delta.extend(state.into_iter().map(|(key, value)| (format!("{SOURCE}{key}"), value)));
        self.deliver(Delivery::Barrier(delta))
    }
}
