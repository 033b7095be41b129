//! Tracks which source tables feed which sink tables, and turns the source's schema changes into orders.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use inlet_core::{
    Alteration, EncodedBatch, Error, Next, Report, Result, SchemaChange, StateDelta, StateEntries, Table,
    TableName, Within, decode_state, encode_state,
};
use serde::{Deserialize, Serialize};

use super::edits::{Edit, Edits, Recipe, Verdict};
use super::plan::{Programs, TablePlan};
use super::{Job, Rules};
use crate::check::lint::equal_keys;
use crate::evolution::{self, Behavior, ChangeKind, Order};
use crate::state::{FEEDERS, RECIPES, StateLog, key};

pub struct Router {
    pub rules: Rules,
    report: Report,
    programs: Programs,
    flows: HashMap<TableName, Flow>,
    targets: HashMap<TableName, Target>,
    /// From the state, until the tables are resumed.
    recipes: StateEntries,
    /// From the state, for the sink tables that have no target yet.
    feeders: StateEntries,
    edits: Edits,
    unsaved: StateDelta,
}

/// A source table.
struct Flow {
    plan: Arc<TablePlan>,
    sinks: Vec<TableName>,
}

/// A sink table, as the pipeline's rows are. The sink's own may differ.
struct Target {
    table: Arc<Table>,
    feeders: Feeders,
}

/// Part of the state's format. It outlives the sources, as their rows do.
#[derive(PartialEq, Serialize, Deserialize)]
struct Feeders {
    first: TableName,
    /// It has ever had another.
    is_merged: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub orders: Vec<Order>,
    /// The run can't go on, and ends after the next barrier: a mended file fits only the new schema.
    pub failure: Option<Error>,
}

impl Outcome {
    pub fn next(&self) -> Next {
        let removes_rows =
            self.orders.iter().any(|order| matches!(order, Order::Truncate(_) | Order::Drop(_)));
        if removes_rows || self.failure.is_some() { Next::Barrier } else { Next::GoOn }
    }
}

impl Router {
    pub fn new(rules: Rules, state: &StateLog, report: Report) -> Self {
        Self {
            rules,
            report,
            programs: Programs::default(),
            flows: HashMap::new(),
            targets: HashMap::new(),
            recipes: state.entries_under(RECIPES),
            feeders: state.entries_under(FEEDERS),
            edits: Edits::default(),
            unsaved: StateDelta::new(),
        }
    }

    /// Mistakes in the rules go to the report, and their tables are left out.
    pub fn follow(&mut self, change: SchemaChange) -> Result<Outcome> {
        let orders = match change {
            SchemaChange::Resume(tables) => self.resume(tables)?,
            SchemaChange::Create(tables) => self.create(tables)?,
            SchemaChange::Alter(table) => return self.alter(table),
            SchemaChange::Truncate(name) => self.remove_rows(&name, ChangeKind::TruncateTable)?,
            SchemaChange::Drop(name) => self.remove_rows(&name, ChangeKind::DropTable)?,
            SchemaChange::Leave(name) => {
                self.report.warn(Error::fatal(format!(
                    "{name} was dropped with its database, and the sink keeps its rows"
                )));
                self.forget(&name);
                Vec::new()
            }
        };
        Ok(Outcome { orders, failure: None })
    }

    fn resume(&mut self, tables: Vec<Arc<Table>>) -> Result<Vec<Order>> {
        let names: BTreeSet<_> = tables.iter().map(|table| table.name.key()).collect();
        let orders = self.create(tables)?;
        let left = std::mem::take(&mut self.recipes).into_keys().filter(|table| !names.contains(table));
        self.unsaved.extend(left.map(|table| (format!("{RECIPES}{table}"), None)));
        for edit in &self.edits.all {
            let say = if edit.verdict == Verdict::Safe { Report::note } else { Report::error };
            say(&self.report, edit.as_error());
        }
        Ok(orders)
    }

