//! Turns the source's schema changes into commands for the sink's tables, and its batches into jobs.

mod altering;
mod existing_tables;
mod removals;
mod resnapshots;
mod staging;
mod swaps;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use inlet_config::Report;
use inlet_connector::SchemaChange;
use inlet_core::{
    Error, Result, StateDelta, StateEntries, Table, TableName, Within, decode_state, encode_state,
};

use super::edits::{Edit, Edits, Verdict};
use super::plan::TablePlan;
use super::plan_fingerprint::PlanFingerprint;
use super::programs::{FormerNames, Programs};
use super::router::removals::Departure;
use super::router::resnapshots::Resnapshots;
use super::targets::{Target, Targets};
use super::{DdlCommand, Rules, TableRoute};
use crate::definition::ChangeKind;
use crate::evolution;
use crate::state::pauses::Records;
use crate::state::{KEEP_ROWS, LEFT, PLAN_FINGERPRINTS, StateLog, Syncs, key};
use crate::sync::{Event, Initiator, Reason, Urgency};

pub struct Router {
    pub rules: Rules,
    report: Report,
    programs: Programs,
    flows: HashMap<TableName, Flow>,
    targets: Targets,
    pub syncs: Syncs,
    resnapshots: Resnapshots,
    /// From the state, until the tables are resumed.
    plan_fingerprints: StateEntries,
    edits: Edits,
    /// The source tables that have left, while their rows stayed.
    left: BTreeMap<TableName, Departure>,
    /// The sink tables for which the user has chosen `--keep-rows`.
    keeping_rows: BTreeSet<TableName>,
    /// The sink tables that were paused, and are reading their backlog in this run.
    catching_up: BTreeSet<TableName>,
    /// The sink tables whose sources the last `Create` has brought back. What they hold needs no second look.
    rejoined: BTreeSet<TableName>,
    /// The source tables that a version on trial has reshaped.
    on_trial: BTreeSet<TableName>,
    unsaved: StateDelta,
}

/// A source table.
#[derive(Clone)]
struct Flow {
    plan: Arc<TablePlan>,
    sinks: Vec<TableName>,
}

/// A source table that's about to join.
struct Newcomer {
    plan: TablePlan,
    /// Each of its sink tables, as it would have them alone.
    own: Vec<Table>,
    saved: Option<PlanFingerprint>,
}

impl Router {
    pub fn new(rules: Rules, state: &StateLog, report: Report) -> Self {
        let name = |key: &String| report.ok(TableName::from_key(key));
        let left = state.entries_under(LEFT);
        let left: BTreeMap<_, _> =
            left.iter().filter_map(|(key, how)| Some((name(key)?, Departure::decode(how)))).collect();
        let waiting = report.ok(Records::read(state));
        Self {
            syncs: report.ok(Syncs::restore(state)).unwrap_or_default(),
            resnapshots: Resnapshots::new(rules.settings.backfill_delay),
            targets: Targets::new(state, left.keys(), &rules),
            keeping_rows: state.entries_under(KEEP_ROWS).keys().filter_map(name).collect(),
            catching_up: waiting
                .iter()
                .flat_map(Records::waiting)
                .flat_map(|pause| pause.tables.clone())
                .collect(),
            rejoined: BTreeSet::new(),
            left,
            rules,
            report,
            programs: Programs::default(),
            flows: HashMap::new(),
            plan_fingerprints: state.entries_under(PLAN_FINGERPRINTS),
            edits: Edits::default(),

            on_trial: BTreeSet::new(),
            unsaved: StateDelta::new(),
        }
    }

    /// Where the rules don't fit new tables, that goes to the report, and those tables are left out.
    pub fn follow(&mut self, change: SchemaChange) -> Result<Vec<DdlCommand>> {
        let subject = match &change {
            SchemaChange::Alter(table) => Some(table.name.clone()),
            SchemaChange::Truncate(name) | SchemaChange::Drop(name) | SchemaChange::OutOfStep(name, _) => {
                Some(name.clone())
            }
            _ => None,
        };
        self.try_follow(change).map_err(|error| subject.iter().fold(error, Error::about_source))
    }

