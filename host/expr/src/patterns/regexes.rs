//! Java's regular expressions, LIKE and SIMILAR TO, each turned into the `regex` crate's syntax.

use std::ops::Range;
use std::str::Chars;

use inlet_core::{Error, Result};
use regex::{CaptureLocations, Regex};

use super::quoted;

/// Java's POSIX classes, which are ASCII only.
const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl",
    "XDigit", "Space",
];

/// The error is a definition's if Java would refuse the pattern too.
fn compile(written: &str, translated: &str) -> Result<Regex> {
    Regex::new(translated).map_err(|error| {
        let text = error.to_string();
        let reason = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let message = format!("the pattern {} can't be used: {reason}", quoted(written));
        if reason.contains("not supported") || matches!(error, regex::Error::CompiledTooBig(_)) {
            Error::fatal(message).with_fix("simplify it; look-around and backreferences aren't supported")
        } else {
            Error::definition(message).with_fix("correct it; a backslash makes the next character literal")
        }
    })
}

fn push_literal(out: &mut String, character: char) {
    out.push_str(&regex::escape(character.encode_utf8(&mut [0; 4])));
}

pub(crate) fn java_regex(pattern: &str) -> Result<Regex> {
    // The flag makes `.` stop at a carriage return too.
    let (mut out, mut rest, mut open_classes) = ("(?R)".to_owned(), pattern.chars(), 0usize);
    while let Some(character) = rest.next() {
        match character {
            '\\' => push_java_escape(&mut out, &mut rest),
            '~' => out.push_str(r"\~"),
            '-' if open_classes > 0 && rest.as_str().starts_with('-') => out.push_str(r"\-"),
            _ => {
                open_classes = (open_classes + usize::from(character == '['))
                    .saturating_sub(usize::from(character == ']'));
                out.push(character);
            }
        }
    }
    compile(pattern, &out)
}

fn push_java_escape(out: &mut String, rest: &mut Chars) {
    let Some(letter) = rest.next() else { return out.push('\\') };
    let after = rest.as_str();
    let posix = after
        .strip_prefix('{')
        .and_then(|name| name.split_once('}'))
        .filter(|(name, _)| POSIX_CLASSES.contains(name));
    match (letter, posix) {
        ('d', _) => out.push_str("[0-9]"),
        ('D', _) => out.push_str("[^0-9]"),
        ('w', _) => out.push_str("[0-9A-Za-z_]"),
        ('W', _) => out.push_str("[^0-9A-Za-z_]"),
        ('s', _) => out.push_str(r"[\x20\t-\r]"),
        ('S', _) => out.push_str(r"[^\x20\t-\r]"),
        ('h', _) => out.push_str(r"[\t\p{Zs}]"),
        ('H', _) => out.push_str(r"[^\t\p{Zs}]"),
        ('v', _) => out.push_str(r"[\n-\r\x85\u2028\u2029]"),
        ('R', _) => out.push_str(r"(?:\r\n|[\n-\r\x85\u2028\u2029])"),
        ('e', _) => out.push_str(r"\x1B"),
        ('Z', _) => out.push_str(r"\z"),
        ('p' | 'P', Some((name, after))) => {
            out.extend([if letter == 'p' { "[[:" } else { "[[:^" }, &name.to_ascii_lowercase(), ":]]"]);
            *rest = after.chars();
        }
        ('Q', _) => {
            let (literal, after) = after.split_once(r"\E").unwrap_or((after, ""));
            out.push_str(&regex::escape(literal));
            *rest = after.chars();
        }
        _ if letter.is_ascii_alphanumeric() || letter == ' ' => out.extend(['\\', letter]),
        _ => push_literal(out, letter),
    }
}

/// With no escape and no `%`, the pattern is a regular expression to search for, as in Flink CDC.
pub(crate) fn like_regex(pattern: &str, escape: Option<char>) -> Result<Regex> {
    if escape.is_none() && !pattern.contains('%') {
        return java_regex(pattern);
    }
    translate_sql(pattern, escape, "_%", |out, character, _| push_literal(out, character))
}

pub(crate) fn similar_regex(pattern: &str, escape: Option<char>) -> Result<Regex> {
    translate_sql(pattern, escape, "[]()|^-+*_%?{}", |out, character, rest| match character {
        '[' => push_similar_class(out, rest, escape),
        '(' => out.push_str("(?:"),
        ')' | '|' | '+' | '*' | '?' | '{' | '}' => out.push(character),
        _ => push_literal(out, character),
    })
}

/// `push_other` takes each character that is no wildcard and isn't escaped.
fn translate_sql(
    pattern: &str,
    escape: Option<char>,
    special: &str,
    push_other: impl Fn(&mut String, char, &mut Chars),
) -> Result<Regex> {
    let (mut out, mut rest) = ("(?s)^(?:".to_owned(), pattern.chars());
    while let Some(character) = rest.next() {
        match character {
            _ if Some(character) == escape => match rest.next() {
                Some(next) if next == character || special.contains(next) => push_literal(&mut out, next),
                _ => {
                    return Err(Error::definition(format!(
                        "the pattern {} escapes nothing with `{character}`",
                        quoted(pattern)
                    ))
                    .with_fix(format!("follow it with itself or with one of {special}")));
                }
            },
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            _ => push_other(&mut out, character, &mut rest),
        }
    }
    compile(pattern, &(out + ")$"))
}

fn push_similar_class(out: &mut String, rest: &mut Chars, escape: Option<char>) {
    out.push('[');
    while let Some(character) = rest.next() {
        let named = rest.as_str().strip_prefix(':').and_then(|name| name.split_once(":]"));
        match (character, named) {
            _ if Some(character) == escape => {
                rest.next().into_iter().for_each(|next| push_literal(out, next))
            }
            ('[', Some((name, after))) => {
                match name.to_ascii_lowercase().as_str() {
                    "space" => out.push(' '),
                    "whitespace" => out.push_str("[:space:]"),
                    name => out.extend(["[:", name, ":]"]),
                }
                *rest = after.chars();
            }
            (']', _) => return out.push(']'),
            ('^' | '-', _) => out.push(character),
            _ => push_literal(out, character),
        }
    }
}

/// Unlike the `regex` crate, Java also finds an empty match right after another match.
pub(crate) fn java_matches(regex: &Regex, text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut from = Some(0);
    std::iter::from_fn(move || {
        let found = regex.find_at(text, from?)?.range();
        let next_character =
            || text[found.end..].chars().next().map(|character| found.end + character.len_utf8());
        from = if found.is_empty() { next_character() } else { Some(found.end) };
        Some(found)
    })
}

/// Keeps the room for a regex's groups from row to row.
#[derive(Default)]
pub(crate) struct GroupFinder {
    pattern: String,
    groups: Option<CaptureLocations>,
}

impl GroupFinder {
    /// A group of the first match from `start` on.
    pub fn group<'t>(&mut self, regex: &Regex, text: &'t str, start: usize, group: usize) -> Option<&'t str> {
        if group == 0 {
            return regex.find_at(text, start).map(|found| found.as_str());
        }
        if self.pattern != regex.as_str() {
            *self = Self { pattern: regex.as_str().to_owned(), groups: Some(regex.capture_locations()) };
        }
        let groups = self.groups.as_mut()?;
        regex.captures_read_at(groups, text, start)?;
        groups.get(group).map(|(start, end)| &text[start..end])
    }
}
