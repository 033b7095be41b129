//! Runs WebAssembly components as converters, under limits of memory and time.

mod config;
mod converter;
mod edit;
mod guest_state;
mod instance;
mod lower;
mod runtime;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "converter",
        imports: { default: trappable },
        exports: { default: async },
        with: { "inlet:plugin/types.batch": inlet_core::ChangeBatch },
    });
}

pub use config::{KEYS, PluginConfig};
pub use runtime::PluginRuntime;
