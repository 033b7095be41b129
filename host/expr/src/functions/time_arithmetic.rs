//! The parts of a time, and sums and differences of times.

use inlet_core::{DataType, Error, Result, Zone, java_text};

use crate::Remark;
use crate::bind::types::Family;
use crate::bind::{Site, Want};
use crate::calendar::{DAY, Date, HOUR, MILLI, MINUTE, SECOND, add_months, within_range};
use crate::eval::Node;
use crate::functions::conversions::exact;
use crate::patterns::{Dialect, TimePattern, legacy_instant, quoted};
use crate::remark::Checked;
use crate::syntax::Literal;

#[derive(Clone, Copy)]
pub(super) enum Part {
    OfDate(fn(Date) -> i64),
    /// Its length, and how many of it make the next part.
    OfTime(i64, i64),
}

impl Part {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "YEAR" => Self::OfDate(|date| date.year),
            "QUARTER" => Self::OfDate(Date::quarter),
            "MONTH" => Self::OfDate(|date| date.month),
            "WEEK" => Self::OfDate(Date::iso_week),
            "DAY" | "DAYOFMONTH" => Self::OfDate(|date| date.day),
            "DOY" | "DAYOFYEAR" => Self::OfDate(Date::day_of_year),
            "DOW" | "DAYOFWEEK" => Self::OfDate(|date| date.weekday() + 1),
            "HOUR" => Self::OfTime(HOUR, 24),
            "MINUTE" => Self::OfTime(MINUTE, 60),
            "SECOND" => Self::OfTime(SECOND, 60),
            _ => {
                return Err(unknown_unit(
                    name,
                    "YEAR, QUARTER, MONTH, WEEK, DAY, DOY, DOW, HOUR, MINUTE or SECOND",
                ));
            }
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Micros(i64),
    Months(i64),
}

impl Unit {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "SECOND" => Self::Micros(SECOND),
            "MINUTE" => Self::Micros(MINUTE),
            "HOUR" => Self::Micros(HOUR),
            "DAY" => Self::Micros(DAY),
            "MONTH" => Self::Months(1),
            "YEAR" => Self::Months(12),
            _ => return Err(unknown_unit(name, "SECOND, MINUTE, HOUR, DAY, MONTH or YEAR")),
        })
    }
}

fn unknown_unit(name: &str, units: &str) -> Error {
    Error::definition(format!("`{name}` isn't a unit that works here")).with_fix(format!("use {units}"))
}

/// Reads the unit from the first argument, or else from the function's name.
fn unit_of<T>(site: &Site, named: fn(&str) -> Result<T>) -> Checked<T> {
    let name = site.exprs[0].as_text().filter(|_| site.exprs.len() > 1).unwrap_or(site.name);
    named(name).map_err(|error| Remark::of_error(site.binder.clause, site.offset, &error).into())
}

/// The pipeline's zone if the argument is of this family.
fn zone_for(site: &mut Site, index: usize, family: Family) -> Option<Zone> {
    (site.family_of(index) == family).then(|| site.zone())
}

fn to_local(zone: Option<&Zone>, instant: i64) -> i64 {
    zone.map_or(instant, |zone| zone.to_local(instant))
}

/// The instant that Java's `Calendar` holds, to the millisecond, for a TIMESTAMP in `zone` or an instant.
fn calendar_instant(zone: Option<&Zone>, micros: i64) -> i64 {
    zone.map_or(micros, |zone| zone.to_instant(micros)).div_euclid(MILLI) * MILLI
}

/// Also YEAR, MONTH and the like.
pub(super) fn extract(mut site: Site) -> Checked<Node> {
    let (part, last) = (unit_of(&site, Part::named)?, site.arguments.len() - 1);
    site.expect_at(
        last,
        if matches!(part, Part::OfDate(_)) { Want::DateOrTimestamp } else { Want::AnyTime },
    )?;
    let zone = zone_for(&mut site, last, Family::Instant);
    site.strict(DataType::BigInt, move |call| {
        let time = call.arguments[last].micros();
        call.longs(|row| {
            let local = to_local(zone.as_ref(), time(row));
            Ok(Some(match part {
                Part::OfDate(part) => part(Date::of_micros(local)),
                Part::OfTime(length, count) => local.rem_euclid(DAY) / length % count,
            }))
        })
    })
}

pub(super) fn shift_by_interval(mut site: Site, is_backward: bool) -> Checked<Node> {
    let (time, interval) = if site.exprs[1].is_interval() { (0, 1) } else { (1, 0) };
    if site.exprs[time].is_interval() || (is_backward && interval == 0) {
        let mistake =
            site.remark(0, "an interval can only be added to a date or a time, or subtracted from one");
        return Err(mistake.with_fix("put the date or the time first").into());
    }
    site.expect_at(time, Want::AnyTime)?;
    site.arguments.remove(interval);
    let (data_type, sign) = (site.type_of(0), if is_backward { -1 } else { 1 });
    let (months, millis) = match (site.exprs[interval].as_literal(), site.family_of(0)) {
        (Some(Literal::Millis(millis)), Family::Date) => (0, sign * (millis - millis % (DAY / MILLI))),
        (Some(Literal::Millis(millis)), _) => (0, sign * millis),
        (Some(Literal::Months(months)), family) if family != Family::Time => (sign * months, 0),
        _ => (0, 0),
    };
    let zone = (months != 0 && site.family_of(0) == Family::Instant).then(|| site.zone_of_instant());
    site.strict(data_type, move |call| {
        let time = call.arguments[0].micros();
        call.longs(|row| match months {
            0 => within_range(millis.checked_mul(MILLI).and_then(|micros| micros.checked_add(time(row))))
                .map(Some),
            _ => {
                let local = add_months(to_local(zone.as_ref(), time(row)), months)?;
                Ok(Some(zone.as_ref().map_or(local, |zone| zone.to_instant(local))))
            }
        })
    })
}

