//! Turns a column of JSON into nested buffers.

use super::json::Tokens;
use super::{Buffers, Column, calendar};
use crate::table::{Field, Kind};

/// The error is the row that isn't of the column's type.
pub fn parse(json: &Column) -> Result<Buffers, usize> {
    let (mut buffers, mut tokens) = (Buffers::new(json.field), Tokens::new());
    for row in 0..json.rows {
        tokens.start(if json.is_null(row) {
            "null"
        } else {
            str::from_utf8(json.bytes(row)).map_err(|_| row)?
        });
        push(&mut buffers, json.field, &mut tokens).ok_or(row)?;
    }
    Ok(buffers)
}

fn push(to: &mut Buffers, field: &Field, tokens: &mut Tokens) -> Option<()> {
    if tokens.take("null") {
        to.push_null(field);
        return Some(());
    }
    let (children, fields, rows) = (&mut to.children, &field.children, to.rows);
    match field.kind {
        Kind::Array => tokens.each("[", "]", |tokens| push(&mut children[0], &fields[0], tokens))?,
        Kind::Map => tokens.each("{", "}", |tokens| {
            push_key(&mut children[0], &fields[0], tokens.scalar()?)?;
            tokens.expect(":")?;
            push(&mut children[1], &fields[1], tokens)
        })?,
        Kind::Row => {
            tokens.each("{", "}", |tokens| {
                let name = tokens.scalar()?;
                let index = fields.iter().position(|field| field.name == name)?;
                tokens.expect(":").filter(|()| children[index].rows == rows)?;
                push(&mut children[index], &fields[index], tokens)
            })?;
            let absent = children.iter_mut().zip(fields).filter(|(child, _)| child.rows == rows);
            absent.for_each(|(child, field)| child.push_null(field));
        }
        kind => return push_scalar(to, kind, tokens.scalar()?),
    }
    to.end_row(field.kind, true);
    Some(())
}

/// A map's key is text, so a nested one is JSON within a string.
fn push_key(to: &mut Buffers, field: &Field, text: &str) -> Option<()> {
    if !field.kind.is_nested() {
        return push_scalar(to, field.kind, text);
    }
    let mut tokens = Tokens::new();
    tokens.start(text);
    push(to, field, &mut tokens)
}

fn push_scalar(to: &mut Buffers, kind: Kind, text: &str) -> Option<()> {
    let out = &mut to.values;
    match kind {
        Kind::Boolean => out.push_bit(to.rows, text.parse().ok()?),
        Kind::TinyInt => out.put(text.parse::<i8>().ok()?.to_le_bytes()),
        Kind::SmallInt => out.put(text.parse::<i16>().ok()?.to_le_bytes()),
        Kind::Int => out.put(text.parse::<i32>().ok()?.to_le_bytes()),
        Kind::BigInt => out.put(text.parse::<i64>().ok()?.to_le_bytes()),
        Kind::Float => out.put(text.parse::<f32>().ok()?.to_le_bytes()),
        Kind::Double => out.put(text.parse::<f64>().ok()?.to_le_bytes()),
        Kind::Decimal(_, scale) => out.put(scaled(text, scale.into())?.to_le_bytes()),
        Kind::Char(_) | Kind::String => out.extend(text.as_bytes()),
        Kind::Binary(_) | Kind::Bytes => {
            for at in (0..text.len()).step_by(2) {
                out.put([u8::from_str_radix(text.get(at..at + 2)?, 16).ok()?]);
            }
            if let Kind::Binary(length) = kind {
                out.zeros((length as usize).saturating_sub(text.len() / 2));
            }
        }
        Kind::Date => out.put(i32::try_from(days(text)?).ok()?.to_le_bytes()),
        Kind::Time(_) => out.put(i32::try_from(time_of_day(text, 3)?).ok()?.to_le_bytes()),
        Kind::Timestamp(_) | Kind::TimestampLtz(_) => {
            let (date, time) = text.trim_end_matches('Z').split_once(' ')?;
            let micros = i128::from(days(date)?) * 86_400_000_000 + time_of_day(time, 6)?;
            out.put(i64::try_from(micros).ok()?.to_le_bytes());
        }
        Kind::Array | Kind::Map | Kind::Row => return None,
    }
    to.end_row(kind, true);
    Some(())
}

/// The number times 10 to the `scale`, if that's whole.
fn scaled(text: &str, scale: usize) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    let missing = scale.checked_sub(fraction.len())?;
    let mut digits = whole.trim_start_matches('-').chars().chain(fraction.chars());
    let number =
        digits.try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
    let number = number.checked_mul(10i128.checked_pow(missing as u32)?)?;
    Some(if text.starts_with('-') { -number } else { number })
}

fn days(text: &str) -> Option<i64> {
    let mut parts = text.rsplitn(3, '-').map(|part| part.parse::<i32>().ok().map(i64::from));
    let (day, month, year) = (parts.next()??, parts.next()??, parts.next()??);
    Some(calendar::to_days(year, month, day))
}

/// In units of 10 to the minus `scale` seconds.
fn time_of_day(text: &str, scale: usize) -> Option<i128> {
    let mut parts = text.splitn(3, ':');
    let mut part = || scaled(parts.next()?, scale);
    Some(part()? * 3600 + part()? * 60 + part()?)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A column of any type, from each row's JSON.
    pub fn column(type_name: &str, rows: &[&str]) -> Column<'static> {
        let field = Box::leak(Box::new(Field::parse("c", type_name, true).unwrap()));
        let buffers = Box::leak(Box::new(Buffers::new(field)));
        for row in rows {
            let (text, mut tokens) = (format!("{row},"), Tokens::new());
            tokens.start(&text);
            push(buffers, field, &mut tokens).unwrap();
        }
        buffers.view(field)
    }

    #[test]
    fn nested_values_become_columns() {
        let rows = ["null", r#"{"b": "a\"\u00e9\ud83d\ude00", "a": {"7": ["-1.5", null]}}"#, "{}"];
        let row = column("ROW<a MAP<INT, ARRAY<DECIMAL(4, 2)>>, b STRING>", &rows);
        let [map, text] = &row.children[..] else { panic!("a row has two fields") };
        assert!(row.is_null(0) && map.is_null(0) && !row.is_null(2) && text.is_null(2));
        assert_eq!(text.bytes(1), "a\"é😀".as_bytes());
        assert_eq!((map.span(1), map.children[0].int(0)), (0..1, 7));
        let decimals = &map.children[1].children[0];
        assert!(decimals.decimal(0) == -150 && decimals.is_null(1));
    }

    #[test]
    fn times_keep_every_digit() {
        assert_eq!(column("TIMESTAMP_LTZ(6)", &[r#""1969-12-31 23:59:59.999999Z""#]).long(0), -1);
        assert_eq!(column("TIME(3)", &[r#""01:00:10.5""#]).int(0), 3_610_500);
        assert_eq!(scaled("1.234", 2), None);
    }
}
