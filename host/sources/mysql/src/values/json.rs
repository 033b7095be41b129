//! The binlog's binary JSON, as the text that a SELECT shows.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::decimal::Groups;
use super::temporal::Moment;
use crate::binlog::column_type;
use crate::cursor::{Cursor, Malformed, Parsed};

/// MySQL's own limit.
pub const MAX_DEPTH: usize = 100;
/// Text is never this many times larger, unless damaged offsets make values share bytes.
const MAX_GROWTH: usize = 16;
const BASE64_LINE: usize = 76;

/// A value's type, and its bytes.
pub type Value<'a> = (u8, Cursor<'a>);

/// Where early releases of 5.7 differ.
#[derive(Clone, Copy, Default)]
pub struct Spelling {
    /// 1.0 is shown as 1.
    pub has_bare_doubles: bool,
    /// In a binary value's base64.
    pub has_raw_line_breaks: bool,
}

pub fn write_text(binary: &[u8], spelling: Spelling, out: &mut Vec<u8>) -> Parsed<()> {
    let (kind, bytes) = document(binary);
    Printer { spelling, ..Printer::new(bytes, out) }.value(kind, bytes, 0)
}

pub fn document(binary: &[u8]) -> Value<'_> {
    match binary {
        // What a NOT NULL column holds when it was given no value: `null`.
        [] => (4, Cursor(&[0])),
        [kind, value @ ..] => (*kind, Cursor(value)),
    }
}

pub fn write_value((kind, bytes): Value<'_>, out: &mut Vec<u8>) -> Parsed<()> {
    Printer::new(bytes, out).value(kind, bytes, 0)
}

pub fn write_string(text: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    serde_json::to_writer(out, str::from_utf8(text).map_err(|_| Malformed)?).map_err(|_| Malformed)
}

pub fn is_object(kind: u8) -> bool {
    kind < 2
}

pub fn is_container(kind: u8) -> bool {
    kind < 4
}

/// Of an object, each with its key, or of an array.
#[inline]
pub fn for_each_member<'a>(
    (kind, body): Value<'a>,
    mut take: impl FnMut(Option<&'a [u8]>, Value<'a>) -> Parsed<()>,
) -> Parsed<()> {
    // Of its counts and offsets.
    let width = if matches!(kind, 0 | 2) { 2 } else { 4 };
    let at = |offset: u64| body.0.get(offset as usize..).map(Cursor).ok_or(Malformed);
    let mut values = body;
    let count = values.le(width)? as usize;
    values.take(width)?;
    let mut keys = Cursor(values.take(if is_object(kind) { count * (width + 2) } else { 0 })?);
    for _ in 0..count {
        let key = is_object(kind).then(|| at(keys.le(width)?)?.take(keys.le(2)? as usize)).transpose()?;
        let (kind, mut slot) = (values.u8()?, Cursor(values.take(width)?));
        let is_inline = matches!(kind, 4..=6) || (matches!(kind, 7 | 8) && width == 4);
        take(key, (kind, if is_inline { slot } else { at(slot.le(width)?)? }))?;
    }
    Ok(())
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
    spelling: Spelling,
}

impl<'a> Printer<'a> {
    fn new(value: Cursor<'_>, out: &'a mut Vec<u8>) -> Self {
        Self { limit: out.len() + 128 + value.0.len() * MAX_GROWTH, out, spelling: Spelling::default() }
    }
    fn print(&mut self, text: std::fmt::Arguments<'_>) -> Parsed<()> {
        self.out.write_fmt(text).map_err(|_| Malformed)
    }

    fn value(&mut self, kind: u8, mut bytes: Cursor<'_>, depth: usize) -> Parsed<()> {
        if depth > MAX_DEPTH || self.out.len() > self.limit {
            return Err(Malformed);
        }
        match kind {
            0..=3 => self.container(kind, bytes, depth),
            4 => self.print(format_args!(
                "{}",
                ["null", "true", "false"].get(usize::from(bytes.u8()?)).ok_or(Malformed)?
            )),
            5 | 7 | 9 => self.print(format_args!("{}", bytes.signed_le(1 << ((kind - 3) / 2))?)),
            6 | 8 | 10 => self.print(format_args!("{}", bytes.le(1 << ((kind - 4) / 2))?)),
            11 => self.double(f64::from_bits(bytes.le(8)?)),
            12 => write_string(counted(&mut bytes)?, self.out),
            15 => self.opaque(bytes.u8()?, Cursor(counted(&mut bytes)?)),
            _ => Err(Malformed),
        }
    }

    fn container(&mut self, kind: u8, body: Cursor<'_>, depth: usize) -> Parsed<()> {
        self.out.push(if is_object(kind) { b'{' } else { b'[' });
        let start = self.out.len();
        for_each_member((kind, body), |key, (kind, bytes)| {
            if self.out.len() > start {
                self.out.extend(b", ");
            }
            if let Some(key) = key {
                write_string(key, self.out)?;
                self.out.extend(b": ");
            }
            self.value(kind, bytes, depth + 1)
        })?;
        self.out.push(if is_object(kind) { b'}' } else { b']' });
        Ok(())
    }

    /// The shortest digits; with an exponent only when the point is more than 15 places from them.
    fn double(&mut self, number: f64) -> Parsed<()> {
        let start = self.out.len();
        let size = number.abs();
        if (size != 0.0 && size < 1e-15) || (size >= 1e15 && number.fract() == 0.0) {
            return self.print(format_args!("{number:e}"));
        }
        self.print(format_args!("{number}"))?;
        if !self.spelling.has_bare_doubles && !self.out[start..].contains(&b'.') {
            self.out.extend(b".0");
        }
        Ok(())
    }

    fn opaque(&mut self, column_type: u8, mut bytes: Cursor<'_>) -> Parsed<()> {
        if column_type == column_type::DECIMAL {
            return Groups::new(bytes.u8()?, bytes.u8()?)?.read_text(&mut bytes, self.out);
        }
        self.out.push(b'"');
        match column_type {
            column_type::DATE => {
                Moment::from_packed_datetime(bytes.signed_le(8)?).write(self.out, true, None)
            }
            column_type::OLD_TIME => {
                Moment::from_packed_time(bytes.signed_le(8)?).write(self.out, false, Some(6))
            }
            column_type::OLD_DATETIME | column_type::OLD_TIMESTAMP => {
                Moment::from_packed_datetime(bytes.signed_le(8)?).write(self.out, true, Some(6))
            }
            _ => {
                self.print(format_args!("base64:type{column_type}:"))?;
                let line_break = if self.spelling.has_raw_line_breaks { "\n" } else { "\\n" };
                for (index, line) in bytes.0.chunks(BASE64_LINE / 4 * 3).enumerate() {
                    self.print(format_args!(
                        "{}{}",
                        if index > 0 { line_break } else { "" },
                        BASE64_STANDARD.encode(line)
                    ))?;
                }
            }
        }
        self.out.push(b'"');
        Ok(())
    }
}

/// Bytes after their length, which takes seven bits of each of its bytes.
fn counted<'a>(bytes: &mut Cursor<'a>) -> Parsed<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.u8()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return bytes.take(length);
        }
    }
    Err(Malformed)
}