    fn try_follow(&mut self, change: SchemaChange) -> Result<Vec<DdlCommand>> {
        match change {
            SchemaChange::Resume(tables) => self.resume(tables),
            SchemaChange::Expect(names) => {
                self.targets.expect(&names, &self.rules);
                Ok(Vec::new())
            }
            SchemaChange::Create(tables) => {
                let names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
                let newcomers = self.plan_all(tables)?;
                let mut commands = self.admit(newcomers)?;
                self.rejoined.clear();
                for name in names {
                    commands.append(&mut self.rejoin(&name)?);
                }
                Ok(commands)
            }
            SchemaChange::Alter(table) => self.alter(table),
            SchemaChange::Truncate(name) => self.remove_rows(&name, ChangeKind::TruncateTable),
            SchemaChange::Drop(name) => self.remove_rows(&name, ChangeKind::DropTable),
            SchemaChange::Leave(name, how) => {
                self.report.note(Error::fatal(format!("{name} {how}, and the sink keeps its rows")));
                self.forget(&name, Some(Departure::Dropped))
            }
            SchemaChange::OutOfStep(name, unlogged) => {
                self.note_unlogged(&name, &unlogged).map(|()| Vec::new())
            }
            SchemaChange::ResnapshotsStarted(names) => {
                names
                    .into_iter()
                    .for_each(|name| self.note_progress(&name.clone(), &Event::SourceStarted(name)));
                Ok(Vec::new())
            }
            SchemaChange::ResnapshotEnded(name) => {
                self.note_progress(&name.clone(), &Event::SourceEnded(name));
                Ok(Vec::new())
            }
        }
    }

    fn resume(&mut self, tables: Vec<Arc<Table>>) -> Result<Vec<DdlCommand>> {
        let mut newcomers = self.plan_all(tables)?;
        // A merged table's key is its first shard's, and the others' were within that.
        newcomers.sort_by_key(|newcomer| Reverse(newcomer.plan.output.identity().len()));
        let mut commands = self.admit(newcomers)?;
        commands.extend(self.rules.plugins.dead_letter_tables().into_iter().map(DdlCommand::Open));
        for (key, plan_fingerprint) in std::mem::take(&mut self.plan_fingerprints) {
            let sinks =
                decode_state::<PlanFingerprint>(&plan_fingerprint)?.sinks.into_iter().map(|sink| sink.name);
            commands.append(&mut self.leave(
                &TableName::from_key(&key)?,
                sinks.collect(),
                Some(Departure::Deselected),
            )?);
        }
        commands.append(&mut self.resume_resnapshots()?);
        self.edits.all.iter().for_each(|edit| edit.report(self.rules.accepts_edits, &self.report));
        Ok(commands)
    }

    fn plan_all(&mut self, tables: Vec<Arc<Table>>) -> Result<Vec<Newcomer>> {
        let mut newcomers = Vec::new();
        for source in tables {
            let saved: Option<PlanFingerprint> = self
                .plan_fingerprints
                .remove(&source.name.key())
                .map(|bytes| decode_state(&bytes))
                .transpose()?;
            // A rule that can't be parsed has been reported.
            if self.rules.transform_of(&source.name).is_some_and(|rule| rule.clauses.is_none()) {
                continue;
            }
            let name = source.name.clone();
            let planned = self.plan(
                source,
                saved.as_ref().map(|saved| saved.former_names.clone()).unwrap_or_default(),
                None,
            );
            let planned = planned.map_err(|errors| {
                if saved.is_some() { as_of_the_state(errors) } else { errors.about_source(&name) }
            });
            newcomers.extend(self.report.ok(planned).map(|(plan, own)| Newcomer { plan, own, saved }));
        }
        Ok(newcomers)
    }

    fn plan(
        &mut self,
        source: Arc<Table>,
        former_names: FormerNames,
        was: Option<&TablePlan>,
    ) -> Result<(TablePlan, Vec<Table>)> {
        let plan = TablePlan::new(source, former_names, was, &self.rules, &mut self.programs, &self.report)?;
        let dead_letters = self.rules.plugins.dead_letter_tables();
        let routed = |name: TableName| {
            if dead_letters.iter().any(|table| table.name == name) {
                return Err(Error::definition(format!(
                    "{name} would get both a source's rows and dead letters"
                ))
                .with_fix("set the plugin's `dead-letter.table` to another table"));
            }
            self.own_table(&plan, name)
        };
        let own = self.rules.sinks_of(&plan.source.name)?.into_iter().map(routed).collect::<Result<_>>()?;
        Ok((plan, own))
    }

