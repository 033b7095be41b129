//! Operators, by precedence climbing. The functions that recurse are kept small, for the stack's sake.

use sqlparser::tokenizer::Token;

use super::parser::MAX_DEPTH;
use super::{Expr, Form, Parser};
use crate::remark::Checked;

/// Calcite's order, from the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Any,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Membership,
    Sum,
    Product,
    Sign,
    Subscript,
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Checked<Expr> {
        self.tighter_than(Precedence::Any)
    }

    fn tighter_than(&mut self, floor: Precedence) -> Checked<Expr> {
        let mut left = self.operand()?;
        while let Some((name, precedence)) = self.operator().filter(|found| found.1 > floor) {
            left = match precedence {
                Precedence::Is => self.test(left),
                Precedence::Membership => self.membership(left, name),
                Precedence::Subscript => self.subscript(left),
                _ => self.binary(left, name, precedence),
            }?;
        }
        Ok(left)
    }

    /// Parses a part of a call that is still being built.
    pub(super) fn argument(&mut self, floor: Precedence) -> Checked<Expr> {
        if self.open_calls == MAX_DEPTH {
            return Err(self.too_deep(self.offset()));
        }
        self.open_calls += 1;
        let argument = self.tighter_than(floor);
        self.open_calls -= 1;
        argument
    }

    fn operator(&self) -> Option<(&'static str, Precedence)> {
        use Precedence::*;
        Some(match self.peek(0) {
            Token::Eq => ("=", Comparison),
            Token::Neq => ("<>", Comparison),
            Token::Lt => ("<", Comparison),
            Token::LtEq => ("<=", Comparison),
            Token::Gt => (">", Comparison),
            Token::GtEq => (">=", Comparison),
            Token::Plus => ("+", Sum),
            Token::Minus => ("-", Sum),
            Token::Mul => ("*", Product),
            Token::Div => ("/", Product),
            Token::Mod => ("%", Product),
            Token::StringConcat => ("||", Product),
            Token::LBracket => ("[]", Subscript),
            _ => match (self.keyword(0).as_str(), self.keyword(1).as_str()) {
                ("OR", _) => ("OR", Or),
                ("AND", _) => ("AND", And),
                ("IS", _) => ("IS", Is),
                ("BETWEEN", _) | ("NOT", "BETWEEN") => ("BETWEEN", Membership),
                ("IN", _) | ("NOT", "IN") => ("IN", Membership),
                ("LIKE", _) | ("NOT", "LIKE") => ("LIKE", Membership),
                ("SIMILAR", _) | ("NOT", "SIMILAR") => ("SIMILAR TO", Membership),
                _ => return None,
            },
        })
    }

    fn binary(&mut self, left: Expr, name: &str, precedence: Precedence) -> Checked<Expr> {
        let offset = self.offset();
        self.next += 1;
        let right = self.argument(precedence)?;
        self.join(offset, name, left, right)
    }

    /// A chain of AND or of OR is one call, however long it is.
    fn join(&mut self, offset: usize, name: &str, mut left: Expr, right: Expr) -> Checked<Expr> {
        match &mut left.form {
            Form::Call(function, operands) if function.name == name && matches!(name, "AND" | "OR") => {
                left.height = left.height.max(right.height + 1);
                operands.push(right);
                if left.height > MAX_DEPTH { Err(self.too_deep(offset)) } else { Ok(left) }
            }
            _ => self.call(offset, name, vec![left, right]),
        }
    }

    pub(super) fn prefixed(&mut self, name: &str, precedence: Precedence) -> Checked<Expr> {
        let offset = self.offset();
        self.next += 1;
        let operand = self.argument(precedence)?;
        self.call(offset, name, vec![operand])
    }

    fn subscript(&mut self, collection: Expr) -> Checked<Expr> {
        let offset = self.offset();
        self.next += 1;
        let index = self.argument(Precedence::Any)?;
        self.expect(&Token::RBracket)?;
        self.call(offset, "[]", vec![collection, index])
    }

    fn test(&mut self, value: Expr) -> Checked<Expr> {
        let offset = self.offset();
        self.next += 1;
        let is_negated = self.accept_keyword("NOT");
        let name = match self.keyword(0).as_str() {
            "NULL" | "UNKNOWN" => "IS NULL",
            "TRUE" => "IS TRUE",
            "FALSE" => "IS FALSE",
            "DISTINCT" => "IS DISTINCT FROM",
            _ => return Err(self.expected("NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM")),
        };
        self.next += 1;
        let mut arguments = vec![value];
        if name == "IS DISTINCT FROM" {
            self.expect_keyword("FROM")?;
            self.push_argument(&mut arguments, Precedence::Comparison)?;
        }
        self.call_or_negation(offset, name, arguments, is_negated)
    }

    fn membership(&mut self, value: Expr, name: &str) -> Checked<Expr> {
        let offset = self.offset();
        let is_negated = self.accept_keyword("NOT");
        self.next += 1;
        let mut arguments = vec![value];
        match name {
            "IN" => self.expect(&Token::LParen).and_then(|()| self.list(&mut arguments, &Token::RParen))?,
            "BETWEEN" => {
                self.accept_keyword("ASYMMETRIC");
                self.push_argument(&mut arguments, Precedence::Membership)?;
                self.expect_keyword("AND")?;
                self.push_argument(&mut arguments, Precedence::Membership)?;
            }
            _ => {
                if name == "SIMILAR TO" {
                    self.expect_keyword("TO")?;
                }
                self.push_argument(&mut arguments, Precedence::Membership)?;
                if self.accept_keyword("ESCAPE") {
                    self.push_argument(&mut arguments, Precedence::Membership)?;
                }
            }
        }
        self.call_or_negation(offset, name, arguments, is_negated)
    }

    fn call_or_negation(
        &mut self,
        offset: usize,
        name: &str,
        arguments: Vec<Expr>,
        is_negated: bool,
    ) -> Checked<Expr> {
        let mut call = self.call(offset, name, arguments)?;
        if !is_negated {
            return Ok(call);
        }
        // The user wrote one operator, so it counts as one level.
        call.height = call.height.saturating_sub(1);
        self.call(offset, "NOT", vec![call])
    }

    pub(super) fn push_argument(&mut self, arguments: &mut Vec<Expr>, floor: Precedence) -> Checked<()> {
        self.argument(floor).map(|argument| arguments.push(argument))
    }

    /// One or more arguments with commas between them, and then `close`.
    pub(super) fn list(&mut self, arguments: &mut Vec<Expr>, close: &Token) -> Checked<()> {
        loop {
            self.push_argument(arguments, Precedence::Any)?;
            if !self.accept(&Token::Comma) {
                return self.expect(close);
            }
        }
    }
}
