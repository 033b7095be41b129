//! A pipeline's rules, as far as a table's name decides them.

use std::collections::HashMap;
use std::sync::Arc;

use inlet_core::{Report, Result, Selection, TableName, TableRules, Transform};

use crate::definition::{Route, Settings, TransformRule};
use crate::evolution::Policy;

/// By the name that rules use.
pub type Converters = HashMap<String, Arc<dyn Transform>>;

pub struct Rules {
    pub selection: Option<Selection>,
    pub transforms: Vec<TransformRule>,
    pub routes: Vec<Route>,
    pub converters: Converters,
    pub sink: Arc<dyn TableRules>,
    pub settings: Settings,
    pub policy: Policy,
    /// The source lets expressions read it.
    pub has_op_ts: bool,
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
        let matching = self.routes.iter().filter(|route| route.matches(table));
        matching.take(if self.settings.takes_first_route { 1 } else { usize::MAX }).collect()
    }

    /// Each once: two routes into one table don't double its rows.
    pub(crate) fn sinks_of(&self, table: &TableName) -> Result<Vec<TableName>> {
        let mut sinks = Vec::new();
        for route in self.routes_of(table) {
            sinks.extend(Some(route.sink_of(table)?).filter(|sink| !sinks.contains(sink)));
        }
        Ok(if sinks.is_empty() { vec![table.clone()] } else { sinks })
    }
}
