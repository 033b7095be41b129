//! Reaches a pipeline for a command: by its control API while it runs, and by its state while it's stopped.

use std::path::{Path, PathBuf};
use std::time::Duration;

use inlet_core::fix::quoted_path;
use inlet_core::{Error, Result, Shard, Within, quoted, visible};
use inlet_engine::{Reach, StateLog, shards};
use inlet_store::{Store, side_by_side};
use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

use super::{READ_TOKEN_VARIABLE, token_in};
use crate::assembly::default_state;
use crate::commands::table::lake::storage_of;
use crate::status::note::{Note, has_heartbeat};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("reach").args(["addr", "state"]).required(true))]
pub struct Target {
    /// The running pipeline's --listen address; one for each shard. A token comes from INLET_TOKEN.
    #[arg(long, value_delimiter = ',')]
    pub addr: Vec<String>,
    /// The state of a pipeline that's stopped, with all its shards.
    #[arg(long, value_name = "DIR|URL")]
    state: Option<String>,
    /// For a --state in a bucket: take its keys and endpoint from this pipeline file.
    #[arg(long, value_name = "FILE", conflicts_with = "addr")]
    pipeline: Option<PathBuf>,
}

impl Target {
    pub fn flags(&self) -> String {
        let Some(state) = &self.state else { return format!("--addr {}", quoted(&self.addr.join(","))) };
        let pipeline = self.pipeline.as_ref().map(|file| format!(" --pipeline {}", quoted_path(file)));
        format!("--state {}{}", quoted(state), pipeline.unwrap_or_default())
    }

    /// All at once. One's failure doesn't keep the others from being asked.
    pub fn each_address<T: Send>(&self, ask: impl Fn(&str) -> Result<T> + Sync) -> Result<Vec<T>> {
        let outcomes = side_by_side(&self.addr, self.addr.len(), |address| Ok(ask(address)))?;
        let named = |(outcome, address): (&Result<T>, &String)| {
            let error = outcome.as_ref().err()?.clone();
            Some(if self.addr.len() > 1 { error.within(address) } else { error })
        };
        match Error::all_of(outcomes.iter().zip(&self.addr).filter_map(named).collect()) {
            Some(errors) => Err(errors),
            None => outcomes.into_iter().collect(),
        }
    }

    /// Only to look at. There are none with --addr.
    pub fn peek_states(&self) -> Result<Vec<(Shard, StateLog)>> {
        let Some(root) = self.root()? else { return Ok(Vec::new()) };
        Some(shards::states_in(&root)?).filter(|states| !states.is_empty()).ok_or_else(|| {
            Error::definition(format!("there's no state in {}", root.describe(""))).with_fix("check --state")
        })
    }

    /// Like `peek_states`, but it refuses states that a process has.
    pub fn peek_stopped_states(&self) -> Result<Vec<(Shard, StateLog)>> {
        let states = self.peek_states()?;
        side_by_side(&states, states.len(), |(_, state)| ensure_stopped(state.store()))?;
        Ok(states)
    }

    pub fn open_states(&self) -> Result<Vec<StateLog>> {
        let states = self.peek_stopped_states()?;

        states.into_iter().map(|(_, state)| StateLog::open(state.store().clone())).collect()
    }

    fn root(&self) -> Result<Option<Store>> {
        self.state.as_deref().map(|state| state_at(state, self.pipeline.as_deref())).transpose()
    }
}

pub fn ensure_stopped(store: &Store) -> Result<()> {
    if store.try_lock(StateLog::LOCK)?.is_some() && !(store.is_remote() && has_heartbeat(store)?) {
        return Ok(());
    }
    let fix = match Note::read(store).address {
        Some(address) => format!("use --addr {} in the place of --state", quoted(&address)),
        None => "use --addr with its --listen address, or stop that process first".to_owned(),
    };
    Err(Error::fatal(format!("another process is running on the state in {}", store.describe("")))
        .with_fix(fix))
}

/// How the fixes of a command that only looks at a state are to reach its pipeline.
pub fn reach_of(store: &Store) -> Reach {
    match store.is_locked(StateLog::LOCK) {
        Some(true) => Reach::listening(store, Note::read(store).address),
        _ => Reach::stopped(store),
    }
}

/// It's easy to give the pipeline's file, since its state has that name too.
pub fn state_at(location: &str, pipeline: Option<&Path>) -> Result<Store> {
    let path = Path::new(location);
    if path.is_file() {
        return Err(Error::definition(format!("--state: {location} is a file")).with_fix(format!(
            "give the state's folder, which for a pipeline file is {} by default",
            default_state(path).display()
        )));
    }
    let storage = pipeline.map(storage_of).transpose()?.unwrap_or_default();
    storage.at(location, Path::new("")).within(|| "--state")
}

/// The texts in a list.
pub fn texts(list: Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// With its port.
pub fn host_of(address: &str) -> String {
    super::with_host(address.trim_start_matches("http://").trim_end_matches('/'))
}

/// Gives the answer's member of this name.
pub fn call(address: &str, method: &str, path: &str, body: &[u8], member: &str) -> Result<Value> {
    let answer: Value = serde_json::from_slice(&send(address, method, path, body)?).unwrap_or_default();
    answer
        .get(member)
        .cloned()
        .ok_or_else(|| Error::fatal(format!("{address} isn't Inlet")).with_fix("check --addr"))
}

pub fn send(address: &str, method: &str, path: &str, body: &[u8]) -> Result<Vec<u8>> {
    let (agent, url) = (agent(None), format!("http://{}{path}", host_of(address)));
    // A refusal then comes before the upload, and isn't lost in a broken pipe.
    let request =
        if method == "PUT" { agent.put(url) } else { agent.post(url) }.header("expect", "100-continue");
    let response = signed(request, super::token()).send(body);
    body_of(response, address, "or --state if it has stopped. Asking twice does no harm")
}

/// For the routes that only read, and answer at once.
pub fn get(address: &str, path: &str) -> Result<Vec<u8>> {
    let request = agent(Some(TIMEOUT)).get(format!("http://{}{path}", host_of(address)));
    let response = signed(request, super::token().or_else(|| token_in(READ_TOKEN_VARIABLE))).call();
    body_of(response, address, "or --state if the pipeline is stopped")
}

fn agent(timeout: Option<Duration>) -> Agent {
    let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    config.timeout_connect(Some(TIMEOUT)).timeout_global(timeout).build().new_agent()
}

fn signed<B>(request: RequestBuilder<B>, token: Option<String>) -> RequestBuilder<B> {
    match token {
        Some(token) => request.header("authorization", format!("Bearer {token}")),
        None => request,
    }
}

fn body_of(response: Result<Response<Body>, ureq::Error>, address: &str, advice: &str) -> Result<Vec<u8>> {
    let unanswered = |cause: ureq::Error| {
        Error::fatal(format!("no answer from {address}: {cause}"))
            .with_fix(format!("give the address that `inlet run --listen` has, {advice}"))
    };
    let mut response = response.map_err(unanswered)?;
    let bytes = response.body_mut().with_config().limit(u64::MAX).read_to_vec().map_err(unanswered)?;
    let status = response.status();
    if status.is_success() {
        return Ok(bytes);
    }
    let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let message = answer["error"].as_str().map_or(format!("{address} answered {status}"), visible);
    let error = if status == 400 { Error::definition(message) } else { Error::fatal(message) };
    let error = serde_json::from_value(answer["code"].clone()).into_iter().fold(error, Error::with_code);
    Err(error.with_fix(answer["fix"].as_str().map_or("check --addr".to_owned(), visible)))
}
