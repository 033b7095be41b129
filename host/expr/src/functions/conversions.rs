//! The conversions that nobody writes: to a common type, and to the type of the output.

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use inlet_core::{DataType, Error, Result, java_text};

use super::casts::{Overflow, to_boolean, to_floating, to_integer, to_text};
use crate::bind::types::{Family, family, is_decimal};
use crate::decimal::{Decimal, MAX_DIGITS};
use crate::eval::{Call, Node, Outcome, Values};

/// `target` is STRING, or the common type of this node and others. Nodes converted to one type have one
/// Arrow type.
pub(crate) fn converted(node: Node, target: DataType) -> Node {
    let node = if node.is_bare_null() { Node::of_constant(target, Values::null(target)) } else { node };
    if !is_decimal(target) && node.data_type.arrow() == target.arrow() {
        return Node { data_type: target, ..node };
    }
    let from = node.data_type;
    Node::apply(target, node.nulls, vec![node], true, move |call| match target {
        DataType::Decimal { scale, .. } => rescaled(call, MAX_DIGITS, scale, |_| too_many_digits()),
        DataType::Float | DataType::Double => to_floating(call),
        _ if family(target) == Family::Number => to_integer(call, Overflow::Fails),
        _ if family(target) == Family::Text => to_text(call, from),
        _ => {
            let checked = CastOptions { safe: false, ..CastOptions::default() };
            Ok(cast_with_options(&call.arguments[0].array, &target.arrow(), &checked)?)
        }
    })
    .folded()
}

/// An integer as a condition.
pub(crate) fn is_not_zero(node: Node) -> Node {
    Node::apply(DataType::Boolean, node.nulls, vec![node], true, |call| to_boolean(call, false)).folded()
}

/// The bits of an integer type beside its sign.
pub(super) fn magnitude_bits(integer: DataType) -> u32 {
    match integer {
        DataType::TinyInt => 7,
        DataType::SmallInt => 15,
        DataType::Int => 31,
        _ => 63,
    }
}

/// The value, if the integer type holds it.
#[inline]
pub(super) fn exact(value: i128, target: DataType) -> Result<i64> {
    let unused_bits = i128::BITS - 1 - magnitude_bits(target);
    if value << unused_bits >> unused_bits == value {
        Ok(value as i64)
    } else {
        Err(integer_overflow(value, target))
    }
}

#[cold]
fn integer_overflow(value: i128, target: DataType) -> Error {
    let wider = if target == DataType::BigInt { "DOUBLE" } else { "BIGINT" };
    Error::fatal(format!("{value} overflows {target}"))
        .with_fix(format!("compute it in a wider type, as in CAST(a AS {wider}) * b"))
}

/// Makes the values exactly of the node's type, which only a decimal's may not be.
pub(crate) fn fitted(node: Node, wide_decimals: bool) -> Node {
    let target @ DataType::Decimal { precision, scale } = node.data_type else { return node };
    Node::apply(target, node.nulls, vec![node], true, move |call| {
        rescaled(call, precision, scale, |value| {
            overflow(value, target).with_fix(overflow_fix(wide_decimals))
        })
    })
    .folded()
}

fn rescaled(call: &Call, precision: u8, scale: u8, overflow: impl Fn(Decimal) -> Error) -> Outcome<ArrayRef> {
    let value = call.arguments[0].decimals();
    call.decimals(precision, scale.into(), |row| {
        value(row).fit(precision, scale).map(Some).ok_or_else(|| overflow(value(row)))
    })
}

pub(super) fn overflow(value: Decimal, target: DataType) -> Error {
    let mut text = String::new();
    match u8::try_from(value.scale) {
        Ok(scale @ ..=MAX_DIGITS) => java_text::write_decimal(&mut text, value.unscaled, scale),
        _ => java_text::write_double(&mut text, value.to_double()),
    }
    Error::fatal(format!("{text} overflows {target}"))
}

pub(crate) fn overflow_fix(wide_decimals: bool) -> &'static str {
    if wide_decimals {
        "CAST the result to a DECIMAL with a smaller scale, or to DOUBLE"
    } else {
        "set `transform.decimal.precision.mode: UP_TO_38` under `pipeline`"
    }
}

pub(super) fn too_many_digits() -> Error {
    Error::fatal(format!("a decimal overflows {MAX_DIGITS} digits"))
        .with_fix("CAST the operands to a DECIMAL with a smaller scale, or to DOUBLE")
}
