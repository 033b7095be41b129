//! A spatial value as the JSON that Flink CDC makes of it: GeoJSON's `type` and `coordinates` or `geometries`,
//! and `srid`.

use std::fmt::Write;

use inlet_core::java_text::write_double;

use crate::cursor::{Cursor, Malformed, Parsed};

const MAX_DEPTH: usize = 200;
const NAMES: [&str; 7] =
    ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"];
const COLLECTION: usize = 6;

/// Takes it as MySQL stores it: the SRID, then well-known binary.
pub fn write_text(stored: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    // What a NOT NULL column holds when it was given no value.
    if stored.is_empty() {
        return Ok(());
    }
    let mut shapes = Shapes { input: Cursor(stored), is_big_endian: false, text: String::new() };
    let (srid, kind) = (shapes.number(4)?, shapes.header()?);
    // Writing to a string can't fail.
    let _ = write!(shapes.text, "{{\"{}\":", member(kind));
    shapes.body(kind, 0)?;
    let _ = write!(shapes.text, ",\"type\":\"{}\",\"srid\":{srid}}}", NAMES[kind]);
    out.extend_from_slice(shapes.text.as_bytes());
    Ok(())
}

fn member(kind: usize) -> &'static str {
    if kind == COLLECTION { "geometries" } else { "coordinates" }
}

struct Shapes<'a> {
    input: Cursor<'a>,
    is_big_endian: bool,
    text: String,
}

impl Shapes<'_> {
    fn number(&mut self, bytes: usize) -> Parsed<u64> {
        if self.is_big_endian { self.input.be(bytes) } else { self.input.le(bytes) }
    }

    /// Gives an index into `NAMES`.
    fn header(&mut self) -> Parsed<usize> {
        self.is_big_endian = self.input.u8()? == 0;
        (self.number(4)? as usize).checked_sub(1).filter(|&kind| kind < NAMES.len()).ok_or(Malformed)
    }

    fn body(&mut self, kind: usize, depth: usize) -> Parsed<()> {
        match kind {
            _ if depth > MAX_DEPTH => Err(Malformed),
            0 => self.list(2, Self::coordinate),
            1 | 2 => self.counted(|shapes| shapes.body(kind - 1, depth)),
            COLLECTION => self.counted(|shapes| {
                let kind = shapes.header()?;
                let _ = write!(shapes.text, "{{\"type\":\"{}\",\"{}\":", NAMES[kind], member(kind));
                shapes.body(kind, depth + 1).map(|()| shapes.text.push('}'))
            }),
            _ => self.counted(|shapes| shapes.header().and_then(|part| shapes.body(part, depth + 1))),
        }
    }

    fn counted(&mut self, item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        let count = self.number(4)?;
        self.list(count, item)
    }

    fn list(&mut self, count: u64, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.text.push('[');
        for index in 0..count {
            self.text.push_str(if index > 0 { "," } else { "" });
            item(self)?;
        }
        self.text.push(']');
        Ok(())
    }

    fn coordinate(&mut self) -> Parsed<()> {
        match f64::from_bits(self.number(8)?) {
            whole if whole.fract() == 0.0 && whole.abs() < 1e17 => _ = write!(self.text, "{}", whole as i64),
            number => write_double(&mut self.text, number),
        }
        Ok(())
    }
}
