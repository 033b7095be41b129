//! One HTTP exchange with one server.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use inlet_core::{Error, Result};
use ureq::http::{self, Method};
use ureq::{Agent, AsSendBody, Body};

const LONGEST_SILENCE: Duration = Duration::from_secs(40);
const LARGEST_REPLY: u64 = 64 << 20;

/// By their names in lower case.
pub type Headers = BTreeMap<String, String>;

pub struct Endpoint {
    /// Without a slash at its end.
    pub url: String,
    /// With its port, if one was given.
    pub host: String,
    may_use_proxy: bool,
    agent: OnceLock<Agent>,
}

pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    pub request_id: Option<String>,
    /// Before the next request.
    pub wait: Option<Duration>,
}

impl Endpoint {
    /// The error doesn't repeat the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let (url, authority) = inlet_net::server_url(text, "http").ok_or_else(|| {
            Error::definition("it isn't an HTTP server's address")
                .with_fix("write `https://HOST` or `http://HOST:PORT`, without a user or a query")
        })?;
        Ok(Self { url, host: authority.to_string(), may_use_proxy: true, agent: OnceLock::new() })
    }

    /// Whatever the environment says.
    pub fn without_proxy(self) -> Self {
        Self { may_use_proxy: false, ..self }
    }

    /// The same server, without the path.
    pub fn root(&self) -> Self {
        let url = self.url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        Self { url, host: self.host.clone(), may_use_proxy: self.may_use_proxy, agent: self.agent.clone() }
    }

    /// `target` is an encoded path and query. Any status is a reply. The error is `Transient` if a retry can help.
    pub fn send(&self, method: &Method, target: &str, headers: &Headers, body: &[u8]) -> Result<Reply> {
        let start = http::Request::builder().method(method).uri(format!("{}{target}", self.url));
        let request = headers.iter().fold(start, |request, (name, value)| request.header(name, value));
        let exchange = || {
            let mut response = if body.is_empty() && method != Method::PUT {
                self.run(request.body(())?)
            } else {
                self.run(request.body(body)?)
            }?;
            let request_id =
                ["x-request-id", "x-acs-request-id"].iter().find_map(|name| response.headers().get(*name));
            let request_id = request_id.and_then(|id| id.to_str().ok());
            Ok(Reply {
                status: response.status().as_u16(),
                request_id: request_id.map(str::to_owned),
                wait: inlet_net::retry_after(response.headers()),
                body: response.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec()?,
            })
        };
        exchange().map_err(explain)
    }

    fn run(&self, request: http::Request<impl AsSendBody>) -> Result<http::Response<Body>, ureq::Error> {
        let agent = self.agent.get_or_init(|| inlet_net::agent(LONGEST_SILENCE));
        if self.may_use_proxy { inlet_net::run(agent, request) } else { agent.run(request) }
    }
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn is_passing_fault(&self) -> bool {
        inlet_net::status_may_pass(self.status)
    }
}

fn explain(error: ureq::Error) -> Error {
    match error {
        ureq::Error::Http(_) => {
            Error::fatal("a header or a credential has a character that HTTP can't carry")
                .with_fix("look for a line break in it")
        }
        ureq::Error::BodyExceedsLimit(_) => Error::fatal("its reply is larger than 64 MiB"),
        _ if inlet_net::is_proxys_fault(&error) => {
            Error::fatal(error.into_io()).with_fix(inlet_net::PROXY_FIX)
        }
        _ if !inlet_net::may_pass(&error) => Error::fatal(format!("TLS failed: {}", error.into_io()))
            .with_fix("check the address. For a private authority, name its certificate in SSL_CERT_FILE"),
        _ => Error::transient(error.into_io()),
    }
}

/// As Java's `URLEncoder` does, because signatures cover the encoded text.
pub fn encode(text: &str) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b' ' => encoded.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte) => encoded.push(byte.into()),
            _ => encoded += &format!("%{byte:02X}"),
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(encode("a b+c/../é?#%~*"), "a+b%2Bc%2F..%2F%C3%A9%3F%23%25%7E*");
    }

    #[test]
    fn an_address_needs_no_scheme_and_may_hold_no_password() {
        let endpoint = Endpoint::parse("localhost:8181/api/").unwrap();
        assert_eq!((&*endpoint.url, &*endpoint.host), ("http://localhost:8181/api", "localhost:8181"));
        for wrong in ["thrift://localhost:9083", "http://me:hunter2@localhost", "http://local host", ""] {
            assert!(Endpoint::parse(wrong).is_err_and(|error| !error.message().contains("hunter2")));
        }
    }
}
