//! Runs WebAssembly components as plugins, in a sandbox.

mod allow;
mod componentize;
mod config;
mod edit;
mod failure;
mod guest_output;
mod guest_state;
mod instance;
mod lift;
mod lower;
mod plugin;
mod runtime;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "transform",
        imports: { default: trappable },
        exports: { default: async },
        with: { "inlet:plugin/types.batch": crate::guest_state::LentBatch },
    });
}

pub use componentize::{WIT, componentize};
pub use config::{KEYS, Limits, MAX_COMPONENT_BYTES, PluginConfig, read_component};
pub use plugin::WasmPlugin;
pub use runtime::{Inspection, PluginRuntime};
