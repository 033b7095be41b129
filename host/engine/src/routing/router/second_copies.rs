//! Decides when a sink table is copied again, with all its sources, and when such a copy must start over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use inlet_core::{
    Error, Need, Remedy, Result, SecondCopy, SoftDeletes, Table, TableName, Unlogged, now_millis,
};

use super::{Flow, Router};
use crate::evolution::{NO_KEY, Order};
use crate::overview::OutOfStep;
use crate::resnapshot::refuse_copy;
use crate::routing::recopies::{Recopies, Recopy, Stale};
use crate::routing::soft_deletes;
use crate::state::{OUT_OF_STEP, key};

type Sources = BTreeSet<TableName>;

impl Router {
    pub(super) fn note_out_of_step(&mut self, source: &TableName, unlogged: &Unlogged) -> Result<()> {
        let (Unlogged { why, column, remedy }, Flow { plan, sinks }) = (unlogged, self.flow(source)?.clone());
        for sink in sinks.into_iter().filter(|_| column.is_none_or(|id| plan.reads_column(id))) {
            let warning = Error::fatal(format!("{source} is out of step: {why}"));
            let needs_copy = *remedy != Remedy::Backfill && self.recopies.are_possible;
            let target = self.target(&sink)?;
            let has_key = !target.table.primary_key.is_empty();
            if *remedy == Remedy::RequiredCopy {
                if !needs_copy {
                    return Err(
                        warning.with_fix("this run can't copy it again, and commits nothing: run it again")
                    );
                }
                let stale = self.recopies.urge(&sink);
                stale.need = stale.need.max(Need::Required);
            } else if *remedy == Remedy::Overwrite && self.recopies.will_overwrite(&sink) != Some(true) {
                let has_only_its_rows =
                    target.has_one_source() && soft_deletes::of(&plan, &self.rules) == SoftDeletes::None;
                if !(needs_copy && has_only_its_rows && !has_key) {
                    continue;
                }
                let stale = self.recopies.urge(&sink);
                (stale.overwrites, stale.need) = (true, Need::Unasked);
            }
            // A running copy may have passed some of those rows.
            let is_urgent = needs_copy || self.recopies.will_overwrite(&sink).is_some();
            let warning = if is_urgent {
                self.recopies.urge(&sink);
                warning
            } else if self.rules.settings.backfill_delay.is_some() && self.recopies.are_possible {
                self.recopies.report(&sink, source);
                warning
            } else {
                let (flag, hint) = match has_key {
                    true => ("", "; `schema.change.backfill: true` does that by itself next time"),
                    false => (" --overwrite", ""),
                };
                warning.with_fix(format!("`inlet resnapshot {sink}{flag}`, with --addr or --state{hint}"))
            };
            self.unsaved.insert(key(OUT_OF_STEP, &sink), Some(OutOfStep::encode(&warning)?));
            self.report.warn(warning);
        }
        Ok(())
    }

    pub(super) fn for_each_sink(
        &mut self,
        source: &TableName,
        mut note: impl FnMut(&mut Recopies, &TableName),
    ) {
        self.flows
            .get(source)
            .into_iter()
            .flat_map(|flow| &flow.sinks)
            .for_each(|sink| note(&mut self.recopies, sink));
    }

    /// A copy has the columns that it started with, so any change to its table makes it start over.
    pub fn with_copies_given_up(&mut self, orders: Vec<Order>) -> Vec<Order> {
        let mut all = Vec::with_capacity(orders.len());
        for order in orders {
            let changed = match &order {
                Order::Alter { table, .. } => Some(&table.name),
                Order::Truncate(name) | Order::Drop(name) => Some(name),
                Order::Open(_) | Order::OpenCopy(_) | Order::DropCopy(_) => None,
            };
            all.extend(changed.and_then(|sink| self.recopies.give_up(sink)).map(Order::DropCopy));
            all.push(order);
        }
        all
    }

    /// Of the sink tables that are stale or being copied.
    fn sources_by_sink(&self) -> BTreeMap<TableName, Sources> {
        let names = self.recopies.stale.keys().chain(self.recopies.running.keys());
        let mut all: BTreeMap<_, _> = names.map(|sink| (sink.clone(), Sources::new())).collect();
        for (source, flow) in
            self.flows.iter().filter(|_| !self.recopies.stale.is_empty() || !self.recopies.running.is_empty())
        {
            flow.sinks
                .iter()
                .for_each(|sink| _ = all.get_mut(sink).map(|sources| sources.insert(source.clone())));
        }
        all
    }

    /// The state's copies go on, unless their tables' sources have changed.
    pub(super) fn resume_copies(&mut self) -> Result<Vec<Order>> {
        let mut orders = Vec::new();
        for (sink, sources) in self.sources_by_sink() {
            let Some(recopy) = self.recopies.running.get(&sink) else { continue };
            if sources.is_empty()
                || !recopy.unasked.iter().chain(&recopy.under_way).all(|it| sources.contains(it))
            {
                orders.extend(self.recopies.give_up(&sink).map(Order::DropCopy));
                continue;
            }
            let copy =
                self.describe_copy(&sink.with_instance(recopy.instance), &sources, recopy.overwrites)?;
            self.recopies.running.entry(sink).and_modify(|recopy| recopy.copy = Some(copy.clone()));
            orders.push(Order::OpenCopy(copy));
        }
        Ok(orders)
    }

