//! Merge engines: how one key's records become one. Readers merge too, so each must give what Java's does.

mod aggregate;
mod by_field;
mod merging;

use aggregate::Aggregator;
use inlet_core::{Column, DataType, Error, Result};
pub use merging::Groups;

use crate::format::binary_row::RowShape;
use crate::layout::{find_column, shape_of};
use crate::options::merging::{FieldOptions, Function, MergeEngine, ROWKIND_FIELD};
use crate::options::{TableOptions, UNCOMPARED};

#[derive(Debug)]
pub struct Engine {
    /// `sequence.field`.
    order: RowShape,
    pub rowkind_column: Option<usize>,
    /// The columns whose change makes an update worth a changelog's record.
    pub compared_columns: Vec<usize>,
    /// One for each column, for the engines that merge them one by one.
    fields: Vec<FieldRule>,
    groups: Vec<SequenceGroup>,
}

#[derive(Debug)]
struct FieldRule {
    aggregator: Option<Aggregator>,
    /// The sequence group that it orders, or that protects it.
    group: Option<usize>,
    orders_group: bool,
}

#[derive(Debug)]
struct SequenceGroup {
    order: Vec<usize>,
    delete_removes_row: bool,
}

impl Engine {
    pub fn new(options: &TableOptions, columns: &[Column], primary_key: &[usize]) -> Result<Self> {
        let merging = &options.merging;
        let order = shape_of(columns, &merging.sequence_fields, "`sequence.field`")?;
        for name in merging.fields.keys() {
            find_column(columns, name, "a `fields.` option")?;
        }
        for name in &options.uncompared_columns {
            find_column(columns, name, &format!("`{UNCOMPARED}`"))?;
        }
        let is_compared = |&index: &usize| !options.uncompared_columns.contains(&columns[index].name);
        let mut engine = Self {
            order,
            rowkind_column: merging
                .rowkind_field
                .as_ref()
                .map(|name| rowkind_column(columns, name))
                .transpose()?,
            compared_columns: (0..columns.len()).filter(is_compared).collect(),
            fields: Vec::new(),
            groups: Vec::new(),
        };
        if matches!(merging.engine, MergeEngine::PartialUpdate | MergeEngine::Aggregation) {
            engine.fields = columns
                .iter()
                .map(|_| FieldRule { aggregator: None, group: None, orders_group: false })
                .collect();
            if merging.engine == MergeEngine::PartialUpdate {
                engine.read_groups(options, columns, primary_key)?;
            }
            for (index, column) in
                columns.iter().enumerate().filter(|(index, _)| !primary_key.contains(index))
            {
                engine.fields[index].aggregator = engine.aggregator_of(options, index, column)?;
            }
        }
        Ok(engine)
    }

    fn read_groups(
        &mut self,
        options: &TableOptions,
        columns: &[Column],
        primary_key: &[usize],
    ) -> Result<()> {
        let (subject, removing) = ("a sequence group", &options.merging.removing_groups);
        for (ordering, protected) in &options.merging.sequence_groups {
            let order = shape_of(columns, ordering, subject)?.columns;
            for name in ordering.iter().chain(protected.iter().filter(|name| !ordering.contains(name))) {
                let index = find_column(columns, name, subject)?;
                let field = &mut self.fields[index];
                if primary_key.contains(&index) || field.group.replace(self.groups.len()).is_some() {
                    return Err(Error::definition(format!("`{name}` can't be in this sequence group"))
                        .with_fix("put a column in one group at most, and the primary key in none"));
                }
                field.orders_group = order.contains(&index);
            }
            let delete_removes_row = ordering.iter().any(|name| removing.contains(name));
            self.groups.push(SequenceGroup { order, delete_removes_row });
        }
        let orders =
            |name: &&String| options.merging.sequence_groups.iter().any(|(order, _)| order.contains(name));
        match removing.iter().find(|name| !orders(name)) {
            Some(name) => {
                Err(Error::definition(format!("`{name}` orders no sequence group, so it can't remove rows"))
                    .with_fix(format!("add `fields.{name}.sequence-group`")))
            }
            None => Ok(()),
        }
    }

    fn aggregator_of(
        &self,
        options: &TableOptions,
        index: usize,
        column: &Column,
    ) -> Result<Option<Aggregator>> {
        let (merging, name, rule) = (&options.merging, &column.name, &self.fields[index]);
        let own = merging.fields.get(name).cloned().unwrap_or_default();
        let (orders_records, chosen) =
            (self.order.columns.contains(&index), own.function.or(merging.default_function));
        let function = match merging.engine {
            _ if orders_records && own.function.is_some() => {
                return Err(Error::definition(format!(
                    "`{name}` is a `sequence.field`, so it can't be aggregated"
                ))
                .with_fix("remove its `aggregate-function`"));
            }
            MergeEngine::Aggregation if orders_records => Some(Function::LastValue),
            MergeEngine::Aggregation => chosen.or(Some(Function::LastNonNull)),
            _ if rule.orders_group => None,
            _ if rule.group.is_none() && chosen.is_some_and(|function| function != Function::LastNonNull) => {
                return Err(Error::definition(format!(
                    "with partial-update, `{name}` can be aggregated only in a sequence group"
                ))
                .with_fix("add it to one, or use `merge-engine` = aggregation"));
            }
            _ => chosen,
        };
        function
            .map(|function| Aggregator::new(column, FieldOptions { function: Some(function), ..own }))
            .transpose()
    }

    /// Paimon 2 can't open such a table, though Paimon 1 may have made one.
    pub fn check_new(&self, columns: &[Column]) -> Result<()> {
        let is_bounded_list = |(rule, column): &(&FieldRule, &Column)| {
            column.data_type != DataType::STRING
                && rule.aggregator.as_ref().is_some_and(|each| each.function == Function::ListAgg)
        };
        match self.fields.iter().zip(columns).find(is_bounded_list) {
            Some((_, Column { name, data_type, .. })) => {
                Err(Error::definition(format!("listagg can't aggregate `{name}`, a {data_type}"))
                    .with_fix(format!("project it as CAST({name} AS STRING)")))
            }
            None => Ok(()),
        }
    }
}

fn rowkind_column(columns: &[Column], name: &str) -> Result<usize> {
    let index = find_column(columns, name, &format!("`{ROWKIND_FIELD}`"))?;
    match columns[index].data_type {
        DataType::Char(_) | DataType::VarChar(_) => Ok(index),
        other => Err(Error::definition(format!("`{ROWKIND_FIELD}` names `{name}`, a {other}"))
            .with_fix("name a text column that holds +I, -U, +U or -D")),
    }
}
