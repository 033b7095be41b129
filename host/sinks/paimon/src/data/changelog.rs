//! The changes that a compaction makes to rows, for streaming readers.

use arrow::array::make_comparator;
use inlet_core::{Result, RowKind};

use super::Records;
use crate::engine::Groups;
use crate::layout::Layout;

/// `merged` has a record for each group. `changes` has each changed group's index, and the record that was its row.
pub fn between(
    layout: &Layout,
    groups: &Groups,
    merged: &Records,
    changes: impl Iterator<Item = (usize, Option<usize>)>,
) -> Result<Option<Records>> {
    const OLD: usize = 0;
    const NEW: usize = 1;
    let old = &groups.records;
    let compared = if layout.options.skips_idle_updates { &layout.engine.compared_columns[..] } else { &[] };
    let comparators = compared.iter().map(|&index| {
        make_comparator(old.columns[index].as_ref(), merged.columns[index].as_ref(), Default::default())
    });
    let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
    let is_idle = |before, after| {
        layout.options.skips_idle_updates && comparators.iter().all(|compare| compare(before, after).is_eq())
    };
    let mut rows = Vec::new();
    for (after, before) in changes {
        match (before.filter(|&before| !old.is_retraction(before)), merged.is_retraction(after)) {
            (None, true) => {}
            (None, false) => rows.push(((NEW, after), RowKind::Insert as i8)),
            (Some(before), true) => rows.push(((OLD, before), RowKind::Delete as i8)),
            (Some(before), false) if is_idle(before, after) => {}
            (Some(before), false) => {
                rows.extend([
                    ((OLD, before), RowKind::UpdateBefore as i8),
                    ((NEW, after), RowKind::UpdateAfter as i8),
                ]);
            }
        }
    }
    rows.retain(|(_, kind)| !layout.options.unlogged_kinds.iter().any(|unlogged| *unlogged as i8 == *kind));
    let (rows, kinds): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let gather = || Ok(Records { kinds: kinds.into(), ..Records::gather(&[old, merged], &rows)? });
    (!rows.is_empty()).then(gather).transpose()
}