    /// With `is_ending`, none waits for more shards.
    pub fn start_due_copies(&mut self, is_ending: bool) -> Result<Vec<Order>> {
        let mut orders = Vec::new();
        if !self.recopies.stale.is_empty() {
            let sources = self.sources_by_sink();
            let delay = self.rules.settings.backfill_delay.unwrap_or_default().as_millis() as i64;
            let is_due = |sink: &TableName, stale: &Stale| {
                is_ending
                    || stale.is_urgent
                    || stale.reported.is_superset(&sources[sink])
                    || now_millis() - stale.reported_at >= delay
            };
            let mut due: Vec<_> = self
                .recopies
                .stale
                .iter()
                .filter(|(sink, stale)| is_due(sink, stale))
                .map(|(sink, _)| sink.clone())
                .collect();
            // A source table starts from its first row, which would count twice in a copy that it's under way for.
            let mut next = 0;
            while let Some(sink) = due.get(next).cloned() {
                orders.extend(self.recopies.give_up(&sink).map(Order::DropCopy));
                let shares =
                    |(_, other): &(&TableName, &Recopy)| !other.under_way.is_disjoint(&sources[&sink]);
                let others: Vec<_> = self
                    .recopies
                    .running
                    .iter()
                    .filter(shares)
                    .map(|(other, _)| other.clone())
                    .filter(|other| !due.contains(other))
                    .collect();
                due.extend(others);
                next += 1;
            }
            for sink in due {
                orders.extend(self.start_copy(&sink, &sources[&sink])?);
            }
        }
        self.recopies.note_all_started();
        Ok(orders)
    }

    fn start_copy(&mut self, sink: &TableName, sources: &Sources) -> Result<Option<Order>> {
        let stale = self.recopies.take_stale(sink);
        if sources.is_empty() {
            self.unsaved.insert(key(OUT_OF_STEP, sink), None);
            self.report
                .warn(Error::fatal(format!("{sink} isn't copied again: it has no source table any more")));
            return Ok(None);
        }
        if self.target(sink)?.table.primary_key.is_empty() && !stale.overwrites {
            return refuse_copy(sink, NO_KEY, stale.need, &self.report).map(|()| None);
        }
        self.take_shards_key(sink, sources)?;
        let (instance, overwrites) = (stale.last_instance + 1, stale.overwrites);
        let copy = self.describe_copy(&sink.with_instance(instance), sources, overwrites)?;
        let copy = SecondCopy { need: stale.need, ..copy };
        let recopy = Recopy {
            instance,
            overwrites,
            unasked: sources.clone(),
            under_way: Sources::new(),
            copy: Some(copy.clone()),
        };
        self.recopies.running.insert(sink.clone(), recopy);
        tracing::info!(kind = "table", table = %sink, "{sink}: copying again");
        Ok(Some(Order::OpenCopy(copy)))
    }

    /// A merged table keeps its key while a new one rolls over the shards, and takes that when all have it.
    fn take_shards_key(&mut self, sink: &TableName, sources: &Sources) -> Result<()> {
        let key_of = |source| {
            let own = self.own_table(&self.flow(source)?.plan, sink.clone())?;
            Ok(own.column_names(&own.primary_key))
        };
        let keys = sources.iter().map(key_of).collect::<Result<BTreeSet<_>>>()?;
        let mut table = Table::clone(&self.target(sink)?.table);
        if let Some(key @ [_, ..]) = keys.first().filter(|_| keys.len() == 1).map(Vec::as_slice)
            && key != table.column_names(&table.primary_key)
        {
            table.primary_key = key.iter().map(|name| table.require_column(name)).collect::<Result<_>>()?;
            table.forbid_null_keys();
            self.targets.replace(&Arc::new(table));
        }
        Ok(())
    }

    pub fn describe_copy(&self, name: &TableName, sources: &Sources, overwrites: bool) -> Result<SecondCopy> {
        let table = Table { name: name.clone(), ..Table::clone(&self.target(&name.with_instance(0))?.table) };
        let (mut soft_deletes, mut volatile_columns) = (SoftDeletes::None, BTreeSet::new());
        for source in sources {
            let plan = &self.flow(source)?.plan;
            let is_volatile = |name: &&String| {
                plan.formula(name).is_some_and(|formula| formula.is_volatile && formula.reads.is_empty())
            };
            volatile_columns
                .extend(table.columns.iter().map(|column| &column.name).filter(is_volatile).cloned());
            soft_deletes = match (soft_deletes, soft_deletes::of(plan, &self.rules)) {
                (SoftDeletes::None, found) | (found, SoftDeletes::None) => found,
                (found, own) if found == own => found,
                _ => SoftDeletes::Unmarked,
            };
        }
        let volatile_columns = volatile_columns.into_iter().collect();
        Ok(SecondCopy {
            table: Arc::new(table),
            overwrites,
            need: Need::Optional,
            soft_deletes,
            volatile_columns,
        })
    }
}
