use crate::bindings::transform::exports::inlet::plugin::functions::Argument;
use crate::{ColumnData, DataType, Result, ToValue, TypeKind, Value, Values, ValuesBuilder};

type Resolve = dyn Fn(&[DataType]) -> Result<String>;
type PushResult = dyn Fn(&[Value], &mut ValuesBuilder) -> Result<()>;

/// A scalar function: a plain function over one row's arguments, NULLs included.
pub struct Function {
    pub(crate) name: String,
    pub(crate) resolve: Box<Resolve>,
    push_result: Box<PushResult>,
}

impl Function {
    /// One that takes these kinds of argument, and returns the named type. `BigInt` accepts any integer.
    pub fn new<T: ToValue>(
        name: &str,
        takes: &[TypeKind],
        returns: &str,
        body: impl Fn(&[Value]) -> Result<T> + 'static,
    ) -> Self {
        let (takes, returns) = (takes.to_vec(), returns.to_owned());
        let resolve = move |given: &[DataType]| {
            if given.len() != takes.len() {
                return Err(
                    format!("the number of arguments must be {}, not {}", takes.len(), given.len()).into()
                );
            }
            match takes.iter().zip(given).position(|(&wanted, given)| !accepts(wanted, given.kind)) {
                Some(index) => Err(format!("argument {} can't be {}", index + 1, given[index].name).into()),
                None => Ok(returns.clone()),
            }
        };
        Self::generic(name, resolve, body)
    }

    /// One whose `resolve` checks the arguments' types, and names the result's.
    pub fn generic<T: ToValue>(
        name: &str,
        resolve: impl Fn(&[DataType]) -> Result<String> + 'static,
        body: impl Fn(&[Value]) -> Result<T> + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            resolve: Box::new(resolve),
            push_result: Box::new(move |arguments, results| results.push(body(arguments)?)),
        }
    }

    pub(crate) fn call(
        &self,
        arguments: Vec<Argument>,
        returns: &DataType,
        rows: usize,
    ) -> Result<ColumnData> {
        let columns: Vec<_> = arguments
            .into_iter()
            .map(|argument| Values::new(&argument.data_type, rows, argument.data))
            .collect();
        let mut results = ValuesBuilder::new(0, &self.name, returns, rows);
        let mut values = Vec::with_capacity(columns.len());
        for row in 0..rows {
            values.clear();
            values.extend(columns.iter().map(|column| column.get(row)));
            (self.push_result)(&values, &mut results)?;
        }
        Ok(results.into())
    }
}

fn accepts(wanted: TypeKind, given: TypeKind) -> bool {
    use TypeKind::*;
    wanted == given || matches!((wanted, given), (BigInt, TinyInt | SmallInt | Int))
}
