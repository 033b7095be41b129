//! Comparisons. As in Flink CDC they are FALSE on NULL, so their negations are TRUE.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::nullif;
use inlet_core::DataType;

use super::casts::cast_node;
use super::ordering::{Relation, rows_where};
use crate::Clause;
use crate::bind::Site;
use crate::bind::types::{Family, digits, family, is_decimal};
use crate::eval::{Node, Nulls, Outcome, Values};
use crate::functions::coercion::coerce_as_in_where;
use crate::remark::Checked;
use crate::syntax::Literal;

/// The digits that a DOUBLE always tells apart.
const DIGITS_OF_A_DOUBLE: u8 = 15;

pub(super) fn booleans(bits: BooleanBuffer) -> ArrayRef {
    Arc::new(BooleanArray::new(bits, None))
}

pub(super) fn equality(mut site: Site) -> Checked<Node> {
    prepare_equality(&mut site, &[0, 1])?;
    let is_negated = site.name == "<>";
    site.null_aware(DataType::Boolean, Nulls::Never, move |call| {
        let equal = rows_where(Relation::Equal, &call.arguments[0], &call.arguments[1], call.rows)?;
        Ok(booleans(if is_negated { !&equal } else { equal }))
    })
}

pub(super) fn order(mut site: Site, relation: Relation) -> Checked<Node> {
    make_comparable(&mut site, &[0, 1])?;
    let is_long = |index: usize| match site.exprs[index].as_literal() {
        Some(Literal::Integer(value)) => value.unsigned_abs() >= 10u64.pow(DIGITS_OF_A_DOUBLE.into()),
        _ => digits(site.type_of(index)).is_some_and(|(whole, scale)| whole + scale > DIGITS_OF_A_DOUBLE),
    };
    if is_long(0) && is_long(1) && is_decimal(java_type(&site, 0)) != is_decimal(java_type(&site, 1)) {
        site.note_difference(
            "these numbers are compared exactly; Flink CDC rounds both to DOUBLE first",
            "for that rounding, CAST both to DOUBLE",
        );
    }
    site.null_aware(DataType::Boolean, Nulls::Never, move |call| {
        rows_where(relation, &call.arguments[0], &call.arguments[1], call.rows).map(booleans)
    })
}

pub(super) fn is_distinct(mut site: Site) -> Checked<Node> {
    note_equality_by_value(&mut site, &[0, 1]);
    make_comparable(&mut site, &[0, 1])?;
    site.null_aware(DataType::Boolean, Nulls::Never, |call| {
        Ok(booleans(!&same(&call.arguments[0], &call.arguments[1], call.rows)?))
    })
}

pub(super) fn is_in(mut site: Site) -> Checked<Node> {
    let all: Vec<_> = (0..site.arguments.len()).collect();
    note_equality_by_value(&mut site, &all);
    make_comparable(&mut site, &all)?;
    site.null_aware(DataType::Boolean, Nulls::Never, |call| {
        let mut found = BooleanBuffer::new_unset(call.rows);
        for member in &call.arguments[1..] {
            found |= &same(&call.arguments[0], member, call.rows)?;
        }
        Ok(booleans(found))
    })
}

/// Equal, or both NULL.
fn same(left: &Values, right: &Values, rows: usize) -> Outcome<BooleanBuffer> {
    let mut same = rows_where(Relation::Equal, left, right, rows)?;
    if right.array.null_count() > 0 {
        same |= &!&(&left.present(rows) | &right.present(rows));
    }
    Ok(same)
}

pub(super) fn between(mut site: Site) -> Checked<Node> {
    make_comparable(&mut site, &[0, 1, 2])?;
    site.upstream_fails_on_null(1);
    let nulls = site.arguments[1].nulls.max(site.arguments[2].nulls);
    site.null_aware(DataType::Boolean, nulls, |call| {
        let ([value, low, high], rows) = ([0, 1, 2].map(|index| &call.arguments[index]), call.rows);
        let above = rows_where(Relation::GreaterOrEqual, value, low, rows)?;
        let inside = &above & &rows_where(Relation::LessOrEqual, value, high, rows)?;
        let known = &(&low.present(rows) & &high.present(rows)) | &!&value.present(rows);
        Ok(Arc::new(BooleanArray::new(inside, Some(NullBuffer::new(known)))))
    })
}

