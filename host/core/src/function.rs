//! What expressions ask of a plugin's function.

use arrow::array::ArrayRef;

use crate::error::Result;
use crate::types::DataType;

/// A function that expressions call by name, a column at a time.
pub trait ScalarFunction: Send + Sync {
    fn resolve(&self, arguments: &[DataType]) -> Result<DataType>;

    fn call(&self, arguments: &[(DataType, ArrayRef)], returns: DataType, rows: usize) -> Result<ArrayRef>;
}
