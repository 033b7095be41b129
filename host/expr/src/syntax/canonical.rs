//! One spelling for each expression. Checkpoints keep it, so a change here makes pipelines look edited.

use inlet_core::{DataType, java_text};

use super::{Expr, Form, Literal};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Ours,
    /// Flink CDC's, and that of the states of release 0.1.0: TRIM has no side and no characters.
    Former,
}

/// `spell_out` gives the text that stands for a column, when that isn't just its name.
pub(crate) fn canonical_text(
    expr: &Expr,
    reading: Reading,
    spell_out: &dyn Fn(&str) -> Option<String>,
) -> String {
    let mut writer = Writer { out: String::new(), reading, spell_out };
    writer.expr(expr, false);
    writer.out
}

struct Writer<'a> {
    out: String,
    reading: Reading,
    spell_out: &'a dyn Fn(&str) -> Option<String>,
}

impl Writer<'_> {
    fn expr(&mut self, expr: &Expr, is_operand: bool) {
        match &expr.form {
            Form::Column(name) => self.column(name),
            Form::Literal(literal) => self.literal(literal),
            Form::Call(function, arguments) if function.is_operator() => {
                self.out.push_str(if is_operand { "(" } else { "" });
                self.operation(function.name, arguments);
                self.out.push_str(if is_operand { ")" } else { "" });
            }
            Form::Call(function, arguments) if function.name == "TRIM" && self.reading == Reading::Former => {
                self.call(function.name, &arguments[..1])
            }
            Form::Call(function, arguments) => self.call(function.name, arguments),
        }
    }

    fn operation(&mut self, name: &str, operands: &[Expr]) {
        for (index, operand) in operands.iter().enumerate() {
            match (name, index, operands.len()) {
                ("NOT" | "-" | "+", 0, 1) => self.out.extend([name, " "]),
                (_, 0, _) => {}
                ("[]", ..) => self.out.push('['),
                ("IN", 1, _) => self.out.push_str(" IN ("),
                ("IN", ..) => self.out.push_str(", "),
                ("BETWEEN", 2, _) => self.out.push_str(" AND "),
                ("LIKE" | "SIMILAR TO", 2, _) => self.out.push_str(" ESCAPE "),
                _ => self.out.extend([" ", name, " "]),
            }
            self.expr(operand, true);
        }
        match name {
            "[]" => self.out.push(']'),
            "IN" => self.out.push(')'),
            "IS NULL" | "IS TRUE" | "IS FALSE" => self.out.extend([" ", name]),
            _ => {}
        }
    }

    fn call(&mut self, name: &str, arguments: &[Expr]) {
        self.out.push_str(name);
        for (index, argument) in arguments.iter().enumerate() {
            self.out.push_str(match (name, index, arguments.len() - index) {
                ("CASE", _, 1) => " ELSE ",
                ("CASE", _, left) if left % 2 == 1 => " WHEN ",
                ("CASE", 0, _) => " ",
                ("CASE", ..) => " THEN ",
                (_, 0, _) => "(",
                ("CAST" | "TRY_CAST", ..) => " AS ",
                _ => ", ",
            });
            self.expr(argument, false);
        }
        self.out.push_str(match (name, arguments) {
            ("CASE", _) => " END",
            (_, []) => "()",
            _ => ")",
        });
    }

    fn column(&mut self, name: &str) {
        let text = (self.spell_out)(name).unwrap_or_else(|| format!("`{}`", name.replace('`', "``")));
        self.out.push_str(&text);
    }

    fn literal(&mut self, literal: &Literal) {
        let text = match literal {
            Literal::Null => "NULL".to_owned(),
            Literal::Boolean(value) => value.to_string().to_uppercase(),
            Literal::Integer(value) => value.to_string(),
            &Literal::Decimal { unscaled, scale, .. } => {
                return java_text::write_decimal(&mut self.out, unscaled, scale);
            }
            Literal::Double(value) => format!("{value:E}"),
            Literal::Text(text) => format!("'{}'", text.replace('\'', "''")),
            Literal::Months(months) => format!("INTERVAL '{months}' MONTH"),
            Literal::Millis(millis) => {
                let mut seconds = String::new();
                java_text::write_decimal(&mut seconds, (*millis).into(), 3);
                format!("INTERVAL '{seconds}' SECOND")
            }
            Literal::Type(DataType::Decimal { precision: 0, .. }) => "DECIMAL".to_owned(),
            Literal::Type(target) => target.to_string(),
        };
        self.out.push_str(&text);
    }
}
