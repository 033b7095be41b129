//! Turns the source's schema changes into orders for the sink's tables, and its batches into jobs.

mod swaps;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use inlet_core::{
    Alteration, Error, Report, Result, SchemaChange, StateDelta, StateEntries, Table, TableName, Within,
    decode_state, encode_state,
};

use super::edits::{Edit, Edits};
use super::plan::{FormerNames, TablePlan};
use super::programs::Programs;
use super::recipe::Recipe;
use super::targets::{Target, Targets};
use super::{Course, Rules};
use crate::evolution::{self, Behavior, ChangeKind, Order};
use crate::state::{RECIPES, StateLog, key};

pub struct Router {
    pub rules: Rules,
    report: Report,
    programs: Programs,
    flows: HashMap<TableName, Flow>,
    targets: Targets,
    /// From the state, until the tables are resumed.
    recipes: StateEntries,
    edits: Edits,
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
            rules,
            report,
            programs: Programs::default(),
            flows: HashMap::new(),
            targets: Targets::new(state),
            recipes: state.entries_under(RECIPES),
            edits: Edits::default(),
            on_trial: BTreeSet::new(),
            unsaved: StateDelta::new(),
        }
    }

    /// Where the rules don't fit new tables, that goes to the report, and those tables are left out.
    pub fn follow(&mut self, change: SchemaChange) -> Result<Vec<Order>> {
        match change {
            SchemaChange::Resume(tables) => self.resume(tables),
            SchemaChange::Expect(names) => {
                self.targets.expect(&names, &self.rules);
                Ok(Vec::new())
            }
            SchemaChange::Create(tables) => {
                let newcomers = self.plan_all(tables)?;
                self.admit(newcomers)
            }
            SchemaChange::Alter(table) => self.alter(table),
            SchemaChange::Truncate(name) => self.remove_rows(&name, ChangeKind::TruncateTable),
            SchemaChange::Drop(name) => self.remove_rows(&name, ChangeKind::DropTable),
            SchemaChange::Leave(name) => {
                self.report.warn(Error::fatal(format!(
                    "{name} was dropped with its database, and the sink keeps its rows"
                )));
                self.forget(&name);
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
            let planned = self.plan(
                source,
                saved.as_ref().map(|saved| saved.former_names.clone()).unwrap_or_default(),
                None,
            );
            let planned =
                planned.map_err(|errors| if saved.is_some() { as_of_the_state(errors) } else { errors });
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
            let mut table = Table { name, ..Table::clone(&plan.output) };
            self.rules.sink.add_keys(&mut table)?;
            table.forbid_null_keys();
            Ok(table)
        };
        let own = self.rules.sinks_of(&plan.source.name)?.into_iter().map(routed).collect::<Result<_>>()?;
        Ok((plan, own))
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
                self.report.ok(joined.within(|| &plan.source.name));
            }
        }
        for Newcomer { plan, own, saved } in newcomers {
            let (name, recipe) = (plan.source.name.clone(), Recipe::of(&plan, &own, &self.rules));
            if saved.as_ref() != Some(&recipe) {
                let merged: Vec<_> =
                    own.iter().filter_map(|own| Some(&*self.targets.get(&own.name)?.table)).collect();
                saved.inspect(|saved| self.edits.compare(&plan, saved, &recipe, &merged, &self.rules));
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
            was.check_keys_survive(&plan, own)?;
            let target = self.target(&own.name)?;
            let (old, is_merged) = (&target.table, target.is_merged());
            let new = match is_merged {
                true => target.widened(&plan, own, &self.rules, &self.report).within(|| &name)?,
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
        Ok(Order::Alter { table, alterations, only_grows })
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
        if is_drop {
            self.forget(source);
            affected.iter().for_each(|sink| self.targets.remove(sink));
        }
        Ok(affected.into_iter().map(if is_drop { Order::Drop } else { Order::Truncate }).collect())
    }

    fn forget(&mut self, source: &TableName) {
        self.flows.remove(source);
        self.unsaved.insert(key(RECIPES, source), None);
    }

    fn flow(&self, source: &TableName) -> Result<&Flow> {
        self.flows
            .get(source)
            .ok_or_else(|| Error::fatal(format!("the source spoke of {source} before its schema")))
    }

    fn target(&self, sink: &TableName) -> Result<&Target> {
        self.targets.get(sink).ok_or_else(|| Error::fatal(format!("{sink} has no schema")))
    }

    pub fn course(&self, source: &TableName) -> Result<Course> {
        let flow = self.flow(source)?;
        let targets = flow.sinks.iter().map(|sink| self.target(sink)).collect::<Result<Vec<_>>>()?;
        Ok(Course {
            plan: flow.plan.clone(),
            sinks: targets.iter().map(|target| target.table.clone()).collect(),
            is_merged: targets.iter().any(|target| target.is_merged()),
        })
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
