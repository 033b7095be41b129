//! A blocking HTTP client for very many small requests from very many threads.

mod forwarding;
mod pace;
mod proxies;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use inlet_config::units::duration_in;
use inlet_core::Result;
use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::uri::Authority;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;
use ureq::{Agent, AsSendBody, Body, Error};

use forwarding::Forwarding;
use proxies::{Choice, Proxies};

pub use pace::{Pace, retry_after};

/// For an error of which `is_proxys_fault` holds.
pub const PROXY_FIX: &str = "set it to http://USER:PASSWORD@HOST:PORT, or add the server to NO_PROXY";
pub const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

const IDLE_CONNECTIONS: usize = 256;
/// For each direction of each connection.
const BUFFER_BYTES: usize = 16 << 10;
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const ADDRESSES_HOLD: Duration = Duration::from_secs(5);

static PROXIES: LazyLock<Proxies> = LazyLock::new(|| Proxies::read(|name| std::env::var(name).ok()));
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
        .proxy(None)
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(timeout.min(LONGEST_CONNECT)))
        .timeout_per_read(Some(timeout))
        .timeout_per_write(Some(timeout))
        .input_buffer_size(BUFFER_BYTES)
        .output_buffer_size(BUFFER_BYTES)
        .max_response_header_size(BUFFER_BYTES)
        .max_idle_connections(IDLE_CONNECTIONS)
        .max_idle_connections_per_host(IDLE_CONNECTIONS)
        .build();
    Agent::with_parts(config.clone(), Forwarding::new(config), Addresses::default())
}

/// Through the proxy that the environment names for it. The agent's own `run` uses none.
pub fn run(agent: &Agent, request: Request<impl AsSendBody>) -> Result<Response<Body>, Error> {
    let Some(Choice { variable, proxy }) = PROXIES.choose(request.uri()) else { return agent.run(request) };
    let fault = |kind, text: &str| Error::Io(io::Error::new(kind, format!("the proxy in {variable} {text}")));
    if proxy.is_none() {
        return Err(fault(ErrorKind::Unsupported, "isn't an HTTP proxy, and SOCKS isn't supported"));
    }
    let wants_login = || fault(ErrorKind::Unsupported, "wants another login (407)");
    match agent.run(agent.configure_request(request).proxy(proxy.clone()).build()) {
        Ok(answer) if answer.status() == 407 => Err(wants_login()),
        Err(Error::ConnectProxyFailed(why)) if why.contains("407") => Err(wants_login()),
        Err(cause) if may_pass(&cause) => {
            Err(fault(ErrorKind::Other, &format!("didn't get through: {cause}")))
        }
        outcome => outcome,
    }
}

/// Whether the proxy's variable has to change.
pub fn is_proxys_fault(error: &Error) -> bool {
    matches!(error, Error::Io(cause) if cause.kind() == ErrorKind::Unsupported && cause.get_ref().is_some())
}

/// A setting for how long a server is waited for.
pub fn parse_wait(text: &str) -> inlet_core::Result<Duration> {
    duration_in("0s", "1d")(text)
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
        Error::Io(cause) => cause.kind() != ErrorKind::InvalidData && !is_proxys_fault(error),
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
        // As for curl, these names are this machine's, whatever a name server would say.
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let local = uri.host().filter(|host| host.ends_with(".localhost"));
        let local = local.and_then(|_| format!("http://localhost:{port}").parse().ok());
        let found = DefaultResolver::default().resolve(local.as_ref().unwrap_or(uri), config, timeout)?;
        self.0.lock().insert(key, (Instant::now(), found.clone()));
        Ok(found)
    }
}
