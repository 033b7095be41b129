//! Flink CDC's table patterns, such as `shop_[0-9]+.orders_\.*, crm.users`.

use regex::{Regex, RegexBuilder};

use crate::{Error, Result, TableName};

/// `.` separates the database from the table, `\.` is any character, and letter case is ignored.
#[derive(Debug, Clone)]
pub struct Selector {
    text: String,
    entries: Vec<Entry>,
}

#[derive(Debug, Clone)]
struct Entry {
    text: String,
    database: Regex,
    table: Regex,
}

impl Entry {
    fn matches(&self, name: &TableName) -> bool {
        self.database.is_match(&name.database) && self.table.is_match(&name.table)
    }
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self> {
        let entries = split_unescaped(text, ',')
            .iter()
            .map(|entry| entry.trim())
            .filter(|entry| !entry.is_empty())
            .map(|entry| match split_unescaped(entry, '.').as_slice() {
                [database, table] => Ok(Entry {
                    text: entry.to_owned(),
                    database: compile(database, entry)?,
                    table: compile(table, entry)?,
                }),
                _ => Err(not_a_pattern(entry)),
            })
            .collect::<Result<Vec<_>>>()?;
        if entries.is_empty() {
            return Err(not_a_pattern(text));
        }
        Ok(Self { text: text.trim().to_owned(), entries })
    }

    pub fn matches(&self, name: &TableName) -> bool {
        self.entries.iter().any(|entry| entry.matches(name))
    }

    /// The patterns that match none of these names.
    pub fn unmatched(&self, names: &[TableName]) -> impl Iterator<Item = &str> {
        self.entries
            .iter()
            .filter(|entry| !names.iter().any(|name| entry.matches(name)))
            .map(|entry| entry.text.as_str())
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

/// Splits at each separator without a backslash before it, and takes that backslash off the others.
fn split_unescaped(text: &str, separator: char) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    for c in text.chars() {
        if c != separator {
            part.push(c);
        } else if part.ends_with('\\') {
            part.pop();
            part.push(c);
        } else {
            parts.push(std::mem::take(&mut part));
        }
    }
    parts.push(part);
    parts
}

fn compile(part: &str, entry: &str) -> Result<Regex> {
    // Alone first: inside the group below, a stray parenthesis could pass.
    Regex::new(part)
        .and_then(|_| RegexBuilder::new(&format!("^(?:{part})$")).case_insensitive(true).build())
        .map_err(|_| not_a_pattern(entry))
}

fn not_a_pattern(entry: &str) -> Error {
    Error::definition(format!("`{entry}` isn't a table pattern")).with_fix(
        "write DATABASE.TABLE, each part a regular expression in which `\\.` is any character: \
         `shop.\\.*` is every table of shop",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names_in_any_case() {
        let selector = Selector::parse(r"db_[0-9]{1\,2}.orders_\.*, crm.users").unwrap();
        let matches = |database, table| selector.matches(&TableName::new(database, table));
        assert!(matches("db_12", "orders_x") && matches("CRM", "Users"));
        assert!(!matches("db_123", "orders_x") && !matches("crm", "users_old"));
    }

    #[test]
    fn a_bare_star_is_refused() {
        for text in ["shop.*", "shop..*", "shop", "", "a)(b.c"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