    /// The sink's table as this source would have it alone.
    fn own_table(&self, plan: &TablePlan, name: TableName) -> Result<Table> {
        let mut table = Table { name, ..Table::clone(&plan.output) };
        self.rules.sink.add_keys(&mut table)?;
        table.forbid_null_keys();
        Ok(table)
    }

    /// An edit does no harm to a table that's about to get a resnapshot.
    fn judge_edits(
        &mut self,
        plan: &TablePlan,
        old: &PlanFingerprint,
        new: &PlanFingerprint,
        own: &[Table],
    ) -> Result<()> {
        let merged: Vec<_> =
            own.iter().filter_map(|own| Some(&*self.targets.get(&own.name)?.table)).collect();
        let will_overwrite = own
            .iter()
            .map(|own| self.syncs.will_overwrite(&own.name).filter(|_| self.syncs.is_requested(&own.name)))
            .min()
            .flatten();
        // What is masked is for the user to confirm.
        let is_resumed = !self.rules.accepts_edits
            && old.masks == new.masks
            && own.iter().all(|own| self.catching_up.contains(&own.name));
        let mut found = Edits::default();
        if will_overwrite.is_some() || is_resumed {
            found.compare(plan, old, new, &merged, &self.rules);
        }
        let has = |verdict| found.all.iter().find(|edit| edit.verdict == verdict);
        let is_made_good =
            will_overwrite.is_some_and(|overwrites| overwrites || has(Verdict::Refused).is_none());
        // The edit is what the pause has asked for, so it mustn't stop the run.
        let mending = has(Verdict::NeedsCopy)
            .filter(|_| is_resumed && !is_made_good && has(Verdict::Refused).is_none());
        if let Some(edit) = mending {
            let why = format!("{} was paused, and since then {}", plan.source.name, edit.change);
            let reason = Reason {
                deletes: old.filter != new.filter,
                ..Reason::new(why, Initiator::Automatic, Urgency::Now)
            };
            own.iter().try_for_each(|own| self.report_cause(&own.name, reason.clone(), None))?;
        } else if !is_made_good {
            self.edits.compare(plan, old, new, &merged, &self.rules);
        }
        for left in old.sinks.iter().filter(|was| own.iter().all(|own| own.name != was.name)) {
            self.targets.set_orphans(&left.name, true)?;
        }
        let corrected = old.corrected_since(plan);
        for own in own {
            // The former converters may have kept rows that these wouldn't.
            if !old.converters.is_empty() && old.converters != new.converters {
                self.targets.set_orphans(&own.name, true)?;
            }
            if let Some(reason) = corrected.clone().filter(|_| !self.rules.accepts_edits) {
                self.report_cause(&own.name, reason, None)?;
            } else if let Some(running) = self.syncs.get(&own.name).running() {
                let reason = Reason { urgency: Urgency::Now, ..running.reason.clone() };
                self.syncs.apply(&own.name, Event::Reported(reason, None));
            }
        }
        Ok(())
    }

    fn admit(&mut self, newcomers: Vec<Newcomer>) -> Result<Vec<DdlCommand>> {
        // Each sink table that's touched, as it was before.
        let (mut before, mut seen) = (Vec::new(), BTreeSet::new());
        for Newcomer { plan, own, .. } in &newcomers {
            for table in own {
                if seen.insert(&table.name) {
                    before.push((
                        table.name.clone(),
                        self.targets.get(&table.name).map(|target| target.table.clone()),
                    ));
                }
                let joined = self.targets.join(plan, table.clone(), &self.rules, &self.report);
                self.report
                    .ok(joined.within(|| &plan.source.name).map_err(|error| error.about_sink(&table.name)));
            }
        }
        for Newcomer { plan, own, saved } in newcomers {
            let (name, plan_fingerprint) =
                (plan.source.name.clone(), PlanFingerprint::of(&plan, &own, &self.rules));
            if saved.as_ref() != Some(&plan_fingerprint) {
                saved.map_or(Ok(()), |saved| self.judge_edits(&plan, &saved, &plan_fingerprint, &own))?;
                self.unsaved.insert(key(PLAN_FINGERPRINTS, &name), Some(encode_state(&plan_fingerprint)?));
            }
            self.flows.insert(
                name,
                Flow { plan: Arc::new(plan), sinks: own.into_iter().map(|table| table.name).collect() },
            );
        }
        let command = |(name, old): (TableName, Option<Arc<Table>>)| {
            let new = self.targets.get(&name)?.table.clone();
            match old {
                None => Some(Ok(DdlCommand::Open(new))),
                Some(old) if Arc::ptr_eq(&old, &new) => None,
                Some(old) => Some(self.alter_command(evolution::growth(&old, &new), new, true)),
            }
        };
        before.into_iter().filter_map(command).collect()
    }

