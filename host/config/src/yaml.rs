//! YAML text into a tree of strings. The only module that knows the parser.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use inlet_core::{Error, Place, Result, TextFile};
use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use crate::options::{Node, OptionValue};
use crate::report::Report;

const MERGE_KEY: &str = "<<";
/// With aliases spelled out.
const MAX_VALUES: usize = 500_000;
const MAX_TEXT_BYTES: usize = 32 << 20;
/// The parser's time grows with the square of this.
const MAX_OPEN_BRACKETS: usize = 2000;

const SYNTAX_ADVICE: &str = "write `\\*` for every column. Put single quotes, not double ones, round a value that \
     has `: ` in it or starts with one of * & ! % @ `";

const LAYOUT_ADVICE: &str = "on this line and the one before, check the indent, and that a plain space follows each \
     colon. Put single quotes round a value that has `: ` in it";

/// The first pass finds the shape. The second reads each scalar as typed, so that `1e3` isn't 1000.0.
/// A repeated key goes to the report.
pub fn parse(file: &Arc<TextFile>, report: &Report) -> Result<Node> {
    if file.text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
        let but = if file.text.trim().is_empty() { "" } else { ", but for comments" };
        return Err(Error::definition(format!("{}: the file is empty{but}", file.name))
            .with_fix("write its `key: value` lines, and save it"));
    }
    check_brackets(file)?;
    check_spaces(file)?;
    let document = || serde_yaml::Deserializer::from_str(&file.text);
    let tally = Tally::default();
    let shape = ShapeOf(&tally).deserialize(document());
    let parsed = shape.and_then(|shape| AsTyped { shape: &shape, file, report }.deserialize(document()));
    parsed.map_err(|cause| {
        tally.refusal.take().unwrap_or_else(|| syntax_error(file, &cause)).at(place_of(file, &cause))
    })
}

fn place_of(file: &Arc<TextFile>, cause: &serde_yaml::Error) -> Option<Place> {
    let location = cause.location();
    let (line, column) = location.map_or((1, 1), |location| (location.line(), location.column()));
    let start: usize = file.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let within: usize = file.text[start..].chars().take(column.saturating_sub(1)).map(char::len_utf8).sum();
    Some(Place { file: file.clone(), offset: start + within })
}

/// Text from a web page or an input method may have spaces and colons that YAML takes for letters.
fn check_spaces(file: &Arc<TextFile>) -> Result<()> {
    const WIDE_COLON: char = '\u{ff1a}';
    let (mut end, mut value_indent) = (0, usize::MAX);
    for (line, number) in file.text.split_inclusive('\n').zip(1..) {
        let offset = end;
        end += line.len();
        // A line that's indented under a key with a value goes on with that value.
        if line.len() - line.trim_start_matches(' ').len() > value_indent || line.trim().is_empty() {
            continue;
        }
        let entry = line.trim_start_matches([' ', '-']);
        let has_value = !entry.starts_with('#')
            && entry.split_once(": ").is_some_and(|(_, value)| {
                value.split_whitespace().next().is_some_and(|word| !word.starts_with(['#', '&', '!']))
            });
        value_indent = if has_value { line.len() - entry.len() } else { usize::MAX };
        let is_odd =
            |c: char| !c.is_ascii() && c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}' | WIDE_COLON);
        let is_in_key = |c: char| c.is_ascii_alphanumeric() || " _.-".contains(c) || is_odd(c);
        if let Some((key, value)) = line
            .split_once([':', WIDE_COLON])
            .filter(|(key, _)| key.chars().all(is_in_key) && !key.trim().is_empty())
            && let Some((at, odd)) = line
                [..line.len() - value.trim_start_matches(|c| c == ' ' || is_odd(c)).len()]
                .char_indices()
                .find(|(_, c)| is_odd(*c))
        {
            let (name, plain) = match odd {
                WIDE_COLON => ("a full-width colon", "`: `"),
                '\u{a0}' => ("a no-break space", "a plain space"),
                _ => ("a special space", "a plain space"),
            };
            let problem = format!(
                "line {number} has {name} (U+{:04X}) beside its key `{}`",
                u32::from(odd),
                key.replace(is_odd, "").trim()
            );
            return Err(Error::definition(problem)
                .with_fix(format!("replace it with {plain}"))
                .at(Some(Place { file: file.clone(), offset: offset + at })));
        }
    }
    Ok(())
}

