//! CAST and TRY_CAST.

use std::fmt::Write;
use std::str::FromStr;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType as ArrowType;
use inlet_core::{DataType, Error, Zone, java_text};

use super::conversions::overflow;
use super::strings::push_lossy;
use crate::bind::Site;
use crate::bind::types::{Family, digits, family, is_integer, within_calcite};
use crate::decimal::{Decimal, power_of_ten};
use crate::eval::{Call, Node, Nulls, Outcome};
use crate::functions::conversions::exact;
use crate::patterns::{parse_iso_timestamp, quoted};
use crate::remark::Checked;
use crate::syntax::Literal;

/// What a DECIMAL with no precision holds, whatever type Calcite gives it.
const DEFAULT_PRECISION: u8 = 10;

pub(super) fn cast(mut site: Site) -> Checked<Node> {
    let Some(&Literal::Type(target)) = site.exprs[1].as_literal() else {
        return Err(site.wrong_type(1, "a type"));
    };
    let is_try = site.name == "TRY_CAST";
    cast_node(&mut site, 0, target, is_try)?;
    Ok(site.arguments.swap_remove(0))
}

/// Replaces an argument with its cast.
pub(super) fn cast_node(site: &mut Site, index: usize, target: DataType, is_try: bool) -> Checked<()> {
    use Family::*;
    let (data_type, target) = match target {
        DataType::Decimal { precision: 0, .. } => (
            site.binder.decimal(site.binder.max_digits(), 0),
            DataType::Decimal { precision: DEFAULT_PRECISION, scale: 0 },
        ),
        DataType::Decimal { precision, scale } => (site.binder.decimal(precision, scale), target),
        _ => (within_calcite(target), target),
    };
    if family(target) == Text {
        site.localize(index);
    }
    let from = site.type_of(index);
    let mut zone = Zone::utc();
    match (family(from), family(target)) {
        _ if site.arguments[index].is_bare_null() => {
            site.convert(index, data_type);
            return Ok(());
        }
        (Text, Text) | (Boolean, Boolean) | (Timestamp, Timestamp) => {
            site.arguments[index].data_type = data_type;
            return Ok(());
        }
        (Binary, Text) => site.note_difference(
            "the bytes are read as UTF-8; Flink CDC gives the address of Java's array",
            "for bytes that aren't text, use TO_BASE64",
        ),
        (Text | Instant, Timestamp) => zone = site.zone(),
        (Boolean | Number | Text, Boolean | Number) | (Date, Timestamp) => {}
        (from, Text) if from != Nested => {}
        _ => {
            let mistake = site.remark(index, format!("{from} can't be cast to {target}"));
            return Err(mistake
                .with_fix("docs/expressions.md lists the casts, and the functions on times")
                .into());
        }
    }
    let may_overflow = matches!(target, DataType::Decimal { .. })
        && digits(from).zip(digits(target)).is_none_or(|(from, to)| from.0 + u8::from(from.1 > to.1) > to.0);
    let narrows = is_integer(target) && from != DataType::Boolean && !target.holds(from);
    if narrows && !is_try {
        site.note_overflow();
    }
    let may_be_null = match family(target) {
        Number => digits(from).is_none() || (is_try && (may_overflow || narrows)),
        _ => is_try && family(from) == Text,
    };
    let is_constant = site.arguments[index].constant().is_some();
    site.replace(index, |node| {
        let nulls = if may_be_null { Nulls::Anywhere } else { node.nulls };
        Node::apply(data_type, nulls, vec![node], true, move |call| match target {
            DataType::Boolean => to_boolean(call, is_try),
            DataType::Float | DataType::Double => to_floating(call),
            DataType::Decimal { precision, scale } => to_decimal(call, precision, scale, is_try),
            DataType::Timestamp(_) => to_timestamp(call, from, &zone, is_try),
            DataType::VarChar(_) => to_text(call, from),
            _ if is_try => to_integer(call, Overflow::IsNull),
            _ if is_constant => to_integer(call, Overflow::Narrows),
            _ => to_integer(call, Overflow::Fails),
        })
        .folded()
    });
    if may_overflow && !is_try && site.arguments[index].constant().is_none() {
        site.note_difference(
            format!("a value that overflows {target} stops the table; Flink CDC gives NULL"),
            "for NULL, use TRY_CAST",
        );
    }
    Ok(())
}

pub(super) fn to_boolean(call: &Call, is_try: bool) -> Outcome<ArrayRef> {
    let value = &call.arguments[0];
    if value.array.data_type().is_numeric() {
        let value = value.doubles();
        return call.booleans(|row| Ok(Some(value(row) != 0.0)));
    }
    let text = value.texts();
    call.booleans(|row| {
        let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text(row)));
        Ok(match is_try {
            false => Some(is_among(&["true"])),
            true if is_among(&["t", "true", "y", "yes", "1"]) => Some(true),
            true => is_among(&["f", "false", "n", "no", "0"]).then_some(false),
        })
    })
}

/// What becomes of a number that an integer type has no room for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overflow {
    Fails,
    IsNull,
    /// As Flink CDC's specs have it, for a constant, which misstates no value of the source.
    Narrows,
}

