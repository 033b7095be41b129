//! Turns the source's schema changes into orders for the sink's tables, and its batches into jobs.

mod second_copies;
mod swaps;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use inlet_core::{
    Alteration, Error, Report, Result, SchemaChange, StateDelta, StateEntries, Table, TableName, Unlogged,
    Within, decode_state, encode_state,
};

use super::edits::{Edit, Edits, Verdict};
use super::plan::{FormerNames, TablePlan};
use super::programs::Programs;
use super::recipe::Recipe;
use super::recopies::Recopies;
use super::targets::{Target, Targets};
use super::{Course, Rules};
use crate::evolution::{self, Behavior, ChangeKind, Order};
use crate::state::{LEFT, OUT_OF_STEP, RECIPES, StateLog, key};

pub struct Router {
    pub rules: Rules,
    report: Report,
    programs: Programs,
    flows: HashMap<TableName, Flow>,
    targets: Targets,
    pub recopies: Recopies,
    /// From the state, until the tables are resumed.
    recipes: StateEntries,
    edits: Edits,
    /// The source tables that have left, while their rows stayed. By their keys.
    left: BTreeSet<String>,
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
    saved: Option<Recipe>,
}

impl Router {
    pub fn new(rules: Rules, state: &StateLog, report: Report) -> Self {
        Self {
            recopies: report.ok(Recopies::restore(state)).unwrap_or_default(),
            rules,
            report,
            programs: Programs::default(),
            flows: HashMap::new(),
            targets: Targets::new(state),
            recipes: state.entries_under(RECIPES),
            edits: Edits::default(),
            left: state.entries_under(LEFT).into_keys().collect(),
            on_trial: BTreeSet::new(),
            unsaved: StateDelta::new(),
        }
    }

    /// Where the rules don't fit new tables, that goes to the report, and those tables are left out.
    pub fn follow(&mut self, change: SchemaChange) -> Result<Vec<Order>> {
        let subject = match &change {
            SchemaChange::Alter(table) => Some(table.name.clone()),
            SchemaChange::Truncate(name) | SchemaChange::Drop(name) | SchemaChange::OutOfStep(name, _) => {
                Some(name.clone())
            }
            _ => None,
        };
        self.try_follow(change).map_err(|error| subject.iter().fold(error, Error::about_source))
    }

    fn try_follow(&mut self, change: SchemaChange) -> Result<Vec<Order>> {
        match change {
            SchemaChange::Resume(tables) => self.resume(tables),
            SchemaChange::Expect(names) => {
                self.targets.expect(&names, &self.rules);
                Ok(Vec::new())
            }
            SchemaChange::Create(tables) => {
                let names = tables.iter().map(|table| table.name.clone());
                let returning: Vec<_> = names.filter(|name| self.left.remove(&name.key())).collect();
                let newcomers = self.plan_all(tables)?;
                let (orders, why) = (
                    self.admit(newcomers)?,
                    Unlogged::new("the sink has rows from an earlier table of its name"),
                );
                for name in returning {
                    self.unsaved.insert(key(LEFT, &name), None);
                    self.flows.contains_key(&name).then(|| self.note_out_of_step(&name, &why)).transpose()?;
                }
                Ok(orders)
            }
            SchemaChange::Alter(table) => self.alter(table),
            SchemaChange::Truncate(name) => self.remove_rows(&name, ChangeKind::TruncateTable),
            SchemaChange::Drop(name) => self.remove_rows(&name, ChangeKind::DropTable),
            SchemaChange::Leave(name, how) => {
                self.report.warn(Error::fatal(format!("{name} {how}, and the sink keeps its rows")));
                self.left.insert(name.key());
                self.unsaved.insert(key(LEFT, &name), Some(Vec::new()));
                self.forget(&name)
            }
            SchemaChange::OutOfStep(name, unlogged) => {
                self.note_out_of_step(&name, &unlogged).map(|()| Vec::new())
            }
            SchemaChange::CopyingAgain(names) => {
                names
                    .iter()
                    .for_each(|name| self.for_each_sink(name, |all, sink| all.note_started(name, sink)));
                Ok(Vec::new())
            }
            SchemaChange::CopiedAgain(name) => {
                self.for_each_sink(&name, |all, sink| all.note_ended(&name, sink));
                Ok(Vec::new())
            }
        }
    }