pub(super) fn timestamp_add(mut site: Site) -> Checked<Node> {
    let unit = unit_of(&site, Unit::named)?;
    site.expect(&[Want::Text, Want::Integer, Want::Timestamp])?;
    let (data_type, zone) = (site.type_of(2), zone_for(&mut site, 2, Family::Timestamp));
    let moves_clock = matches!(unit, Unit::Micros(DAY) | Unit::Months(_));
    let zone_of_instant =
        (moves_clock && site.family_of(2) == Family::Instant).then(|| site.zone_of_instant());
    site.strict(data_type, move |call| {
        let (amount, time, zone) = (call.arguments[1].integers(), call.arguments[2].micros(), zone.as_ref());
        call.longs(|row| {
            let start = calendar_instant(zone, time(row));
            let add = |micros: i64, length: i64| {
                within_range(amount(row).checked_mul(length).and_then(|span| span.checked_add(micros)))
            };
            // Days and months move the wall clock; shorter units move the instant.
            let local_start = to_local(zone.or(zone_of_instant.as_ref()), start);
            let wall_clock = match unit {
                Unit::Micros(DAY) => add(local_start, DAY)?,
                Unit::Micros(length) => return Ok(Some(to_local(zone, add(start, length)?))),
                Unit::Months(length) => {
                    add_months(local_start, amount(row).clamp(i32::MIN.into(), i32::MAX.into()) * length)?
                }
            };
            Ok(Some(
                zone.or(zone_of_instant.as_ref())
                    .map_or(wall_clock, |clocks| to_local(zone, legacy_instant(clocks, wall_clock))),
            ))
        })
    })
}

/// Months and years count the calendar's boundaries that lie between.
pub(super) fn timestamp_diff(mut site: Site) -> Checked<Node> {
    let unit = unit_of(&site, Unit::named)?;
    site.expect(&[Want::Text, Want::Timestamp])?;
    if matches!(unit, Unit::Months(_)) {
        [1, 2].into_iter().for_each(|index| site.localize(index));
    }
    let zones = [1, 2].map(|index| zone_for(&mut site, index, Family::Timestamp));
    site.partial(DataType::Int, move |call| {
        let times = [1, 2].map(|index| call.arguments[index].micros());
        call.longs(|row| {
            let instant = |side: usize| calendar_instant(zones[side].as_ref(), times[side](row));
            Ok(match unit {
                Unit::Micros(length) => {
                    let seconds = instant(1).saturating_sub(instant(0)) / SECOND;
                    Some(exact((seconds / (length / SECOND)).into(), DataType::Int)?)
                }
                Unit::Months(length) => {
                    let [from, to] =
                        [0, 1].map(|side| Date::of_micros(to_local(zones[side].as_ref(), instant(side))));
                    Some(
                        (to.year - from.year) * 12 / length
                            + if length == 1 { to.month - from.month } else { 0 },
                    )
                }
            })
        })
    })
}

pub(super) fn date_add(mut site: Site) -> Checked<Node> {
    let is_text = site.family_of(0) == Family::Text;
    site.expect(&[if is_text { Want::Text } else { Want::DateOrTimestamp }, Want::Integer])?;
    site.upstream_fails_on_null(1);
    let zone = zone_for(&mut site, 0, Family::Instant);
    let pattern = TimePattern::for_parsing("yyyy-MM-dd[ HH:mm:ss]", Dialect::Modern);
    site.strict(DataType::STRING, move |call| {
        let days = call.arguments[1].integers();
        let write_sum = |out: &mut String, local: i64, row| {
            let sum = within_range(days(row).checked_mul(DAY).and_then(|span| span.checked_add(local)))?;
            java_text::write_date(out, sum.div_euclid(DAY));
            Ok(true)
        };
        if !is_text {
            let time = call.arguments[0].micros();
            return call.texts(|row, out| write_sum(out, to_local(zone.as_ref(), time(row)), row));
        }
        let (text, pattern) = (call.arguments[0].texts(), pattern.as_ref().map_err(Error::clone)?);
        call.texts(|row, out| {
            let parsed = pattern.parse(text(row)).ok_or_else(|| {
                Error::fatal(format!("{} isn't like 2025-01-31 or 2025-01-31 12:00:00", quoted(text(row))))
                    .with_fix("read it with TO_DATE and a pattern first")
            })?;
            write_sum(out, parsed.local, row)
        })
    })
}
