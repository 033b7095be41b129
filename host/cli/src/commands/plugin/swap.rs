//! `inlet plugin swap`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use inlet_core::{Component, Error, Result, Within};
use inlet_engine::{StateLog, swap_while_stopped};
use inlet_store::Store;
use inlet_wasm::{PluginRuntime, read_component};
use serde_json::Value;

use crate::commands::{print, visible};
use crate::control;

#[derive(clap::Args)]
pub struct Args {
    /// As the pipeline file names it. It may be a bundled one, such as SOFT_DELETE.
    name: String,
    /// The new component.
    file: PathBuf,
    /// The running pipeline's --listen address. A token comes from INLET_TOKEN.
    #[arg(long, required_unless_present = "state")]
    addr: Option<String>,
    /// The state of a pipeline that's stopped.
    #[arg(long, value_name = "DIR", conflicts_with = "addr")]
    state: Option<String>,
}

pub fn swap(Args { name, file, addr, state }: &Args) -> Result<()> {
    let component = read_component(file).within(|| file.display())?;
    let outcome = match addr {
        Some(address) => {
            format!("runs now; the source paused for {:.1} ms", send(address, name, &component)?)
        }
        None => {
            PluginRuntime::new()?.validate(&component.bytes).within(|| file.display())?;
            let store = Store::at(state.as_deref().unwrap_or_default(), Path::new(""))?;
            if !store.exists("")? {
                return Err(Error::definition(format!("there's no state in {}", store.describe("")))
                    .with_fix("check --state"));
            }
            swap_while_stopped(StateLog::open(store)?, name, &component)?;
            "runs from the next start".to_owned()
        }
    };
    print(&format!("{name}: version {} {outcome}\n", component.short_digest()))
}

/// Gives the pause, in milliseconds.
fn send(address: &str, name: &str, component: &Component) -> Result<f64> {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent = config.timeout_connect(Some(Duration::from_secs(10))).build().new_agent();
    let host = control::with_host(address.trim_start_matches("http://").trim_end_matches('/'));
    let segment: String = name.bytes().map(|byte| format!("%{byte:02X}")).collect();
    // A refusal then comes before the upload, and isn't lost in a broken pipe.
    let mut request = agent.put(format!("http://{host}/plugins/{segment}")).header("expect", "100-continue");
    if let Some(token) = control::token() {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let unanswered = |cause: ureq::Error| {
        Error::fatal(format!("no answer from {address}: {cause}"))
            .with_fix("give the address that `inlet run --listen` has, and swap again: twice does no harm")
    };
    let mut response = request.send(&component.bytes[..]).map_err(unanswered)?;
    let answer: Value =
        serde_json::from_slice(&response.body_mut().read_to_vec().map_err(unanswered)?).unwrap_or_default();
    let status = response.status();
    answer["pause_ms"].as_f64().filter(|_| status.is_success()).ok_or_else(|| {
        let message = answer["error"].as_str().map_or(format!("{address} answered {status}"), visible);
        let error = if status == 400 { Error::definition(message) } else { Error::fatal(message) };
        error
            .within("the swap failed")
            .with_fix(answer["fix"].as_str().map_or("check --addr and the component".to_owned(), visible))
    })
}
