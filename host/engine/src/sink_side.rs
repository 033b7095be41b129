//! The sinks' end of the bus: it carries out what arrives, and asks for checkpoints.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use inlet_config::Report;
use inlet_config::units::counted;
use inlet_connector::{Checkpoint, Control, PendingWork, Progress};
use inlet_core::{Error, ErrorKind, MemoryBudget, MemoryPool, Result, StateDelta, TableName, now_millis};

use crate::advice::Reach;
use crate::bus::Delivery;
use crate::checkpoint::Checkpoints;
use crate::handle::StopHandle;
use crate::outputs::Outputs;
use crate::routing::{DdlCommand, ResnapshotPlan, Routed};
use crate::state::{RESNAPSHOTS, SYNC};
use crate::sync::Request;
use crate::{allocator, overview};

#[derive(Clone, Copy)]
pub enum Pace {
    Every(Duration),
    /// When the source has ended.
    Once {
        alters_between_checkpoints: bool,
    },
}

pub struct SinkSide<'a, 'log> {
    pub outputs: &'a mut Outputs,
    pub checkpoints: &'a mut Checkpoints<'log>,
    /// The report that the outputs put their problems in.
    pub report: Report,
    /// To the source's end.
    pub requests: Sender<Request>,
    pub bus_memory: Arc<MemoryPool>,
    pub budget: MemoryBudget,
    pub stop: &'a StopHandle,
    pub progress: &'a Progress,
}

impl SinkSide<'_, '_> {
    pub fn take_checkpoint(&mut self, changes: StateDelta) -> Result<()> {
        let started = Instant::now();
        let changes_syncs = changes.keys().any(|key| key.starts_with(SYNC) || key.starts_with(RESNAPSHOTS));
        let works = self.outputs.flush()?;
        // A sink plugin's work is for the sink as a whole.
        let count =
            |work: &Vec<PendingWork>| work.iter().filter(|it| it.table != TableName::default()).count();
        let tables = works.iter().map(count).max().unwrap_or(0) as u64;
        if works.iter().any(|work| !work.is_empty()) {
            allocator::release_free_pages();
        }
        // The source reads on meanwhile, into the memory that the flush has freed.
        let take = || self.checkpoints.take(changes, works, self.outputs);
        if let Some(number) = self.bus_memory.with_more(self.budget.write_buffers() / 2, take)? {
            self.progress.checkpoints.fetch_add(1, Ordering::Relaxed);
            let took = started.elapsed();
            *self.progress.last_checkpoint.lock() =
                Some(Checkpoint { number, ended_at: now_millis(), tables, took });
            let what = if tables > 0 { format!(" {}", counted(tables, "table")) } else { String::new() };
            let seconds = took.as_secs_f64();
            tracing::info!(
                routine = true,
                checkpoint = number,
                tables,
                seconds,
                "checkpoint {number} committed{what} in {seconds:.2} s"
            );
        }
        if changes_syncs {
            let reach = Reach::running(self.checkpoints.log.store(), self.progress);
            *self.progress.attention.lock() = overview::attention(self.checkpoints.log, &reach)?.into();
        }
        Ok(())
    }

