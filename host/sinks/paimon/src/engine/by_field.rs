//! The engines that merge a column at a time: partial-update and aggregation.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, StringArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::Int64Type;
use inlet_core::{DataType, Result, RowKind, Within, cell_text};

use super::aggregate::Cell;
use crate::data::{Records, gather};
use crate::format::datum::{Cells, Datum};
use crate::layout::Layout;
use crate::options::merging::MergeEngine;

pub struct Merger<'a> {
    layout: &'a Layout,
    records: &'a Records,
    cells: Vec<Cells<'a>>,
    /// The group that's being merged.
    row: Vec<Cell>,
    /// For each sequence group, the record that last moved it on.
    leaders: Vec<Option<usize>>,
    /// For each sequence group, whether the record at hand moves it on; `None` when it has no value for it.
    verdicts: Vec<Option<bool>>,
    /// For each column, a cell for each finished group.
    merged: Vec<Vec<Cell>>,
    kinds: Vec<i8>,
}

impl<'a> Merger<'a> {
    pub fn new(layout: &'a Layout, records: &'a Records) -> Self {
        let typed = layout.columns.iter().zip(&records.columns);
        let (columns, groups) = (layout.columns.len(), layout.engine.groups.len());
        Self {
            layout,
            records,
            cells: typed.map(|(column, values)| Cells::new(values.as_ref(), column.data_type)).collect(),
            row: vec![Cell::Unset; columns],
            leaders: vec![None; groups],
            verdicts: vec![None; groups],
            merged: vec![Vec::new(); columns],
            kinds: Vec::new(),
        }
    }

    /// `rows` are oldest first.
    pub fn add_group(&mut self, rows: &[usize]) -> Result<()> {
        let last = rows[rows.len() - 1];
        // A lone record isn't merged: a retraction must still meet the older ones.
        let merging = &self.layout.options.merging;
        // Paimon 2 would start the key's next row from a delete's values, so those are cleared.
        let is_removal = merging.removes_on_delete && self.records.kind(last) == RowKind::Delete;
        if rows.len() == 1 && !is_removal || merging.ignores_deletes && self.records.is_retraction(last) {
            self.merged.iter_mut().for_each(|cells| cells.push(Cell::Row(last)));
            self.kinds.push(self.records.kinds.value(last));
            return Ok(());
        }
        self.leaders.fill(None);
        let is_aggregation = self.layout.options.merging.engine == MergeEngine::Aggregation;
        let (mut is_removed, mut has_addition) = (false, is_aggregation);
        for &row in rows {
            is_removed = self.add(row).within(|| self.describe_key(row))?;
            has_addition |= !self.records.is_retraction(row);
        }
        for (index, cell) in self.row.iter_mut().enumerate() {
            let cell = std::mem::replace(cell, Cell::Unset);
            // A file has no room for such a NULL.
            let is_missing = !self.layout.columns[index].nullable && cell.value(&self.cells[index]).is_null();
            self.merged[index].push(if is_missing { Cell::Row(last) } else { cell });
        }
        self.kinds.push(if is_removed || !has_addition { RowKind::Delete } else { RowKind::Insert } as i8);
        Ok(())
    }

