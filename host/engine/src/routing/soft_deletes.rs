//! How a sink table's soft-deleted rows can be told from the others.

use arrow::array::new_null_array;
use inlet_core::{ChangeBatch, RowKind, SoftDeletes, cell_text};

use super::Rules;
use super::plan::TablePlan;

pub fn of(plan: &TablePlan, rules: &Rules) -> SoftDeletes {
    let converters = rules.transform_of(&plan.source.name).map_or(&[][..], |rule| &rule.converters.value);
    // A delete that's dropped marks nothing.
    let marker = marker(plan).filter(|_| converters.first().is_none_or(|name| name != "IGNORE_DELETE"));
    marker.unwrap_or(if converters.is_empty() { SoftDeletes::None } else { SoftDeletes::Unmarked })
}

/// A column that only a delete gives its value, such as `__data_event_type__`. We find it by trying each kind.
fn marker(plan: &TablePlan) -> Option<SoftDeletes> {
    let kinds = vec![RowKind::Delete, RowKind::Insert, RowKind::UpdateBefore, RowKind::UpdateAfter];
    let rows = kinds.len();
    let trial = ChangeBatch {
        table: plan.source.clone(),
        columns: plan
            .source
            .columns
            .iter()
            .map(|column| new_null_array(&column.data_type.arrow(), rows))
            .collect(),
        kinds,
        places: vec![0; rows],
        commit_times: vec![0; rows],
        origin: "".into(),
    };
    let may_be_marker = |name: &str| {
        plan.formula(name).is_some_and(|formula| formula.is_volatile && formula.reads.is_empty())
    };
    let program = plan.program.as_ref()?;
    plan.projected.columns.iter().enumerate().filter(|(_, column)| may_be_marker(&column.name)).find_map(
        |(index, column)| {
            let values = program.run_column(index, &trial).ok()?;
            let text = |row| cell_text(&values, column.data_type, row);
            // A row that leaves the filter is deleted by its `-U`.
            let is_telling = |value: &String| [1, 3].into_iter().all(|row| text(row).as_ref() != Some(value));
            let values = [Some(text(0).filter(is_telling)?), text(2).filter(is_telling)];
            Some(SoftDeletes::Marked {
                column: column.name.clone(),
                values: values.into_iter().flatten().collect(),
            })
        },
    )
}
