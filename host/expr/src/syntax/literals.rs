//! Numbers, strings, intervals and the names of types.

use inlet_core::DataType;
use sqlparser::tokenizer::Token;

use super::{Expr, Literal, Parser};
use crate::decimal::MAX_DIGITS;
use crate::remark::Checked;

/// Each field of an interval, with its length in months or in milliseconds.
const YEAR_FIELDS: [(&str, i64); 2] = [("YEAR", 12), ("MONTH", 1)];
const DAY_FIELDS: [(&str, i64); 4] =
    [("DAY", 86_400_000), ("HOUR", 3_600_000), ("MINUTE", 60_000), ("SECOND", 1000)];

impl Parser<'_> {
    pub(super) fn literal(&mut self) -> Checked<Expr> {
        let offset = self.offset();
        if self.accept_keyword("INTERVAL") {
            return self.interval(offset);
        }
        let sign = self.sign();
        let literal = match (self.peek(0), self.keyword(0).as_str()) {
            (Token::Number(digits, false), _) => number(&format!("{sign}{digits}")).ok_or_else(|| {
                self.remark(offset, format!("a number can have at most {MAX_DIGITS} digits"))
                    .with_fix("write it with an exponent, as a DOUBLE")
            })?,
            (Token::SingleQuotedString(text), _) => Literal::Text(text.clone()),
            (_, "NULL") => Literal::Null,
            (_, "TRUE") => Literal::Boolean(true),
            (_, "FALSE") => Literal::Boolean(false),
            _ => return Err(self.expected("an expression")),
        };
        self.next += 1;
        Ok(Expr::literal(offset, literal))
    }

    fn sign(&mut self) -> &'static str {
        if !self.accept(&Token::Plus) && self.accept(&Token::Minus) { "-" } else { "" }
    }

    fn interval(&mut self, offset: usize) -> Checked<Expr> {
        let sign = if self.sign().is_empty() { 1 } else { -1 };
        let (Token::SingleQuotedString(text) | Token::Number(text, _)) = self.peek(0).clone() else {
            return Err(self.expected("an amount such as '1'"));
        };
        self.next += 1;
        let first = self.interval_field()?;
        let last = if self.accept_keyword("TO") { self.interval_field()? } else { first };
        let amount = |fields: &[(&str, i64)]| {
            let place = |name| fields.iter().position(|field| field.0 == name);
            Some(sign * interval_amount(&text, fields.get(place(first)?..=place(last)?)?)?)
        };
        let literal = amount(&YEAR_FIELDS).map(Literal::Months).or(amount(&DAY_FIELDS).map(Literal::Millis));
        literal.map(|literal| Expr::literal(offset, literal)).ok_or_else(|| {
            let remark = self.remark(offset, format!("'{text}' isn't an interval of these fields"));
            remark
                .with_fix(
                    "write one like INTERVAL '3' DAY, '1-6' YEAR TO MONTH or '1 02:30:00' DAY TO SECOND",
                )
                .into()
        })
    }

    fn interval_field(&mut self) -> Checked<&'static str> {
        let word = self.keyword(0);
        let mut names = YEAR_FIELDS.iter().chain(&DAY_FIELDS).map(|field| field.0);
        let name = names.find(|name| *name == word.strip_suffix('S').unwrap_or(&word));
        let name = name.ok_or_else(|| self.expected("YEAR, MONTH, DAY, HOUR, MINUTE or SECOND"))?;
        self.next += 1;
        self.sizes().map(|_| name)
    }

    pub(super) fn cast_target(&mut self) -> Checked<Expr> {
        let (offset, name) = (self.offset(), self.keyword(0));
        if name.is_empty() {
            return Err(self.expected("a type"));
        }
        self.next += 1;
        self.accept_keyword(if name == "DOUBLE" { "PRECISION" } else { "VARYING" });
        let decimal =
            |precision: u32, scale: u32| DataType::Decimal { precision: precision as u8, scale: scale as u8 };
        let target = match (name.as_str(), self.sizes()?.as_slice()) {
            ("BOOLEAN", []) => DataType::Boolean,
            ("TINYINT", []) => DataType::TinyInt,
            ("SMALLINT", []) => DataType::SmallInt,
            ("INT" | "INTEGER", []) => DataType::Int,
            ("BIGINT", []) => DataType::BigInt,
            ("FLOAT", []) => DataType::Float,
            ("DOUBLE", []) => DataType::Double,
            ("DECIMAL" | "DEC" | "NUMERIC", []) => decimal(0, 0),
            ("DECIMAL" | "DEC" | "NUMERIC", &[precision @ 1..=38]) => decimal(precision, 0),
            ("DECIMAL" | "DEC" | "NUMERIC", &[precision @ 1..=38, scale]) if scale <= precision => {
                decimal(precision, scale)
            }
            ("CHAR" | "CHARACTER" | "VARCHAR" | "STRING", [] | [_]) => DataType::STRING,
            ("TIMESTAMP", []) => DataType::Timestamp(0),
            ("TIMESTAMP", &[precision @ ..=9]) => DataType::Timestamp(precision as u8),
            _ => {
                let written = &self.text[offset..self.lexemes[self.next - 1].end];
                self.mistakes.push(self.remark(offset, format!("nothing can be cast to {written}")).with_fix(
                    "use BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p, s) with p up to 38, \
                     VARCHAR or TIMESTAMP(p); for a date, use TO_DATE",
                ));
                DataType::STRING
            }
        };
        Ok(Expr::literal(offset, Literal::Type(target)))
    }

    /// The numbers in parentheses after a type or a field, if there are any.
    fn sizes(&mut self) -> Checked<Vec<u32>> {
        let mut sizes = Vec::new();
        if !self.accept(&Token::LParen) {
            return Ok(sizes);
        }
        loop {
            let size = match self.peek(0) {
                Token::Number(digits, _) => digits.parse::<u32>().ok(),
                _ => None,
            };
            sizes.push(size.ok_or_else(|| self.expected("a size"))?);
            self.next += 1;
            if !self.accept(&Token::Comma) {
                return self.expect(&Token::RParen).map(|()| sizes);
            }
        }
    }
}

fn number(text: &str) -> Option<Literal> {
    if text.contains(['e', 'E']) {
        return text.parse().ok().map(Literal::Double);
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if let (Ok(integer), "") = (whole.parse(), fraction) {
        return Some(Literal::Integer(integer));
    }
    let precision = whole.trim_start_matches('-').len() + fraction.len();
    let precision = u8::try_from(precision).ok().filter(|&digits| digits <= MAX_DIGITS)?;
    let unscaled = format!("{whole}{fraction}").parse().ok()?;
    Some(Literal::Decimal { unscaled, precision, scale: fraction.len() as u8 })
}

fn interval_amount(text: &str, fields: &[(&str, i64)]) -> Option<i64> {
    let digits = |part: &str| part.parse::<u32>().ok().map(i64::from);
    let text = text.trim();
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (text, mut total) = match text.split_once('.') {
        Some((whole, fraction)) if fields.last()?.0 == "SECOND" => {
            (whole, digits(fraction).and(digits(format!("{fraction}00").get(..3)?))?)
        }
        _ => (text, 0),
    };
    let parts: Vec<_> = text.split(['-', ' ', ':']).collect();
    if parts.len() != fields.len() {
        return None;
    }
    let mut limit = i64::MAX;
    for (part, &(_, length)) in parts.into_iter().zip(fields) {
        total += Some(digits(part)? * length).filter(|&amount| amount < limit)?;
        limit = length;
    }
    Some(sign * total)
}