    fn create(&mut self, tables: Vec<Arc<Table>>) -> Result<Vec<Order>> {
        // Each sink table that's touched, as it was before.
        let mut before: Vec<(TableName, Option<Arc<Table>>)> = Vec::new();
        let mut seen = BTreeSet::new();
        for source in tables.into_iter().filter(|table| self.has_usable_rule(&table.name)).collect::<Vec<_>>()
        {
            let Some((plan, own)) = self.report.clone().ok(self.plan(source)) else { continue };
            self.save_recipe(&plan, &own)?;
            let flow =
                Flow { plan: Arc::new(plan), sinks: own.iter().map(|table| table.name.clone()).collect() };
            for table in own {
                if seen.insert(table.name.clone()) {
                    before.push((
                        table.name.clone(),
                        self.targets.get(&table.name).map(|target| target.table.clone()),
                    ));
                }
                self.report.clone().ok(self.join(&flow.plan, table).within(|| &flow.plan.source.name));
            }
            self.flows.insert(flow.plan.source.name.clone(), flow);
        }
        let order = |(name, old): (TableName, Option<Arc<Table>>)| {
            let new = self.targets.get(&name)?.table.clone();
            Some(match old {
                None => Ok(Order::Open(new)),
                Some(old) => self.order_alterations(evolution::growth(&old, &new), new, true),
            })
        };
        before.into_iter().filter_map(order).collect()
    }

    /// A rule that can't be parsed has been reported.
    fn has_usable_rule(&self, table: &TableName) -> bool {
        self.rules.transform_of(table).is_none_or(|rule| rule.clauses.is_some())
    }

    /// Also gives the output as each of its sink tables would have it alone.
    fn plan(&mut self, source: Arc<Table>) -> Result<(TablePlan, Vec<Table>)> {
        let plan = TablePlan::new(source, &self.rules, &mut self.programs, &self.report)?;
        let routed = |name: TableName| {
            let mut table = Table { name, ..Table::clone(&plan.output) };
            self.rules.sink.add_keys(&mut table)?;
            table.identity().into_iter().for_each(|index| table.columns[index].nullable = false);
            Ok(table)
        };
        let own = self.rules.sinks_of(&plan.source.name)?.into_iter().map(routed).collect::<Result<_>>()?;
        Ok((plan, own))
    }

    fn save_recipe(&mut self, plan: &TablePlan, own: &[Table]) -> Result<()> {
        let (name, recipe) = (&plan.source.name, Recipe::of(plan, own, &self.rules));
        let old: Option<Recipe> =
            self.recipes.remove(&name.key()).map(|bytes| decode_state(&bytes)).transpose()?;
        if old.as_ref() != Some(&recipe) {
            old.inspect(|old| self.edits.compare(name, old, &recipe, &self.rules));
            self.unsaved.insert(key(RECIPES, name), Some(encode_state(&recipe)?));
        }
        Ok(())
    }

    /// Adds a source table to a sink table's feeders, and widens that.
    fn join(&mut self, plan: &TablePlan, own: Table) -> Result<()> {
        let (source, name) = (&plan.source.name, own.name.clone());
        let known = match self.targets.get(&name) {
            Some(target) => Some(Feeders { first: target.feeders.first.clone(), ..target.feeders }),
            None => self.feeders.remove(&name.key()).map(|bytes| decode_state(&bytes)).transpose()?,
        };
        let first = known.as_ref().map_or(source, |known| &known.first).clone();
        let feeders = Feeders {
            is_merged: known.as_ref().is_some_and(|known| known.is_merged) || first != *source,
            first,
        };
        let table = match self.targets.get(&name) {
            Some(target) => self.merge(target, plan, &own)?,
            None if own == *plan.output => plan.output.clone(),
            None => Arc::new(own),
        };
        if known.as_ref() != Some(&feeders) && (feeders.is_merged || feeders.first != name) {
            self.unsaved.insert(key(FEEDERS, &name), Some(encode_state(&feeders)?));
        }
        self.targets.insert(name, Target { table, feeders });
        Ok(())
    }

