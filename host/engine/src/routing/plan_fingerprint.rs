//! How one source table's rows were written. These types are part of the state's format.

use inlet_core::{Table, TableName};
use inlet_expr::{Formula, Origin};
use serde::{Deserialize, Serialize};

use super::Rules;
use super::plan::TablePlan;
use super::programs::FormerNames;
use crate::sync::{Initiator, Reason, Urgency};

#[derive(PartialEq, Serialize, Deserialize)]
pub struct PlanFingerprint {
    pub sinks: Vec<SinkKeys>,
    pub columns: Vec<ColumnFingerprint>,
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_several_sinks: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct SinkKeys {
    pub name: TableName,
    pub primary_key: Vec<String>,
    pub partition_keys: Vec<String>,
}

/// A column's name, its type's name, and what fills it.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct ColumnFingerprint(pub String, pub String, pub Filling);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Filling {
    /// The source's column of this id.
    Source(u32),
    Computed(Digest),
}

/// Stands for an expression, whose text may hold a secret from the environment.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Digest {
    crc: u32,
    pub uses_zone: bool,
    /// It gives another result than Flink CDC, and than release 0.1.0, which left this out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_corrected: bool,
    /// The `crc` that release 0.1.0 gave it.
    #[serde(skip)]
    former_crc: u32,
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        (self.crc, self.uses_zone, self.is_corrected) == (other.crc, other.uses_zone, other.is_corrected)
    }
}

impl Digest {
    fn of(formula: &Formula) -> Self {
        Self {
            crc: crc32fast::hash(formula.text.as_bytes()),
            uses_zone: formula.uses_zone,
            is_corrected: !formula.former_meanings.is_empty() || formula.may_overflow,
            former_crc: crc32fast::hash(formula.former_text.as_bytes()),
        }
    }

    /// Whether it's this expression as it was read before its meaning was corrected.
    pub fn predates(self, now: Self) -> bool {
        self.crc == now.former_crc && now.is_corrected && !self.is_corrected
    }

    /// Whether the user has written the same, whatever it meant.
    pub fn has_text_of(self, now: Self) -> bool {
        self.crc == now.crc || self.predates(now)
    }
}

/// How Flink CDC reads the plan's expressions otherwise, each with its column. The filter has none.
pub fn former_meanings(plan: &TablePlan) -> Vec<(Option<String>, String)> {
    let columns = plan
        .projected
        .columns
        .iter()
        .filter_map(|column| Some((Some(column.name.clone()), plan.formula(&column.name)?)));
    let formulas = columns
        .chain(plan.program.as_ref().and_then(|program| program.filter()).map(|filter| (None, filter)));
    let key = plan.projected.column_names(&plan.projected.primary_key);
    // Few values overflow, so that is worth a resnapshot, but not a table's refusal.
    let can_heal =
        |column: &Option<String>| !key.is_empty() && column.as_ref().is_none_or(|name| !key.contains(name));
    let meaning = |(column, formula): (Option<String>, &Formula)| match formula.former_meanings.join("; ") {
        meaning if !meaning.is_empty() => Some((column, meaning)),
        _ if formula.may_overflow && can_heal(&column) => {
            Some((column, "an integer that overflowed was wrapped round".to_owned()))
        }
        _ => None,
    };
    formulas.filter_map(meaning).collect()
}

impl PlanFingerprint {
    /// `sinks` are the plan's output, as each of its sink tables would have it alone.
    pub fn of(plan: &TablePlan, sinks: &[Table], rules: &Rules) -> Self {
        let column_fingerprint = |index: usize| {
            let filling = match plan
                .program
                .as_ref()
                .map_or(&Origin::Source(index), |program| &program.origins()[index])
            {
                Origin::Computed(formula) => Filling::Computed(Digest::of(formula)),
                Origin::Source(source) => Filling::Source(plan.source.columns[*source].id),
            };
            let column = &plan.projected.columns[index];
            ColumnFingerprint(column.name.clone(), column.data_type.flink_name(), filling)
        };
        let keys = |table: &Table| SinkKeys {
            name: table.name.clone(),
            primary_key: table.column_names(&table.primary_key),
            partition_keys: table.column_names(&table.partition_keys),
        };
        let rule = rules.transform_of(&plan.source.name);
        Self {
            sinks: sinks.iter().map(keys).collect(),
            columns: (0..plan.projected.columns.len()).map(column_fingerprint).collect(),
            filter: plan.program.as_ref().and_then(|program| program.filter()).map(Digest::of),
            converters: rule.map(|rule| rule.plugin_names().cloned().collect()).unwrap_or_default(),
            key_by_plugins: plan.key_by_plugins(),
            masks: plan.masks(),
            former_names: plan.former_names.clone(),
            zone: rules.settings.zone.name().to_owned(),
            has_several_sinks: rules.sink.count() > 1,
        }
    }

    /// Why its rows need a resnapshot, if an expression that wrote them has since had its meaning corrected.
    pub fn corrected_since(&self, plan: &TablePlan) -> Option<Reason> {
        let is_outdated = |(column, _): &(Option<String>, String)| match column {
            Some(name) => {
                matches!((self.column(name), plan.formula(name)), (Some(ColumnFingerprint(_, _, Filling::Computed(old))), Some(now)) if old.predates(Digest::of(now)))
            }
            None => self
                .filter
                .zip(plan.program.as_ref().and_then(|it| it.filter()))
                .is_some_and(|(old, now)| old.predates(Digest::of(now))),
        };
        let outdated: Vec<_> = former_meanings(plan).into_iter().filter(is_outdated).collect();
        let why = format!(
            "{} was written under an expression's old meaning: {}",
            plan.source.name,
            outdated.first()?.1
        );
        let deletes = outdated.iter().any(|(column, _)| column.is_none());
        Some(Reason { deletes, ..Reason::new(why, Initiator::Backfill, Urgency::Now) })
    }

    pub fn column(&self, name: &str) -> Option<&ColumnFingerprint> {
        self.columns.iter().find(|column| column.0 == name)
    }

    pub fn has_key(&self, name: &String) -> bool {
        self.sinks.iter().any(|sink| sink.primary_key.contains(name) || sink.partition_keys.contains(name))
    }
}
