//! Carries object_store's requests, on the caller's own thread.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use inlet_core::MemoryPool;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;
use ureq::Agent;

/// Each has its pool of connections.
static AGENTS: Mutex<BTreeMap<Duration, Agent>> = Mutex::new(BTreeMap::new());
/// Counts requests, each of which takes a descriptor.
static TURNS: LazyLock<Arc<MemoryPool>> = LazyLock::new(|| MemoryPool::new(256));

/// With the longest silence.
#[derive(Debug, Clone)]
pub struct Transport(pub Duration);

/// It has nothing of an answer's text, which may repeat our credentials.
#[derive(Debug)]
pub enum Failure {
    Refusal { status: u16, code: String, region: Option<String> },
    Silence { host: String, cause: String, may_pass: bool },
}

impl Failure {
    pub fn within<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref())
    }

    fn refusal(answer: &http::Response<Vec<u8>>) -> Self {
        let text = String::from_utf8_lossy(answer.body());
        let word = |tag: &str| {
            let (_, rest) = text.split_once(&format!("<{tag}>"))?;
            Some(rest.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').take(64).collect())
        };
        let header = answer.headers().get("x-amz-bucket-region").and_then(|value| value.to_str().ok());
        let region = header.map(str::to_owned).or(word("Region"));
        Self::Refusal { status: answer.status().as_u16(), code: word("Code").unwrap_or_default(), region }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refusal { status, code, .. } => {
                write!(f, "the store answered {}", format!("{status} {code}").trim())
            }
            Self::Silence { host, cause, .. } => write!(f, "no answer from {host}: {cause}"),
        }
    }
}

impl std::error::Error for Failure {}

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // object_store sets this for the machine's metadata service, which must fail fast where there's none.
        let quick =
            options.get_config_value(&object_store::ClientConfigKey::ConnectTimeout).as_deref() == Some("1s");
        Ok(HttpClient::new(if quick { Self(Duration::from_secs(1)) } else { self.clone() }))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let (host, body) = (head.uri.authority().map(ToString::to_string), body.collect().await?.to_bytes());
        let agent = AGENTS.lock().entry(self.0).or_insert_with(|| inlet_http::agent(self.0)).clone();
        let (is_head, _turn) = (head.method == http::Method::HEAD, TURNS.reserve(1));
        let answer = match head.method {
            http::Method::PUT | http::Method::POST => {
                inlet_http::run(&agent, http::Request::from_parts(head, &body[..]))
            }
            _ => inlet_http::run(&agent, http::Request::from_parts(head, ())),
        };
        let whole = |answer: http::Response<ureq::Body>| {
            let (head, body) = answer.into_parts();
            Ok(http::Response::from_parts(head, body.into_with_config().limit(u64::MAX).read_to_vec()?))
        };
        let failure = match answer.and_then(whole) {
            Ok(answer) if answer.status().is_success() => return Ok(answer.map(Into::into)),
            // It has no body to say so.
            Ok(answer) if is_head && answer.status() == 404 => {
                Failure::Refusal { status: 404, code: "NoSuchKey".into(), region: None }
            }
            Ok(answer) => Failure::refusal(&answer),
            Err(cause) => Failure::Silence {
                host: host.unwrap_or_default(),
                may_pass: inlet_http::may_pass(&cause),
                cause: cause.to_string(),
            },
        };
        Err(HttpError::new(HttpErrorKind::Unknown, failure))
    }
}