    /// Whether it removes the row.
    fn add(&mut self, row: usize) -> Result<bool> {
        let (engine, merging) = (&self.layout.engine, &self.layout.options.merging);
        let is_retraction = self.records.is_retraction(row);
        let mut removes = merging.removes_on_delete;
        for ((group, leader), verdict) in engine.groups.iter().zip(&mut self.leaders).zip(&mut self.verdicts)
        {
            let values = |row| group.order.iter().map(move |&index: &usize| (index, row));
            let values = |row| values(row).map(|(index, row)| self.cells[index].get(row));
            *verdict = values(row)
                .any(|value| !value.is_null())
                .then(|| leader.is_none_or(|leader| values(row).ge(values(leader))));
            if *verdict == Some(true) {
                *leader = Some(row);
                removes |= group.delete_removes_row;
            }
        }
        if removes && self.records.kinds.value(row) == RowKind::Delete as i8 {
            self.row.fill(Cell::Unset);
            engine.order.columns.iter().for_each(|&index| self.row[index] = Cell::Row(row));
            self.leaders.fill(None);
            return Ok(true);
        }
        let is_aggregation = merging.engine == MergeEngine::Aggregation;
        for ((rule, cell), cells) in engine.fields.iter().zip(&mut self.row).zip(&self.cells) {
            let (old, new) = (std::mem::replace(cell, Cell::Unset), Cell::Row(row));
            let verdict = rule.group.map(|group| self.verdicts[group]);
            *cell = match (verdict, &rule.aggregator) {
                (Some(None), _) | (Some(Some(false)), None) => old,
                (None, _) if is_retraction && !is_aggregation => old,
                (_, Some(aggregator)) if is_retraction => aggregator.retract(old, new, cells)?,
                (Some(Some(false)), Some(aggregator)) => aggregator.add_earlier(old, new, cells)?,
                (_, Some(aggregator)) => aggregator.add(old, new, cells)?,
                (Some(Some(true)), None) if is_retraction && !rule.orders_group => Cell::Null,
                (None, None) if cells.get(row).is_null() => old,
                (_, None) => new,
            };
        }
        Ok(false)
    }

    fn describe_key(&self, row: usize) -> String {
        let part = |&index: &usize| {
            let column = &self.layout.columns[index];
            let values =
                crate::data::forms::for_pipeline(&self.records.columns[index], &self.layout.types[index]);
            let text = values.ok().and_then(|values| cell_text(&values, column.data_type, row));
            format!("{}={}", column.name, text.unwrap_or_default())
        };
        format!(
            "the row with {}",
            self.layout.primary_key.columns.iter().map(part).collect::<Vec<_>>().join(", ")
        )
    }

    /// `newest` has each group's last record.
    pub fn finish(self, newest: &UInt32Array) -> Result<Records> {
        let column = |((cells, values), column): ((&Vec<Cell>, _), &inlet_core::Column)| {
            build(cells, values, column.data_type)
        };
        Ok(Records {
            columns: self
                .merged
                .iter()
                .zip(&self.records.columns)
                .zip(&self.layout.columns)
                .map(column)
                .collect::<Result<_>>()?,
            sequences: take(&self.records.sequences, newest, None)?.as_primitive::<Int64Type>().clone(),
            kinds: self.kinds.into(),
        })
    }
}

fn build(cells: &[Cell], values: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    let is_made = |cell: &&Cell| matches!(cell, Cell::Number(_) | Cell::Text(_));
    if !cells.iter().any(|cell| is_made(&cell)) {
        let rows = cells.iter().map(|cell| if let Cell::Row(row) = cell { Some(*row as u32) } else { None });
        return Ok(take(values, &rows.collect::<UInt32Array>(), None)?);
    }
    let numbers =
        || cells.iter().map(|cell| if let Cell::Number(number) = cell { *number } else { Datum::Null });
    let made: ArrayRef = match data_type {
        DataType::Char(_) | DataType::VarChar(_) => Arc::new(StringArray::from_iter(
            cells.iter().map(|cell| if let Cell::Text(text) = cell { Some(text) } else { None }),
        )),
        DataType::Float | DataType::Double => Arc::new(Float64Array::from_iter(numbers().map(Datum::float))),
        DataType::Decimal { .. } => Arc::new(
            Decimal128Array::from_iter(numbers().map(Datum::whole)).with_data_type(data_type.arrow()),
        ),
        _ => Arc::new(Int64Array::from_iter(numbers().map(|number| Some(number.whole()? as i64)))),
    };
    let place =
        |(index, cell): (usize, &Cell)| if let Cell::Row(row) = cell { (0, *row) } else { (1, index) };
    let places: Vec<_> = cells.iter().enumerate().map(place).collect();
    gather([values, &cast(&made, values.data_type())?].into_iter(), &places)
}
