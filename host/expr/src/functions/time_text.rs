//! Times to and from text and numbers.

use inlet_core::{DataType, Error, Result, Zone};

use super::clock::epoch_seconds;
use crate::bind::types::Family;
use crate::bind::{Site, Want};
use crate::calendar::{DAY, MILLI, SECOND, within_range};
use crate::eval::{Node, Values};
use crate::patterns::{Dialect, Holds, Moment, Prepared, TimePattern, quoted};
use crate::remark::Checked;

const DATE: &str = "yyyy-MM-dd";
const TO_THE_SECOND: &str = "yyyy-MM-dd HH:mm:ss";
const TO_THE_MILLISECOND: &str = "yyyy-MM-dd HH:mm:ss.SSS";

fn printing(site: &Site, dialect: Dialect, holds: Holds) -> Checked<Prepared<TimePattern>> {
    Prepared::new(site, 1, move |text| TimePattern::for_printing(text, dialect, holds))
}

/// Checks the arguments, which are the text and then the pattern.
fn parsing(site: &mut Site, dialect: Dialect, default: &str) -> Checked<Prepared<TimePattern>> {
    site.default_text(1, default);
    site.expect(&[Want::Text])?;
    Prepared::new(site, 1, move |text| TimePattern::for_parsing(text, dialect))
}

fn mismatch(text: &str, pattern: &str) -> Error {
    Error::fatal(format!("{} doesn't fit the pattern {}", quoted(text), quoted(pattern)))
        .with_fix("correct the pattern, or guard the call with IF")
}

pub(super) fn date_format(mut site: Site) -> Checked<Node> {
    site.expect(&[Want::AnyTime, Want::Text])?;
    site.upstream_fails_on_null(1);
    let family = site.family_of(0);
    let pattern = match family {
        Family::Date => printing(&site, Dialect::Modern, Holds::Date),
        Family::Time => printing(&site, Dialect::Modern, Holds::Time),
        _ => printing(&site, Dialect::Legacy, Holds::Everything),
    }?;
    // A zone moves a TIMESTAMP only out of the hour that its clocks skip, which leaves the date alone.
    let is_daily = pattern.fixed().is_some_and(TimePattern::shows_only_the_date);
    let zone = (family == Family::Instant || (family == Family::Timestamp && !is_daily)).then(|| site.zone());
    site.strict(DataType::STRING, move |call| {
        let (time, mut pattern) = (call.arguments[0].micros(), pattern.reader(call));
        let mut last_day = None;
        call.texts(|row, out| {
            let moment = match &zone {
                Some(zone) => Moment::of(time(row), family == Family::Instant, zone),
                None => Moment::local(time(row)),
            };
            let (day, start) = (moment.local.div_euclid(DAY), out.len());
            match last_day {
                Some((same, from, to)) if same == day => out.extend_from_within(from..to),
                _ => pattern.at(row)?.print(out, &moment),
            }
            last_day = is_daily.then_some((day, start, out.len()));
            Ok(true)
        })
    })
}

pub(super) fn date_format_tz(mut site: Site) -> Checked<Node> {
    if site.arguments.len() == 2 {
        site.arguments.insert(1, Node::of_constant(DataType::STRING, Values::text(TO_THE_SECOND)));
    }
    site.expect(&[Want::Timestamp, Want::Text])?;
    site.upstream_fails_on_null(1);
    let (pattern, zone) =
        (printing(&site, Dialect::Modern, Holds::Everything)?, Prepared::new(&site, 2, Zone::parse)?);
    let is_instant = site.family_of(0) == Family::Instant;
    site.strict(DataType::STRING, move |call| {
        let (time, mut pattern, mut zone) =
            (call.arguments[0].micros(), pattern.reader(call), zone.reader(call));
        call.texts(|row, out| {
            pattern.at(row)?.print(out, &Moment::of(time(row), is_instant, zone.at(row)?));
            Ok(true)
        })
    })
}

pub(super) fn from_unixtime(mut site: Site) -> Checked<Node> {
    site.default_text(1, TO_THE_SECOND);
    site.expect(&[Want::Integer, Want::Text])?;
    site.upstream_fails_on_null(1);
    let (pattern, zone) = (printing(&site, Dialect::Legacy, Holds::Everything)?, site.zone());
    site.strict(DataType::STRING, move |call| {
        let (seconds, mut pattern) = (call.arguments[0].integers(), pattern.reader(call));
        call.texts(|row, out| {
            pattern
                .at(row)?
                .print(out, &Moment::of(within_range(seconds(row).checked_mul(SECOND))?, true, &zone));
            Ok(true)
        })
    })
}