fn syntax_error(file: &Arc<TextFile>, cause: &serde_yaml::Error) -> Error {
    if let Some((offset, _)) =
        file.text.match_indices("```").find(|(at, _)| *at == 0 || file.text[..*at].ends_with('\n'))
    {
        return Error::definition("not valid YAML: the file has a Markdown fence")
            .with_fix("remove the lines that start with ```, and any text outside them")
            .at(Some(Place { file: file.clone(), offset }));
    }
    // A tab is often noticed at the value before it.
    let from = place_of(file, cause).map_or(0, |place| place.line() - 1);
    let mut offset = 0;
    for (index, line) in file.text.split_inclusive('\n').enumerate().take(from + 2) {
        let indent = &line[..line.len() - line.trim_start().len()];
        if let (Some(tab), true) = (indent.find('\t'), index >= from && !line.trim().is_empty()) {
            return Error::definition(format!("not valid YAML: line {} is indented with a tab", index + 1))
                .with_fix("indent with plain spaces")
                .at(Some(Place { file: file.clone(), offset: offset + tab }));
        }
        offset += line.len();
    }
    let text = cause.to_string();
    if text.contains("repetition limit") {
        return too_large();
    }
    let fix = match &text {
        _ if text.contains("more than one document") => "remove the second `---`",
        _ if ["alias", "anchor", "any token", "escape"].iter().any(|word| text.contains(word)) => {
            SYNTAX_ADVICE
        }
        _ => LAYOUT_ADVICE,
    };
    Error::definition(format!("not valid YAML: {text}")).with_fix(fix)
}

fn too_large() -> Error {
    Error::definition(format!(
        "with its aliases spelled out, the file has more than {MAX_VALUES} values or {} MB",
        MAX_TEXT_BYTES >> 20
    ))
    .with_fix("select tables by pattern, and don't nest aliases")
}

fn check_brackets(file: &Arc<TextFile>) -> Result<()> {
    let mut open = 0usize;
    let too_deep = file.text.bytes().position(|byte| {
        match byte {
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
        open > MAX_OPEN_BRACKETS
    });
    too_deep.map_or(Ok(()), |offset| {
        Err(Error::definition(format!("brackets are nested more than {MAX_OPEN_BRACKETS} levels deep"))
            .with_fix("nest less: an expression may have 200 levels")
            .at(Some(Place { file: file.clone(), offset })))
    })
}

enum Shape {
    Scalar,
    List(Vec<Shape>),
    Map(Vec<Shape>),
}

#[derive(Default)]
struct Tally {
    values: Cell<usize>,
    bytes: Cell<usize>,
    /// Our own error, which the parser would flatten into its.
    refusal: RefCell<Option<Error>>,
}

impl Tally {
    fn count<E: de::Error>(&self, bytes: usize) -> Result<Shape, E> {
        self.values.update(|values| values + 1);
        self.bytes.update(|sum| sum + bytes);
        if self.values.get() > MAX_VALUES || self.bytes.get() > MAX_TEXT_BYTES {
            return Err(self.refuse(too_large()));
        }
        Ok(Shape::Scalar)
    }

    fn refuse<E: de::Error>(&self, error: Error) -> E {
        self.refusal.replace(Some(error));
        E::custom("refused")
    }
}

#[derive(Clone, Copy)]
struct ShapeOf<'a>(&'a Tally);

impl<'de> DeserializeSeed<'de> for ShapeOf<'_> {
    type Value = Shape;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Shape, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E: de::Error>(self $(, _: $kind)?) -> Result<Shape, E> {
            self.0.count(0)
        }
    )*};
}

impl<'de> Visitor<'de> for ShapeOf<'_> {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    visit_scalars!(visit_unit(), visit_none(), visit_bool(bool), visit_f64(f64));
    visit_scalars!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Shape, E> {
        self.0.count(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        self.0.count(0)?;
        std::iter::from_fn(|| items.next_element_seed(self).transpose())
            .collect::<Result<_, _>>()
            .map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        self.0.count(0)?;
        let values = std::iter::from_fn(|| entries.next_entry_seed(self, self).transpose());
        values.map(|entry| entry.map(|(_, value)| value)).collect::<Result<_, _>>().map(Shape::Map)
    }

    // The tag isn't shown: it may be the start of a password.
    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Shape, A::Error> {
        Err(self
            .0
            .refuse(Error::definition("not valid YAML: a value starts with `!`").with_fix(SYNTAX_ADVICE)))
    }
}

#[derive(Clone, Copy)]
struct AsTyped<'a> {
    shape: &'a Shape,
    file: &'a Arc<TextFile>,
    report: &'a Report,
}

impl<'de> DeserializeSeed<'de> for AsTyped<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        match self.shape {
            Shape::Map(_) => deserializer.deserialize_map(self),
            Shape::List(_) => deserializer.deserialize_seq(self),
            Shape::Scalar => deserializer.deserialize_str(self),
        }
    }
}

