//! The way from the source to the sink: batches are worked on in parallel, and arrive in order.

use std::collections::HashMap;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use inlet_core::{
    ChangeBatch, Error, Event, KeyRule, MemoryPool, Outlet, Reservation, Result, SchemaChange, StateDelta,
    Table, TableName, Task,
};

use crate::plan::{Rules, TablePlan};

pub enum Delivery {
    Changes(Task<ChangeBatch>, Reservation),
    Table(Arc<Table>),
    Barrier(StateDelta),
}

pub struct Bus {
    rules: Rules,
    key_rule: KeyRule,
    has_checked_rules: bool,
    plans: HashMap<TableName, Arc<TablePlan>>,
    /// Bounds the queue, in bytes.
    memory: Arc<MemoryPool>,
    queue: Sender<Delivery>,
}

impl Bus {
    pub fn new(rules: Rules, key_rule: KeyRule, bytes: usize) -> (Self, Receiver<Delivery>) {
        let (queue, deliveries) = unbounded();
        (
            Self {
                rules,
                key_rule,
                has_checked_rules: false,
                plans: HashMap::new(),
                memory: MemoryPool::new(bytes),
                queue,
            },
            deliveries,
        )
    }
}

impl Outlet for Bus {
    fn send(&mut self, event: Event) -> Result<()> {
        let delivery = match event {
            Event::Changes(encoded) => {
                let unknown =
                    || Error::fatal(format!("the source sent rows of {} before its schema", encoded.table));
                let plan = self.plans.get(&encoded.table).ok_or_else(unknown)?.clone();
                let reservation = self.memory.reserve(encoded.bytes);
                Delivery::Changes(Task::spawn(move || plan.apply((encoded.decode)()?)), reservation)
            }
            Event::Schema(SchemaChange::Create(source)) => {
                let plan = self.rules.plan(&source, &self.key_rule)?;
                let output = plan.output.clone();
                self.plans.insert(source.name.clone(), Arc::new(plan));
                Delivery::Table(output)
            }
            Event::Barrier(delta) => {
                if !std::mem::replace(&mut self.has_checked_rules, true) {
                    self.rules.warn_of_unused(self.plans.keys());
                }
                Delivery::Barrier(delta)
            }
        };
        self.queue.send(delivery).map_err(|_| Error::fatal("the sink has stopped"))
    }
}