pub(super) fn unix_timestamp(mut site: Site) -> Checked<Node> {
    if site.arguments.is_empty() {
        return epoch_seconds(site);
    }
    // Its text would have a `T` in it, and so never fit the usual pattern.
    if matches!(site.family_of(0), Family::Timestamp | Family::Instant) {
        let mistake = site.remark(0, "UNIX_TIMESTAMP reads a string, but this is a timestamp");
        return Err(mistake.with_fix(format!("pass it through DATE_FORMAT(…, '{TO_THE_SECOND}')")).into());
    }
    let (pattern, zone) = (parsing(&mut site, Dialect::Legacy, TO_THE_SECOND)?, site.zone());
    site.upstream_fails_on_null(0);
    site.strict(DataType::BigInt, move |call| {
        let (text, mut pattern) = (call.arguments[0].texts(), pattern.reader(call));
        call.longs(|row| {
            Ok(Some(
                pattern
                    .at(row)?
                    .parse(text(row))
                    .map_or(i64::MIN, |parsed| parsed.legacy_instant(&zone) / SECOND),
            ))
        })
    })
}

pub(super) fn to_date(mut site: Site) -> Checked<Node> {
    if site.arguments.len() == 1
        && matches!(site.family_of(0), Family::Date | Family::Timestamp | Family::Instant)
    {
        site.localize(0);
        return site.strict(DataType::Date, |call| {
            let time = call.arguments[0].micros();
            call.longs(|row| Ok(Some(time(row))))
        });
    }
    let pattern = parsing(&mut site, Dialect::Modern, DATE)?;
    site.partial(DataType::Date, move |call| {
        let (text, mut pattern) = (call.arguments[0].texts(), pattern.reader(call));
        call.longs(|row| {
            Ok(pattern.at(row).ok().and_then(|pattern| pattern.parse(text(row))).map(|parsed| parsed.local))
        })
    })
}

pub(super) fn to_timestamp(mut site: Site) -> Checked<Node> {
    let (pattern, zone) = (parsing(&mut site, Dialect::Legacy, TO_THE_SECOND)?, site.zone());
    site.upstream_fails_on_null(0);
    site.strict(DataType::Timestamp(3), move |call| {
        let (text, written, mut pattern) =
            (call.arguments[0].texts(), call.arguments[1].texts(), pattern.reader(call));
        call.longs(|row| {
            let parsed =
                pattern.at(row)?.parse(text(row)).ok_or_else(|| mismatch(text(row), written(row)))?;
            Ok(Some(zone.to_local(parsed.legacy_instant(&zone))))
        })
    })
}

pub(super) fn to_timestamp_ltz(mut site: Site) -> Checked<Node> {
    if site.family_of(0) == Family::Number && site.arguments.len() < 3 {
        site.expect(&[Want::Integer])?;
        site.upstream_fails_on_null(1);
        return site.strict(DataType::TimestampLtz(3), |call| {
            let (count, precision) = (call.arguments[0].integers(), call.integers_or(1, 3));
            call.longs(|row| within_range(count(row).checked_mul(unit_of_epoch(precision(row))?)).map(Some))
        });
    }
    let pattern = parsing(&mut site, Dialect::Modern, TO_THE_MILLISECOND)?;
    site.default_text(2, "UTC");
    site.upstream_fails_on_null(0);
    let zone = Prepared::new(&site, 2, Zone::parse)?;
    site.strict(DataType::TimestampLtz(3), move |call| {
        let (text, written) = (call.arguments[0].texts(), call.arguments[1].texts());
        let (mut pattern, mut zone) = (pattern.reader(call), zone.reader(call));
        call.longs(|row| {
            let parsed = pattern.at(row)?.parse(text(row)).filter(|parsed| parsed.has_time);
            Ok(Some(zone.at(row)?.to_instant(parsed.ok_or_else(|| mismatch(text(row), written(row)))?.local)))
        })
    })
}

pub(super) fn unit_of_epoch(precision: i64) -> Result<i64> {
    match precision {
        0 => Ok(SECOND),
        3 => Ok(MILLI),
        _ => Err(Error::definition(format!("TO_TIMESTAMP_LTZ has no precision {precision}"))
            .with_fix("use 0 for seconds, or 3 for milliseconds")),
    }
}
