//! Applies a table's engine to its records.

use std::ops::Range;

use arrow::array::UInt32Array;
use inlet_core::{Error, Result, RowKind};

use super::aggregate::Aggregator;
use super::by_field;
use crate::alter::alter_command;
use crate::data::Records;
use crate::format::datum::Cells;
use crate::layout::Layout;
use crate::options::merging::MergeEngine;

/// Each key's records side by side, in the order of their sequence numbers.
pub struct Groups {
    pub records: Records,
    /// For each record, its file's level.
    pub levels: Vec<i32>,
    /// Where each key's records end.
    pub ends: Vec<usize>,
}

impl Groups {
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        std::iter::once(&0).chain(&self.ends).zip(&self.ends).map(|(&start, &end)| start..end)
    }

    /// The record that a lookup would find.
    pub fn newest_compacted(&self, group: Range<usize>) -> Option<usize> {
        group.filter(|&row| self.levels[row] > 0).min_by_key(|&row| self.levels[row])
    }
}

impl Layout {
    /// Whether a key's record with the highest sequence number is its row, whatever the others hold.
    pub fn newest_wins(&self) -> bool {
        let merging = &self.options.merging;
        merging.engine == MergeEngine::Deduplicate
            && merging.sequence_fields.is_empty()
            && !merging.ignores_deletes
    }

    /// Whether an update's old image changes what the table holds.
    pub fn uses_old_images(&self) -> bool {
        self.options.merging.engine == MergeEngine::Aggregation || !self.engine.groups.is_empty()
    }

    /// Whether some retractions mean nothing until they meet the key's older records: merged with the newer ones
    /// first, they would be lost.
    pub fn merges_only_from_the_start(&self) -> bool {
        self.options.merging.removes_on_delete || self.retracts_products()
    }

    pub fn retracts_products(&self) -> bool {
        self.engine.fields.iter().filter_map(|rule| rule.aggregator.as_ref()).any(Aggregator::divides)
    }

    /// A retraction that can't be merged would make the table unreadable, so it's refused before it's written.
    pub fn check_retraction(&self, kind: RowKind) -> Result<()> {
        let merging = &self.options.merging;
        let refuse = |problem: &str, option: &str, effect: &str| {
            let what = if kind == RowKind::Delete { "a delete" } else { "an update" };
            let or = if kind == RowKind::Delete { "; or use the converter SOFT_DELETE" } else { "" };
            Err(Error::fatal(format!("{problem} can't take {what}")).with_fix(format!(
                "to {effect}, run {}{or}. Then run again: nothing is lost",
                alter_command([(option, "true")])
            )))
        };
        let is_removal = merging.removes_on_delete && kind == RowKind::Delete;
        let stuck = self
            .engine
            .fields
            .iter()
            .filter_map(|rule| rule.aggregator.as_ref())
            .find(|each| !each.can_retract());
        match (merging.engine, stuck) {
            (MergeEngine::FirstRow, _) => refuse("a first-row table", "ignore-delete", "pass over them"),
            (MergeEngine::PartialUpdate, _)
                if self.engine.groups.is_empty() && !merging.removes_on_delete =>
            {
                refuse(
                    "a partial-update table",
                    "partial-update.remove-record-on-delete",
                    "have deletes remove rows, where `ignore-delete` would pass over them",
                )
            }
            (_, Some(Aggregator { column, function, .. })) if !is_removal => refuse(
                &format!("the {} of `{column}`", function.name()),
                &format!("fields.{column}.ignore-retract"),
                "leave that column as it is, where `ignore-delete` would leave all",
            ),
            _ => Ok(()),
        }
    }

    /// One record for each group.
    pub fn merge(&self, groups: &Groups) -> Result<Records> {
        let (merging, records) = (&self.options.merging, &groups.records);
        let order = self.engine.order.cells(&records.columns);
        let needs_lookups = self.options.needs_lookups() && merging.engine != MergeEngine::FirstRow;
        let mut by_field = (!self.engine.fields.is_empty()).then(|| by_field::Merger::new(self, records));
        let (mut picks, mut rows) = (Vec::with_capacity(groups.ends.len()), Vec::new());
        for group in groups.ranges() {
            let compacted = needs_lookups.then(|| groups.newest_compacted(group.clone())).flatten();
            rows.clear();
            rows.extend(
                group.filter(|&row| compacted.is_none_or(|only| only == row || groups.levels[row] == 0)),
            );
            if merging.ignores_deletes && rows.iter().any(|&row| !records.is_retraction(row)) {
                rows.retain(|&row| !records.is_retraction(row));
            }
            if !order.is_empty() {
                rows.sort_by(|&a, &b| compare(&order, a, b, merging.is_descending));
            }
            picks.push(rows[if merging.engine == MergeEngine::FirstRow { 0 } else { rows.len() - 1 }] as u32);
            if let Some(merger) = &mut by_field {
                merger.add_group(&rows)?;
            }
        }
        let picks = UInt32Array::from(picks);
        match by_field {
            Some(merger) => merger.finish(&picks),
            None => records.take(&picks),
        }
    }
}

/// NULL comes first in either direction.
fn compare(columns: &[Cells<'_>], a: usize, b: usize, is_descending: bool) -> std::cmp::Ordering {
    let of_column = |cells: &Cells<'_>| match (cells.get(a), cells.get(b)) {
        (a, b) if is_descending && !a.is_null() && !b.is_null() => b.cmp(&a),
        (a, b) => a.cmp(&b),
    };
    columns.iter().map(of_column).find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
}
