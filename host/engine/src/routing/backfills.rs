//! How a table's new plan leaves the sink's old rows wrong, though the source's rows are as they were.

use inlet_core::{Alteration, DataType, Table};
use inlet_state::{Initiator, Reason, Urgency};

use super::plan::TablePlan;

/// `alterations` are those that the sink's table gets, and `adds_columns` says that its policy lets it grow.
pub fn after_replanning(
    was: &TablePlan,
    plan: &TablePlan,
    sink: &Table,
    alterations: &[Alteration],
    adds_columns: bool,
) -> Option<Reason> {
    let reason = |why: String| {
        Reason::new(format!("{}: {why}", plan.source.name), Initiator::Backfill, Urgency::Rolling)
    };
    let inputs = |plan: &TablePlan, indexes: &[usize]| -> Vec<_> {
        indexes
            .iter()
            .map(|&index| (plan.source.columns[index].id, plan.source.columns[index].data_type))
            .collect()
    };
    let mut found: Option<Reason> = None;
    for (index, column) in plan.projected.columns.iter().enumerate() {
        let (name, now) = (&column.name, inputs(plan, &plan.inputs_of(index)));
        let before = was.projected.column_index(name).map(|index| inputs(was, &was.inputs_of(index)));
        if plan.formula(name).is_some() {
            if before.is_some_and(|before| !compute_alike(&before, &now)) {
                let cause = found.get_or_insert_with(|| {
                    reason(format!("`{name}` is now computed from other columns or types"))
                });
                cause.deletes |= now.iter().any(|(id, _)| plan.selects_by(*id, sink));
            }
        } else if let Some(former) = was.source.columns.iter().find(|former| former.id == now[0].0) {
            let is_followed =
                alterations.iter().any(|it| matches!(it, Alteration::Rename { to, .. } if to == name));
            let has_moved =
                before.map_or(adds_columns, |before| before.first().is_none_or(|(id, _)| *id != former.id));
            // The sink has one column for both spellings.
            let is_respelled = sink.column(name).is_none() && former.name.eq_ignore_ascii_case(name);
            if has_moved && !is_followed && !is_respelled {
                let why = || {
                    reason(format!("`{}` was renamed to `{name}`, which lacks its old values", former.name))
                };
                found.get_or_insert_with(why).renamed.insert(former.name.clone());
            }
        }
    }
    let [before, now] = [was, plan].map(|plan| Some(inputs(plan, &plan.program.as_ref()?.filter()?.reads)));
    if before.zip(now).is_some_and(|(before, now)| !compute_alike(&before, &now)) {
        found
            .get_or_insert_with(|| reason("its filter now reads other columns or types".to_owned()))
            .deletes = true;
    }
    found
}

/// Whether an expression gives the same results for the same rows, with each input as its id and type.
fn compute_alike(before: &[(u32, DataType)], now: &[(u32, DataType)]) -> bool {
    use DataType::*;
    let is_integer = |data_type| matches!(data_type, TinyInt | SmallInt | Int | BigInt);
    let is_text = |data_type| matches!(data_type, Char(_) | VarChar(_));
    let is_alike = |(&(old_id, old), &(id, new)): (&(u32, DataType), &(u32, DataType))| {
        old_id == id && (old == new || is_integer(old) && is_integer(new) || is_text(old) && is_text(new))
    };
    before.len() == now.len() && before.iter().zip(now).all(is_alike)
}
