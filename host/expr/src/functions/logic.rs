//! Three-valued logic, and the forms that choose among values.

use std::sync::Arc;

use arrow::array::AsArray;
use inlet_core::DataType;

use super::comparison::{booleans, prepare_equality};
use crate::bind::types::{Family, family};
use crate::bind::{Site, Want};
use crate::eval::{Node, Nulls, Operation};
use crate::remark::Checked;

pub(super) fn connective(mut site: Site, deciding: bool) -> Checked<Node> {
    site.expect(&[Want::Boolean])?;
    let nulls = site.any_nulls();
    Ok(Node {
        data_type: DataType::Boolean,
        nulls,
        operation: Operation::Connective { deciding, operands: site.arguments },
    })
}

pub(super) fn not(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Boolean])?;
    site.strict(DataType::Boolean, |call| {
        Ok(Arc::new(arrow::compute::not(call.arguments[0].array.as_boolean())?))
    })
}

pub(super) fn is_null(site: Site) -> Checked<Node> {
    site.null_aware(DataType::Boolean, Nulls::Never, |call| {
        Ok(booleans(!&call.arguments[0].present(call.rows)))
    })
}

pub(super) fn is(mut site: Site, wanted: bool) -> Checked<Node> {
    site.expect(&[Want::Boolean])?;
    site.null_aware(DataType::Boolean, Nulls::Never, move |call| {
        Ok(booleans(call.arguments[0].rows_that_are(wanted, call.rows)))
    })
}

/// Also IF, which has the parts of a CASE with one WHEN.
pub(super) fn case(mut site: Site) -> Checked<Node> {
    let last = site.arguments.len() - 1;
    let first_when = last % 2;
    let whens = (first_when..last).step_by(2);
    if first_when == 0 {
        whens.clone().try_for_each(|index| site.expect_at(index, Want::Boolean))?;
    } else {
        prepare_equality(&mut site, &[0].into_iter().chain(whens.clone()).collect::<Vec<_>>())?;
    }
    let results: Vec<_> = whens.map(|index| index + 1).chain([last]).collect();
    let first_known = site.known_types(&results).first().map(|first| first.1);
    let mut data_type = unify_choices(&mut site, &results)?;
    if let ("IF", Some(first)) = (site.name, first_known)
        && family(first) == family(data_type)
        && !matches!(family(first), Family::Number | Family::Nested)
    {
        data_type = first;
    }
    let nulls = results.iter().map(|&index| site.arguments[index].nulls).max().unwrap_or(Nulls::Anywhere);
    Ok(Node { data_type, nulls, operation: Operation::Case(site.arguments) })
}

/// Also IFNULL.
pub(super) fn coalesce(mut site: Site) -> Checked<Node> {
    // A zero date is NULL, even in a NOT NULL column.
    let is_date = matches!(
        site.arguments[0].data_type,
        DataType::Date | DataType::Timestamp(_) | DataType::TimestampLtz(_)
    );
    if site.name == "IFNULL" && site.arguments[0].nulls == Nulls::Never && !is_date {
        return Ok(site.arguments.swap_remove(0));
    }
    let all: Vec<_> = (0..site.arguments.len()).collect();
    let data_type = unify_choices(&mut site, &all)?;
    let nulls = site.arguments.iter().map(|choice| choice.nulls).min().unwrap_or(Nulls::Anywhere);
    Ok(Node { data_type, nulls, operation: Operation::Coalesce(site.arguments) })
}

/// One string among the choices makes them all strings.
fn unify_choices(site: &mut Site, choices: &[usize]) -> Checked<DataType> {
    if site.known_types(choices).iter().any(|each| family(each.1) == Family::Text) {
        choices.iter().try_for_each(|&index| site.expect_at(index, Want::Text))?;
    }
    site.unify(choices)
}
