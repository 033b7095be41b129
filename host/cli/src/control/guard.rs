//! Who may use the control API. It's decided before a request's body is read.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use inlet_core::Error;
use subtle::ConstantTimeEq;

use super::{TOKEN_VARIABLE, refusal};

pub struct Guard {
    pub token: Option<String>,
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    match guard.objection(request.headers()) {
        Some((status, error)) => refusal(status, &error),
        None => next.run(request).await,
    }
}

impl Guard {
    fn objection(&self, headers: &HeaderMap) -> Option<(StatusCode, Error)> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header("host").unwrap_or_default();
        let is_foreign = header("origin")
            .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, from)| from != host))
            || header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
        // A page's own name may have been pointed at loopback.
        if is_foreign || self.token.is_none() && !is_loopback(host) {
            let problem = Error::definition(
                "a request from a web page of another origin, or for another host, is refused",
            );
            return Some((
                StatusCode::FORBIDDEN,
                problem.with_fix("call it by its loopback address, with `inlet` or curl"),
            ));
        }
        let given = header("authorization").and_then(|value| value.split_once(' '));
        let given =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token);
        self.token.as_ref().filter(|token| !bool::from(token.as_bytes().ct_eq(given.as_bytes()))).map(|_| {
            let problem = Error::definition("the bearer token is missing or wrong");
            (StatusCode::UNAUTHORIZED, problem.with_fix(format!("set {TOKEN_VARIABLE} to the pipeline's")))
        })
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
