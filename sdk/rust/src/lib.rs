//! Write Inlet plugins in Rust.
//!
//! Implement [`Converter`], name the type in [`export_converter!`], and build a `cdylib` for `wasm32-wasip2`.
//!
//! ```no_run
//! use inlet_sdk::{Batch, Converter, Edit, Options, Result, RowKind};
//!
//! struct IgnoreDeletes;
//!
//! impl Converter for IgnoreDeletes {
//!     fn open(_: &Options) -> Result<Self> {
//!         Ok(Self)
//!     }
//!
//!     fn convert(&self, batch: &Batch) -> Result<Edit> {
//!         let kinds = batch.kinds();
//!         Ok(Edit::new().keep_rows((0..kinds.len()).filter(|&row| kinds[row] != RowKind::Delete)))
//!     }
//! }
//!
//! inlet_sdk::export_converter!(IgnoreDeletes);
//! ```

mod batch;
mod edit;
mod values;

/// The interface as `wit` defines it, for what the SDK doesn't wrap.
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "converter",
        pub_export_macro: true,
        default_bindings_module: "inlet_sdk::bindings",
        additional_derives: [PartialEq],
    });
}

use std::collections::BTreeMap;

pub use batch::{Batch, RowKind};
use bindings::inlet::plugin::log::{self, Level};
pub use bindings::inlet::plugin::types::{Column, DataType, Table};
pub use edit::Edit;
pub use values::{Value, Values, ValuesBuilder};

/// The `options` of the plugin's entry in the pipeline file.
pub type Options = BTreeMap<String, String>;

/// Any error, or a string, converts with `?` or `.into()`. Its text stops the run and is shown to the user.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Keeps the schema; may drop rows, and change kinds and values.
///
/// Several instances may run at once, and a batch is converted again after a restart, so the answer
/// must depend on the options and the batch alone.
pub trait Converter: Sized {
    /// Called once in each instance, before any batch.
    fn open(options: &Options) -> Result<Self>;

    fn convert(&self, batch: &Batch) -> Result<Edit>;
}

/// Writes a line to Inlet's log.
pub fn info(message: &str) {
    log::write(Level::Info, message);
}

/// Writes a warning to Inlet's log.
pub fn warn(message: &str) {
    log::write(Level::Warning, message);
}

/// Makes a [`Converter`] the component's export.
#[macro_export]
macro_rules! export_converter {
    ($converter:ty) => {
        const _: () = {
            use ::std::result::Result;
            use $crate::bindings::inlet::plugin::types;

            ::std::thread_local!(static OPENED: ::std::cell::OnceCell<$converter> = const { ::std::cell::OnceCell::new() });

            struct Export;

            impl $crate::bindings::exports::inlet::plugin::convert::Guest for Export {
                fn open(options: Vec<(String, String)>) -> Result<(), String> {
                    let converter = <$converter as $crate::Converter>::open(&options.into_iter().collect()).map_err(|error| error.to_string())?;
                    OPENED.with(|opened| opened.set(converter)).map_err(|_| "it was opened twice".to_owned())
                }

                fn convert(batch: &types::Batch) -> Result<types::Edit, String> {
                    OPENED.with(|opened| {
                        let converter = opened.get().ok_or("it wasn't opened")?;
                        let edit = $crate::Converter::convert(converter, &batch.into());
                        edit.map(Into::into).map_err(|error| error.to_string())
                    })
                }
            }

            $crate::bindings::export!(Export with_types_in $crate::bindings);
        };
    };
}
