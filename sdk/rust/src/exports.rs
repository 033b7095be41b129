//! Joins a [`Plugin`] to the generated exports. Only the two macros use it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::thread::LocalKey;

use crate::bindings::exports::inlet::plugin::process;
use crate::bindings::inlet::plugin::types;
use crate::bindings::transform::exports::inlet::plugin::{functions, schema};
use crate::schema::SchemaCache;
use crate::{Batch, ColumnData, DataType, Function, Plugin, Shape, Table};

pub struct Instance<P> {
    plugin: P,
    schemas: SchemaCache,
    functions: Vec<Function>,
}

impl<P> Instance<P> {
    fn function(&self, name: &str) -> crate::Result<&Function> {
        let found = self.functions.iter().find(|function| function.name == name);
        Ok(found.ok_or_else(|| format!("there's no function `{name}`"))?)
    }
}

pub type Slot<P> = RefCell<Option<Instance<P>>>;

/// A static can't be generic, so the macros declare the one that holds the instance.
pub trait Exported: Plugin + 'static {
    const IS_TRANSFORM: bool;

    fn slot() -> &'static LocalKey<Slot<Self>>;
}

pub struct Export<P>(PhantomData<P>);

impl<P: Exported> Export<P> {
    fn with<T>(act: impl FnOnce(&mut Instance<P>) -> crate::Result<T>) -> Result<T, String> {
        P::slot().with_borrow_mut(|slot| {
            act(slot.as_mut().ok_or("it wasn't opened")?).map_err(|error| error.to_string())
        })
    }
}

impl<P: Exported> process::Guest for Export<P> {
    fn open(options: Vec<(String, String)>) -> Result<process::Opened, String> {
        let plugin = P::open(&options.into_iter().collect()).map_err(|error| error.to_string())?;
        let functions = if P::IS_TRANSFORM { plugin.functions() } else { Vec::new() };
        let names = functions.iter().map(|function| function.name.clone()).collect();
        let opened = process::Opened { stateful: plugin.is_stateful(), functions: names };
        P::slot().set(Some(Instance { plugin, schemas: SchemaCache::default(), functions }));
        Ok(opened)
    }

    fn apply(batch: &types::Batch) -> Result<types::Edit, String> {
        Self::with(|instance| {
            let batch = Batch::new(batch, instance.schemas.get(batch));
            instance.plugin.batch(&batch)?.finish(&batch)
        })
    }
}

impl<P: Exported> schema::Guest for Export<P> {
    fn reshape(input: Table, previous: Option<Table>) -> Result<schema::Shape, String> {
        Self::with(|instance| {
            let mut shape = Shape::new(&input);
            instance.plugin.reshape(&mut shape, previous.as_ref())?;
            Ok(shape.finish())
        })
    }
}

impl<P: Exported> functions::Guest for Export<P> {
    fn resolve(name: String, arguments: Vec<DataType>) -> Result<String, String> {
        Self::with(|instance| (instance.function(&name)?.resolve)(&arguments))
    }

    fn call(
        name: String,
        arguments: Vec<functions::Argument>,
        returns: DataType,
        rows: u32,
    ) -> Result<ColumnData, String> {
        Self::with(|instance| instance.function(&name)?.call(arguments, &returns, rows as usize))
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_process {
    ($plugin:ty, $is_transform:literal) => {
        impl $crate::exports::Exported for $plugin {
            const IS_TRANSFORM: bool = $is_transform;

            fn slot() -> &'static ::std::thread::LocalKey<$crate::exports::Slot<Self>> {
                ::std::thread_local! {
                    static SLOT: $crate::exports::Slot<$plugin> = const { ::std::cell::RefCell::new(None) };
                }
                &SLOT
            }
        }

        // A native linker can't take the exports' names. There, this keeps the plugin from looking unused.
        const _: fn(&$crate::Options) -> $crate::Result<$plugin> = <$plugin as $crate::Plugin>::open;

        #[cfg(target_family = "wasm")]
        const _: () = {
            type InletExport = $crate::exports::Export<$plugin>;
    $crate::bindings::export!(InletExport with_types_in $crate::bindings);
        };
    };
}

/// Makes a [`Plugin`] the component's export, as a converter.
#[macro_export]
macro_rules! export_converter {
    ($plugin:ty) => {
        $crate::export_process!($plugin, false);
    };
}

/// Makes a [`Plugin`] the component's export, as a transform.
#[macro_export]
macro_rules! export_transform {
    ($plugin:ty) => {
        $crate::export_process!($plugin, true);

        #[cfg(target_family = "wasm")]
        const _: () = {
            type InletExport = $crate::exports::Export<$plugin>;
    $crate::bindings::transform::export!(InletExport with_types_in $crate::bindings::transform);
        };
    };
}
