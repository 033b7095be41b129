//! ABS, CEIL, FLOOR and ROUND.

use inlet_core::DataType;

use super::conversions::too_many_digits;
use crate::bind::types::is_integer;
use crate::bind::{Site, Want};
use crate::decimal::{Decimal, MAX_DIGITS, power_of_ten};
use crate::eval::Node;
use crate::functions::conversions::exact;
use crate::remark::Checked;

/// More places than any DOUBLE has, on either side of the point.
const MAX_PLACES: i64 = 1000;

pub(super) fn abs(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Number])?;
    let data_type = site.type_of(0);
    site.strict(data_type, move |call| {
        let value = &call.arguments[0];
        match data_type {
            DataType::Decimal { .. } => {
                let decimals = value.decimals();
                call.decimals(MAX_DIGITS, value.scale(), |row| {
                    Ok(Some(decimals(row).unscaled.wrapping_abs()))
                })
            }
            DataType::Float | DataType::Double => {
                let doubles = value.doubles();
                call.doubles(|row| Ok(Some(doubles(row).abs())))
            }
            _ => {
                let integers = value.integers();
                call.longs(|row| exact(i128::from(integers(row)).abs(), data_type).map(Some))
            }
        }
    })
}

pub(super) fn whole(mut site: Site, is_upward: bool) -> Checked<Node> {
    site.expect(&[Want::Number])?;
    match site.type_of(0) {
        DataType::Decimal { precision, .. } => {
            site.strict(DataType::Decimal { precision, scale: 0 }, move |call| {
                let (value, unit) =
                    (call.arguments[0].decimals(), power_of_ten(call.arguments[0].scale()).unwrap_or(1));
                let sign = if is_upward { -1 } else { 1 };
                call.decimals(MAX_DIGITS, 0, |row| {
                    Ok(Some(sign * (sign * value(row).unscaled).div_euclid(unit)))
                })
            })
        }
        data_type if is_integer(data_type) => Ok(site.arguments.swap_remove(0)),
        data_type => site.strict(data_type, move |call| {
            let value = call.arguments[0].doubles();
            call.doubles(|row| Ok(Some(if is_upward { value(row).ceil() } else { value(row).floor() })))
        }),
    }
}

pub(super) fn round(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::Number, Want::Integer])?;
    site.upstream_fails_on_null(1);
    let fixed =
        if site.arguments.len() == 1 { Some(0) } else { site.constant(1).map(|places| places.integers()(0)) };
    let data_type = match (site.type_of(0), fixed) {
        (DataType::Decimal { precision, scale }, Some(places)) if places < scale.into() => {
            let places = places.max(0) as u8;
            site.binder.decimal(1 + precision - scale + places, places)
        }
        (data_type, _) => data_type,
    };
    site.strict(data_type, move |call| {
        let (value, places) = (&call.arguments[0], call.integers_or(1, 0));
        let places = |row| places(row).clamp(-MAX_PLACES, MAX_PLACES) as i32;
        match data_type {
            DataType::Decimal { precision, scale } => {
                // Java pads with zeros, which we do while there's room for them.
                let room = value.scale().max(i32::from(MAX_DIGITS - (precision - scale)));
                let scale = fixed.map_or(value.scale(), |places| places.clamp(0, room.into()) as i32);
                let value = value.decimals();
                call.decimals(MAX_DIGITS, scale, |row| {
                    value(row)
                        .round(places(row))
                        .fit(MAX_DIGITS, scale as u8)
                        .map(Some)
                        .ok_or_else(too_many_digits)
                })
            }
            DataType::Float | DataType::Double => {
                let value = value.doubles();
                call.doubles(|row| {
                    Ok(Some(round_floating(value(row), places(row), data_type == DataType::Float)))
                })
            }
            _ => {
                let value = value.decimals();
                call.longs(|row| {
                    exact(
                        value(row).round(places(row)).rescale(0).map_or(0, |whole| whole.unscaled),
                        data_type,
                    )
                    .map(Some)
                })
            }
        }
    })
}

/// Rounds the digits that would be printed, so 1.005 goes up although the DOUBLE is a little less.
fn round_floating(value: f64, places: i32, is_float: bool) -> f64 {
    match Decimal::of_floating(value, is_float).map(|decimal| decimal.round(places)) {
        Some(rounded) if is_float => rounded.to_float().into(),
        Some(rounded) => rounded.to_double(),
        None => value,
    }
}
