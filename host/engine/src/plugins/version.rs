//! One version of a plugin, and how it has fared.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::ArrayRef;
use inlet_core::{Component, DataType, Plugin, PluginLoader, Result, ScalarFunction};
use inlet_expr::PluginFunctions;

pub struct Version {
    pub plugin: Arc<dyn Plugin>,
    pub component: Component,
    has_worked: AtomicBool,
    has_failed: AtomicBool,
}

impl Version {
    pub(super) fn load(loader: &dyn PluginLoader, component: Component) -> Result<Arc<Self>> {
        let plugin = loader.load(&component.bytes)?;
        Ok(Arc::new(Self { plugin, component, has_worked: false.into(), has_failed: false.into() }))
    }

    /// Passes on the outcome of a call with rows.
    pub(super) fn noting<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome.is_ok() { &self.has_worked } else { &self.has_failed }.store(true, Ordering::Relaxed);
        outcome
    }

    pub(super) fn has_worked(&self) -> bool {
        self.has_worked.load(Ordering::Relaxed)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// In upper case.
    pub fn function_names(&self) -> Vec<String> {
        self.plugin.function_names().iter().map(|name| name.to_uppercase()).collect()
    }

    pub(super) fn functions(self: Arc<Self>) -> PluginFunctions {
        let function = |name: &String| Arc::new(Function { version: self.clone(), name: name.clone() }) as _;
        self.plugin.function_names().iter().map(|name| (name.to_uppercase(), function(name))).collect()
    }
}

struct Function {
    version: Arc<Version>,
    name: String,
}

impl ScalarFunction for Function {
    fn resolve(&self, arguments: &[DataType]) -> Result<DataType> {
        self.version.plugin.resolve(&self.name, arguments)
    }

    fn call(&self, arguments: &[(DataType, ArrayRef)], returns: DataType, rows: usize) -> Result<ArrayRef> {
        self.version.noting(self.version.plugin.call(&self.name, arguments, returns, rows))
    }
}
