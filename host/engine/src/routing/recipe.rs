//! How one source table's rows were written. These types are part of the state's format.

use inlet_core::{Table, TableName};
use inlet_expr::{Formula, Origin};
use serde::{Deserialize, Serialize};

use super::Rules;
use super::plan::{FormerNames, TablePlan};

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub sinks: Vec<SinkKeys>,
    pub columns: Vec<Ingredient>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Digest>,
    /// With the transform plugins before them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub converters: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_by_plugins: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: FormerNames,
    pub zone: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct SinkKeys {
    pub name: TableName,
    pub primary_key: Vec<String>,
    pub partition_keys: Vec<String>,
}

/// A column's name, its type's name, and what fills it.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Ingredient(pub String, pub String, pub Filling);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Filling {
    /// The source's column of this id.
    Source(u32),
    Computed(Digest),
}

/// Stands for an expression, whose text may hold a secret from the environment.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    crc: u32,
    pub uses_zone: bool,
}

impl Digest {
    fn of(formula: &Formula) -> Self {
        Self { crc: crc32fast::hash(formula.text.as_bytes()), uses_zone: formula.uses_zone }
    }
}

impl Recipe {
    /// `sinks` are the plan's output, as each of its sink tables would have it alone.
    pub fn of(plan: &TablePlan, sinks: &[Table], rules: &Rules) -> Self {
        let ingredient = |index: usize| {
            let filling = match plan
                .program
                .as_ref()
                .map_or(&Origin::Source(index), |program| &program.origins()[index])
            {
                Origin::Computed(formula) => Filling::Computed(Digest::of(formula)),
                Origin::Source(source) => Filling::Source(plan.source.columns[*source].id),
            };
            let column = &plan.projected.columns[index];
            Ingredient(column.name.clone(), column.data_type.flink_name(), filling)
        };
        let keys = |table: &Table| SinkKeys {
            name: table.name.clone(),
            primary_key: table.column_names(&table.primary_key),
            partition_keys: table.column_names(&table.partition_keys),
        };
        let rule = rules.transform_of(&plan.source.name);
        Self {
            sinks: sinks.iter().map(keys).collect(),
            columns: (0..plan.projected.columns.len()).map(ingredient).collect(),
            filter: plan.program.as_ref().and_then(|program| program.filter()).map(Digest::of),
            converters: rule.map(|rule| rule.plugin_names().cloned().collect()).unwrap_or_default(),
            key_by_plugins: plan.key_by_plugins(),
            masks: plan.masks(),
            former_names: plan.former_names.clone(),
            zone: rules.settings.zone.name().to_owned(),
        }
    }

    pub fn column(&self, name: &str) -> Option<&Ingredient> {
        self.columns.iter().find(|column| column.0 == name)
    }

    pub fn has_key(&self, name: &String) -> bool {
        self.sinks.iter().any(|sink| sink.primary_key.contains(name) || sink.partition_keys.contains(name))
    }
}
