//! Hands plain requests to a proxy with their whole URL. ureq would ask for a tunnel, which most proxies allow only to
//! the port of HTTPS.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use inlet_core::Result;
use ureq::Error;
use ureq::config::Config;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};

#[derive(Debug)]
pub struct Forwarding {
    usual: DefaultConnector,
    /// With no proxy.
    direct: Config,
}

impl Forwarding {
    pub fn new(direct: Config) -> Self {
        Self { usual: DefaultConnector::default(), direct }
    }
}

impl Connector for Forwarding {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        let proxy = details.config.proxy().filter(|_| !details.needs_tls());
        let Some((proxy, server)) = proxy.zip(details.uri.authority()) else {
            return self.usual.connect(details, None);
        };
        let to_proxy = ConnectionDetails {
            uri: proxy.uri(),
            addrs: details.resolver.resolve(proxy.uri(), &self.direct, details.timeout)?,
            config: &self.direct,
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        let login = proxy.username().map(|user| format!("{user}:{}", proxy.password().unwrap_or_default()));
        let header = login.map(|login| format!("proxy-authorization: Basic {}\r\n", BASE64.encode(login)));
        Ok(self.usual.connect(&to_proxy, None)?.map(|proxy| {
            let (origin, header) = (format!("http://{server}"), header.unwrap_or_default());
            Box::new(Forwarded { proxy, origin, header, is_between_requests: true }) as _
        }))
    }
}

/// A connection to a proxy, for one server's requests.
struct Forwarded {
    proxy: Box<dyn Transport>,
    origin: String,
    /// A whole line, or nothing.
    header: String,
    is_between_requests: bool,
}

impl std::fmt::Debug for Forwarded {
    /// The header holds a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.proxy.fmt(f)
    }
}

impl Transport for Forwarded {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.proxy.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if amount == 0 || !std::mem::take(&mut self.is_between_requests) {
            return self.proxy.transmit_output(amount, timeout);
        }
        let output = self.proxy.buffers().output();
        let (room, head) = (output.len(), &output[..amount]);
        let after = |mark| head.iter().position(|byte| *byte == mark).map_or(amount, |at| at + 1);
        let (path, headers) = (after(b' '), after(b'\n'));
        let (origin, header) = (self.origin.as_bytes(), self.header.as_bytes());
        let head = [&head[..path], origin, &head[path..headers], header, &head[headers..]].concat();
        head.chunks(room).try_for_each(|piece| {
            self.proxy.buffers().output()[..piece.len()].copy_from_slice(piece);
            self.proxy.transmit_output(piece.len(), timeout)
        })
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.is_between_requests = true;
        self.proxy.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.proxy.is_open()
    }
}
