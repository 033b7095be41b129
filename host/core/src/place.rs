//! A spot in a file that the user wrote.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::{self, Debug};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::names::is_secret;

const EXCERPT_CHARACTERS: usize = 120;

/// Has no `Debug`, because it holds passwords.
pub struct TextFile {
    pub name: String,
    pub text: String,
    /// The other files that it names, as they were first read.
    named: Mutex<HashMap<PathBuf, Arc<[u8]>>>,
}

impl TextFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), named: Mutex::default() })
    }

    /// Calls `read` only once, so that a restart within a process doesn't see a half-written file.
    pub fn named_file(&self, path: &Path, read: impl FnOnce() -> Result<Arc<[u8]>>) -> Result<Arc<[u8]>> {
        Ok(match self.named.lock().entry(path.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(read()?).clone(),
        })
    }

    pub fn replace_named_file(&self, path: &Path, bytes: Arc<[u8]>) {
        self.named.lock().insert(path.to_owned(), bytes);
    }
}

#[derive(Clone)]
pub struct Place {
    pub file: Arc<TextFile>,
    /// In bytes.
    pub offset: usize,
}

/// The line of a place, fit to be shown.
pub struct Excerpt {
    pub text: String,
    /// What stands before the place.
    pub lead: String,
}

impl Place {
    fn halves(&self) -> (&str, &str) {
        self.file.text.split_at(self.file.text.floor_char_boundary(self.offset))
    }

    /// From 1, as is `column`.
    pub fn line(&self) -> usize {
        self.halves().0.bytes().filter(|&byte| byte == b'\n').count() + 1
    }

    pub fn column(&self) -> usize {
        self.line_halves().0.chars().count() + 1
    }

    fn line_halves(&self) -> (&str, &str) {
        let (before, after) = self.halves();
        (before.rsplit('\n').next().unwrap_or_default(), after.lines().next().unwrap_or_default())
    }

    /// Follows `text`, the value that starts here, for `length` of its bytes. YAML's quotes, escapes and
    /// folded lines add characters and change spaces, so the others are matched up one by one.
    #[must_use]
    pub fn advanced_through(&self, text: &str, length: usize) -> Self {
        let (passed, ahead) = text.split_at(text.floor_char_boundary(length));
        let is_visible = |c: &char| !c.is_whitespace();
        let mut written = self.halves().1.char_indices();
        let wanted = passed.chars().filter(is_visible).chain(ahead.chars().find(is_visible));
        let last = wanted.map(|c| written.find(|(_, there)| *there == c)).collect::<Option<Vec<_>>>();
        let step = last.and_then(|found| found.last().copied()).map_or(0, |(at, _)| at);
        Self { file: self.file.clone(), offset: self.offset + step }
    }

    /// A secret's value is hidden, a long line is cut, and control characters are spelled out.
    pub fn excerpt(&self) -> Excerpt {
        let (before, after) = self.line_halves();
        let line = format!("{before}{after}");
        let shown = match self.secret_start(&line) {
            Some(start) => format!("{} ***", &line[..start]),
            None => without_login(line),
        };
        let column = before.chars().count().min(shown.chars().count());
        let skipped = column.saturating_sub(EXCERPT_CHARACTERS / 2);
        let part = |count| crate::visible(&shown.chars().skip(skipped).take(count).collect::<String>());
        Excerpt { text: part(EXCERPT_CHARACTERS), lead: part(column - skipped) }
    }

    /// Just after the first key that names a secret; 0 when the line goes on with such a key's value.
    fn secret_start(&self, line: &str) -> Option<usize> {
        let after_secret_key = |line: &str| {
            let mut end = 0;
            line.split_inclusive([':', '=', ' ', '\t']).find_map(|word| {
                end += word.len();
                is_secret(word.trim_end_matches([':', '=', ' ', '\t', '"', '\''])).then_some(end)
            })
        };
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut earlier = self.halves().0.rsplit('\n').skip(1).filter(|earlier| !earlier.trim().is_empty());
        let parent = earlier.find(|earlier| indent(earlier) < indent(line));
        if parent.and_then(after_secret_key).is_some() { Some(0) } else { after_secret_key(line) }
    }
}

/// Hides what stands before the `@` of a URL.
fn without_login(line: String) -> String {
    match line.split_once("://").and_then(|(start, rest)| Some((start, rest.rsplit_once('@')?.1))) {
        Some((start, end)) => format!("{start}://***@{end}"),
        None => line,
    }
}

impl Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file.name, self.line(), self.column())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(text: &str, at: &str) -> Place {
        let file = TextFile::new("p.yaml", text);
        Place { file, offset: text.find(at).unwrap() }
    }

    #[test]
    fn an_excerpt_never_shows_a_secret() {
        for text in [
            "a:\n  password: hunter2\n",
            "a: {port: 1, pasword: hunter2}",
            "password:\n  hunter2",
            "w: s3://k:hunter2@b",
        ] {
            assert!(!place(text, "hunter2").excerpt().text.contains("hunter2"), "{text}");
        }
        assert_eq!(place("a: 1\r\nport: x\r\nb: 2", "x").excerpt().text, "port: x");
    }

    #[test]
    fn a_place_in_a_folded_value_is_found() {
        let start = place("filter: >\n  a > 1\n  AND bad(b)\n", ">");
        let found = start.advanced_through("a > 1 AND bad(b)\n", 10);
        assert_eq!((found.line(), found.column()), (3, 7));
    }
}