impl<'de> Visitor<'de> for AsTyped<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plain key or value")
    }

    /// The parser gives no positions, but it lends the text of a scalar that's written as it reads.
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Node, E> {
        let offset = text.as_ptr().addr().checked_sub(self.file.text.as_ptr().addr());
        let place =
            offset.filter(|_| !text.is_empty()).map(|offset| Place { file: self.file.clone(), offset });
        Ok(Node { place, ..Node::unplaced(OptionValue::Text(text.to_owned())) })
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::unplaced(OptionValue::Text(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut list = Vec::new();
        for shape in self.shape.members() {
            list.extend(items.next_element_seed(Self { shape, ..self })?);
        }
        Ok(Node {
            place: list.first().and_then(|first| first.place.clone()),
            ..Node::unplaced(OptionValue::List(list))
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let (mut map, mut place) = (BTreeMap::new(), None);
        for shape in self.shape.members() {
            let Some(key) = entries.next_key_seed(Self { shape: &Shape::Scalar, ..self })? else { break };
            let name = key.text().unwrap_or_default();
            let value = entries.next_value_seed(Self { shape, ..self })?;
            place = place.or(key.place.clone());
            let value_place = value.place.or_else(|| Some(after_key(key.place.as_ref()?, name)));
            let node = Node { value: value.value, place: value_place, key_place: key.place.clone() };
            if let Some(earlier) = map.insert(name.to_owned(), node).filter(|_| !self.report.is_full()) {
                self.report.error(duplicate(name, &earlier, &key));
            }
        }
        let merged = match map.remove(MERGE_KEY) {
            Some(Node { value: OptionValue::List(sections), .. }) => sections,
            single => single.into_iter().collect(),
        };
        for section in merged {
            let OptionValue::Map(defaults) = section.value else {
                return Err(de::Error::custom("`<<` must name a section"));
            };
            for (key, value) in defaults {
                map.entry(key).or_insert(value);
            }
        }
        Ok(Node { place, ..Node::unplaced(OptionValue::Map(map)) })
    }
}

impl Shape {
    fn members(&self) -> &[Self] {
        match self {
            Self::List(members) | Self::Map(members) => members,
            Self::Scalar => &[],
        }
    }
}

/// Where the value starts; for a block, the line after its `|` or `>`.
fn after_key(key: &Place, name: &str) -> Place {
    let rest = key.file.text[key.offset + name.len()..].trim_start_matches([':', ' ', '"', '\'']);
    let value =
        if rest.starts_with(['|', '>']) { rest.trim_start_matches(|c| c != '\n').trim_start() } else { rest };
    Place { file: key.file.clone(), offset: key.file.text.len() - value.len() }
}

fn duplicate(name: &str, earlier: &Node, key: &Node) -> Error {
    let line = |place: &Option<Place>| place.as_ref().map_or(0, Place::line);
    Error::definition(format!(
        "the key `{name}` on line {} is a duplicate of the one on line {}",
        line(&key.place),
        line(&earlier.key_place)
    ))
    .with_fix("write each key once")
    .at(key.place.clone())
}

#[cfg(test)]
mod tests {
    use crate::options::Options;

    use super::*;

    fn read(text: &str) -> Result<Options> {
        let (file, report) = (TextFile::new("p", text), Report::default());
        let options = Options::new("", parse(&file, &report)?, &report);
        report.log_or_fail().map(|()| options)
    }

    #[test]
    fn scalars_stay_as_typed() {
        for typed in ["0123", "1e3", "no", "0x1F", "1.50", "null", "True", "123456789012345678901234567890"] {
            assert_eq!(
                read(&format!("---\r\npassword: {typed}\r\n")).unwrap().text("password").unwrap(),
                typed
            );
        }
    }

    #[test]
    fn values_know_their_places() {
        let options = read("# 注释\n名: 'x'\nb: >\n  one\n  two\nc: 'it''s'\n").unwrap();
        let place = |key| format!("{:?}", options.mention(key).place.unwrap());
        assert_eq!([place("名"), place("b"), place("c")], ["p:2:5", "p:4:3", "p:6:5"]);
    }

    #[test]
    fn a_mistake_names_its_line() {
        for text in ["a: 1\nb:\n\tc: 2\n", "a:\n  b: 1\n\tc: 2\n", "a: 1\nb: 2\na: 3\n", "a: 1\nb: 2\nc: *d"]
        {
            assert_eq!(read(text).err().unwrap().place().unwrap().line(), 3, "{text}");
        }
    }
}
