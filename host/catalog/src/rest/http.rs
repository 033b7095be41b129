//! One HTTP exchange with one server.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use inlet_core::{Error, Result};
use ureq::Agent;
use ureq::http::{self, Method, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(40);
const CONNECTIONS: usize = 128;
const BUFFER_BYTES: usize = 32 << 10;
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
}

impl Endpoint {
    /// The error doesn't repeat the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim().trim_end_matches('/');
        let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let is_plain =
            |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['@', '?', '#']);
        let authority = url.parse().ok().filter(is_plain).and_then(|uri| uri.into_parts().authority);
        let authority = authority.ok_or_else(|| {
            Error::definition("it isn't an HTTP server's address")
                .with_fix("write `https://HOST` or `http://HOST:PORT`, without a user or a query")
        })?;
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        let is_local = authority.host() == "localhost" || address.is_ok_and(|address| address.is_loopback());
        Ok(Self { url, host: authority.to_string(), may_use_proxy: !is_local, agent: OnceLock::new() })
    }

    /// Whatever the environment says.
    pub fn without_proxy(self) -> Self {
        Self { may_use_proxy: false, ..self }
    }

    /// `target` is an encoded path and query. Any status is a reply. The error is `Transient` if a retry can help.
    pub fn send(&self, method: &Method, target: &str, headers: &Headers, body: &[u8]) -> Result<Reply> {
        let start = http::Request::builder().method(method).uri(format!("{}{target}", self.url));
        let request = headers.iter().fold(start, |request, (name, value)| request.header(name, value));
        let agent = self.agent.get_or_init(|| self.new_agent());
        let exchange = || {
            let mut response =
                if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) }?;
            let request_id = response.headers().get("x-request-id").and_then(|id| id.to_str().ok());
            Ok(Reply {
                status: response.status().as_u16(),
                request_id: request_id.map(str::to_owned),
                body: response.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec()?,
            })
        };
        exchange().map_err(explain)
    }

    fn new_agent(&self) -> Agent {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            // Another host would get the credentials.
            .max_redirects(0)
            .user_agent(concat!("inlet/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections(CONNECTIONS)
            .max_idle_connections_per_host(CONNECTIONS)
            .max_response_header_size(BUFFER_BYTES)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_send_request(Some(REPLY_TIMEOUT))
            .timeout_send_body(Some(REPLY_TIMEOUT))
            .timeout_recv_response(Some(REPLY_TIMEOUT))
            .timeout_recv_body(Some(REPLY_TIMEOUT));
        if !self.may_use_proxy {
            config = config.proxy(None);
        }
        if !self.url.starts_with("http://") {
            config = config.tls_config(tls());
        }
        config.build().new_agent()
    }
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn is_passing_fault(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..)
    }
}

fn tls() -> TlsConfig {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    #[expect(deprecated, reason = "the other provider takes minutes to build, and may need CMake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&roots))
        .build()
}

fn explain(error: ureq::Error) -> Error {
    let untrusted = |cause: &dyn std::error::Error| {
        Error::fatal(format!("TLS failed: {cause}"))
            .with_fix("check the address. For a private authority, name its certificate in SSL_CERT_FILE")
    };
    let is_tls = |cause: &io::Error| cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>());
    match error {
        ureq::Error::Rustls(cause) => untrusted(&cause),
        ureq::Error::Io(cause) if is_tls(&cause) => untrusted(&cause),
        ureq::Error::Io(cause) => Error::transient(cause),
        ureq::Error::Http(_) => {
            Error::fatal("a header or a credential has a character that HTTP can't carry")
                .with_fix("look for a line break in it")
        }
        ureq::Error::BodyExceedsLimit(_) => Error::fatal("its reply is larger than 64 MiB"),
        other => Error::transient(other),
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
