//! A blocking HTTP client for very many small requests from very many threads.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::uri::Authority;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, AsSendBody, Body, Error};

const IDLE_CONNECTIONS: usize = 256;
/// For each direction of each connection.
const BUFFER_BYTES: usize = 16 << 10;
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const ADDRESSES_HOLD: Duration = Duration::from_secs(5);
/// The start of the IPv6 addresses of EC2's metadata services.
const AMAZONS_OWN: [u16; 2] = [0xfd00, 0xec2];

/// The system's, or those in `SSL_CERT_FILE`.
static ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().map(|root| Certificate::from_der(root).to_owned()).into()
});

/// It follows no redirect, and takes any status for an answer. `timeout` is the longest silence.
pub fn agent(timeout: Duration) -> Agent {
    #[expect(deprecated, reason = "the other provider takes minutes to build, and may need CMake")]
    let tls = TlsConfig::builder()
        .root_certs(ROOTS.clone())
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("inlet/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(timeout.min(LONGEST_CONNECT)))
        .timeout_per_read(Some(timeout))
        .timeout_per_write(Some(timeout))
        .input_buffer_size(BUFFER_BYTES)
        .output_buffer_size(BUFFER_BYTES)
        .max_response_header_size(BUFFER_BYTES)
        .max_idle_connections(IDLE_CONNECTIONS)
        .max_idle_connections_per_host(IDLE_CONNECTIONS);
    Agent::with_parts(config.build(), DefaultConnector::default(), Addresses::default())
}

/// A proxy would reach its own machine and role in place of ours, so those addresses never go through one.
pub fn run(agent: &Agent, request: Request<impl AsSendBody>) -> Result<Response<Body>, Error> {
    let host = request.uri().host().unwrap_or_default();
    let is_near = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.segments()[..2] == AMAZONS_OWN,
        Err(_) => host == "localhost",
    };
    if is_near { run_directly(agent, request) } else { agent.run(request) }
}

pub fn run_directly(agent: &Agent, request: Request<impl AsSendBody>) -> Result<Response<Body>, Error> {
    agent.run(agent.configure_request(request).proxy(None).build())
}

/// The text as a URL without a slash at its end, if it's an HTTP server's, with no user, query or fragment.
pub fn server_url(text: &str, default_scheme: &str) -> Option<(String, Authority)> {
    let text = text.trim().trim_end_matches('/');
    let url = if text.contains("://") { text.to_owned() } else { format!("{default_scheme}://{text}") };
    let is_plain =
        |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['@', '?', '#']);
    let authority = url.parse().ok().filter(is_plain)?.into_parts().authority?;
    Some((url, authority))
}

/// Whether a request that got this status may work later.
pub fn status_may_pass(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..)
}

/// Whether the same request may work later. One that met a wrong certificate won't.
pub fn may_pass(error: &Error) -> bool {
    match error {
        Error::Io(cause) => cause.kind() != ErrorKind::InvalidData,
        Error::Tls(_) | Error::Rustls(_) | Error::BadUri(_) | Error::Http(_) => false,
        _ => true,
    }
}

/// ureq looks the host up for each request, even with an open connection, and clouds limit such lookups.
#[derive(Debug, Default)]
struct Addresses(Mutex<HashMap<String, (Instant, ResolvedSocketAddrs)>>);

impl Resolver for Addresses {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        let key = format!("{:?} {:?}", uri.scheme(), uri.authority());
        if let Some((_, known)) = self.0.lock().get(&key).filter(|(at, _)| at.elapsed() < ADDRESSES_HOLD) {
            return Ok(known.clone());
        }
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        self.0.lock().insert(key, (Instant::now(), found.clone()));
        Ok(found)
    }
}
