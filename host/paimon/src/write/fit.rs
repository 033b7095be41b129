//! Matches the pipeline's columns to those of a table that may have been there before.

use arrow::array::{ArrayRef, new_null_array};
use inlet_core::{Column, DataType, Error, Result, Table};

use crate::layout::Layout;

/// For each of the sink table's columns, the pipeline's column of that name.
pub struct ColumnFit(Vec<Option<usize>>);

impl ColumnFit {
    /// Refuses, with every difference at once, when a value or a row could be lost.
    pub fn new(input: &Table, layout: &Layout) -> Result<Self> {
        let mut problems = Vec::new();
        for column in &input.columns {
            match layout.columns.iter().find(|target| target.name == column.name) {
                None => problems.push(format!("it has no column `{}`", column.name)),
                Some(target) if !holds(target.data_type, column.data_type) => {
                    problems.push(format!(
                        "its `{}` is {}, not {}",
                        column.name, target.data_type, column.data_type
                    ));
                }
                Some(target) if column.nullable && !target.nullable => {
                    problems.push(format!("its `{}` is NOT NULL", column.name))
                }
                Some(_) => {}
            }
        }
        let fit = Self(layout.columns.iter().map(|target| input.column_index(&target.name)).collect());
        let required = fit.unfilled(layout).filter(|column| !column.nullable);
        problems.extend(
            required.map(|column| {
                format!("its `{}` is NOT NULL, and the pipeline has no such column", column.name)
            }),
        );

        let keys = [
            ("primary", &layout.schema.primary_keys, &input.primary_key),
            ("partition", &layout.schema.partition_keys, &input.partition_keys),
        ];
        for (kind, theirs, ours) in keys {
            let ours = input.column_names(ours);
            if theirs.len() != ours.len() || !ours.iter().all(|name| theirs.contains(name)) {
                problems.push(format!(
                    "its {kind} key is ({}), not ({})",
                    theirs.join(", "),
                    ours.join(", ")
                ));
            }
        }
        if problems.is_empty() {
            return Ok(fit);
        }
        Err(Error::fatal(format!(
            "the table in {} doesn't fit the pipeline: {}",
            layout.store.describe(""),
            problems.join("; ")
        ))
        .with_fix("make the table and the transform agree, or use another warehouse and a new --state"))
    }

    /// The sink's columns that will be NULL.
    pub fn unfilled<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = &'a Column> {
        layout.columns.iter().zip(&self.0).filter(|(_, source)| source.is_none()).map(|(column, _)| column)
    }

    pub fn apply(&self, layout: &Layout, columns: &[ArrayRef], rows: usize) -> Vec<ArrayRef> {
        let fill = |(target, source): (&Column, &Option<usize>)| match source {
            Some(index) => columns[*index].clone(),
            None => new_null_array(&target.data_type.arrow(), rows),
        };
        layout.columns.iter().zip(&self.0).map(fill).collect()
    }
}

fn holds(target: DataType, source: DataType) -> bool {
    use DataType::*;
    match (target, source) {
        (VarChar(room), Char(length) | VarChar(length))
        | (VarBinary(room), Binary(length) | VarBinary(length)) => room >= length,
        (Time(room), Time(digits))
        | (Timestamp(room), Timestamp(digits))
        | (TimestampLtz(room), TimestampLtz(digits)) => room >= digits,
        _ => target == source,
    }
}