    pub fn is_routed_alike(&self, source: &TableName, other: &TableName) -> Result<bool> {
        let Flow { plan, sinks } = self.flow(source)?;
        let [rule, others] =
            [source, other].map(|name| self.rules.transform_of(name).map(std::ptr::from_ref));
        let keeps_apart =
            |target: &Target| plan.tells_apart(&target.table.column_names(&target.table.primary_key), other);
        Ok(rule == others
            && self.rules.sinks_of(other).is_ok_and(|others| others == *sinks)
            && !sinks.iter().filter_map(|sink| self.targets.get(sink)).any(keeps_apart))
    }

    fn flow(&self, source: &TableName) -> Result<&Flow> {
        self.flows
            .get(source)
            .ok_or_else(|| Error::fatal(format!("the source spoke of {source} before its schema")))
    }

    fn target(&self, sink: &TableName) -> Result<&Target> {
        self.targets.get(sink).ok_or_else(|| Error::fatal(format!("{sink} has no schema")))
    }

    pub fn table_route(&self, source: &TableName, is_resnapshot: bool) -> Result<TableRoute> {
        let flow = self.flow(source)?;
        let targets = flow.sinks.iter().map(|sink| self.target(sink)).collect::<Result<Vec<_>>>()?;
        let originals = targets.iter().map(|target| &target.table).filter(|_| !is_resnapshot);
        let copies = flow.sinks.iter().filter_map(|sink| self.staging_table_for(source, sink, is_resnapshot));
        Ok(TableRoute {
            plan: flow.plan.clone(),
            sinks: originals.chain(copies).cloned().collect(),
            is_merged: targets.iter().any(|target| target.is_merged()),
        })
    }

    /// `None` for a table that isn't in the pipeline.
    pub fn sinks_of(&self, source: &TableName) -> Option<&[TableName]> {
        self.flows.get(source).map(|flow| &flow.sinks[..])
    }

    /// In order.
    pub fn sources(&self) -> Vec<TableName> {
        Vec::from_iter(self.flows.keys().cloned().collect::<BTreeSet<_>>())
    }

    /// In the order of their names.
    pub fn sink_tables(&self) -> Vec<Arc<Table>> {
        let mut tables: Vec<_> = self.targets.tables().cloned().collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        tables
    }

    pub fn edits(&self) -> &[Edit] {
        &self.edits.all
    }

    pub fn take_unsaved(&mut self) -> StateDelta {
        self.unsaved.append(&mut self.targets.unsaved);
        std::mem::take(&mut self.unsaved)
    }
}

fn as_of_the_state(errors: Error) -> Error {
    let explain = |error: Error| {
        let fix = format!(
            "{}. The columns are those of the state's last checkpoint: if MySQL has changed them since, run with \
             the old file first",
            error.fix().unwrap_or("mend the rule").trim_end_matches('?')
        );
        error.with_fix(fix)
    };
    Error::all_of(errors.clone().into_all().into_iter().map(explain).collect()).unwrap_or(errors)
}

fn exception(sink: &TableName, change: impl std::fmt::Display, rules: &Rules) -> Error {
    let error = Error::fatal(format!(
        "{sink}: the source's change would {change}, and `schema.change.behavior` is EXCEPTION"
    ))
    .with_fix("choose LENIENT, EVOLVE, TRY_EVOLVE or IGNORE, and run again: nothing is lost");
    // It stops the whole run, unless the user has asked for pauses too.
    if rules.settings.pauses_tables == Some(true) { error } else { error.concerning_all() }
}
