//! Paimon's scalar aggregate functions.

use arrow::datatypes::i256;
use inlet_core::{Column, DataType, Error, Result};

use crate::alter::alter_command;
use crate::format::datum::{Cells, Datum, OrderedFloat};
use crate::options::merging::{FieldOptions, Function};

/// A column's value while its records are merged.
#[derive(Debug, Clone)]
pub enum Cell {
    /// NULL, because no record has come.
    Unset,
    Null,
    /// As one of the records has it.
    Row(usize),
    Number(Datum<'static>),
    Text(String),
}

impl Cell {
    pub fn value<'a>(&'a self, cells: &Cells<'a>) -> Datum<'a> {
        match self {
            Self::Unset | Self::Null => Datum::Null,
            Self::Row(row) => cells.get(*row),
            Self::Number(number) => *number,
            Self::Text(text) => Datum::Bytes(text.as_bytes()),
        }
    }
}

#[derive(Debug)]
pub struct Aggregator {
    pub column: String,
    pub function: Function,
    data_type: DataType,
    options: FieldOptions,
}

#[derive(Clone, Copy)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Aggregator {
    pub fn new(column: &Column, options: FieldOptions) -> Result<Self> {
        use DataType::*;
        let (function, data_type) = (options.function.unwrap_or(Function::LastNonNull), column.data_type);
        let fits = match function {
            Function::Sum | Function::Product => {
                matches!(data_type, TinyInt | SmallInt | Int | BigInt | Float | Double | Decimal { .. })
            }
            Function::Max | Function::Min => !data_type.is_nested(),
            Function::ListAgg => matches!(data_type, VarChar(_)),
            Function::BoolAnd | Function::BoolOr => data_type == Boolean,
            _ => true,
        };
        if !fits {
            return Err(Error::definition(format!(
                "{} can't aggregate `{}`, a {data_type}",
                function.name(),
                column.name
            ))
            .with_fix(format!("set `fields.{}.aggregate-function` to another", column.name)));
        }
        Ok(Self { column: column.name.clone(), function, data_type, options })
    }

    pub fn divides(&self) -> bool {
        self.function == Function::Product && !self.options.ignores_retractions
    }

    pub fn can_retract(&self) -> bool {
        use Function::*;
        self.options.ignores_retractions || matches!(self.function, Sum | Product | LastValue | LastNonNull)
    }

    pub fn add(&self, old: Cell, new: Cell, cells: &Cells<'_>) -> Result<Cell> {
        let (a, b) = (old.value(cells), new.value(cells));
        let takes_new = match self.function {
            Function::LastValue => true,
            Function::FirstValue => matches!(old, Cell::Unset),
            _ if a.is_null() || b.is_null() => a.is_null(),
            Function::LastNonNull => true,
            Function::FirstNonNull => false,
            Function::Max | Function::BoolOr => a < b,
            Function::Min | Function::BoolAnd => a >= b,
            Function::Sum => return self.calculate(a, Operation::Add, b),
            Function::Product => return self.calculate(a, Operation::Multiply, b),
            Function::ListAgg => return Ok(self.join(old, &new, cells)),
        };
        Ok(if takes_new { new } else { old })
    }

    /// For a record that its sequence group puts before the others.
    pub fn add_earlier(&self, old: Cell, new: Cell, cells: &Cells<'_>) -> Result<Cell> {
        self.add(new, old, cells)
    }

    pub fn retract(&self, old: Cell, new: Cell, cells: &Cells<'_>) -> Result<Cell> {
        let (a, b) = (old.value(cells), new.value(cells));
        match self.function {
            _ if self.options.ignores_retractions => Ok(old),
            _ if !self.can_retract() => Err(Error::fatal(format!(
                "the {} of `{}` can't be retracted",
                self.function.name(),
                self.column
            ))
            .with_fix(format!(
                "run {}",
                alter_command([(format!("fields.{}.ignore-retract", self.column).as_str(), "true")])
            ))),
            Function::LastValue => Ok(Cell::Null),
            _ if b.is_null() => Ok(old),
            Function::Sum => self.calculate(a, Operation::Subtract, b),
            Function::Product if !a.is_null() => self.calculate(a, Operation::Divide, b),
            _ => Ok(Cell::Null),
        }
    }

    /// NULL for `a` counts as 0.
    fn calculate(&self, a: Datum<'_>, operation: Operation, b: Datum<'_>) -> Result<Cell> {
        let result = match (b.float(), self.data_type) {
            (Some(b), _) => {
                let a = a.float().unwrap_or(-0.0);
                let exact = [a + b, a - b, a * b, a / b][operation as usize];
                let rounded = if self.data_type == DataType::Float { f64::from(exact as f32) } else { exact };
                Some(Datum::Float(OrderedFloat::new(rounded)))
            }
            (None, DataType::Decimal { precision, scale }) => whole(a, operation, b, scale)
                .filter(|unscaled| unscaled.unsigned_abs() < 10_u128.pow(precision.into()))
                .map(Datum::Decimal),
            (None, integer) => {
                let bits = integer.arrow().primitive_width().unwrap_or(8) * 8;
                let fits = |number: &i128| matches!(number >> (bits - 1), -1 | 0);
                whole(a, operation, b, 0).filter(fits).map(|number| Datum::Int(number as i64))
            }
        };
        result.map(Cell::Number).ok_or_else(|| {
            let (function, column) = (self.function.name(), &self.column);
            Error::fatal(format!("the {function} of `{column}` has no value of the type {}", self.data_type))
                .with_fix("widen the column, and run again. A product can't retract a zero")
        })
    }

    fn join(&self, old: Cell, new: &Cell, cells: &Cells<'_>) -> Cell {
        let text_of = |cell: &Cell| match cell.value(cells) {
            Datum::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            _ => String::new(),
        };
        let (delimiter, added) = (self.options.delimiter.as_deref().unwrap_or(","), text_of(new));
        let mut text = if let Cell::Text(text) = old { text } else { text_of(&old) };
        let items: Vec<_> =
            if self.options.is_distinct { added.split(delimiter).collect() } else { vec![&added] };
        // Paimon 2 leaves blank items out.
        for item in items.into_iter().filter(|item| !item.trim().is_empty()) {
            if text.trim().is_empty() {
                item.clone_into(&mut text);
            } else if !(self.options.is_distinct && text.split(delimiter).any(|known| known == item)) {
                text.extend([delimiter, item]);
            }
        }
        Cell::Text(text)
    }
}

/// Of unscaled values. A decimal is rounded half up, and an integer's quotient is cut.
fn whole(a: Datum<'_>, operation: Operation, b: Datum<'_>, scale: u8) -> Option<i128> {
    let (x, y) = (a.whole().unwrap_or(0), b.whole()?);
    let wide = i256::from_i128;
    let unit = wide(10_i128.pow(scale.into()));
    let rounded = |dividend: i256, divisor: i256| {
        let half = divisor.checked_abs()?.checked_div(wide(2))?;
        let away =
            if dividend.is_negative() { dividend.checked_sub(half) } else { dividend.checked_add(half) };
        away?.checked_div(divisor)?.to_i128()
    };
    match operation {
        Operation::Add => x.checked_add(y),
        Operation::Subtract => x.checked_sub(y),
        Operation::Multiply => rounded(wide(x).checked_mul(wide(y))?, unit),
        Operation::Divide if matches!(b, Datum::Int(_)) => x.checked_div(y),
        Operation::Divide => rounded(wide(x).checked_mul(unit)?, wide(y)),
    }
}
