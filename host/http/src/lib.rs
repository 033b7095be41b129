//! A blocking HTTP client for very many small requests from very many threads.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Error};

const IDLE_CONNECTIONS: usize = 256;
/// For each direction of each connection.
const BUFFER_BYTES: usize = 16 << 10;
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const ADDRESSES_HOLD: Duration = Duration::from_secs(5);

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
