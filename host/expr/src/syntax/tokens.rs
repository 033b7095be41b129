//! Tokens with their byte offsets, by the rules of Calcite's Java lexing.

use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::{Clause, Remark};

#[derive(Debug)]
struct Calcite;

impl Dialect for Calcite {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || matches!(character, '_' | '$')
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }
}

pub(super) struct Lexeme {
    pub token: Token,
    pub start: usize,
    pub end: usize,
}

/// Leaves out spaces and comments, and ends with `Token::EOF`.
pub(super) fn tokenize(clause: Clause, text: &str) -> Result<Vec<Lexeme>, Remark> {
    let mut offsets = Offsets { text, offset: 0, line: 1, column: 1 };
    let tokens = Tokenizer::new(&Calcite, text).tokenize_with_location().map_err(|error| {
        let offset = offsets.advance_to(error.location);
        match text[offset..].chars().next() {
            Some(quote @ ('\'' | '"' | '`')) => Remark::new(clause, offset, "this quote is never closed")
                .with_fix(format!("close it; to put a quote inside, double it: {quote}{quote}")),
            _ => Remark::new(clause, offset, error.message),
        }
    })?;
    let mut lexemes = Vec::new();
    for each in tokens.into_iter().filter(|each| !matches!(each.token, Token::Whitespace(_))) {
        let start = offsets.advance_to(each.span.start);
        lexemes.push(Lexeme { token: each.token, start, end: offsets.advance_to(each.span.end) });
    }
    lexemes.push(Lexeme { token: Token::EOF, start: text.len(), end: text.len() });
    Ok(lexemes)
}

/// Turns lines and columns into byte offsets, in one pass.
struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    line: u64,
    column: u64,
}

impl Offsets<'_> {
    fn advance_to(&mut self, place: Location) -> usize {
        while (self.line, self.column) < (place.line, place.column)
            && let Some(character) = self.text[self.offset..].chars().next()
        {
            self.offset += character.len_utf8();
            (self.line, self.column) =
                if character == '\n' { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        }
        self.offset
    }
}
