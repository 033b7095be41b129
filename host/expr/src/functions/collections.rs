//! Functions that look inside an ARRAY, a MAP or a ROW.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::compute::take;
use inlet_core::{DataType, Error, Result};

use super::ordering::comparator;
use crate::bind::types::family;
use crate::bind::{Site, Want};
use crate::eval::{Call, Node, Outcome, Values};
use crate::remark::Checked;
use crate::syntax::Literal;

/// Where each row's elements or entries are, among those of all the rows.
fn spans(collection: &Values) -> impl Fn(usize) -> Range<usize> {
    let offsets = match collection.array.as_map_opt() {
        Some(maps) => maps.value_offsets(),
        None => collection.array.as_list::<i32>().value_offsets(),
    };
    move |row| offsets[collection.index(row)] as usize..offsets[collection.index(row) + 1] as usize
}

fn elements(array: &Values) -> Values {
    Values::column(array.array.as_list::<i32>().values().clone())
}

/// The member at the place that `choose` gives for each row.
fn pick(
    call: &Call,
    members: &ArrayRef,
    mut choose: impl FnMut(usize) -> Result<Option<usize>>,
) -> Outcome<ArrayRef> {
    let (places, nulls) = call.collect(|row| Ok(choose(row)?.map(|place| place as u32)))?;
    if members.is_empty() {
        return Ok(new_null_array(members.data_type(), call.rows));
    }
    Ok(take(members, &UInt32Array::new(places.into(), nulls), None)?)
}

fn element_type(site: &Site) -> Checked<DataType> {
    match site.type_of(0) {
        DataType::Array(&element) => Ok(element),
        _ => Err(site.wrong_type(0, "an ARRAY")),
    }
}

/// Makes the second argument comparable with members of this type.
fn expect_member(site: &mut Site, member: DataType) -> Checked<()> {
    let given = site.type_of(1);
    let is_widened = member.is_nested() && site.binder.common_type(member, given) == Some(member);
    if is_widened || site.arguments[1].is_bare_null() {
        site.convert(1, member);
    } else if member.is_nested() || family(given) != family(member) {
        return Err(site.wrong_type(1, &member.to_string()));
    }
    Ok(())
}

pub(super) fn item(mut site: Site) -> Checked<Node> {
    match site.type_of(0) {
        DataType::Array(&element) => {
            site.expect_at(1, Want::Integer)?;
            site.partial(element, |call| {
                let (span, number) = (spans(&call.arguments[0]), call.arguments[1].integers());
                pick(call, &elements(&call.arguments[0]).array, |row| {
                    Ok(usize::try_from(number(row).saturating_sub(1))
                        .ok()
                        .and_then(|index| span(row).nth(index)))
                })
            })
        }
        DataType::Map(&(key, value)) => {
            expect_member(&mut site, key)?;
            site.partial(value, |call| {
                let (maps, span) = (call.arguments[0].array.as_map(), spans(&call.arguments[0]));
                let keys = Values::column(maps.keys().clone());
                let compare = comparator(&keys, &call.arguments[1])?;
                pick(call, maps.values(), |row| Ok(span(row).find(|&entry| compare(entry, row).is_eq())))
            })
        }
        DataType::Row(fields) => {
            let index = match site.exprs[1].as_literal() {
                Some(&Literal::Integer(number @ 1..)) => {
                    Some(number as usize - 1).filter(|&index| index < fields.len())
                }
                Some(Literal::Text(name)) => fields.iter().position(|field| field.name == *name),
                _ => None,
            };
            let index = index.ok_or_else(|| {
                site.remark(1, "this isn't a field of the ROW")
                    .with_fix(format!("write a number from 1 to {}", fields.len()))
            })?;
            site.partial(fields[index].data_type, move |call| {
                pick(call, call.arguments[0].array.as_struct().column(index), |row| Ok(Some(row)))
            })
        }
        _ => Err(site.wrong_type(0, "an ARRAY, a MAP or a ROW")),
    }
}

pub(super) fn cardinality(site: Site) -> Checked<Node> {
    if !matches!(site.type_of(0), DataType::Array(_) | DataType::Map(_)) {
        return Err(site.wrong_type(0, "an ARRAY or a MAP"));
    }
    site.strict(DataType::Int, |call| {
        let span = spans(&call.arguments[0]);
        call.longs(|row| Ok(Some(span(row).len() as i64)))
    })
}

pub(super) fn element(site: Site) -> Checked<Node> {
    let element = element_type(&site)?;
    site.partial(element, |call| {
        let span = spans(&call.arguments[0]);
        pick(call, &elements(&call.arguments[0]).array, |row| match span(row).len() {
            0 | 1 => Ok(span(row).next()),
            length => Err(Error::fatal(format!("the array has more than one element: {length}"))
                .with_fix("for the first, write array[1]")),
        })
    })
}

/// The index of the second argument in the first. NULL finds a NULL element.
fn searcher<'a>(call: &'a Call, elements: &'a Values) -> Outcome<impl Fn(usize) -> Option<usize>> {
    let (span, sought) = (spans(&call.arguments[0]), &call.arguments[1]);
    let compare = comparator(elements, sought)?;
    Ok(move |row| {
        span(row).position(|place| {
            match (elements.array.is_valid(place), sought.array.is_valid(sought.index(row))) {
                (true, true) => compare(place, row).is_eq(),
                (ours, theirs) => ours == theirs,
            }
        })
    })
}

pub(super) fn contains(mut site: Site) -> Checked<Node> {
    let element = element_type(&site)?;
    expect_member(&mut site, element)?;
    let nulls = site.arguments[0].nulls;
    site.null_aware(DataType::Boolean, nulls, |call| {
        let (elements, present) = (elements(&call.arguments[0]), call.arguments[0].present(call.rows));
        let search = searcher(call, &elements)?;
        call.booleans(|row| Ok(present.value(row).then(|| search(row).is_some())))
    })
}

pub(super) fn position(mut site: Site) -> Checked<Node> {
    let element = element_type(&site)?;
    expect_member(&mut site, element)?;
    site.strict(DataType::Int, |call| {
        let elements = elements(&call.arguments[0]);
        let search = searcher(call, &elements)?;
        call.longs(|row| Ok(Some(search(row).map_or(0, |index| index as i64 + 1))))
    })
}
