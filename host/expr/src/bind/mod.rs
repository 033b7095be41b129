//! From a parsed expression to a typed one, for one list of columns.

mod names;
mod null_guards;
mod outputs;
mod site;
pub(crate) mod types;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array};
use arrow::datatypes::DataType as ArrowType;
use inlet_core::{Column, DataType};

use crate::bind::types::is_integer;
use crate::decimal::MAX_DIGITS;
use crate::eval::{Node, Nulls, Operation, Values};
use crate::functions::{Function, converted, is_not_zero};
use crate::syntax::{Expr, Form, Literal, Reading, canonical_text};
use crate::{Clause, Formula, Remark, Settings};

pub(crate) use outputs::{Output, project};
pub(crate) use site::{Site, Want};

pub(crate) struct Binder<'a> {
    pub clause: Clause,
    pub settings: &'a Settings,
    source: &'a [Column],
    /// The columns that shadow the source's; only a filter has any.
    projected: &'a [Output],
    /// Of the expression being bound.
    pub formula: Formula,
    /// Whether a decimal type in that expression was given fewer digits than its values may need.
    pub has_capped_decimal: bool,
    /// The columns that a guard shows not to be NULL here.
    guarded: Vec<String>,
    pub mistakes: Vec<Remark>,
    pub differences: Vec<Remark>,
}

impl<'a> Binder<'a> {
    pub fn new(
        clause: Clause,
        source: &'a [Column],
        projected: &'a [Output],
        settings: &'a Settings,
    ) -> Self {
        let (formula, has_capped_decimal, guarded, mistakes, differences) = Default::default();
        Self {
            clause,
            settings,
            source,
            projected,
            formula,
            has_capped_decimal,
            guarded,
            mistakes,
            differences,
        }
    }

    pub fn remark(&self, offset: usize, message: impl Into<String>) -> Remark {
        Remark::new(self.clause, offset, message)
    }

    pub fn condition(&mut self, expr: &Expr) -> Option<(Node, Formula)> {
        let (node, formula) = self.whole(expr)?;
        if node.is_bare_null() || node.data_type == DataType::Boolean {
            return Some((converted(node, DataType::Boolean), formula));
        }
        if is_integer(node.data_type) {
            return Some((is_not_zero(node), formula));
        }
        let message = format!("a filter must be BOOLEAN, but this is {}", node.data_type);
        self.refuse(self.remark(expr.offset, message).with_fix("compare it with something"))
    }

    fn whole(&mut self, expr: &Expr) -> Option<(Node, Formula)> {
        (self.formula, self.has_capped_decimal) = Default::default();
        let node = self.bind(expr)?;
        let [text, former_text] = [Reading::Ours, Reading::Former]
            .map(|reading| canonical_text(expr, reading, &|name| self.spell_out(name, reading)));
        Some((node, Formula { text, former_text, ..self.formula.clone() }))
    }

    fn refuse<T>(&mut self, mistake: Remark) -> Option<T> {
        self.mistakes.push(mistake);
        None
    }

    /// `None` once a mistake has been noted.
    fn bind(&mut self, expr: &Expr) -> Option<Node> {
        match &expr.form {
            Form::Column(name) => self.column(name, expr.offset),
            Form::Literal(literal) => self.literal(literal, expr.offset),
            Form::Call(function, exprs) => {
                let arguments = self.arguments(function.name, exprs)?;
                self.call(function, expr.offset, exprs, arguments)
            }
        }
    }

    fn arguments(&mut self, name: &str, exprs: &[Expr]) -> Option<Vec<Node>> {
        let (outer, mut arguments) = (self.guarded.len(), Vec::new());
        for (index, expr) in exprs.iter().enumerate() {
            let for_the_rest = null_guards::add_before_argument(name, exprs, index, &mut self.guarded);
            let is_shift = matches!(name, "+" | "-") && exprs.len() == 2 && expr.is_interval();
            arguments.push(if is_shift { Some(bare_null()) } else { self.bind(expr) });
            self.guarded.truncate(for_the_rest);
        }
        self.guarded.truncate(outer);
        arguments.into_iter().collect()
    }

    fn call(
        &mut self,
        function: &Function,
        offset: usize,
        exprs: &[Expr],
        arguments: Vec<Node>,
    ) -> Option<Node> {
        match (function.bind)(Site { binder: self, name: function.name, offset, exprs, arguments }) {
            Ok(node) => Some(node.folded()),
            Err(mistake) => self.refuse(*mistake),
        }
    }

    fn literal(&mut self, literal: &Literal, offset: usize) -> Option<Node> {
        let (data_type, array): (_, ArrayRef) = match *literal {
            Literal::Null | Literal::Type(_) => return Some(bare_null()),
            Literal::Boolean(value) => (DataType::Boolean, Arc::new(BooleanArray::from(vec![value]))),
            Literal::Integer(value) => match i32::try_from(value) {
                Ok(value) => (DataType::Int, Arc::new(Int32Array::from(vec![value]))),
                Err(_) => (DataType::BigInt, Arc::new(Int64Array::from(vec![value]))),
            },
            Literal::Decimal { unscaled, precision, scale } => {
                let array = Decimal128Array::from(vec![unscaled]);
                let array = array.with_data_type(ArrowType::Decimal128(MAX_DIGITS, scale as i8));
                (self.decimal(precision, scale), Arc::new(array))
            }
            Literal::Double(value) => (DataType::Double, Arc::new(Float64Array::from(vec![value]))),
            Literal::Text(ref text) => (DataType::STRING, Values::text(text).array),
            Literal::Months(_) | Literal::Millis(_) => {
                let mistake = self.remark(offset, "an interval isn't a value");
                return self.refuse(mistake.with_fix("add it to a date or a time, or subtract it from one"));
            }
        };
        Some(Node::of_constant(data_type, Values::scalar(array)))
    }
}

pub(crate) fn bare_null() -> Node {
    Node { data_type: DataType::STRING, nulls: Nulls::Anywhere, operation: Operation::Null }
}
