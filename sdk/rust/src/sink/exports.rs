//! Joins a [`Sink`] to the generated exports. Only the macro uses it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::thread::LocalKey;
use std::time::Duration;

use super::{Change, Checkpoint, ExistingTable, Sink, SinkError, SinkResult, TableName};
use crate::bindings::inlet::plugin::types;
use crate::bindings::sink::exports::inlet::plugin::destination::{Error, Guest, Opened};
use crate::schema::SchemaCache;
use crate::{Batch, Table};

pub struct Instance<S> {
    sink: S,
    schemas: SchemaCache,
}

pub type Slot<S> = RefCell<Option<Instance<S>>>;

/// A static can't be generic, so the macro declares the one that holds the instance.
pub trait Exported: Sink + 'static {
    fn slot() -> &'static LocalKey<Slot<Self>>;
}

pub struct Export<S>(PhantomData<S>);

impl<S: Exported> Export<S> {
    fn with<T>(act: impl FnOnce(&mut Instance<S>) -> SinkResult<T>) -> Result<T, Error> {
        S::slot().with_borrow_mut(|slot| act(slot.as_mut().ok_or("it wasn't opened")?)).map_err(lower)
    }
}

fn lower(SinkError { kind, message, fix }: SinkError) -> Error {
    Error { kind, message, fix }
}

impl<S: Exported> Guest for Export<S> {
    fn open(options: Vec<(String, String)>, timeout_millis: u64) -> Result<Opened, Error> {
        let timeout = Duration::from_millis(timeout_millis);
        let sink = S::open(&options.into_iter().collect(), timeout).map_err(lower)?;
        let opened =
            Opened { delivery: sink.delivery(), has_catalog: sink.has_catalog(), supports: sink.supports() };
        S::slot().set(Some(Instance { sink, schemas: SchemaCache::default() }));
        Ok(opened)
    }

    fn describe(wanted: Table) -> Result<Option<ExistingTable>, Error> {
        Self::with(|instance| instance.sink.describe(&wanted))
    }

    fn create_table(table: Table) -> Result<(), Error> {
        Self::with(|instance| instance.sink.create_table(&table))
    }

    fn check_change(table: TableName, change: Change) -> Result<Change, Error> {
        Self::with(|instance| instance.sink.check_change(&table, change))
    }

    fn apply_change(table: TableName, change: Change) -> Result<(), Error> {
        Self::with(|instance| instance.sink.apply_change(&table, &change))
    }

    fn write(batch: &types::Batch, id: String) -> Result<(), Error> {
        Self::with(|instance| instance.sink.write(&Batch::new(batch, instance.schemas.get(batch)), &id))
    }

    fn flush(checkpoint: Checkpoint) -> Result<Vec<u8>, Error> {
        Self::with(|instance| instance.sink.flush(&checkpoint))
    }

    fn commit(checkpoint: Checkpoint, pending: Vec<u8>) -> Result<(), Error> {
        Self::with(|instance| instance.sink.commit(&checkpoint, &pending))
    }

    fn recover(last: Checkpoint) -> Result<(), Error> {
        Self::with(|instance| instance.sink.recover(&last))
    }
}

/// Makes a [`Sink`] the component's export.
#[macro_export]
macro_rules! export_sink {
    ($sink:ty) => {
        impl $crate::sink::exports::Exported for $sink {
            fn slot() -> &'static ::std::thread::LocalKey<$crate::sink::exports::Slot<Self>> {
                ::std::thread_local! {
                    static SLOT: $crate::sink::exports::Slot<$sink> = const { ::std::cell::RefCell::new(None) };
                }
                &SLOT
            }
        }

        // A native linker can't take the exports' names. There, this keeps the sink from looking unused.
        const _: fn(&$crate::Options, ::std::time::Duration) -> $crate::SinkResult<$sink> =
            <$sink as $crate::Sink>::open;

        #[cfg(target_family = "wasm")]
        const _: () = {
            type InletExport = $crate::sink::exports::Export<$sink>;
            $crate::bindings::sink::export!(InletExport with_types_in $crate::bindings::sink);
        };
    };
}
