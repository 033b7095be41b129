//! ARRAY, MAP and ROW.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType as ArrowType, Field};
use inlet_core::{DataType, Error, RowField};

use super::conversions::fitted;
use super::ordering::comparator;
use crate::bind::Site;
use crate::bind::types::nesting;
use crate::eval::{Node, Nulls, Outcome, Values, ensure_room, gather};
use crate::remark::Checked;

/// Arrow and the sinks recurse over a type with large frames.
const MAX_NESTING: usize = 16;

pub(super) fn list(
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Outcome<ArrayRef> {
    let field = Field::new("element", elements.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(Arc::new(field), offsets, elements, nulls)?))
}

/// Gives these arguments exactly their common type.
fn members(site: &mut Site, indexes: impl Iterator<Item = usize>) -> Checked<DataType> {
    let indexes: Vec<_> = indexes.collect();
    let data_type = site.unify(&indexes)?;
    if nesting(data_type) >= MAX_NESTING {
        let mistake = site
            .binder
            .remark(site.offset, format!("a type can be nested at most {MAX_NESTING} levels deep"));
        return Err(mistake.with_fix("flatten it").into());
    }
    let wide_decimals = site.binder.settings.wide_decimals;
    indexes.iter().for_each(|&index| site.replace(index, |node| fitted(node, wide_decimals)));
    Ok(data_type)
}

pub(super) fn array(mut site: Site) -> Checked<Node> {
    let width = site.arguments.len();
    let element = members(&mut site, 0..width)?;
    site.null_aware(DataType::array(element), Nulls::Never, move |call| {
        ensure_room(width * call.rows * size_of::<(usize, usize)>())?;
        let picks = (0..call.rows).flat_map(|row| (0..width).map(move |source| (source, row)));
        list(OffsetBuffer::from_repeated_length(width, call.rows), gather(call.arguments, picks)?, None)
    })
}

/// As in Java, a repeated key keeps its first place and its last value.
pub(super) fn map(mut site: Site) -> Checked<Node> {
    let width = site.arguments.len() / 2;
    let key = members(&mut site, (0..width).map(|entry| 2 * entry))?;
    let value = members(&mut site, (0..width).map(|entry| 2 * entry + 1))?;
    if site.arguments.iter().step_by(2).any(|key| key.nulls != Nulls::Never) {
        site.note_difference(
            "a NULL key stops the table; Flink CDC passes it on to the sink",
            "give the key a default, with IFNULL",
        );
    }
    site.null_aware(DataType::map(key, value), Nulls::Never, move |call| {
        ensure_room(width * call.rows * size_of::<(usize, usize)>())?;
        let [keys, values] =
            [0, 1].map(|first| call.arguments[first..].iter().step_by(2).cloned().collect::<Vec<_>>());
        let all_keys = Values::column(gather(
            &keys,
            (0..call.rows).flat_map(|row| (0..width).map(move |entry| (entry, row))),
        )?);
        let compare = comparator(&all_keys, &all_keys)?;
        let (offsets, picks, nulls) = call.appended(Vec::<(usize, usize)>::len, |row, picks| {
            let (first, base) = (picks.len(), row * width);
            for entry in 0..width {
                if all_keys.array.is_null(base + entry) {
                    return Err(
                        Error::fatal("a MAP's key is NULL").with_fix("give the key a default, with IFNULL")
                    );
                }
                match picks[first..].iter_mut().find(|old| compare(base + old.0, base + entry).is_eq()) {
                    Some(old) => old.0 = entry,
                    None => picks.push((entry, row)),
                }
            }
            Ok(true)
        })?;
        let columns = vec![gather(&keys, picks.iter().copied())?, gather(&values, picks.into_iter())?];
        let ArrowType::Map(field, is_sorted) = call.result_type.arrow() else {
            return Err(Error::fatal(format!("{} has no entries", call.result_type)).into());
        };
        let entries = structs(field.data_type(), columns)?;
        Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, is_sorted)?))
    })
}

pub(super) fn row(mut site: Site) -> Checked<Node> {
    let fields = (0..site.arguments.len()).map(|index| {
        Ok(RowField { name: format!("f{index}"), data_type: members(&mut site, index..index + 1)? })
    });
    let data_type = DataType::row(fields.collect::<Checked<_>>()?);
    site.null_aware(data_type, Nulls::Never, |call| {
        let columns = call.arguments.iter().map(|field| field.clone().into_column(call.rows));
        Ok(Arc::new(structs(&call.result_type.arrow(), columns.collect::<Outcome<_>>()?)?))
    })
}

fn structs(data_type: &ArrowType, columns: Vec<ArrayRef>) -> Outcome<StructArray> {
    let ArrowType::Struct(fields) = data_type else {
        return Err(Error::fatal(format!("{data_type} has no fields")).into());
    };
    Ok(StructArray::try_new(fields.clone(), columns, None)?)
}
