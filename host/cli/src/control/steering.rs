//! The routes that stop a run, save it, and resume or resnapshot its tables.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use inlet_core::{Context, Error, Result, Selector, Shard, TableName};
use inlet_engine::{Resnapshot, StateLog, StopHandle};
use inlet_store::Store;
use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{answer, blocking};
use crate::commands::resume::how;
use crate::commands::stop::Stopped;

pub struct Steering {
    run: StopHandle,
    shard: Shard,
    state: Store,
    outcome: Mutex<Option<Result<()>>>,
    ended: Condvar,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResumeRequest {
    tables: String,
    #[serde(default)]
    copy: bool,
    #[serde(default)]
    overwrite: bool,
    #[serde(default)]
    keep_rows: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResnapshotRequest {
    tables: String,
    #[serde(default)]
    only_sinks: bool,
    #[serde(default)]
    overwrite: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StopRequest {
    #[serde(default)]
    savepoint: bool,
}

impl Steering {
    /// The longest that the process stays for the answers that it owes.
    pub const LAST_ANSWERS: Duration = Duration::from_secs(60);

    pub fn new(run: StopHandle, shard: Shard, state: Store) -> Arc<Self> {
        Arc::new(Self { run, shard, state, outcome: Mutex::default(), ended: Condvar::new() })
    }

    pub fn routes<S>(self: &Arc<Self>) -> Router<S> {
        let routes = Router::new().route("/savepoint", post(savepoint)).route("/stop", post(stop));
        routes.route("/resume", post(resume)).route("/resnapshot", post(resnapshot)).with_state(self.clone())
    }

    /// Gives whether anyone was waiting for it.
    pub fn note_end(&self, outcome: &Result<()>) -> bool {
        *self.outcome.lock() = Some(outcome.clone());
        self.ended.notify_all() > 0
    }

    fn stop(&self, with_savepoint: bool) -> Result<Stopped> {
        tracing::info!("stopping after a last checkpoint");
        let mut outcome = self.outcome.lock();
        self.run.stop();
        self.ended.wait_while(&mut outcome, |outcome| outcome.is_none());
        outcome.clone().transpose()?;
        Stopped::at(&StateLog::peek(self.state.clone())?, self.shard, with_savepoint)
    }
}

fn understood<T: serde::de::DeserializeOwned>(body: &[u8], example: &str) -> Result<T> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|_| Error::definition("the request isn't understood").with_fix(format!("send {example}")))
}

async fn savepoint(State(steering): State<Arc<Steering>>) -> Response {
    match blocking(move || steering.run.savepoint(steering.shard)).await {
        Ok(bytes) => ([(header::CONTENT_TYPE, "application/octet-stream")], bytes).into_response(),
        Err(refusal) => *refusal,
    }
}

async fn stop(State(steering): State<Arc<Steering>>, body: Bytes) -> Response {
    answer(move || {
        let StopRequest { savepoint } = understood(&body, r#"{"savepoint": false}"#)?;
        serde_json::to_value(steering.stop(savepoint)?).context(|| "can't encode the answer")
    })
    .await
}

async fn resume(State(steering): State<Arc<Steering>>, body: Bytes) -> Response {
    answer(move || {
        let asked: ResumeRequest = understood(
            &body,
            r#"{"tables": "DB.TABLE", "copy": false, "overwrite": false, "keep_rows": false}"#,
        )?;
        let tables = steering
            .run
            .resume(Selector::parse(&asked.tables)?, how(asked.keep_rows, asked.copy, asked.overwrite)?)?;
        Ok(listed(&tables))
    })
    .await
}

async fn resnapshot(State(steering): State<Arc<Steering>>, body: Bytes) -> Response {
    answer(move || {
        let ResnapshotRequest { tables, only_sinks, overwrite } =
            understood(&body, r#"{"tables": "DB.TABLE", "overwrite": false}"#)?;
        let wish = Resnapshot { pattern: Selector::parse(&tables)?, only_sinks, overwrites: overwrite };
        steering.run.resnapshot(wish).map(|tables| listed(&tables))
    })
    .await
}

fn listed(tables: &[TableName]) -> Value {
    json!({ "tables": tables.iter().map(ToString::to_string).collect::<Vec<_>>() })
}
