//! When a resnapshot that's due may start, so that healing spares the server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use inlet_core::{TableName, now_millis};
use inlet_state::{Due, Urgency};

const FEW_TABLES: usize = 4;
/// Each round takes two checkpoints, so very many tables go in this many rounds. The copy still reads only a few.
const MAX_ROUNDS: usize = 32;
/// After a resnapshot, a recurring cause waits this many times as long as that took.
const REST: u32 = 9;

pub struct Schedule {
    delay: Duration,
    started: Instant,
    /// For each table that has had a resnapshot in this run.
    last_resnapshots: HashMap<TableName, LastResnapshot>,
}

struct LastResnapshot {
    started: Instant,
    rests_until: Instant,
    /// It began after the source had reached its goal, so it covers all that this run owes.
    is_last: bool,
}

impl Schedule {
    pub fn new(delay: Duration) -> Self {
        Self { delay, started: Instant::now(), last_resnapshots: HashMap::new() }
    }

    /// `has_reached_all` says that the change has no shard left to wait for.
    pub fn may_start(&self, sink: &TableName, due: &Due, has_reached_all: bool, is_ending: bool) -> bool {
        match (due.reason.urgency, self.last_resnapshots.get(sink)) {
            (Urgency::Now, _) | (Urgency::Recurring, None) => true,
            (Urgency::Recurring, Some(last)) => {
                if is_ending {
                    !last.is_last
                } else {
                    Instant::now() >= last.rests_until
                }
            }
            (Urgency::Rolling, _) => {
                // The next shard's change may be in the backlog that this run is still reading.
                let quiet = Duration::from_millis((now_millis() - due.reported_at).max(0) as u64);
                is_ending
                    || has_reached_all
                    || due.reported_at == 0
                    || quiet.min(self.started.elapsed()) >= self.delay
            }
        }
    }

    /// How many more backfills may start.
    pub fn room(running: usize, waiting: usize) -> usize {
        FEW_TABLES.max(waiting / MAX_ROUNDS).saturating_sub(running)
    }

    pub fn note_start(&mut self, sink: &TableName, is_ending: bool) {
        let now = Instant::now();
        self.last_resnapshots
            .insert(sink.clone(), LastResnapshot { started: now, rests_until: now, is_last: is_ending });
    }

    /// For a resnapshot that was given up, and so has covered nothing.
    pub fn forget(&mut self, sink: &TableName) {
        self.last_resnapshots.remove(sink);
    }

    pub fn note_end(&mut self, sink: &TableName) {
        let fresh = LastResnapshot { started: self.started, rests_until: self.started, is_last: false };
        let last = self.last_resnapshots.entry(sink.clone()).or_insert(fresh);
        last.rests_until = Instant::now() + self.delay.max(last.started.elapsed() * REST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use inlet_state::{Initiator, Reason};

    #[test]
    fn cascades_rest_between_resnapshots_and_cannot_keep_a_run_from_ending() {
        let (mut schedule, sink) =
            (Schedule::new(Duration::from_secs(3600)), TableName::new("shop", "lines"));
        let due = Due::new(Reason::new("a cascade", Initiator::Backfill, Urgency::Recurring), None);
        assert!(schedule.may_start(&sink, &due, true, false));

        schedule.note_start(&sink, false);
        schedule.note_end(&sink);
        assert!(!schedule.may_start(&sink, &due, true, false));
        assert!(schedule.may_start(&sink, &due, true, true));

        schedule.note_start(&sink, true);
        schedule.note_end(&sink);
        assert!(!schedule.may_start(&sink, &due, true, true));
    }
}
