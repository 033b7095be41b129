use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

/// An `http` or `https` URL. It's displayed as its origin alone, because a path or a query may be a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    pub(super) is_https: bool,
    /// In lower case, and without the scheme's own port.
    pub(super) authority: String,
    pub(super) path_and_query: String,
}

impl Url {
    /// Whether the scheme, the host and the port are the same.
    pub fn has_origin_of(&self, other: &Self) -> bool {
        (self.is_https, &self.authority) == (other.is_https, &other.authority)
    }

    pub fn is_https(&self) -> bool {
        self.is_https
    }

    pub fn path_and_query(&self) -> &str {
        &self.path_and_query
    }

    /// Where a `Location` header leads from here.
    pub fn join(&self, location: &str) -> Result<Self, &'static str> {
        let path = self.path_and_query.split('?').next().unwrap_or_default();
        let has_scheme = location.split(['/', '?', '#']).next().is_some_and(|start| start.contains(':'));
        let mut url: Self = match location.as_bytes() {
            _ if has_scheme => location.to_owned(),
            [b'/', b'/', ..] => format!("{}:{location}", self.scheme()),
            [b'/', ..] => format!("{self}{location}"),
            [b'?', ..] => format!("{self}{path}{location}"),
            [] | [b'#', ..] => return Ok(self.clone()),
            _ => format!("{self}{}/{location}", path.rsplit_once('/').unwrap_or_default().0),
        }
        .parse()?;
        url.path_and_query = without_dots(&url.path_and_query);
        Ok(url)
    }

    fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }
}

/// Resolves the segments `.` and `..`.
fn without_dots(path_and_query: &str) -> String {
    let (path, query) = path_and_query.split_at(path_and_query.find('?').unwrap_or(path_and_query.len()));
    let mut segments = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        segments.push("");
    }
    format!("/{}{query}", segments.join("/"))
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (is_https, own_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (false, ":80"),
            "https" => (true, ":443"),
            _ => return Err("a URL must start with http:// or https://"),
        };
        if !rest.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a URL's spaces and non-ASCII characters must be percent-encoded");
        }
        let rest = rest.split('#').next().unwrap_or_default();
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("a user and a password go in an Authorization header, not in the URL");
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port),
            _ => (authority, &own_port[1..]),
        };
        if host.is_empty() || port.parse::<u16>().is_err() {
            return Err("a URL needs a host, and its port must be a number up to 65535");
        }
        let authority = authority.strip_suffix(own_port).unwrap_or(authority).to_ascii_lowercase();
        let slash = if path.starts_with('/') { "" } else { "/" };
        Ok(Self { is_https, authority, path_and_query: format!("{slash}{path}") })
    }
}

impl Display for Url {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}://{}", self.scheme(), self.authority)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_are_resolved_against_the_request() {
        let base: Url = "HTTPS://Host:443/a/b?c=/d#e".parse().unwrap();
        for (location, expected) in [
            ("", "https://host/a/b?c=/d"),
            ("?x", "https://host/a/b?x"),
            ("x?y=http://z", "https://host/a/x?y=http://z"),
            ("../../x/.", "https://host/x/"),
            ("/x", "https://host/x"),
            ("//other:80", "https://other:80/"),
            ("http://[::1]?x", "http://[::1]/?x"),
        ] {
            let url = base.join(location).unwrap();
            assert_eq!(format!("{url}{}", url.path_and_query), expected);
        }
    }

    #[test]
    fn what_could_leak_a_password_is_refused() {
        for text in
            ["host/a", "ftp://host", "http://", "http://u:p@host", "http://u:p/w@host", "http://a/b c"]
        {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }
}