    fn resume(&mut self, tables: Vec<Arc<Table>>) -> Result<Vec<Order>> {
        let mut newcomers = self.plan_all(tables)?;
        // A merged table's key is its first shard's, and the others' were within that.
        newcomers.sort_by_key(|newcomer| Reverse(newcomer.plan.output.identity().len()));
        let mut orders = self.admit(newcomers)?;
        orders.extend(self.rules.plugins.dead_letter_tables().into_iter().map(Order::Open));
        orders.append(&mut self.resume_copies()?);
        let left = std::mem::take(&mut self.recipes).into_keys();
        self.unsaved.extend(left.map(|table| (format!("{RECIPES}{table}"), None)));
        self.edits.all.iter().for_each(|edit| edit.report(self.rules.accepts_edits, &self.report));
        Ok(orders)
    }

    fn plan_all(&mut self, tables: Vec<Arc<Table>>) -> Result<Vec<Newcomer>> {
        let mut newcomers = Vec::new();
        for source in tables {
            let saved: Option<Recipe> =
                self.recipes.remove(&source.name.key()).map(|bytes| decode_state(&bytes)).transpose()?;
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

    /// An edit does no harm to a table that's about to be copied again.
    fn judge_edits(&mut self, plan: &TablePlan, old: &Recipe, new: &Recipe, own: &[Table]) {
        let merged: Vec<_> =
            own.iter().filter_map(|own| Some(&*self.targets.get(&own.name)?.table)).collect();
        let will_overwrite = own.iter().map(|own| self.recopies.will_overwrite(&own.name)).min().flatten();
        let is_made_good = will_overwrite.is_some_and(|overwrites| {
            let mut found = Edits::default();
            found.compare(plan, old, new, &merged, &self.rules);
            overwrites || found.all.iter().all(|edit| edit.verdict != Verdict::Refused)
        });
        if !is_made_good {
            self.edits.compare(plan, old, new, &merged, &self.rules);
        }
        for own in own.iter().filter(|own| self.recopies.running.contains_key(&own.name)).collect::<Vec<_>>()
        {
            self.recopies.urge(&own.name);
        }
    }

    fn admit(&mut self, newcomers: Vec<Newcomer>) -> Result<Vec<Order>> {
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
            let (name, recipe) = (plan.source.name.clone(), Recipe::of(&plan, &own, &self.rules));
            if saved.as_ref() != Some(&recipe) {
                saved.inspect(|saved| self.judge_edits(&plan, saved, &recipe, &own));
                self.unsaved.insert(key(RECIPES, &name), Some(encode_state(&recipe)?));
            }
            self.flows.insert(
                name,
                Flow { plan: Arc::new(plan), sinks: own.into_iter().map(|table| table.name).collect() },
            );
        }
        let order = |(name, old): (TableName, Option<Arc<Table>>)| {
            let new = self.targets.get(&name)?.table.clone();
            match old {
                None => Some(Ok(Order::Open(new))),
                Some(old) if Arc::ptr_eq(&old, &new) => None,
                Some(old) => Some(self.order_alterations(evolution::growth(&old, &new), new, true)),
            }
        };
        before.into_iter().filter_map(order).collect()
    }

    fn alter(&mut self, source: Arc<Table>) -> Result<Vec<Order>> {
        let name = source.name.clone();
        let was = self.flow(&name)?.plan.clone();
        let (plan, own) = self
            .plan(source.clone(), was.former_names_in(&source), Some(&was))
            .within(|| format!("the rules wouldn't fit {name} after this"))?;
        self.adopt(plan, &own)
    }

    fn set_plan(&mut self, plan: TablePlan) {
        self.flows.entry(plan.source.name.clone()).and_modify(|flow| flow.plan = Arc::new(plan));
    }

    /// Replaces a table's plan. `own` is as a newcomer's.
    fn adopt(&mut self, plan: TablePlan, own: &[Table]) -> Result<Vec<Order>> {
        let name = plan.source.name.clone();
        let (was, mut orders) = (self.flow(&name)?.plan.clone(), Vec::new());
        for own in own {
            if self.recopies.will_overwrite(&own.name) != Some(true) {
                was.check_keys_survive(&plan, own)?;
            }
            let target = self.target(&own.name)?;
            let (old, is_merged) = (&target.table, target.is_merged());
            let new = match is_merged {
                true => target.grown_by(own).within(|| &name)?,
                false => Arc::new(own.clone()),
            };
            let alterations = match self.rules.policy.behavior {
                _ if is_merged => evolution::growth(old, &new),
                Behavior::Lenient => evolution::lenient(old, &new)?,
                _ => evolution::by_id(old, &new),
            };
            if !Arc::ptr_eq(old, &new) {
                orders.push(self.order_alterations(alterations, new, is_merged)?);
            }
        }
        let backfills = self.rules.settings.backfill_delay.is_some() && self.recopies.are_possible;
        for order in &mut orders {
            if let Order::Alter { table, only_grows, overwrites, .. } = order {
                // Rows under the old key would be wrong, so this waits for nothing.
                if backfills && !*only_grows && was.source_key_ids() != plan.source_key_ids() {
                    self.recopies.urge(&table.name);
                }
                *overwrites = self.recopies.will_overwrite(&table.name);
            }
        }
        for order in &orders {
            if let Order::Alter { table, .. } = order {
                self.targets.replace(table);
            }
        }
        self.unsaved.insert(key(RECIPES, &name), Some(encode_state(&Recipe::of(&plan, own, &self.rules))?));
        self.set_plan(plan);
        Ok(orders)
    }

    fn order_alterations(
        &self,
        mut alterations: Vec<Alteration>,
        table: Arc<Table>,
        only_grows: bool,
    ) -> Result<Order> {
        let policy = &self.rules.policy;
        if let Some(refused) =
            alterations.iter().find(|alteration| policy.stops_at(ChangeKind::of(alteration)))
        {
            return Err(exception(&table.name, refused));
        }
        alterations.retain(|alteration| policy.applies(ChangeKind::of(alteration)));
        Ok(Order::Alter { table, alterations, only_grows, overwrites: None })
    }

    fn remove_rows(&mut self, source: &TableName, kind: ChangeKind) -> Result<Vec<Order>> {
        let is_drop = kind == ChangeKind::DropTable;
        let (done, to_do) =
            if is_drop { ("dropped", "drop the table") } else { ("truncated", "remove all its rows") };
        let (policy, mut affected) = (&self.rules.policy, Vec::new());
        for sink in &self.flow(source)?.sinks {
            let why = match self.target(sink)?.is_merged() || self.targets.expects_several(sink) {
                true => "it doesn't know which shard a row came from".to_owned(),
                false if policy.stops_at(kind) => return Err(exception(sink, to_do)),
                false if policy.applies(kind) => {
                    affected.push(sink.clone());
                    continue;
                }
                false => format!("{} isn't applied", kind.tag()),
            };
            self.report.warn(Error::fatal(format!("{source} was {done}, and {sink} keeps its rows: {why}")));
        }
        if policy.applies(kind) && affected.len() < self.flow(source)?.sinks.len() {
            self.note_out_of_step(
                source,
                &Unlogged::new(format!("it was {done}, and it's one of several shards")),
            )?;
        }
        self.unsaved.extend(affected.iter().map(|sink| (key(OUT_OF_STEP, sink), None)));
        let mut orders = Vec::new();
        if is_drop {
            orders = self.forget(source)?;
            affected.iter().for_each(|sink| self.targets.remove(sink));
        }
        orders.extend(affected.into_iter().map(if is_drop { Order::Drop } else { Order::Truncate }));
        Ok(orders)
    }

    /// A second copy that it fed starts over, without its rows.
    fn forget(&mut self, source: &TableName) -> Result<Vec<Order>> {
        self.unsaved.insert(key(RECIPES, source), None);
        let sinks = self.flows.remove(source).map(|flow| flow.sinks).unwrap_or_default();
        let unfed = sinks.iter().filter(|sink| self.targets.get(sink).is_some_and(|it| !it.is_merged()));
        self.unsaved.extend(unfed.map(|sink| (key(OUT_OF_STEP, sink), None)));
        sinks.iter().try_for_each(|sink| self.targets.note_orphans(sink))?;
        Ok(sinks.iter().filter_map(|sink| self.recopies.give_up(sink)).map(Order::DropCopy).collect())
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

    pub fn course(&self, source: &TableName, is_second_copy: bool) -> Result<Course> {
        let flow = self.flow(source)?;
        let targets = flow.sinks.iter().map(|sink| self.target(sink)).collect::<Result<Vec<_>>>()?;
        let originals = targets.iter().map(|target| &target.table).filter(|_| !is_second_copy);
        let copies =
            flow.sinks.iter().filter_map(|sink| self.recopies.table_for(source, sink, is_second_copy));
        Ok(Course {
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

fn exception(sink: &TableName, change: impl std::fmt::Display) -> Error {
    Error::fatal(format!(
        "{sink}: the source's change would {change}, and `schema.change.behavior` is EXCEPTION"
    ))
    .with_fix("choose LENIENT, EVOLVE, TRY_EVOLVE or IGNORE, and run again: nothing is lost")
}
