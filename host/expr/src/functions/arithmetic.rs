//! `+ - * / %`, with Calcite's types and Java's values, but for an overflow, which is an error.

use inlet_core::{DataType, Error, Result};

use super::conversions::{exact, magnitude_bits, too_many_digits};
use super::time_arithmetic::shift_by_interval;
use crate::bind::types::{digits, is_decimal, is_integer};
use crate::bind::{Site, Want};
use crate::decimal::{Decimal, MAX_DIGITS};
use crate::eval::Node;
use crate::remark::Checked;
use crate::syntax::Expr;

const MIN_SCALE_OF_A_QUOTIENT: u8 = 6;
const SCALE_LIKE_A_DOUBLE: u8 = 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Plus,
    Minus,
    Times,
    Divide,
    Remainder,
}

pub(super) fn operation(mut site: Site, operator: Operator) -> Checked<Node> {
    if site.exprs.iter().any(Expr::is_interval) {
        return shift_by_interval(site, operator == Operator::Minus);
    }
    site.expect(&[Want::Number])?;
    match (site.arguments.len(), operator) {
        (1, Operator::Plus) => return Ok(site.arguments.swap_remove(0)),
        (1, _) => return negation(site),
        _ => site.upstream_fails_on_null(0),
    }
    let (left, right) = (site.type_of(0), site.type_of(1));
    match digits(left).zip(digits(right)) {
        Some(_) if is_integer(left) && is_integer(right) => of_integers(site, operator),
        Some((left, right)) => of_decimals(site, operator, left, right),
        None => of_floats(site, operator),
    }
}

fn negation(site: Site) -> Checked<Node> {
    let data_type = site.type_of(0);
    if is_integer(data_type) {
        return site.strict(data_type, move |call| {
            let value = call.arguments[0].integers();
            call.longs(|row| exact(-i128::from(value(row)), data_type).map(Some))
        });
    }
    site.strict(data_type, |call| {
        Ok(arrow::compute::kernels::numeric::neg_wrapping(&call.arguments[0].array)?)
    })
}

fn divisor<T: Default + PartialEq>(value: T) -> Result<T> {
    if value != T::default() {
        return Ok(value);
    }
    Err(Error::fatal("division by zero").with_fix("make a zero divisor NULL, as in a / NULLIF(b, 0)"))
}

fn of_integers(mut site: Site, operator: Operator) -> Checked<Node> {
    let data_type = match (site.type_of(0), site.type_of(1)) {
        (_, right) if operator == Operator::Remainder => right,
        (DataType::BigInt, _) | (_, DataType::BigInt) => DataType::BigInt,
        _ => DataType::Int,
    };
    let bits = |index: usize| match (site.constant(index), site.type_of(index)) {
        (Some(value), _) => 64 - value.integers()(0).unsigned_abs().leading_zeros(),
        (None, data_type) => magnitude_bits(data_type),
    };
    let needed = match operator {
        Operator::Plus | Operator::Minus => bits(0).max(bits(1)) + 1,
        Operator::Times => bits(0) + bits(1),
        Operator::Divide | Operator::Remainder => 0,
    };
    if needed > magnitude_bits(data_type) {
        site.note_overflow();
    }
    site.strict(data_type, move |call| {
        let (left, right) = (call.arguments[0].integers(), call.arguments[1].integers());
        call.longs(|row| {
            let (left, right) = (left(row), right(row));
            let result = match operator {
                Operator::Plus => i128::from(left) + i128::from(right),
                Operator::Minus => i128::from(left) - i128::from(right),
                Operator::Times => i128::from(left) * i128::from(right),
                Operator::Divide => left.checked_div(divisor(right)?).map_or(-i128::from(left), i128::from),
                Operator::Remainder => left.wrapping_rem(divisor(right)?).into(),
            };
            exact(result, data_type).map(Some)
        })
    })
}

/// Working in DOUBLE and rounding once gives the same as working in FLOAT.
fn of_floats(mut site: Site, operator: Operator) -> Checked<Node> {
    let data_type = site.unify(&[0, 1])?;
    site.strict(data_type, move |call| {
        let (left, right) = (call.arguments[0].doubles(), call.arguments[1].doubles());
        call.doubles(|row| {
            Ok(Some(match operator {
                Operator::Plus => left(row) + right(row),
                Operator::Minus => left(row) - right(row),
                Operator::Times => left(row) * right(row),
                Operator::Divide => left(row) / right(row),
                Operator::Remainder => left(row) % right(row),
            }))
        })
    })
}

/// `left` and `right` are the digits before and after the point.
fn of_decimals(site: Site, operator: Operator, left: (u8, u8), right: (u8, u8)) -> Checked<Node> {
    let scale = left.1.max(right.1);
    let data_type = match operator {
        Operator::Plus | Operator::Minus => site.binder.decimal(left.0.max(right.0) + 1 + scale, scale),
        Operator::Times => site.binder.decimal(left.0 + left.1 + right.0 + right.1, left.1 + right.1),
        Operator::Divide => {
            let scale = MIN_SCALE_OF_A_QUOTIENT.max(left.1 + right.0 + right.1 + 1);
            site.binder.decimal_keeping_whole(left.0 + right.1, scale)
        }
        Operator::Remainder if scale == 0 => site.type_of(1),
        Operator::Remainder => site.binder.decimal(left.0.min(right.0) + scale, scale),
    };
    // Java keeps a BigDecimal dividend's scale. An integer or a literal isn't one, and loses no fraction.
    let keeps_scale = is_decimal(site.type_of(0)) && site.exprs[0].as_literal().is_none();
    let least_scale = if keeps_scale {
        0
    } else {
        MAX_DIGITS.saturating_sub(left.0 + right.1).min(SCALE_LIKE_A_DOUBLE).into()
    };
    site.strict(data_type, move |call| {
        let (left, right) = (&call.arguments[0], &call.arguments[1]);
        let scale = match operator {
            Operator::Times => (left.scale() + right.scale()).min(MAX_DIGITS.into()),
            Operator::Divide => left.scale().max(least_scale),
            _ => left.scale().max(right.scale()),
        };
        let (left, right) = (left.decimals(), right.decimals());
        if is_integer(data_type) {
            return call.longs(|row| Ok(Some((left(row).unscaled % divisor(right(row).unscaled)?) as i64)));
        }
        call.decimals(MAX_DIGITS, scale, |row| {
            if matches!(operator, Operator::Divide | Operator::Remainder) {
                divisor(right(row).unscaled)?;
            }
            let unscaled = combine(operator, left(row), right(row), scale);
            unscaled.filter(|&unscaled| Decimal::holds(unscaled)).map(Some).ok_or_else(too_many_digits)
        })
    })
}

#[inline]
fn combine(operator: Operator, left: Decimal, right: Decimal, scale: i32) -> Option<i128> {
    let aligned = |value: Decimal| Some(value.rescale(scale)?.unscaled);
    match operator {
        Operator::Plus => aligned(left)?.checked_add(aligned(right)?),
        Operator::Minus => aligned(left)?.checked_sub(aligned(right)?),
        Operator::Times => left.times(right, scale),
        Operator::Divide => left.divide(right, scale),
        Operator::Remainder => aligned(left)?.checked_rem(aligned(right)?),
    }
}
