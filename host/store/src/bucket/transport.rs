//! Carries object_store's requests, on the caller's own thread.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use inlet_core::{MemoryPool, Result};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;
use ureq::Agent;

use crate::failure::Failure;

/// Each has its pool of connections.
static AGENTS: Mutex<BTreeMap<Duration, Agent>> = Mutex::new(BTreeMap::new());
/// Counts requests, each of which takes a descriptor.
static TURNS: LazyLock<Arc<MemoryPool>> = LazyLock::new(|| MemoryPool::new(256));

/// With the longest silence.
#[derive(Debug, Clone)]
pub struct Transport(pub Duration);

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let (host, body) = (head.uri.authority().map(ToString::to_string), body.collect().await?.to_bytes());
        let agent = AGENTS.lock().entry(self.0).or_insert_with(|| inlet_net::agent(self.0)).clone();
        let (is_head, _turn) = (head.method == http::Method::HEAD, TURNS.reserve(1));
        let range = range_in(&head.headers);
        let answer = match head.method {
            http::Method::PUT | http::Method::POST => {
                inlet_net::run(&agent, http::Request::from_parts(head, &body[..]))
            }
            _ => inlet_net::run(&agent, http::Request::from_parts(head, ())),
        };
        let whole = |answer: http::Response<ureq::Body>| {
            let (head, body) = answer.into_parts();
            Ok(http::Response::from_parts(head, body.into_with_config().limit(u64::MAX).read_to_vec()?))
        };
        let failure = match answer.and_then(whole) {
            Ok(answer) if let (200, Some(range)) = (answer.status().as_u16(), range) => {
                match cut(answer, range) {
                    Some(part) => return Ok(part.map(Into::into)),
                    None => Failure::of(416, "InvalidRange"),
                }
            }
            Ok(answer) if answer.status().is_success() => return Ok(answer.map(Into::into)),
            // It has no body to say so.
            Ok(answer) if is_head && answer.status() == 404 => Failure::of(404, "NoSuchKey"),
            Ok(answer) => Failure::refusal(&answer),
            Err(cause) => Failure::silence(host, &cause),
        };
        Err(HttpError::new(HttpErrorKind::Unknown, failure))
    }
}

/// The first and the last byte.
fn range_in(headers: &http::HeaderMap) -> Option<(usize, usize)> {
    let (first, last) = headers.get("range")?.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
    first.parse().ok().zip(last.parse().ok())
}

/// Any server may ignore a range and send all, as OSS does. `None` when the range starts past the end.
fn cut(mut whole: http::Response<Vec<u8>>, (first, last): (usize, usize)) -> Option<http::Response<Vec<u8>>> {
    let size = whole.body().len();
    let last = last.min(size.checked_sub(1)?);
    *whole.body_mut() = whole.body().get(first..=last).filter(|part| !part.is_empty())?.to_vec();
    *whole.status_mut() = http::StatusCode::PARTIAL_CONTENT;
    whole.headers_mut().insert("content-length", (last + 1 - first).into());
    whole.headers_mut().insert("content-range", format!("bytes {first}-{last}/{size}").parse().ok()?);
    Some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_answer_is_cut_to_its_range() {
        let part = |text: &str, range| cut(http::Response::new(text.into()), range);
        let end = part("abcde", (3, 99)).unwrap();
        assert_eq!(
            (&**end.body(), end.headers()["content-range"].as_bytes()),
            (&b"de"[..], &b"bytes 3-4/5"[..])
        );
        assert!(part("abcde", (5, 9)).is_none() && part("", (0, 9)).is_none());
    }
}
