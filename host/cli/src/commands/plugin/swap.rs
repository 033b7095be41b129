//! `inlet plugin swap`.

use std::path::PathBuf;

use inlet_control::client::call;
use inlet_control::client::{escaped, plugin_route};
use inlet_core::{Result, Within};
use inlet_engine::Swap;
use inlet_engine::swap_while_stopped;
use inlet_wasm::{PluginRuntime, read_component};

use crate::commands::print;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// As the pipeline file names it. It may be a bundled one, such as SOFT_DELETE.
    name: String,
    /// The new component.
    file: PathBuf,
    /// Refuse a file with another digest. An entry that has a `sha256` needs this.
    #[arg(long, value_name = "DIGEST")]
    sha256: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub fn swap(Args { name, file, sha256, target }: &Args) -> Result<()> {
    let component = read_component(file).within(|| file.display())?;
    let route = format!("{}?sha256={}", plugin_route(name), escaped(sha256.as_deref().unwrap_or_default()));
    let say = |outcome: &str| print(&format!("{name}: version {} {outcome}\n", component.short_digest()));
    if target.addr.is_empty() {
        PluginRuntime::new()?.validate(&component.bytes).within(|| file.display())?;
        let swap = Swap::Component { component: component.clone(), sha256: sha256.clone() };
        target.open_states()?.iter_mut().try_for_each(|state| swap_while_stopped(state, name, &swap))?;
        return say("runs from the next start");
    }
    target.warn_of_other_shards();
    // Each says so for itself, since some may fail.
    let swap = |address: &str| {
        let pause = call(address, "PUT", &route, &component.bytes, "pause_ms");
        let pause = pause.within(|| "the swap failed")?.as_f64().unwrap_or_default();
        let place = if target.addr.len() > 1 { format!(" at {address}") } else { String::new() };
        say(&format!("runs now{place}; the source paused for {pause:.1} ms"))
    };
    target.each_address(swap).map(drop)
}
