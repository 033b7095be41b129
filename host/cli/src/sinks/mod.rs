//! Makes the sinks that a pipeline file names.

mod plugin_keys;

use std::path::Path;
use std::sync::Arc;

use inlet_config::units::parse_duration;
use inlet_config::{Key, Options, Severity};
use inlet_connector::{Sink, TableRules};
use inlet_core::{Error, MemoryBudget, checksum};
use inlet_engine::{JointRules, Output, PluginSink, Policy, RETRY_TIMEOUT, RetryPolicy, SINK_KEYS, Settings};
use inlet_paimon::{PaimonSink, SinkConfig};
use inlet_store::Store;
use inlet_values::ValuesSink;

use crate::assembly::type_of;
use crate::plugin_setup::PluginSetup;

pub use plugin_keys::ANY_PLUGIN_KEYS;

pub const PAIMON: &str = "paimon";
pub const VALUES: &str = "values";
pub const TYPES: [(&str, &[Key]); 4] = [
    (PAIMON, inlet_paimon::KEYS),
    (VALUES, inlet_values::KEYS),
    ("fluss", plugin_keys::FLUSS),
    ("webhook", plugin_keys::WEBHOOK),
];

pub struct SinkBuilder<'a, 'b> {
    pub base: &'a Path,
    pub settings: &'a Settings,
    pub has_op_ts: bool,
    pub state: &'a Store,
    pub retry_policy: RetryPolicy,
    pub plugins: &'a mut PluginSetup<'b>,
}

/// A sink with a mistake may have an id and rules, and still no output.
pub struct Sinks {
    pub ids: Vec<String>,
    pub rules: JointRules,
    pub outputs: Vec<Output>,
}

impl SinkBuilder<'_, '_> {
    pub fn build(&mut self, sections: Vec<(Options, Policy)>) -> Sinks {
        let types: Vec<_> = sections.iter().map(|(section, _)| self.type_of(section)).collect();
        let mut sinks = Sinks { ids: Vec::new(), rules: JointRules(Vec::new()), outputs: Vec::new() };
        for ((section, policy), own_type) in sections.into_iter().zip(&types) {
            let Some(name) = own_type else { continue };
            let of_this_type = types.iter().filter(|other| *other == own_type).count();
            // Not its place in the list, which may change.
            let id = match of_this_type {
                1 => name.clone(),
                _ => format!("{name}:{}", section.text("name").unwrap_or_default()),
            };
            if sinks.ids.contains(&id) {
                let problem = Error::definition(format!(
                    "two sinks are of the type `{name}`, and have the same `name`"
                ));
                section.refuse(
                    "name",
                    problem.with_fix("give each its own `name`: the state tells them apart by it"),
                );
            }
            let budget = MemoryBudget { bytes: self.settings.budget.bytes / of_this_type };
            let (sink, rules) = self.build_one(name, &id, section, &policy, budget);
            sinks.ids.push(id.clone());
            sinks.rules.0.push(rules.clone());
            sinks.outputs.extend(sink.map(|sink| Output { id, sink, rules, policy }));
        }
        sinks
    }

    /// An entry of `plugins` goes before a type of the same name.
    fn type_of(&self, section: &Options) -> Option<String> {
        let own = section.text("type").filter(|name| self.plugins.sink_entry(name).is_some());
        own.or_else(|| type_of(section, &TYPES.map(|(name, _)| name)).map(str::to_owned))
    }

    fn build_one(
        &mut self,
        name: &str,
        id: &str,
        section: Options,
        policy: &Policy,
        budget: MemoryBudget,
    ) -> (Option<Box<dyn Sink>>, Arc<dyn TableRules>) {
        match (name, self.plugins.sink_entry(name)) {
            (VALUES, None) => (Some(Box::new(ValuesSink::new(section, self.has_op_ts))), Arc::new(())),
            (PAIMON, None) => {
                let report = section.report.clone();
                let config = SinkConfig::read(section, self.base, self.settings.is_batch);
                let rules = config.rules.clone();
                let sink = report.ok(PaimonSink::new(config, budget)).flatten();
                (sink.map(|sink| Box::new(sink) as _), rules)
            }
            (_, entry) => {
                let bundled = TYPES.iter().find(|(bundled, _)| *bundled == name && entry.is_none());
                let sink =
                    self.plugin(name, id, section, bundled.map_or(ANY_PLUGIN_KEYS, |(_, keys)| keys), policy);
                let rules = sink.as_ref().map_or(Arc::new(()) as _, |sink| Arc::new(sink.rules()) as _);
                (sink.map(|sink| Box::new(sink) as _), rules)
            }
        }
    }

    fn plugin(
        &mut self,
        name: &str,
        id: &str,
        mut section: Options,
        keys: &'static [Key],
        policy: &Policy,
    ) -> Option<PluginSink> {
        let errors = section.report.count(Severity::Error);
        ["limits", "allow"].into_iter().for_each(|key| section.nest(key));
        let section = section.checked(keys);
        let timeout = section.parsed(RETRY_TIMEOUT.name, parse_duration);
        // The plugin would only say the same again.
        if section.report.count(Severity::Error) > errors {
            return None;
        }
        let is_plugins =
            |key: &&str| !SINK_KEYS.iter().chain(&plugin_keys::HOST).any(|ours| ours.covers(key));
        let options =
            section.names().filter(is_plugins).filter_map(|key| Some((key.to_owned(), section.text(key)?)));
        let destination = self.plugins.load_sink(name, &section, options.collect())?;
        let journals = self.state.child(&format!("journals-{:08x}", checksum(id.as_bytes())));
        let retry_policy = RetryPolicy { timeout, ..self.retry_policy.clone() };
        Some(PluginSink::new(Box::new(destination), retry_policy, journals, policy.outlives_columns()))
    }
}
