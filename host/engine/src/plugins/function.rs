//! A plugin's scalar function, as expressions call it.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use inlet_core::{DataType, Result, ScalarFunction};
use inlet_expr::PluginFunctions;

use super::slot::Slot;
use super::tap::LiveCall;
use super::version::Version;

struct Function {
    slot: Arc<Slot>,
    version: Arc<Version>,
    name: String,
}

/// Of the version that runs now.
pub fn functions_of(slot: &Arc<Slot>) -> PluginFunctions {
    let version = slot.current();
    let function = |name: &String| {
        Arc::new(Function { slot: slot.clone(), version: version.clone(), name: name.clone() }) as _
    };
    version.plugin.function_names().iter().map(|name| (name.to_uppercase(), function(name))).collect()
}

impl ScalarFunction for Function {
    fn resolve(&self, arguments: &[DataType]) -> Result<DataType> {
        self.version.plugin.resolve(&self.name, arguments)
    }

    fn call(&self, arguments: &[(DataType, ArrayRef)], returns: DataType, rows: usize) -> Result<ArrayRef> {
        let call = |version: &Version| version.call(&self.name, arguments, returns, rows);
        let started = Instant::now();
        let values = call(&self.version)
            .map_err(|error| self.slot.blame(&self.version, error, |old| call(old).is_ok()))?;
        if let Some(tap) = self.slot.tap.lock().as_ref() {
            let (name, arguments, values) = (self.name.clone(), arguments.to_vec(), values.clone());
            tap.send(LiveCall::Function { name, arguments, returns, values }, rows, started);
        }
        Ok(values)
    }
}
