//! How a request to a store, or for its credentials, went wrong.

use std::fmt::{self, Display};
use std::time::Duration;

use inlet_net::Pace;

/// STS gives these with the status 400.
const THROTTLING_CODES: [&str; 5] =
    ["SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestThrottled"];
const PASSING_CODES: [&str; 4] =
    ["RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "IDPCommunicationError"];

/// It has nothing of an answer's text, which may repeat our credentials.
#[derive(Debug)]
pub enum Failure {
    Refusal {
        status: u16,
        code: String,
        /// Where the store says that the bucket is.
        region: Option<String>,
        endpoint: Option<String>,
        wait: Option<Duration>,
    },
    Silence {
        host: String,
        cause: String,
        may_pass: bool,
        is_proxys_fault: bool,
    },
}

impl Failure {
    pub fn within<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref())
    }

    pub fn of(status: u16, code: &str) -> Self {
        Self::Refusal { status, code: code.into(), region: None, endpoint: None, wait: None }
    }

    pub fn refusal(answer: &http::Response<Vec<u8>>) -> Self {
        let text = String::from_utf8_lossy(answer.body());
        let word = |text: &str| -> String {
            text.chars().take_while(|c| c.is_ascii_alphanumeric() || "-.".contains(*c)).take(128).collect()
        };
        let header = answer.headers().get("x-amz-bucket-region").and_then(|value| value.to_str().ok());
        Self::Refusal {
            status: answer.status().as_u16(),
            code: element(&text, "Code").map(word).unwrap_or_default(),
            region: header.or(element(&text, "Region")).map(word),
            endpoint: element(&text, "Endpoint").map(word),
            wait: inlet_net::retry_after(answer.headers()),
        }
    }

    pub fn silence(host: Option<String>, cause: &ureq::Error) -> Self {
        Self::Silence {
            host: host.unwrap_or_default(),
            cause: cause.to_string(),
            may_pass: inlet_net::may_pass(cause),
            is_proxys_fault: inlet_net::is_proxys_fault(cause),
        }
    }

    pub fn may_pass(&self) -> bool {
        match self {
            Self::Refusal { status, code, .. } => {
                inlet_net::status_may_pass(*status)
                    || THROTTLING_CODES.iter().chain(&PASSING_CODES).any(|known| known == code)
            }
            Self::Silence { may_pass, .. } => *may_pass,
        }
    }

    /// Slows the requests down, if that's what it asks for.
    pub fn tell(&self, pace: &Pace) {
        if let Self::Refusal { status, code, wait, .. } = self
            && self.may_pass()
            && (*status == 429 || wait.is_some() || THROTTLING_CODES.contains(&&**code))
        {
            pace.slow_down(*wait);
        }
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

/// The text of the first XML element of that name, for one that needs no escapes.
pub fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    rest.split('<').next().map(str::trim)
}
