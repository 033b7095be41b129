//! What a plugin may reach outside its sandbox.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inlet_core::units::number_in;
use inlet_core::{Error, Form, Key, Mention, Options, Result};
use ipnet::IpNet;
use parking_lot::Mutex;
use wasmtime_wasi::sockets::SocketAddrUse;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

pub const KEYS: &[Key] = &[
    Key::new("files", Form::Texts, "Folders that it may read, by the names that they have here."),
    Key::new("write", Form::Texts, "Folders that it may also write."),
    Key::new("env", Form::Texts, "The names of environment variables that it may read."),
    Key::new(
        "hosts",
        Form::Texts,
        "Where it may connect by TCP: names, addresses and CIDR ranges, each with or without `:PORT`.",
    ),
];

#[derive(Default)]
pub struct Allow {
    folders: Vec<Folder>,
    variables: Vec<String>,
    hosts: Arc<Vec<Host>>,
}

struct Folder {
    written: String,
    path: PathBuf,
    is_writable: bool,
}

struct Host {
    addresses: Addresses,
    port: Option<u16>,
}

enum Addresses {
    Range(IpNet),
    Name(String),
}

impl Allow {
    pub fn read(section: &Options, base: &Path) -> Self {
        let each = |key| section.texts(key).unwrap_or_default();
        let mut folders = Vec::new();
        for (is_writable, key) in [(false, "files"), (true, "write")] {
            for (written, mention) in each(key) {
                let path = base.join(&written);
                if !path.is_dir() {
                    let problem = Error::definition(format!("{} isn't a folder", path.display()));
                    section.report.error(
                        mention
                            .blame(problem.with_fix("name a folder that holds only what the plugin needs")),
                    );
                }
                folders.extend(path.is_dir().then_some(Folder { written, path, is_writable }));
            }
        }
        let host = |(text, mention): (String, Mention)| {
            section.report.ok(Host::parse(&text).map_err(|error| mention.blame(error)))
        };
        Self {
            folders,
            variables: each("env").into_iter().map(|(name, _)| name).collect(),
            hosts: Arc::new(each("hosts").into_iter().filter_map(host).collect()),
        }
    }

    /// A refused address goes into `denied`.
    pub fn grant(
        &self,
        wasi: &mut WasiCtxBuilder,
        denied: Arc<Mutex<Option<SocketAddr>>>,
    ) -> wasmtime::Result<()> {
        for Folder { written, path, is_writable } in &self.folders {
            wasi.preopened_dir(
                path,
                written,
                if *is_writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly },
            )?;
        }
        for name in &self.variables {
            std::env::var(name).into_iter().for_each(|value| _ = wasi.env(name, value));
        }
        let hosts = self.hosts.clone();
        let has_names = hosts.iter().any(|host| matches!(host.addresses, Addresses::Name(_)));
        wasi.allow_tcp(true).allow_udp(false).allow_ip_name_lookup(has_names).socket_addr_check(
            move |address, purpose| {
                let (hosts, denied) = (hosts.clone(), denied.clone());
                Box::pin(async move {
                    match purpose {
                        SocketAddrUse::TcpConnect => {}
                        // Connecting binds first. Listening is asked about apart, and refused.
                        SocketAddrUse::TcpBind => {
                            return address.ip().is_unspecified() && address.port() == 0;
                        }
                        _ => return false,
                    }
                    for host in hosts.iter() {
                        if host.covers(address).await {
                            return true;
                        }
                    }
                    *denied.lock() = Some(address);
                    false
                })
            },
        );
        Ok(())
    }
}

impl Host {
    fn parse(text: &str) -> Result<Self> {
        let range = |text: &str| text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        let (host, port) = match text.rsplit_once(':').filter(|_| range(text).is_none()) {
            Some((host, port)) => (host.trim_matches(['[', ']']), Some(number_in(1, u16::MAX)(port)?)),
            None => (text, None),
        };
        let is_name = !host.is_empty()
            && host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
        let addresses =
            range(host).map(Addresses::Range).or_else(|| is_name.then(|| Addresses::Name(host.to_owned())));
        addresses.map(|addresses| Self { addresses, port }).ok_or_else(|| {
            Error::definition(format!("`{text}` isn't a host"))
                .with_fix("write db.example.com, 10.0.0.7:9123 or 10.0.0.0/8")
        })
    }

    async fn covers(&self, address: SocketAddr) -> bool {
        self.port.is_none_or(|port| port == address.port())
            && match &self.addresses {
                Addresses::Range(range) => range.contains(&address.ip()),
                Addresses::Name(name) => tokio::net::lookup_host((name.as_str(), 0))
                    .await
                    .is_ok_and(|mut found| found.any(|found| found.ip() == address.ip())),
            }
    }
}
