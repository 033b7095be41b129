//! SQL text into tokens, and a cursor over them.

use inlet_core::TableName;

use super::Session;

#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    /// A keyword, a number or a bare name.
    Word(String),
    /// In any kind of quotes: its place says whether it's a name or a string.
    Quoted(String),
    Symbol(char),
}

pub fn tokenize(sql: &str, session: &Session) -> Vec<Token> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let after = |text: &'_ str, end: &str| text.find(end).map_or(text.len(), |at| at + end.len());
    let (mut tokens, mut rest, mut in_versioned_comment) = (Vec::new(), sql, false);
    while let Some(first) = rest.chars().next() {
        if let Some(code) =
            rest.strip_prefix("/*!").or(rest.strip_prefix("/*M!").filter(|_| session.is_mariadb))
        {
            // The server ran what's inside.
            (rest, in_versioned_comment) = (code.trim_start_matches(|c: char| c.is_ascii_digit()), true);
        } else if in_versioned_comment && rest.starts_with("*/") {
            (rest, in_versioned_comment) = (&rest[2..], false);
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = &comment[after(comment, "*/")..];
        } else if first == '#'
            || rest.strip_prefix("--").is_some_and(|tail| tail.starts_with(|c: char| c.is_ascii_whitespace()))
        {
            rest = &rest[after(rest, "\n")..];
        } else if matches!(first, '`' | '\'' | '"') {
            let is_name = first == '`' || (first == '"' && session.has_ansi_quotes);
            let (text, tail) = unquote(&rest[1..], first, !session.has_plain_backslashes && !is_name);
            tokens.push(Token::Quoted(text));
            rest = tail;
        } else if is_word(first) {
            let (word, tail) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            tokens.push(Token::Word(word.to_owned()));
            rest = tail;
        } else {
            tokens.extend((!first.is_whitespace()).then_some(Token::Symbol(first)));
            rest = &rest[1..];
        }
    }
    tokens
}

fn unquote(after_quote: &str, quote: char, backslash_escapes: bool) -> (String, &str) {
    let (mut text, mut chars) = (String::new(), after_quote.chars());
    while let Some(c) = chars.next() {
        if c == quote && !chars.as_str().starts_with(quote) {
            break;
        }
        if c == quote {
            text.extend(chars.next());
        } else if c == '\\' && backslash_escapes {
            match chars.next() {
                Some('0') => text.push('\0'),
                Some('b') => text.push('\x08'),
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some('Z') => text.push('\x1a'),
                Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
                other => text.extend(other),
            }
        } else {
            text.push(c);
        }
    }
    (text, chars.as_str())
}

#[derive(Debug, Clone, Copy)]
pub struct Tokens<'a>(pub &'a [Token]);

impl<'a> Tokens<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes these keywords, all or none.
    pub fn accept(&mut self, keywords: &str) -> bool {
        let mut ahead = *self;
        let found = keywords.split(' ').all(|keyword| match ahead.0.split_off_first() {
            Some(Token::Word(word)) => word.eq_ignore_ascii_case(keyword),
            _ => false,
        });
        if found {
            *self = ahead;
        }
        found
    }

    pub fn starts_with(mut self, keywords: &str) -> bool {
        self.accept(keywords)
    }

    /// At any depth.
    pub fn contains(self, keywords: &str) -> bool {
        (0..self.0.len()).any(|start| Self(&self.0[start..]).starts_with(keywords))
    }

    /// All up to these keywords outside parentheses, or else all.
    pub fn before(self, keywords: &str) -> Self {
        let mut rest = self;
        while !rest.is_empty() && !rest.starts_with(keywords) {
            rest.skip();
        }
        Self(&self.0[..self.0.len() - rest.0.len()])
    }

    pub fn accept_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.accept(keywords))
    }

    pub fn accept_symbol(&mut self, symbol: char) -> bool {
        let found = self.0.first() == Some(&Token::Symbol(symbol));
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    /// A word or a quoted text.
    pub fn name(&mut self) -> Option<&'a str> {
        let [Token::Word(name) | Token::Quoted(name), rest @ ..] = self.0 else { return None };
        self.0 = rest;
        Some(name)
    }

    pub fn table_name(&mut self, database: &str) -> Option<TableName> {
        // MySQL still takes `.t` for `t`.
        self.accept_symbol('.');
        let first = self.name()?;
        Some(if self.accept_symbol('.') {
            TableName::new(first, self.name()?)
        } else {
            TableName::new(database, first)
        })
    }

    /// What's inside the parentheses that come next.
    pub fn group(&mut self) -> Option<Self> {
        if !self.accept_symbol('(') {
            return None;
        }
        let mut depth = 1;
        let end = self.0.iter().position(|token| {
            depth += i64::from(*token == Token::Symbol('(')) - i64::from(*token == Token::Symbol(')'));
            depth == 0
        });
        let inside = &self.0[..end.unwrap_or(self.0.len())];
        self.0 = self.0.get(inside.len() + 1..).unwrap_or_default();
        Some(Self(inside))
    }

    /// Passes one token, or one group.
    pub fn skip(&mut self) {
        if self.group().is_none() {
            self.0.split_off_first();
        }
    }

    /// Passes everything up to and with these keywords, outside parentheses.
    pub fn skip_past(&mut self, keywords: &str) -> bool {
        while !self.is_empty() {
            if self.accept(keywords) {
                return true;
            }
            self.skip();
        }
        false
    }

    /// The parts between commas that are outside parentheses.
    pub fn split_at_commas(mut self) -> Vec<Self> {
        let mut parts = Vec::new();
        while !self.is_empty() {
            let start = self.0;
            while !self.is_empty() && self.0[0] != Token::Symbol(',') {
                self.skip();
            }
            parts.push(Self(&start[..start.len() - self.0.len()]));
            self.accept_symbol(',');
        }
        parts
    }
}
