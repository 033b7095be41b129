//! How a filter compares values of unlike types: as MySQL's WHERE does.

use inlet_core::{DataType, Error};

use super::casts::cast_node;
use crate::Remark;
use crate::bind::Site;
use crate::bind::types::{Family, family};
use crate::eval::Node;
use crate::patterns::{parse_iso_timestamp, quoted};
use crate::remark::Checked;

/// Leaves alone the types that have nothing in common.
pub(super) fn coerce_as_in_where(site: &mut Site, known: &[(usize, DataType)]) -> Checked<()> {
    use Family::*;
    let has = |wanted: &[Family]| known.iter().any(|each| wanted.contains(&family(each.1)));
    if known.iter().all(|each| family(each.1) == family(known[0].1)) {
        return Ok(());
    }
    let is_of_times = has(&[Date, Timestamp, Instant]);
    for &(index, from) in known {
        match family(from) {
            Date | Instant => cast_node(site, index, DataType::Timestamp(6), false)?,
            Text if is_of_times => read_timestamp(site, index)?,
            Text if has(&[Number, Boolean]) => read_number(site, index)?,
            Text if has(&[Time]) => site.convert(index, DataType::Time(3)),
            Text if has(&[Binary]) => site.convert(index, DataType::VarBinary(1)),
            Boolean => site.convert(index, DataType::TinyInt),
            _ => {}
        }
    }
    Ok(())
}

fn read_timestamp(site: &mut Site, index: usize) -> Checked<()> {
    let zone = site.zone();
    let parse = move |text: &str| parse_iso_timestamp(&text.trim().replacen(' ', "T", 1), &zone);
    let unfit = |text: &str| {
        Error::fatal(format!("{} isn't like 2025-01-31 or 2025-01-31 12:00:00", quoted(text)))
            .with_fix("read it with TO_TIMESTAMP and a pattern, or test a zero date with IS NULL")
    };
    if let Some(text) = site.exprs[index].as_text().filter(|text| parse(text).is_none()) {
        return Err(Remark::of_error(site.binder.clause, site.exprs[index].offset, &unfit(text)).into());
    }
    site.replace(index, |node| {
        Node::apply(DataType::Timestamp(6), node.nulls, vec![node], true, move |call| {
            let text = call.arguments[0].texts();
            call.longs(|row| parse(text(row)).map(Some).ok_or_else(|| unfit(text(row))))
        })
        .folded()
    });
    Ok(())
}

fn read_number(site: &mut Site, index: usize) -> Checked<()> {
    match site.exprs[index].as_text().map(str::trim) {
        // A DOUBLE would round a long id.
        Some(text) if text.parse::<i64>().is_ok() => return cast_node(site, index, DataType::BigInt, false),
        Some(text) if text.parse::<f64>().is_err() => {
            let mistake =
                site.remark(index, format!("{} isn't a number, but is compared with one", quoted(text)));
            return Err(mistake.with_fix("write a number, or TRUE or FALSE, without quotes").into());
        }
        _ => {}
    }
    site.replace(index, |node| {
        Node::apply(DataType::Double, node.nulls, vec![node], true, |call| {
            let text = call.arguments[0].texts();
            call.doubles(|row| Ok(Some(leading_number(text(row)))))
        })
        .folded()
    });
    Ok(())
}

/// MySQL reads as much of the text as is a number, and takes none for 0.
fn leading_number(text: &str) -> f64 {
    /// No DOUBLE has more characters that matter.
    const MAX_LENGTH: usize = 400;
    let text = text.trim_start();
    let length = text.bytes().take(MAX_LENGTH).take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
    (1..=length).rev().find_map(|end| text[..end].parse().ok()).unwrap_or(0.0)
}
