//! A pipeline's rules, as far as a table's name decides them.

use std::sync::Arc;

use inlet_config::{Mention, Report, Selection};
use inlet_connector::{Start, TableRules};
use inlet_core::{Error, Result, Shard, TableName};

use crate::definition::{Policy, Route, Settings, TransformRule};
use crate::plugins::Plugins;

pub struct Rules {
    pub selection: Option<Selection>,
    pub transforms: Vec<TransformRule>,
    pub routes: Vec<Route>,
    pub plugins: Plugins,
    pub sink: Arc<dyn TableRules>,
    pub settings: Settings,
    pub policy: Policy,
    /// The source lets expressions read it.
    pub has_op_ts: bool,
    /// The source is told to ignore deletes.
    pub skips_deletes: bool,
    pub start: Start,
    /// Where the sources are. With the pipeline's name, it tells this pipeline's rows from another's.
    pub addresses: Vec<String>,
    /// `server-time-zone`, and where it's written.
    pub server_zone: Option<(String, Mention)>,
    /// Edits that need a copy go on without one.
    pub accepts_edits: bool,
    pub shard: Shard,
    /// Some of the selected tables are another shard's, or paused.
    pub is_partial: bool,
    /// A column may then be a number that the state has as a boolean, with no edit.
    pub is_verifying: bool,
}

/// As much of the rules as says where a source table's rows go in this process.
#[derive(Clone)]
pub struct Routing {
    routes: Arc<[Route]>,
    takes_first_route: bool,
    pub shard: Shard,
}

impl Routing {
    /// A table whose route has a mistake stands for itself, so that one shard meets the mistake.
    pub fn sinks_or_itself(&self, table: &TableName) -> Vec<TableName> {
        let all = sinks_by(matching(&self.routes, self.takes_first_route, table), table);
        let mut sinks = all.unwrap_or_else(|_| vec![table.with_instance(0)]);
        sinks.retain(|sink| self.shard.has(sink));
        sinks
    }
}

fn matching<'a>(routes: &'a [Route], takes_first: bool, table: &TableName) -> Vec<&'a Route> {
    routes
        .iter()
        .filter(|route| route.matches(table))
        .take(if takes_first { 1 } else { usize::MAX })
        .collect()
}

/// Each once: two routes into one table don't double its rows.
fn sinks_by(routes: Vec<&Route>, table: &TableName) -> Result<Vec<TableName>> {
    let mut sinks = Vec::new();
    for route in routes {
        sinks.extend(Some(route.sink_of(table)?).filter(|sink| !sinks.contains(sink)));
    }
    Ok(if sinks.is_empty() { vec![table.with_instance(0)] } else { sinks })
}

impl Rules {
    /// A refused option is taken out, so that it isn't reported again for each table.
    pub fn check_table_options(&mut self, report: &Report) {
        for options in self.transforms.iter_mut().map(|rule| &mut rule.table_options) {
            for (key, error) in self.sink.check_options(&options.value) {
                report.error(options.mention.blame(error));
                options.value.remove(&key);
            }
        }
    }

    /// The first rule that matches the table is the only one used.
    pub(crate) fn transform_of(&self, table: &TableName) -> Option<&TransformRule> {
        self.transforms.iter().find(|rule| rule.source_table.value.matches(table))
    }

    pub(crate) fn routes_of(&self, table: &TableName) -> Vec<&Route> {
        matching(&self.routes, self.settings.takes_first_route, table)
    }

    pub fn is_routed(&self, table: &TableName) -> bool {
        !self.routes_of(table).is_empty()
    }

    pub(crate) fn route_between(&self, source: &TableName, sink: &TableName) -> Option<&Route> {
        self.routes_of(source).into_iter().find(|route| route.sink_of(source).is_ok_and(|name| name == *sink))
    }

    pub(crate) fn allows_shared_keys(&self, sink: &TableName) -> bool {
        self.settings.shared_keys.as_ref().is_some_and(|tables| tables.matches(sink))
    }

    /// The warning for a shard whose rows may collide with another's.
    pub(crate) fn equal_keys(&self, source: &TableName, sink: &TableName) -> Error {
        Error::definition(format!(
            "several tables merge into {sink}, and its key doesn't tell them apart: two rows with equal keys (ids) \
             would overwrite each other, so they stop the table"
        ))
        .with_fix(
            "unless ids are unique across the shards, project `__schema_name__ AS db, __table_name__ AS shard`, and \
             add both to `primary-keys`; for tables of one name on several servers, `__source_id__` too",
        )
        .at(self.route_between(source, sink).and_then(|route| route.sink_mention.place.clone()))
    }

    /// Those of this shard.
    pub(crate) fn sinks_of(&self, table: &TableName) -> Result<Vec<TableName>> {
        let mut sinks = sinks_by(self.routes_of(table), table)?;
        sinks.retain(|sink| self.shard.has(sink));
        Ok(sinks)
    }

    pub(crate) fn routing(&self) -> Routing {
        Routing {
            routes: self.routes.clone().into(),
            takes_first_route: self.settings.takes_first_route,
            shard: self.shard,
        }
    }
}