pub(super) fn null_if(mut site: Site) -> Checked<Node> {
    if site.known_types(&[0, 1]).len() == 2 && site.family_of(0) != site.family_of(1) {
        return Err(site.wrong_type(1, &site.type_of(0).to_string()));
    }
    make_comparable(&mut site, &[0, 1])?;
    let data_type = site.type_of(0);
    site.null_aware(data_type, Nulls::Anywhere, |call| {
        let equal = rows_where(Relation::Equal, &call.arguments[0], &call.arguments[1], call.rows)?;
        Ok(nullif(&call.arguments[0].clone().into_column(call.rows)?, &BooleanArray::new(equal, None))?)
    })
}

/// For comparing the first of these arguments with each of the others.
pub(super) fn prepare_equality(site: &mut Site, indexes: &[usize]) -> Checked<()> {
    note_equality_by_value(site, indexes);
    make_comparable(site, indexes)
}

fn make_comparable(site: &mut Site, indexes: &[usize]) -> Checked<()> {
    let mut known = site.known_types(indexes);
    if site.binder.clause == Clause::Filter {
        coerce_as_in_where(site, &known)?;
        known = site.known_types(indexes);
    } else if let Some(target) = coercion(&known) {
        for (index, _) in known.into_iter().filter(|each| family(each.1) != family(target)) {
            cast_node(site, index, target, false)?;
        }
        known = site.known_types(indexes);
    }
    let first = known.first().map_or(DataType::STRING, |first| first.1);
    if let Some(&(index, _)) = known.iter().find(|each| family(each.1) != family(first)) {
        return Err(site.wrong_type(index, &format!("something to compare with a {first}")));
    }
    if first.is_nested() {
        return site.unify(indexes).map(drop);
    }
    for &index in indexes {
        if site.arguments[index].is_bare_null() {
            site.convert(index, first);
        }
    }
    Ok(())
}

/// The type to which Calcite casts the sides of a comparison of unlike types. It sees only projections.
fn coercion(known: &[(usize, DataType)]) -> Option<DataType> {
    let first = known.first()?.1;
    let of_family = |wanted| known.iter().map(|each| each.1).find(|&each| family(each) == wanted);
    if known.iter().all(|each| family(each.1) == family(first)) {
        return None;
    }
    let time = [Family::Date, Family::Timestamp, Family::Instant].into_iter().find_map(of_family);
    time.map(|_| DataType::Timestamp(3)).or(of_family(Family::Number)).or(of_family(Family::Boolean))
}

fn note_equality_by_value(site: &mut Site, indexes: &[usize]) {
    let known = site.known_types(indexes);
    let [(first, subject), others @ ..] = known.as_slice() else { return };
    if let (Clause::Filter, Some((_, other))) =
        (site.binder.clause, others.iter().find(|other| family(other.1) != family(*subject)))
    {
        site.note_correction(&format!("{subject} never equalled {other} in a filter"), "FALSE");
    }
    let differs =
        |&&(index, other): &&(usize, DataType)| match (java_type(site, *first), java_type(site, index)) {
            _ if family(other) != family(*subject) => false,
            _ if family(other) == Family::Binary => true,
            (DataType::Decimal { scale: ours, .. }, DataType::Decimal { scale: theirs, .. }) => {
                ours != theirs
            }
            (ours, theirs) => family(other) == Family::Number && ours != theirs,
        };
    if let Some((_, other)) = others.iter().find(differs) {
        site.note_difference(
            format!("{subject} and {other} are compared by value; Flink CDC may find them unequal whatever they hold"),
            "to have both agree, CAST them to one type",
        );
    }
}

/// Flink CDC hands a literal such as 1.5 to Java as a `double`.
fn java_type(site: &Site, index: usize) -> DataType {
    match site.exprs[index].as_literal() {
        Some(Literal::Decimal { .. }) => DataType::Double,
        _ => site.type_of(index),
    }
}
