//! What its transform rule does to one source table's changes.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use inlet_core::{ChangeBatch, DataType, Error, Report, Result, RowKind, Table, TableName, Transform};
use inlet_expr::{Clause, Formula, Origin, Program};

use super::Rules;
use super::programs::Programs;
use crate::definition::TransformRule;

/// The names that columns had before they were renamed, each with the column's id. Rules may go on using them,
/// so a rename can reach the shards one after another.
pub type FormerNames = Vec<(String, u32)>;

pub struct TablePlan {
    pub source: Arc<Table>,
    pub former_names: FormerNames,
    /// Still with the source's name.
    pub output: Arc<Table>,
    /// `None` when no rule matches.
    pub program: Option<Arc<Program>>,
    converters: Vec<Arc<dyn Transform>>,
}

impl TablePlan {
    pub fn new(
        source: Arc<Table>,
        former_names: FormerNames,
        rules: &Rules,
        programs: &mut Programs,
        report: &Report,
    ) -> Result<Self> {
        let Some(rule) = rules.transform_of(&source.name) else {
            return Ok(Self {
                output: source.clone(),
                source,
                former_names,
                program: None,
                converters: Vec::new(),
            });
        };
        let program = programs.compile(rules, rule, &source, &former_names, report)?;
        let mut output = Table {
            columns: program.columns().to_vec(),
            options: rule.table_options.value.clone(),
            ..Table::clone(&source)
        };
        (output.primary_key, output.partition_keys) =
            keys(&source, &former_names, &output, program.origins(), rule)?;
        output.identity().into_iter().for_each(|index| output.columns[index].nullable = false);
        if let Some(nested) = output.columns.iter().find(|column| column.data_type.is_nested())
            && !rule.converters.value.is_empty()
        {
            let problem =
                format!("a converter can't take `{}` yet, which is {}", nested.name, nested.data_type);
            return Err(rule
                .converters
                .mention
                .blame(Error::definition(problem).with_fix("project its elements")));
        }
        let converters =
            rule.converters.value.iter().filter_map(|name| rules.converters.get(name)).cloned().collect();
        let plan =
            Self { source, former_names, output: Arc::new(output), program: Some(program), converters };
        plan.warn_of_weak_keys(rule, report);
        Ok(plan)
    }

    /// Once the source table is `altered`.
    pub fn former_names_in(&self, altered: &Table) -> FormerNames {
        let present = self.source.columns.iter().map(|column| (column.name.clone(), column.id));
        let is_former = |(name, id): &(String, u32)| {
            altered.column(name).is_none() && altered.columns.iter().any(|column| column.id == *id)
        };
        self.former_names
            .iter()
            .cloned()
            .chain(present)
            .filter(|name| self.program.is_some() && is_former(name))
            .collect()
    }

    /// A computed key gives other values when a column that it reads changes its kind, and then no change
    /// would find its row. `sink` is one of the `altered` plan's.
    pub fn check_keys_survive(&self, altered: &Self, sink: &Table) -> Result<()> {
        let is_integer = |data_type| DataType::BigInt.holds(data_type);
        for key in sink.identity() {
            for column in altered
                .formula(key)
                .iter()
                .flat_map(|formula| &formula.reads)
                .map(|&index| &altered.source.columns[index])
            {
                let now = column.data_type;
                let Some(was) =
                    self.source.columns.iter().find(|was| was.id == column.id).map(|was| was.data_type)
                else {
                    continue;
                };
                if !(is_integer(was) && is_integer(now) || was.arrow() == now.arrow() && now.holds(was)) {
                    return Err(Error::fatal(format!(
                        "{}: the key column `{}` is computed from `{}`, which turns from {was} into {now}, so the rows so \
                         far would no longer be found",
                        sink.name, sink.columns[key].name, column.name
                    ))
                    .with_fix("copy the sink table again, as \"Starting over\" in docs/pipelines.md says"));
                }
            }
        }
        Ok(())
    }

    /// `None` for a column that's passed on as it is.
    pub fn formula(&self, column: usize) -> Option<&Formula> {
        match &self.program.as_ref()?.origins()[column] {
            Origin::Computed(formula) => Some(formula),
            Origin::Source(_) => None,
        }
    }

