//! One version of a plugin, and how it has fared.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::ArrayRef;
use inlet_connector::{Component, Plugin, PluginLoader};
use inlet_core::{DataType, Result, ScalarFunction, Table, TableName};
use inlet_expr::PluginFunctions;
use parking_lot::Mutex;

pub struct Version {
    pub plugin: Arc<dyn Plugin>,
    pub component: Component,
    /// For each table, its last input and what the plugin made of it.
    shapes: Mutex<HashMap<TableName, [Arc<Table>; 2]>>,
    has_worked: AtomicBool,
    has_failed: AtomicBool,
}

impl Version {
    pub(super) fn load(loader: &dyn PluginLoader, component: Component) -> Result<Arc<Self>> {
        let plugin = loader.load(&component.bytes)?;
        Ok(Arc::new(Self {
            plugin,
            component,
            shapes: Mutex::default(),
            has_worked: false.into(),
            has_failed: false.into(),
        }))
    }

    /// `previous` is the input before a schema change.
    pub(super) fn reshape(&self, input: &Arc<Table>, previous: Option<&Table>) -> Result<Arc<Table>> {
        let known = self.shapes.lock().get(&input.name).cloned();
        let output = match known.filter(|[known, _]| previous.is_none() && known == input) {
            Some([known, output]) if Arc::ptr_eq(&known, &output) => input.clone(),
            Some([_, output]) => output,
            None => self.plugin.reshape(input, previous)?,
        };
        self.shapes.lock().insert(input.name.clone(), [input.clone(), output.clone()]);
        Ok(output)
    }

    /// Works out the shapes of the old version's tables now, so that the swap needn't pause for them.
    pub(super) fn prepare_to_follow(&self, old: &Self) {
        let inputs: Vec<_> = old.shapes.lock().values().map(|[input, _]| input.clone()).collect();
        // The swap meets the error again, if that table is still there.
        let _ = inputs.iter().try_for_each(|input| self.reshape(input, None).map(drop));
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
