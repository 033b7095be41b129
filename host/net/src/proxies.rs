//! Which proxy a request goes through, by curl's rules for the environment.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

/// The start of the IPv6 addresses of EC2's metadata services.
const AMAZONS_OWN: [u16; 2] = [0xfd00, 0xec2];
const DEFAULT_PORT: u16 = 1080;

pub struct Proxies {
    http: Option<Choice>,
    https: Option<Choice>,
    exempt: String,
}

pub struct Choice {
    pub variable: &'static str,
    /// `None` when the variable names no HTTP proxy.
    pub proxy: Option<Proxy>,
}

impl Proxies {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|name| Some((*name, variable(name).filter(|text| !text.is_empty())?)))
        };
        let choose = |names| first(names).map(|(variable, text)| Choice { variable, proxy: parse(&text) });
        Self {
            // Not in capitals: a CGI program gets that from a request's header.
            http: choose(&["http_proxy", "all_proxy", "ALL_PROXY"]),
            https: choose(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            exempt: first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1.to_ascii_lowercase(),
        }
    }

    pub fn choose(&self, uri: &Uri) -> Option<&Choice> {
        let choice = if uri.scheme_str() == Some("https") { &self.https } else { &self.http }.as_ref()?;
        let host = uri.host()?.trim_matches(['[', ']', '.']).to_ascii_lowercase();
        let mut entries = self.exempt.split([',', ' ', '\t']);
        let is_exempt = self.exempt.trim() == "*" || entries.any(|entry| covers(entry, &host));
        (!is_exempt && !is_near(&host)).then_some(choice)
    }
}

fn parse(text: &str) -> Option<Proxy> {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
    let rest = rest.trim_end_matches('/');
    let proxy = Proxy::new(&format!("{scheme}://{rest}")).ok()?;
    match (proxy.protocol(), proxy.uri().port()) {
        (ProxyProtocol::Http, None) => Proxy::new(&format!("http://{rest}:{DEFAULT_PORT}")).ok(),
        (ProxyProtocol::Http | ProxyProtocol::Https, _) => Some(proxy),
        _ => None,
    }
}

/// A name covers those within it. No name is looked up to compare it with an address.
fn covers(entry: &str, host: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return entry.parse() == Ok(address)
            || entry.parse().is_ok_and(|range: IpNet| range.contains(&address));
    }
    let before = host.strip_suffix(entry.trim_matches('.'));
    before.is_some_and(|before| before.is_empty() || before.ends_with('.'))
}

/// A proxy would reach its own machine and role in place of ours.
fn is_near(host: &str) -> bool {
    match host.parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.segments()[..2] == AMAZONS_OWN,
        Err(_) => host == "localhost",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)], url: &str) -> Option<&'static str> {
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        Proxies::read(variable).choose(&url.parse().unwrap()).map(|choice| choice.variable)
    }

    #[test]
    fn each_scheme_has_its_own_variables() {
        let both = |variables: &[_]| ["http://a.test", "https://a.test"].map(|url| chosen(variables, url));
        assert_eq!(both(&[("HTTPS_PROXY", "p"), ("HTTP_PROXY", "p")]), [None, Some("HTTPS_PROXY")]);
        assert_eq!(both(&[("http_proxy", "p"), ("https_proxy", "")]), [Some("http_proxy"), None]);
        assert_eq!(
            both(&[("ALL_PROXY", "p"), ("HTTPS_PROXY", "p"), ("https_proxy", "p")]),
            [Some("ALL_PROXY"), Some("https_proxy")]
        );
    }

    #[test]
    fn domains_and_ranges_are_exempt() {
        for (list, host, is_exempt) in [
            ("corp.test", "lake.s3.CORP.test:9000", true),
            ("other.test, .Corp.test.", "corp.test.", true),
            ("corp.test", "notcorp.test", false),
            ("a.test,,", "b.test", false),
            ("10.0.0.0/8", "10.2.3.4", true),
            ("10.0.0.0/8,3.4", "11.2.3.4", false),
            ("2001:db8::/32", "[2001:db8::1]", true),
            ("192.0.2.1", "192.0.2.1", true),
            ("*", "192.0.2.1", true),
            ("", "127.0.0.1", true),
            ("", "169.254.169.254", true),
        ] {
            let choice = chosen(&[("all_proxy", "p"), ("NO_PROXY", list)], &format!("http://{host}"));
            assert_eq!(choice.is_none(), is_exempt, "{host} in {list}");
        }
    }

    #[test]
    fn a_proxy_speaks_http_and_has_curls_port() {
        let port = |text| parse(text).map(|proxy| proxy.port());
        assert_eq!(["p", "http://me:pw@p:3128/", "https://p"].map(port), [1080, 3128, 443].map(Some));
        assert_eq!(["socks5://p", "ftp://p", "a b"].map(port), [None; 3]);
    }
}
