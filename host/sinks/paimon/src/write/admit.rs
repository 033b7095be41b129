//! Which of a batch's rows a table takes, and as what kind.

use arrow::array::{Array, ArrayRef, AsArray};
use inlet_core::{ChangeBatch, Error, Result, RowKind, Within};

use crate::layout::{Buckets, Layout};
use crate::options::Changelog;
use crate::options::merging::MergeEngine;

/// The engine splits an update that changes the partition. Where the row stays in its old one, it's an update again.
pub fn rejoin_moves(layout: &Layout, batch: &mut ChangeBatch, columns: &[ArrayRef]) {
    if layout.buckets != Buckets::CrossPartition || layout.options.merging.engine == MergeEngine::Deduplicate
    {
        return;
    }
    let key = layout.primary_key.cells(columns);
    for new in 1..batch.len() {
        if batch.kinds[new - 1..=new] == [RowKind::Delete, RowKind::Insert]
            && batch.places[new - 1] == batch.places[new]
            && key.iter().all(|cells| cells.get(new - 1) == cells.get(new))
        {
            batch.kinds[new - 1..=new].copy_from_slice(&[RowKind::UpdateBefore, RowKind::UpdateAfter]);
        }
    }
}

/// `None` for a row that's left out. `columns` are the batch's, as the table has them.
pub fn admit(layout: &Layout, batch: &ChangeBatch, columns: &[ArrayRef]) -> Result<Vec<Option<RowKind>>> {
    let merging = &layout.options.merging;
    let named_kinds = layout.engine.rowkind_column.map(|index| columns[index].as_string::<i32>());
    // Its `+U` follows with the same key, and takes its place.
    let skips_old_images = layout.has_key() && !layout.uses_old_images();
    let logs_input = layout.options.changelog == Changelog::Input;
    let [update_check, delete_check] =
        [RowKind::UpdateBefore, RowKind::Delete].map(|kind| layout.check_retraction(kind));
    let decide = |row: usize| {
        let given = batch.kinds[row];
        let kind = match named_kinds {
            Some(_) if given == RowKind::UpdateBefore && skips_old_images => return Ok(None),
            Some(names) => named_kind(names.is_valid(row).then(|| names.value(row)))?,
            None => given,
        };
        match kind {
            RowKind::Insert | RowKind::UpdateAfter => Ok(Some(kind)),
            _ if merging.ignores_deletes => Ok(None),
            RowKind::UpdateBefore if merging.ignores_update_before => Ok(None),
            RowKind::UpdateBefore if given == kind && skips_old_images => Ok(logs_input.then_some(kind)),
            RowKind::UpdateBefore => update_check.clone().map(|()| Some(kind)),
            RowKind::Delete => delete_check.clone().map(|()| Some(kind)),
        }
    };
    let place = |row| match batch.describe_key(row) {
        key if key.is_empty() => format!("a row {}", batch.origin),
        key => format!("the row with {key} ({})", batch.origin),
    };
    (0..batch.len()).map(|row| decide(row).within(|| place(row))).collect()
}

fn named_kind(name: Option<&str>) -> Result<RowKind> {
    let kinds = (0..4).filter_map(RowKind::from_number);
    kinds
        .into_iter()
        .find(|kind| name.is_some_and(|name| name.eq_ignore_ascii_case(kind.symbol())))
        .ok_or_else(|| {
            Error::fatal(format!("its `rowkind.field` is {:.20}", name.unwrap_or("NULL")))
                .with_fix("make it +I, -U, +U or -D in a projection. Then run again: nothing is lost")
        })
}
