//! The sink tables as the pipeline's rows are, and who feeds each. The sink's own tables may differ.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_core::{
    Error, Report, Result, StateDelta, StateEntries, Table, TableName, decode_state, encode_state,
};
use serde::{Deserialize, Serialize};

use super::Rules;
use super::plan::TablePlan;
use crate::evolution;
use crate::state::{FEEDERS, StateLog, key};

#[derive(Clone)]
pub struct Target {
    pub table: Arc<Table>,
    feeders: Feeders,
}

/// Part of the state's format. It outlives the sources, as their rows do.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Feeders {
    first: TableName,
    /// It has ever had another.
    is_merged: bool,
    /// It has kept the rows of a source that has gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_orphans: bool,
}

#[derive(Clone)]
pub struct Targets {
    all: HashMap<TableName, Target>,
    /// From the state, for the sink tables that have no target yet.
    saved: StateEntries,
    /// By the source's list of tables, for the sink tables that several of them lead to.
    expected: HashMap<TableName, Feeders>,
    pub unsaved: StateDelta,
}

impl Feeders {
    fn with(known: Option<Self>, source: &TableName) -> Self {
        let known = known.unwrap_or(Self { first: source.clone(), is_merged: false, has_orphans: false });
        Self { is_merged: known.is_merged || known.first != *source, ..known }
    }
}

impl Target {
    pub fn is_merged(&self) -> bool {
        self.feeders.is_merged
    }

    /// Every row that it has had is from the source that it has now.
    pub fn has_one_source(&self) -> bool {
        !self.feeders.is_merged && !self.feeders.has_orphans
    }

    /// The table with room for this shard's rows too.
    fn widened(&self, plan: &TablePlan, own: &Table, rules: &Rules, report: &Report) -> Result<Arc<Table>> {
        let (source, table) = (&plan.source.name, &self.table);
        let [key, own_key] = [table, own].map(|table| table.column_names(&table.identity()));
        if table.primary_key.is_empty() {
            return self.grown_by(own);
        }
        if !own_key.iter().all(|name| key.contains(name)) {
            return Err(Error::fatal(format!(
                "its key is ({}), and that of {} is ({}), so its rows would overwrite each other",
                own_key.join(", "),
                table.name,
                key.join(", ")
            ))
            .with_fix("give it that key with `AS` or `primary-keys` in a transform, or route it elsewhere"));
        }
        if *source != self.feeders.first && !plan.tells_apart(&key, &self.feeders.first) {
            report.warn(rules.equal_keys(source, &table.name));
        }
        self.grown_by(own)
    }

    /// Likewise, for a shard that has joined already. Its key may be the first to change.
    pub fn grown_by(&self, own: &Table) -> Result<Arc<Table>> {
        let merged = evolution::merged(&self.table, own)?;
        Ok(if merged == *self.table { self.table.clone() } else { Arc::new(merged) })
    }
}

impl Targets {
    pub fn new(state: &StateLog) -> Self {
        Self {
            all: HashMap::new(),
            saved: state.entries_under(FEEDERS),
            expected: HashMap::new(),
            unsaved: StateDelta::new(),
        }
    }

    pub fn get(&self, name: &TableName) -> Option<&Target> {
        self.all.get(name)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.all.values().map(|target| &target.table)
    }

    /// A shard may not be announced until its first rows, and another's TRUNCATE may come before those.
    pub fn expect(&mut self, sources: &[TableName], rules: &Rules) {
        for source in sources {
            for sink in rules.sinks_of(source).unwrap_or_default() {
                let feeders = Feeders::with(self.expected.remove(&sink), source);
                self.expected.insert(sink, feeders);
            }
        }
        self.expected.retain(|_, feeders| feeders.is_merged);
        self.expected.shrink_to_fit();
    }

    pub fn expects_several(&self, sink: &TableName) -> bool {
        self.expected.contains_key(sink)
    }

    /// Adds a source table to a sink table's feeders. `own` is the sink table as the source would have it alone.
    pub fn join(&mut self, plan: &TablePlan, own: Table, rules: &Rules, report: &Report) -> Result<()> {
        let (name, target) = (own.name.clone(), self.all.get(&own.name));
        let known = match target {
            Some(target) => Some(target.feeders.clone()),
            None => self.saved.remove(&name.key()).map(|bytes| decode_state(&bytes)).transpose()?,
        };
        let mut feeders = Feeders::with(known.clone(), &plan.source.name);
        feeders.is_merged |= self.expects_several(&name);
        // A table that was dropped and made again isn't widened: its columns' ids mean other columns now.
        let table = match target.filter(|_| feeders.is_merged) {
            Some(target) => target.widened(plan, &own, rules, report)?,
            _ if own == *plan.output => plan.output.clone(),
            _ => Arc::new(own),
        };
        if known.as_ref() != Some(&feeders) && (feeders.is_merged || feeders.first != name) {
            self.unsaved.insert(key(FEEDERS, &name), Some(encode_state(&feeders)?));
        }
        self.all.insert(name, Target { table, feeders });
        Ok(())
    }

    pub fn note_orphans(&mut self, name: &TableName) -> Result<()> {
        if let Some(Target { feeders, .. }) = self.all.get_mut(name) {
            feeders.has_orphans = true;
            self.unsaved.insert(key(FEEDERS, name), Some(encode_state(feeders)?));
        }
        Ok(())
    }

    pub fn replace(&mut self, table: &Arc<Table>) {
        self.all.entry(table.name.clone()).and_modify(|target| target.table = table.clone());
    }

    pub fn remove(&mut self, name: &TableName) {
        self.all.remove(name);
        self.unsaved.insert(key(FEEDERS, name), None);
    }
}
