//! What happens to one source table's changes on their way to the sink.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use inlet_core::{ChangeBatch, Error, Result, Table, TableName, Transform, Within};

use crate::TransformRule;
use crate::projection::{Origin, Project};

/// By the name that rules use.
pub type Converters = HashMap<String, Arc<dyn Transform>>;

pub struct Rules {
    pub transforms: Vec<TransformRule>,
    pub converters: Converters,
}

pub struct TablePlan {
    pub output: Arc<Table>,
    steps: Vec<Arc<dyn Transform>>,
    /// The columns that decide where the sink keeps a row.
    identity: Vec<usize>,
}

impl Rules {
    /// The first rule that matches the table is the only one used.
    fn rule_for(&self, table: &TableName) -> Option<(usize, &TransformRule)> {
        self.transforms.iter().enumerate().find(|(_, rule)| rule.source_table.matches(table))
    }

    pub(crate) fn warn_of_unused<'a>(&self, tables: impl Iterator<Item = &'a TableName>) {
        let used: HashSet<_> =
            tables.filter_map(|table| self.rule_for(table)).map(|(index, _)| index).collect();
        for (index, rule) in self.transforms.iter().enumerate().filter(|(index, _)| !used.contains(index)) {
            tracing::warn!(
                "`transform[{index}]` has no effect so far: it isn't the first rule of any table (`{}`)",
                rule.source_table.text()
            );
        }
    }

    pub(crate) fn plan(
        &self,
        source: &Table,
        key_rule: &dyn Fn(&mut Table) -> Result<()>,
    ) -> Result<TablePlan> {
        let rule = self.rule_for(&source.name);
        let (mut output, origins) = match rule {
            Some((index, rule)) => reshape(source, rule).within(|| format!("`transform[{index}]`"))?,
            None => (source.clone(), all_columns(source)),
        };
        key_rule(&mut output)?;
        let mut identity = [output.primary_key.as_slice(), &output.partition_keys].concat();
        identity.sort_unstable();
        identity.dedup();
        for &index in &identity {
            output.columns[index].nullable = false;
        }
        let output = Arc::new(output);
        let mut steps: Vec<Arc<dyn Transform>> = vec![Arc::new(Project { output: output.clone(), origins })];
        for name in rule.iter().flat_map(|(_, rule)| &rule.converters) {
            let converter = self
                .converters
                .get(name)
                .ok_or_else(|| Error::definition(format!("no converter is named `{name}`")))?;
            steps.push(converter.clone());
        }
        Ok(TablePlan { output, steps, identity })
    }
}

fn all_columns(source: &Table) -> Vec<Origin> {
    (0..source.columns.len()).map(Origin::Column).collect()
}

fn reshape(source: &Table, rule: &TransformRule) -> Result<(Table, Vec<Origin>)> {
    let (columns, origins) = match &rule.projection {
        Some(projection) => projection.bind(source)?,
        None => (source.columns.clone(), all_columns(source)),
    };
    let mut output = Table { columns, options: rule.table_options.clone(), ..source.clone() };
    let resolve =
        |names: &[String]| names.iter().map(|name| output.require_column(name)).collect::<Result<Vec<_>>>();
    let partition_keys = resolve(&rule.partition_keys)?;
    let primary_key = if rule.primary_keys.is_empty() {
        source
            .primary_key
            .iter()
            .map(|&index| carried_key(source, index, &output, &origins))
            .collect::<Result<_>>()?
    } else {
        resolve(&rule.primary_keys)?
    };
    let is_in_key = |&index: &usize| {
        primary_key.iter().chain(&partition_keys).any(|&place| origins[place] == Origin::Column(index))
    };
    if !source.primary_key.iter().all(is_in_key) {
        tracing::warn!(
            "{}: `primary-keys` leaves out part of the source's key, so rows that share \
             the new key overwrite each other",
            source.name
        );
    }
    (output.primary_key, output.partition_keys) = (primary_key, partition_keys);
    Ok((output, origins))
}

/// Where one of the source's key columns went.
fn carried_key(source: &Table, index: usize, output: &Table, origins: &[Origin]) -> Result<usize> {
    let name = &source.columns[index].name;
    let same_name = output.column_index(name).filter(|&place| origins[place] == Origin::Column(index));
    same_name.or_else(|| origins.iter().position(|&origin| origin == Origin::Column(index))).ok_or_else(
        || {
            Error::definition(format!(
                "the projection leaves out `{name}`, which is in the primary key of {}",
                source.name
            ))
            .with_fix("add it to `projection`, or name another key in `primary-keys`")
        },
    )
}

impl TablePlan {
    pub fn apply(&self, batch: ChangeBatch) -> Result<ChangeBatch> {
        let mut batch = self.steps.iter().try_fold(batch, |batch, step| step.apply(batch))?;
        self.check_keys(&batch)?;
        batch.split_updates_of(&self.identity)?;
        Ok(batch)
    }

    /// A rule can make a key of a column that the source lets be NULL.
    fn check_keys(&self, batch: &ChangeBatch) -> Result<()> {
        for &index in self.identity.iter().filter(|&&index| batch.columns[index].null_count() > 0) {
            if let Some(row) = (0..batch.len()).find(|&row| batch.columns[index].is_null(row)) {
                let (table, column) = (&self.output.name, &self.output.columns[index].name);
                let problem = format!(
                    "{table}: the key column `{column}` is NULL in the row with {} ({})",
                    batch.describe_key(row),
                    batch.origin
                );
                return Err(
                    Error::fatal(problem).with_fix("choose primary and partition keys that are never NULL")
                );
            }
        }
        Ok(())
    }
}