    /// Returns when the source has ended and all that it sent is handled.
    pub fn deliver(&mut self, deliveries: Receiver<Delivery>, pace: Pace) -> Result<()> {
        let (mut due, mut has_altered) = (Instant::now(), false);
        if let Pace::Every(interval) = pace {
            due += interval;
        }
        // One request at a time, so that checkpoints slower than the interval don't pile up.
        let mut awaiting_barrier = false;
        loop {
            if let Pace::Every(interval) = pace
                && !awaiting_barrier
                && (Instant::now() >= due || self.outputs.wants_checkpoint())
            {
                self.stop.request(Control::Checkpoint);
                (awaiting_barrier, due) = (true, Instant::now() + interval);
            }
            let next = if awaiting_barrier || matches!(pace, Pace::Once { .. }) {
                deliveries.recv().map_err(Into::into)
            } else {
                deliveries.recv_deadline(due)
            };
            match next {
                Ok(Delivery::Changes(batches, _reservation)) => {
                    let Routed { batches, reinserted } = batches.wait()?;
                    for (name, rows) in reinserted {
                        self.outputs.0.iter_mut().for_each(|output| output.note_reinserted(&name, rows));
                    }
                    batches.into_iter().try_for_each(|batch| self.outputs.write(batch))?
                }
                Ok(Delivery::AskForExistingTables(reply)) => {
                    _ = reply.send(
                        self.outputs
                            .0
                            .iter_mut()
                            .map(|output| std::mem::take(&mut output.existing_tables))
                            .collect(),
                    );
                }
                Ok(Delivery::Commands(commands)) => {
                    let alters = |command: &DdlCommand| matches!(command, DdlCommand::Alter { alterations, .. } if !alterations.is_empty());
                    has_altered |= commands.iter().any(alters);
                    self.carry_out(&commands)?;
                }
                Ok(Delivery::HoldRows) => {
                    self.outputs.0.iter_mut().for_each(|output| output.sink.hold_rows())
                }
                Ok(Delivery::Barrier(_)) if let Pace::Once { alters_between_checkpoints } = pace => {
                    if has_altered && alters_between_checkpoints {
                        return Err(Error::fatal("a table changed its schema during a batch that commits once, and a sink plugin needs a commit for that")
                            .with_fix("run it again: nothing is committed"));
                    }
                }
                Ok(Delivery::Barrier(mut changes)) => {
                    changes.extend(self.outputs.take_unsaved()?);
                    self.take_checkpoint(changes)?;
                    self.check_keys()?;
                    self.progress.finish_barrier();
                    self.stop.answer_calls(self.checkpoints.log, &self.requests, self.progress)?;
                    awaiting_barrier = false;
                }
                Ok(Delivery::Publish(copies, changes)) => self.publish(&copies, changes)?,
                Ok(Delivery::Swapped(reply, swapped)) => _ = reply.send(Ok(swapped)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    /// Every table's problems are told at once.
    fn carry_out(&mut self, commands: &[DdlCommand]) -> Result<()> {
        let opened = commands.iter().filter_map(|command| {
            if let DdlCommand::Open(table) = command { Some(&table.name) } else { None }
        });
        if opened.clone().nth(1).is_some() {
            self.outputs.0.iter_mut().try_for_each(|output| output.expect(opened.clone()))?;
        }
        for command in commands {
            match self.outputs.carry_out(command) {
                Err(error) if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Rewind) => {
                    return Err(error);
                }
                outcome => _ = self.report.ok(outcome),
            }
        }
        for output in &mut self.outputs.0 {
            match output.check_receipts() {
                Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
                outcome => _ = self.report.ok(outcome),
            }
        }
        self.progress.tables.fetch_max(self.outputs.count() as u64, Ordering::Relaxed);
        self.report.log_or_fail()
    }

    fn check_keys(&mut self) -> Result<()> {
        for request in self.outputs.check_keys(false)? {
            self.checkpoints.log.append([request.entry()?].into())?;
            self.checkpoints.requests.push(request);
        }
        // If the source has ended, the next run takes them from the state.
        self.checkpoints.requests.drain(..).for_each(|request| _ = self.requests.send(request));
        Ok(())
    }

    /// In a checkpoint of their own, so that readers see each table change at once.
    fn publish(&mut self, plans: &[ResnapshotPlan], mut changes: StateDelta) -> Result<()> {
        let (mut in_step, mut errors) = (Vec::new(), Vec::new());
        for plan in plans {
            match self.outputs.publish(plan) {
                Ok(is_in_step) => in_step.extend(is_in_step.then(|| plan.staging.original())),
                Err(error) if error.culprit().is_some() => errors.push(error),
                Err(error) => return Err(error),
            }
        }
        Error::all_of(errors).map_or(Ok(()), Err)?;
        changes.extend(self.outputs.take_unsaved()?);
        self.take_checkpoint(changes)?;
        self.check_keys()?;
        in_step
            .iter()
            .for_each(|name| tracing::info!(kind = "table", table = %name, "{name} is back in step"));
        self.report.log_or_fail()
    }
}
