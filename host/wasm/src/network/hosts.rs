//! An entry of `allow.hosts`.

use std::net::{IpAddr, SocketAddr};

use inlet_config::units::number_in;
use inlet_core::{Error, Result};
use ipnet::IpNet;

pub struct Host {
    addresses: Addresses,
    port: Option<u16>,
}

enum Addresses {
    All,
    Range(IpNet),
    Name(String),
    /// With its first dot.
    Suffix(String),
}

impl Host {
    pub const ANY: Self = Self { addresses: Addresses::All, port: None };

    pub fn parse(text: &str) -> Result<Self> {
        let range = |text: &str| {
            let text = text.trim_matches(['[', ']']);
            text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
        };
        let invalid = || {
            Error::definition(format!("`{text}` isn't a host"))
                .with_fix("write db.example.com, \"*.example.com:443\", 10.0.0.7:9123 or 10.0.0.0/8")
        };
        let (host, port) = match text.trim().rsplit_once(':').filter(|_| range(text.trim()).is_none()) {
            Some((host, port)) => (host, Some(number_in(1, u16::MAX)(port).map_err(|_| invalid())?)),
            None => (text.trim(), None),
        };
        let name = plain(host.strip_prefix('*').filter(|rest| rest.starts_with('.')).unwrap_or(host));
        let is_name = name.contains(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
        let addresses = match range(host) {
            Some(range) => Addresses::Range(range),
            None if host == "*" => Addresses::All,
            None if !is_name => return Err(invalid()),
            None if name.starts_with('.') => Addresses::Suffix(name),
            None => Addresses::Name(name),
        };
        Ok(Self { addresses, port })
    }

    /// Whether the name could lead here. Any name could lead into a range.
    pub fn may_hold(&self, name: &str) -> bool {
        match &self.addresses {
            Addresses::All => true,
            Addresses::Range(range) => {
                range.prefix_len() < range.max_prefix_len()
                    || (range.addr().is_loopback() && plain(name) == "localhost")
            }
            Addresses::Name(own) => plain(name) == *own,
            Addresses::Suffix(suffix) => plain(name).ends_with(suffix),
        }
    }

    /// Whether some address of the name could be covered, once it's looked up.
    pub fn may_cover(&self, name: &str, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
            && (matches!(self.addresses, Addresses::Range(_)) || self.may_hold(name))
    }

    /// `names` are those that were found to have the address.
    pub fn covers(&self, address: SocketAddr, names: &[&str]) -> bool {
        self.port.is_none_or(|port| port == address.port())
            && match &self.addresses {
                Addresses::All => true,
                Addresses::Range(range) => range.contains(&address.ip().to_canonical()),
                _ => names.iter().any(|name| self.may_hold(name)),
            }
    }
}

fn plain(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_covers_its_own_and_no_more() {
        let covers = |host: &str, address: &str, name: &str| {
            Host::parse(host).unwrap().covers(address.parse().unwrap(), &[name])
        };
        assert!(covers("10.0.0.0/8:80", "10.1.2.3:80", "") && !covers("10.0.0.0/8:80", "10.1.2.3:81", ""));
        assert!(covers("[::1]:80", "[::1]:80", "") && covers("fd00::/8", "[fd00::7]:1", ""));
        assert!(covers("DB.example.com", "10.0.0.1:1", "db.example.com."));
        for suffix in ["*.example.com", ".example.com"] {
            assert!(covers(suffix, "10.0.0.1:1", "a.b.example.com"));
            assert!(!covers(suffix, "10.0.0.1:1", "badexample.com"));
        }
        assert!(covers("*:443", "10.0.0.1:443", "") && !covers("*:443", "10.0.0.1:80", ""));
        for bad in ["", "http://a.com", "a.com:0", "10.0.0.*", "10.0.0.256", "*a.com", "10.0.0.0/33"] {
            assert!(Host::parse(bad).is_err(), "{bad}");
        }
    }
}
