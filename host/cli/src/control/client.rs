//! Reaches a pipeline for a command: by its control API while it runs, and by its state while it's stopped.

use std::path::Path;
use std::time::Duration;

use inlet_core::{Error, Result};
use inlet_engine::StateLog;
use inlet_store::Store;
use serde_json::Value;

use crate::commands::visible;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Target {
    /// The running pipeline's --listen address. A token comes from INLET_TOKEN.
    #[arg(long)]
    pub addr: Option<String>,
    /// The state of a pipeline that's stopped.
    #[arg(long, value_name = "DIR|URL")]
    state: Option<String>,
}

impl Target {
    pub fn open_state(&self) -> Result<StateLog> {
        let store = Store::at(self.state.as_deref().unwrap_or_default(), Path::new(""))?;
        if !store.has_folder("")? {
            return Err(Error::definition(format!("there's no state in {}", store.describe("")))
                .with_fix("check --state"));
        }
        if store.try_lock(StateLog::LOCK)?.is_none() {
            return Err(Error::fatal(format!(
                "another process is running on the state in {}",
                store.describe("")
            ))
            .with_fix("use --addr with its --listen address, or stop that process first"));
        }
        StateLog::open(store)
    }
}

/// With its port.
pub fn host_of(address: &str) -> String {
    super::with_host(address.trim_start_matches("http://").trim_end_matches('/'))
}

/// Gives the answer's member of this name.
pub fn call(address: &str, method: &str, path: &str, body: &[u8], member: &str) -> Result<Value> {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent = config.timeout_connect(Some(Duration::from_secs(10))).build().new_agent();
    let url = format!("http://{}{path}", host_of(address));
    // A refusal then comes before the upload, and isn't lost in a broken pipe.
    let mut request =
        if method == "PUT" { agent.put(url) } else { agent.post(url) }.header("expect", "100-continue");
    if let Some(token) = super::token() {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let unanswered = |cause: ureq::Error| {
        Error::fatal(format!("no answer from {address}: {cause}"))
            .with_fix("give the address that `inlet run --listen` has, and try again: twice does no harm")
    };
    let mut response = request.send(body).map_err(unanswered)?;
    let answer: Value =
        serde_json::from_slice(&response.body_mut().read_to_vec().map_err(unanswered)?).unwrap_or_default();
    let status = response.status();
    answer.get(member).filter(|_| status.is_success()).cloned().ok_or_else(|| {
        let message = answer["error"].as_str().map_or(format!("{address} answered {status}"), visible);
        let error = if status == 400 { Error::definition(message) } else { Error::fatal(message) };
        error.with_fix(answer["fix"].as_str().map_or("check --addr".to_owned(), visible))
    })
}
