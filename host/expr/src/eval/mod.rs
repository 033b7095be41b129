//! Typed expressions, and their evaluation on whole columns.

mod call;
mod guards;
mod values;

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array, StringArray, TimestampMicrosecondArray};
use arrow::buffer::BooleanBuffer;
use arrow::error::ArrowError;
use inlet_core::{Column, DataType, Error, RowKind};

pub(crate) use call::{Call, ensure_room};
pub(crate) use values::{Values, gather};

/// Why an evaluation stopped and, if one row is to blame, which.
pub(crate) struct Failure {
    pub row: Option<usize>,
    pub error: Error,
}

pub(crate) type Outcome<T> = Result<T, Box<Failure>>;

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        Self::new(Failure { row: None, error })
    }
}

impl From<ArrowError> for Box<Failure> {
    fn from(error: ArrowError) -> Self {
        Error::from(error).into()
    }
}

pub(crate) trait Compute: Fn(&Call) -> Outcome<ArrayRef> + Send + Sync + 'static {}

impl<F: Fn(&Call) -> Outcome<ArrayRef> + Send + Sync + 'static> Compute for F {}

pub(crate) type Kernel = Box<dyn Fn(&Call) -> Outcome<ArrayRef> + Send + Sync>;

/// Where an expression can be NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Nulls {
    Never,
    /// Only on rows at which Flink CDC would have failed by now.
    OnlyInInlet,
    Anywhere,
}

impl Nulls {
    pub fn of(column: &Column) -> Self {
        if column.nullable { Self::Anywhere } else { Self::Never }
    }
}

pub(crate) struct Node {
    /// The type that Calcite gives it. As in Java, a decimal's values keep a scale of their own and may
    /// outgrow this type until they reach the output; the Arrow array says which scale.
    pub data_type: DataType,
    pub nulls: Nulls,
    pub operation: Operation,
}

pub(crate) enum Operation {
    /// A bare NULL, which takes whatever type its place asks for.
    Null,
    Constant(Values),
    Input(Input),
    /// A strict kernel gives NULL when any argument is NULL, and never sees such a row.
    Apply {
        kernel: Kernel,
        arguments: Vec<Node>,
        is_strict: bool,
    },
    /// OR when the deciding value is TRUE, and AND when it's FALSE.
    Connective {
        deciding: bool,
        operands: Vec<Node>,
    },
    /// The subject if there is one, each WHEN with its THEN, and the ELSE.
    Case(Vec<Node>),
    Coalesce(Vec<Node>),
}

#[derive(Clone, Copy)]
pub(crate) enum Input {
    Source(usize),
    Projected(usize),
    Database,
    Table,
    SourceId,
    RowKind,
    CommitTime,
    Now,
    Uuid,
}

#[derive(Default)]
pub(crate) struct Rows<'a> {
    pub count: usize,
    pub source: &'a [ArrayRef],
    pub projected: &'a [ArrayRef],
    pub database: &'a str,
    pub table: &'a str,
    pub source_id: u32,
    pub kinds: &'a [RowKind],
    pub commit_times: &'a [i64],
    pub now_millis: i64,
}

/// The rows that no guard excludes; `None` is all of them. The rest may get any value, but never fail.
pub(crate) type Live<'a> = Option<&'a BooleanBuffer>;

impl Node {
    pub fn evaluate(&self, rows: &Rows, live: Live) -> Outcome<Values> {
        match &self.operation {
            Operation::Null => Ok(Values::null(self.data_type)),
            Operation::Constant(value) => Ok(value.clone()),
            Operation::Input(input) => Ok(input.read(rows)),
            Operation::Apply { kernel, arguments, is_strict } => {
                let mut values = Vec::with_capacity(arguments.len());
                for argument in arguments {
                    values.push(argument.evaluate(rows, live)?);
                }
                call::apply(kernel, &values, *is_strict, self.data_type, rows.count, live)
            }
            Operation::Connective { deciding, operands } => {
                guards::connective(*deciding, operands, rows, live)
            }
            Operation::Case(parts) => guards::case(parts, rows, live),
            Operation::Coalesce(choices) => guards::coalesce(choices, rows, live),
        }
    }

    pub fn is_bare_null(&self) -> bool {
        matches!(self.operation, Operation::Null)
    }

    pub fn constant(&self) -> Option<&Values> {
        match &self.operation {
            Operation::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub fn apply(
        data_type: DataType,
        nulls: Nulls,
        arguments: Vec<Node>,
        is_strict: bool,
        kernel: impl Compute,
    ) -> Self {
        Self {
            data_type,
            nulls,
            operation: Operation::Apply { kernel: Box::new(kernel), arguments, is_strict },
        }
    }

    pub fn of_constant(data_type: DataType, value: Values) -> Self {
        let nulls = if value.array.is_null(0) { Nulls::Anywhere } else { Nulls::Never };
        Self { data_type, nulls, operation: Operation::Constant(value) }
    }

    /// Evaluates it now if it reads no row. One that fails is kept, since a guard may spare it.
    pub fn folded(self) -> Self {
        let (Operation::Apply { arguments: parts, .. }
        | Operation::Connective { operands: parts, .. }
        | Operation::Case(parts)
        | Operation::Coalesce(parts)) = &self.operation
        else {
            return self;
        };
        if !parts.iter().all(|part| part.is_bare_null() || part.constant().is_some()) {
            return self;
        }
        match self.evaluate(&Rows { count: 1, ..Rows::default() }, None) {
            Ok(value) => Self::of_constant(self.data_type, Values::scalar(value.array)),
            Err(_) => self,
        }
    }
}

impl Input {
    fn read(self, rows: &Rows) -> Values {
        match self {
            Self::Source(index) => Values::column(rows.source[index].clone()),
            Self::Projected(index) => Values::column(rows.projected[index].clone()),
            Self::Database => Values::text(rows.database),
            Self::Table => Values::text(rows.table),
            Self::SourceId => Values::scalar(Arc::new(Int64Array::from(vec![i64::from(rows.source_id)]))),
            Self::RowKind => Values::column(Arc::new(StringArray::from_iter_values(
                rows.kinds.iter().map(|kind| kind.symbol()),
            ))),
            Self::CommitTime => Values::column(Arc::new(Int64Array::from(rows.commit_times.to_vec()))),
            Self::Now => {
                let now = TimestampMicrosecondArray::from(vec![rows.now_millis * 1000]);
                Values::scalar(Arc::new(now.with_data_type(DataType::TimestampLtz(3).arrow())))
            }
            Self::Uuid => {
                let texts = (0..rows.count).map(|_| {
                    let mut text = [0; uuid::fmt::Hyphenated::LENGTH];
                    uuid::Uuid::new_v4().hyphenated().encode_lower(&mut text);
                    text
                });
                let texts = BinaryArray::from_iter_values(texts);
                Values::column(Arc::new(StringArray::from(texts)))
            }
        }
    }
}