    fn merge(&self, target: &Target, plan: &TablePlan, own: &Table) -> Result<Arc<Table>> {
        let (source, table) = (&plan.source.name, &target.table);
        let [key, own_key] = [table, own].map(|table| table.column_names(&table.identity()));
        if !own_key.iter().all(|name| key.contains(name)) {
            return Err(Error::fatal(format!(
                "its key is ({}), and that of {} is ({}), so its rows would overwrite each other",
                own_key.join(", "),
                table.name,
                key.join(", ")
            ))
            .with_fix("give all the shards one key with `primary-keys`, or route this one elsewhere"));
        }
        if *source != target.feeders.first && !plan.tells_apart(&key, &target.feeders.first) {
            self.report.warn(equal_keys(&self.rules, source, &table.name));
        }
        let merged = evolution::merged(table, own)?;
        Ok(if merged == **table { table.clone() } else { Arc::new(merged) })
    }

    fn alter(&mut self, source: Arc<Table>) -> Result<Outcome> {
        let name = source.name.clone();
        let (plan, own) = match self.plan(source) {
            Ok(planned) => planned,
            Err(error) => {
                self.unsaved.insert(key(RECIPES, &name), None);
                let failure = error.within(format!("the rules no longer fit {name} after a change to it"));
                return Ok(Outcome { orders: Vec::new(), failure: Some(failure) });
            }
        };
        let mut orders = Vec::new();
        for own in &own {
            let target = &self.targets[&own.name];
            let (old, is_merged) = (&target.table, target.feeders.is_merged);
            let new = if is_merged {
                self.merge(target, &plan, own).within(|| &name)?
            } else {
                Arc::new(own.clone())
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
            if let Order::Alter { table, .. } = order
                && let Some(target) = self.targets.get_mut(&table.name)
            {
                target.table = table.clone();
            }
        }
        self.save_recipe(&plan, &own)?;
        self.flows.entry(name).and_modify(|flow| flow.plan = Arc::new(plan));
        Ok(Outcome { orders, failure: None })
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
        let (policy, mut orders) = (&self.rules.policy, Vec::new());
        for sink in self.flows.get(source).iter().flat_map(|flow| &flow.sinks) {
            let why = match self.targets[sink].feeders.is_merged {
                true => "it doesn't know which shard a row came from".to_owned(),
                false if policy.stops_at(kind) => return Err(exception(sink, to_do)),
                false if policy.applies(kind) => {
                    orders.push(if is_drop { Order::Drop } else { Order::Truncate }(sink.clone()));
                    continue;
                }
                false => format!("{} isn't applied", kind.tag()),
            };
            self.report.warn(Error::fatal(format!("{source} was {done}, and {sink} keeps its rows: {why}")));
        }
        if is_drop {
            self.forget(source);
        }
        for order in &orders {
            if let Order::Drop(sink) = order {
                self.targets.remove(sink);
                self.unsaved.insert(key(FEEDERS, sink), None);
            }
        }
        Ok(orders)
    }

    fn forget(&mut self, source: &TableName) {
        self.flows.remove(source);
        self.unsaved.insert(key(RECIPES, source), None);
    }

    pub fn job(&self, batch: EncodedBatch) -> Result<Job> {
        let unknown = || Error::fatal(format!("the source sent rows of {} before its schema", batch.table));
        let flow = self.flows.get(&batch.table).ok_or_else(unknown)?;
        let targets = || flow.sinks.iter().map(|sink| &self.targets[sink]);
        Ok(Job {
            plan: flow.plan.clone(),
            sinks: targets().map(|target| target.table.clone()).collect(),
            is_merged: targets().any(|target| target.feeders.is_merged),
            batch,
        })
    }

    /// In order.
    pub fn sources(&self) -> Vec<TableName> {
        Vec::from_iter(self.flows.keys().cloned().collect::<BTreeSet<_>>())
    }

    /// In the order of their names.
    pub fn sink_tables(&self) -> Vec<Arc<Table>> {
        let mut tables: Vec<_> = self.targets.values().map(|target| target.table.clone()).collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        tables
    }

    pub fn edits(&self) -> &[Edit] {
        &self.edits.all
    }

    pub fn take_unsaved(&mut self) -> StateDelta {
        std::mem::take(&mut self.unsaved)
    }
}

fn exception(sink: &TableName, change: impl std::fmt::Display) -> Error {
    Error::fatal(format!(
        "{sink}: the source's change would {change}, and `schema.change.behavior` is EXCEPTION"
    ))
    .with_fix("choose LENIENT, EVOLVE, TRY_EVOLVE or IGNORE, and run again: nothing is lost")
}