/// A fraction is dropped.
pub(super) fn to_integer(call: &Call, overflow: Overflow) -> Outcome<ArrayRef> {
    let (value, is_try) = (&call.arguments[0], overflow == Overflow::IsNull);
    let widest = if call.result_type == DataType::BigInt { i64::MAX } else { i32::MAX.into() };
    let fit =
        |value: Option<i128>| match (value.map(|value| exact(value, call.result_type)).transpose(), overflow)
        {
            (Err(_), Overflow::IsNull) => Ok(None),
            (Err(_), Overflow::Narrows) => {
                Ok(value.map(|value| value.clamp((-widest - 1).into(), widest.into()) as i64))
            }
            (fitting, _) => {
                fitting.map_err(|error| error.with_fix("CAST to a wider type, or use TRY_CAST to get NULL"))
            }
        };
    match value.array.data_type() {
        ArrowType::Utf8 => {
            let text = value.texts();
            let with_fraction =
                |text: &str| parse_floating::<f64>(text).filter(|_| !is_try).map(|number| number as i128);
            call.longs(|row| fit(java_trim(text(row)).parse().ok().or_else(|| with_fraction(text(row)))))
        }
        ArrowType::Decimal128(..) => {
            let (unit, value) = (power_of_ten(value.scale()).unwrap_or(1), value.decimals());
            call.longs(|row| fit(Some(value(row).unscaled / unit)))
        }
        ArrowType::Float32 | ArrowType::Float64 => {
            let value = value.doubles();
            call.longs(|row| fit(Some(value(row) as i128)))
        }
        _ => {
            let value = value.integers();
            call.longs(|row| fit(Some(value(row).into())))
        }
    }
}

pub(super) fn to_floating(call: &Call) -> Outcome<ArrayRef> {
    let (value, is_float) = (&call.arguments[0], call.result_type == DataType::Float);
    match value.array.data_type() {
        ArrowType::Utf8 => {
            let text = value.texts();
            call.doubles(|row| {
                Ok(if is_float {
                    parse_floating::<f32>(text(row)).map(f64::from)
                } else {
                    parse_floating(text(row))
                })
            })
        }
        ArrowType::Decimal128(..) if is_float => {
            let value = value.decimals();
            call.doubles(|row| Ok(Some(value(row).to_float().into())))
        }
        _ => {
            let value = value.doubles();
            call.doubles(|row| Ok(Some(value(row))))
        }
    }
}

fn to_decimal(call: &Call, precision: u8, scale: u8, is_try: bool) -> Outcome<ArrayRef> {
    let value = &call.arguments[0];
    let fit = |value: Option<Decimal>| {
        // Java rounds to the precision first, and then to the scale.
        let Some(value) = value else { return Ok(None) };
        match value.round(value.scale - value.digits() + i32::from(precision)).fit(precision, scale) {
            None if !is_try => Err(overflow(value, DataType::Decimal { precision, scale })
                .with_fix("CAST to a DECIMAL with more digits, or use TRY_CAST to get NULL")),
            fitting => Ok(fitting),
        }
    };
    match value.array.data_type() {
        ArrowType::Utf8 => {
            let text = value.texts();
            let text = |row| if is_try { java_trim(text(row)) } else { text(row) };
            call.decimals(precision, scale.into(), |row| fit(Decimal::parse(text(row))))
        }
        from @ (ArrowType::Float32 | ArrowType::Float64) => {
            let (value, is_float) = (value.doubles(), *from == ArrowType::Float32);
            call.decimals(precision, scale.into(), |row| fit(Decimal::of_floating(value(row), is_float)))
        }
        _ => {
            let value = value.decimals();
            call.decimals(precision, scale.into(), |row| fit(Some(value(row))))
        }
    }
}

fn to_timestamp(call: &Call, from: DataType, zone: &Zone, is_try: bool) -> Outcome<ArrayRef> {
    if family(from) != Family::Text {
        let micros = call.arguments[0].micros();
        return call.longs(|row| Ok(Some(zone.to_local(micros(row)))));
    }
    let text = call.arguments[0].texts();
    call.longs(|row| match parse_iso_timestamp(text(row), zone) {
        None if !is_try => {
            Err(Error::fatal(format!("{} isn't a timestamp like 2025-01-31T12:00:00", quoted(text(row))))
                .with_fix("use TO_TIMESTAMP with a pattern, or TRY_CAST to get NULL"))
        }
        parsed => Ok(parsed),
    })
}

pub(super) fn to_text(call: &Call, from: DataType) -> Outcome<ArrayRef> {
    let value = &call.arguments[0];
    match value.array.data_type() {
        ArrowType::Decimal128(..) => {
            let value = value.decimals();
            call.written(|row, out| write_big_decimal(out, value(row)))
        }
        ArrowType::Binary => {
            let bytes = value.array.as_binary::<i32>();
            call.written(|row, out| push_lossy(out, bytes.value(row)))
        }
        _ => call.written(|row, out| java_text::write_value(out, &value.array, from, row)),
    }
}

/// Java uses an exponent below a millionth.
fn write_big_decimal(out: &mut String, value: Decimal) {
    let exponent = value.digits() - 1 - value.scale;
    if exponent >= -6 {
        return java_text::write_decimal(out, value.unscaled, value.scale as u8);
    }
    java_text::write_decimal(out, value.unscaled, (value.digits() - 1) as u8);
    let _ = write!(out, "E{exponent}");
}

pub(super) fn java_trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// Java takes a suffix, and only one spelling each of `NaN` and `Infinity`.
fn parse_floating<F: FromStr>(text: &str) -> Option<F> {
    let text = java_trim(text);
    if matches!(text.strip_prefix(['+', '-']).unwrap_or(text), "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    number.ends_with(|last: char| last.is_ascii_digit() || last == '.').then(|| number.parse().ok())?
}
