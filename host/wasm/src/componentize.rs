//! Makes a component of a WASI preview 1 module, for the languages whose compilers stop there.

use inlet_core::{Error, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

pub const WIT: &str = include_str!("../../../wit/plugin.wit");
pub const SINK_WIT: &str = include_str!("../../../wit/sink.wit");

/// `wit` is the project's own copy, which may be an earlier release's.
pub fn componentize(mut module: Vec<u8>, wit: &str, world: &str) -> Result<Vec<u8>> {
    let mut encode = || {
        let mut resolve = Resolve::default();
        let package = resolve.push_str("plugin.wit", wit)?;
        let world = resolve.select_world(&[package], Some(world))?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
        ComponentEncoder::default()
            .validate(true)
            .module(&module)?
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    };
    encode().map_err(|cause| {
        Error::fatal(format!("can't make a component of the module: {cause:#}"))
            .with_fix("keep the project's inlet/ and wit/ as `inlet plugin new` wrote them")
    })
}