    /// Whether this key would tell the table's rows from those of `other` that have the same values.
    pub fn tells_apart(&self, key: &[String], other: &TableName) -> bool {
        let own = &self.source.name;
        key.iter().filter_map(|name| self.formula(self.output.column_index(name)?)).any(|formula| {
            (formula.uses_table_name && own.table != other.table)
                || (formula.uses_database_name && own.database != other.database)
        })
    }

    fn warn_of_weak_keys(&self, rule: &TransformRule, report: &Report) {
        let (identity, origins) =
            (self.output.identity(), self.program.iter().flat_map(|program| program.origins()));
        let key: Vec<_> = origins
            .enumerate()
            .filter(|(index, _)| identity.contains(index))
            .map(|(_, origin)| origin)
            .collect();
        let warn = |problem: &str| report.warn(rule.primary_keys.mention.blame(Error::definition(problem)));
        let left_out = self.source.primary_key.iter().find(|&&index| !key.contains(&&Origin::Source(index)));
        if let Some(&index) = left_out {
            warn(&format!(
                "it leaves out part of the source's key, `{}`, so rows that share the new key overwrite each other",
                self.source.columns[index].name
            ));
        }
        if key.iter().any(|origin| matches!(origin, Origin::Computed(formula) if formula.is_volatile)) {
            warn(
                "a key depends on more than the row, so an update or a delete won't find the row that it replaces",
            );
        }
    }

    pub fn apply(&self, batch: ChangeBatch) -> Result<ChangeBatch> {
        let Some(program) = &self.program else { return Ok(batch) };
        let (columns, passes) = program.run(&batch)?;
        let projected = ChangeBatch { table: self.output.clone(), columns, ..batch };
        let kept = match passes {
            Some(passes) => keep_passing(projected, &passes)?,
            None => projected,
        };
        self.converters.iter().try_fold(kept, |batch, converter| converter.apply(batch))
    }
}

/// An update that enters or leaves the filter becomes an insert or a delete.
fn keep_passing(mut batch: ChangeBatch, passes: &BooleanBuffer) -> Result<ChangeBatch> {
    for after in 1..batch.len() {
        if batch.kinds[after] == RowKind::UpdateAfter && passes.value(after - 1) != passes.value(after) {
            (batch.kinds[after - 1], batch.kinds[after]) = (RowKind::Delete, RowKind::Insert);
        }
    }
    batch.filter(|row| passes.value(row))
}

/// The primary key and the partition key.
fn keys(
    source: &Table,
    former_names: &FormerNames,
    output: &Table,
    origins: &[Origin],
    rule: &TransformRule,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let mut mistakes = Vec::new();
    let [mut primary_key, partition_keys] = [&rule.primary_keys, &rule.partition_keys].map(|names| {
        let find = |name: &String| {
            let was_named_so = |origin: &Origin| {
                matches!(origin, Origin::Source(index) if former_names.contains(&(name.clone(), source.columns[*index].id)))
            };
            let found = output.require_column(name).or_else(|error| origins.iter().position(was_named_so).ok_or(error));
            found.map_err(|error| mistakes.push(names.mention.blame(error))).ok()
        };
        names.value.iter().filter_map(find).collect::<Vec<_>>()
    });
    for &index in source.primary_key.iter().filter(|_| rule.primary_keys.value.is_empty()) {
        let name = &source.columns[index].name;
        let same_name = output.column_index(name);
        let is_source = |place: &usize| origins[*place] == Origin::Source(index);
        match same_name.filter(is_source).or_else(|| (0..origins.len()).find(is_source)).or(same_name) {
            Some(place) => primary_key.push(place),
            None => mistakes.push(
                rule.mention_of(Clause::Projection).blame(
                    Error::definition(format!(
                        "it leaves out `{name}`, which is in the primary key of {}",
                        source.name
                    ))
                    .with_fix("add it to `projection`, or name another key in `primary-keys`"),
                ),
            ),
        }
    }
    Error::all_of(mistakes).map_or(Ok((primary_key, partition_keys)), Err)
}
