//! The routes that swap a plugin, roll it back, and tell its history.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Extension, Router};
use inlet_connector::Component;
use inlet_engine::{Swap, Swapper, choose_rollback};
use inlet_state::StateLog;
use serde::Deserialize;
use serde_json::json;

use super::answer;
use super::controller::{Controller, understood};
use super::limits::UploadPermit;
use super::views::Parameters;
use crate::plugin_history::PluginHistory;

type Shared = State<(Arc<Swapper>, Arc<Controller>)>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RollbackRequest {
    to: Option<String>,
}

pub fn routes(swapper: Arc<Swapper>, controller: Arc<Controller>) -> Router {
    Router::new()
        .route("/plugins/{name}", put(swap))
        .route("/plugins/{name}/rollback", post(roll_back))
        .route("/plugins/{name}/history", get(history))
        .with_state((swapper, controller))
}

async fn swap(
    State((swapper, _)): Shared,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
    Extension(permit): Extension<UploadPermit>,
    body: Bytes,
) -> Response {
    answer(move || {
        let _permit = permit;
        let sha256 = Parameters::read(query, &["sha256"])?.take("sha256");
        let component = Component::new(body[..].into());
        let digest = component.digest.clone();
        let pause = swapper.swap(&name, &Swap::Component { component, sha256 })?.pause;
        Ok(json!({ "plugin": name, "sha256": digest, "pause_ms": pause.as_secs_f64() * 1e3 }))
    })
    .await
}

async fn roll_back(State((swapper, controller)): Shared, Path(name): Path<String>, body: Bytes) -> Response {
    answer(move || {
        let RollbackRequest { to } = understood(&body, r#"{"to": "DIGEST"}"#)?;
        let version = choose_rollback(&StateLog::peek(controller.state.clone())?, &name, to.as_deref())?;
        swapper.swap(&name, &Swap::Rollback(version.clone()))?;
        Ok(json!({ "plugin": name, "version": version }))
    })
    .await
}

async fn history(State((_, controller)): Shared, Path(name): Path<String>) -> Response {
    answer(move || {
        let state = StateLog::peek(controller.state.clone())?;
        Ok(json!(PluginHistory::of(&state, &name, controller.connectors)?))
    })
    .await
}
