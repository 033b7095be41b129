//! The pipeline's sinks, which get the same rows and share each checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use inlet_config::Report;
use inlet_connector::{PendingWork, TableRules};
use inlet_core::{ChangeBatch, Error, Result, StateDelta, Table, TableName, Within};

use crate::definition::Settings;
use crate::routing::{DdlCommand, ResnapshotPlan};
use crate::sink_tables::{Output, SinkTables};
use crate::state::StateLog;
use crate::sync::Request;

pub struct Outputs(pub Vec<SinkTables>);

impl Outputs {
    pub fn new(outputs: Vec<Output>, settings: &Settings, state: &StateLog, report: &Report) -> Self {
        let has_staging_beside = outputs.iter().any(|output| output.sink.has_staging());
        let mut all: Vec<_> = outputs
            .into_iter()
            .map(|output| SinkTables::new(output, settings, state, report.clone()))
            .collect();
        all.iter_mut().for_each(|tables| tables.has_staging_beside = has_staging_beside);
        Self(all)
    }

    pub fn carry_out(&mut self, command: &DdlCommand) -> Result<()> {
        self.0.iter_mut().try_for_each(|tables| tables.carry_out(command.clone()))
    }

    pub fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        let copies = std::iter::repeat_n(batch, self.0.len());
        self.0.iter_mut().zip(copies).try_for_each(|(tables, batch)| tables.write(batch))
    }

    /// The first sink that can stage a table tells the difference to those that can't. Gives whether all are in step.
    pub fn publish(&mut self, plan: &ResnapshotPlan) -> Result<bool> {
        let name = plan.staging.original();
        let (staged, mut others): (Vec<_>, Vec<_>) =
            self.0.iter_mut().partition(|tables| tables.sink.has_staging());
        for tables in staged {
            let mut others = std::mem::take(&mut others);
            let reports = (others.iter().any(|other| other.wants_difference(&name)), !others.is_empty());
            let mut forward = |changes: &ChangeBatch| {
                others.iter_mut().try_for_each(|other| other.take_difference(changes, plan))
            };
            tables.publish(plan, reports, &mut forward).within_sink_table(&name)?;
        }
        self.0.iter_mut().try_fold(true, |is_in_step, tables| Ok(tables.end_resnapshot(plan)? && is_in_step))
    }

    /// Gives the resnapshots that merged tables need. See `SinkTables::check_keys`.
    pub fn check_keys(&mut self, is_ending: bool) -> Result<Vec<Request>> {
        self.0.iter_mut().filter_map(|tables| tables.check_keys(is_ending).transpose()).collect()
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.0.iter().any(|tables| tables.sink.wants_checkpoint())
    }

    /// Gives each sink's work.
    pub fn flush(&mut self) -> Result<Vec<Vec<PendingWork>>> {
        self.0.iter_mut().map(|tables| tables.sink.flush()).collect()
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(SinkTables::count).max().unwrap_or(0)
    }

    pub fn take_unsaved(&mut self) -> Result<StateDelta> {
        let deltas = self.0.iter_mut().map(SinkTables::take_unsaved).collect::<Result<Vec<_>>>()?;
        Ok(deltas.into_iter().flatten().collect())
    }

    /// Closes all, whichever fail.
    pub fn close(&mut self, thorough: bool) -> Result<()> {
        let errors = self.0.iter_mut().filter_map(|tables| tables.sink.close(thorough).err());
        Error::all_of(errors.collect()).map_or(Ok(()), Err)
    }
}

/// The rules of all the sinks, for the router.
pub struct JointRules(pub Vec<Arc<dyn TableRules>>);

impl TableRules for JointRules {
    /// One sink's keys mustn't reach another, so with several, each adds its own later.
    fn add_keys(&self, table: &mut Table) -> Result<()> {
        match &self.0[..] {
            [only] => only.add_keys(table),
            several => several.iter().try_for_each(|rules| rules.add_keys(&mut table.clone())),
        }
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    fn add_every_key(&self, table: &mut Table) -> Result<()> {
        self.0.iter().try_for_each(|rules| rules.add_keys(table))
    }

    fn check_options(&self, options: &BTreeMap<String, String>) -> Vec<(String, Error)> {
        let mut seen = BTreeSet::new();
        let problems = self.0.iter().flat_map(|rules| rules.check_options(options));
        problems.filter(|(key, _)| seen.insert(key.clone())).collect()
    }

    fn check_names(&self, is_written: &dyn Fn(&TableName) -> bool, report: &Report) {
        self.0.iter().for_each(|rules| rules.check_names(is_written, report));
    }

    fn max_delay(&self) -> Option<Duration> {
        self.0.iter().filter_map(|rules| rules.max_delay()).min()
    }

    fn commits_once(&self) -> bool {
        self.0.iter().any(|rules| rules.commits_once())
    }

    fn alters_between_checkpoints(&self) -> bool {
        self.0.iter().any(|rules| rules.alters_between_checkpoints())
    }
}
