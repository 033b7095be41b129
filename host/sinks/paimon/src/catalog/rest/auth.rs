//! How requests prove who sends them.

use std::path::Path;
use std::sync::Arc;

use inlet_config::{Key, Options};
use inlet_core::{Diagnostic, Error, Result};
use regex::Regex;

use super::credentials::{AccessKey, Credentials, Origin};
use super::http::Endpoint;
use super::keys;
use super::keys::short;
use super::signing::Signer;

pub enum Auth {
    Anonymous,
    Bearer(String),
    Dlf(Signer, Box<Credentials>),
}

impl Auth {
    /// The error says what's missing. That's no mistake in the file: it may be run in another environment.
    pub fn read(options: &Options, endpoint: &Endpoint, base: &Path) -> Result<Self> {
        let token = given(options, &keys::TOKEN);
        let provider = options.text(keys::PROVIDER.name);
        if provider.as_deref() == Some("dlf") {
            ignore(options, &[keys::TOKEN], "`token.provider` is `dlf`");
            let credentials = Box::new(Credentials::new(origin(options, base)?));
            return Ok(Self::Dlf(signer(options, endpoint)?, credentials));
        }
        let of_dlf = [keys::KEY_ID, keys::KEY_SECRET, keys::SECURITY_TOKEN, keys::LOADER, keys::TOKEN_PATH];
        ignore(options, &of_dlf, "`token.provider` isn't `dlf`");
        match token {
            Some(token) => Ok(Self::Bearer(token)),
            None if provider.is_none() => Ok(Self::Anonymous),
            None => Err(Error::definition("`token.provider` is `bear`, and there's no token")
                .with_fix(format!("add `{}`", keys::TOKEN.name))),
        }
    }
}

fn origin(options: &Options, base: &Path) -> Result<Origin> {
    let of_key = [keys::KEY_ID, keys::KEY_SECRET, keys::SECURITY_TOKEN];
    let loader = options.text(keys::LOADER.name);
    if loader.as_deref() == Some("ecs") {
        ignore(options, &of_key, "the key comes from the ECS role");
        ignore(options, &[keys::TOKEN_PATH], "the key comes from the ECS role");
        let service = Endpoint::parse(&options.text(keys::ECS_URL.name).unwrap_or_default())
            .map_err(|error| error.within(options.name(keys::ECS_URL.name)))?;
        return Ok(Origin::Ecs { service: service.without_proxy(), role: given(options, &keys::ECS_ROLE) });
    }
    ignore(options, &[keys::ECS_URL, keys::ECS_ROLE], "`dlf.token-loader` isn't `ecs`");
    if let Some(path) = given(options, &keys::TOKEN_PATH) {
        ignore(options, &of_key, "the key comes from the token file");
        return Ok(Origin::File(base.join(path)));
    }
    if loader.is_some() {
        return Err(Error::definition("`dlf.token-loader` is `local_file`, and no file is named")
            .with_fix(format!("add `{}`", keys::TOKEN_PATH.name)));
    }
    // The parts of a key come from one place.
    let (parts, names) = match of_key.map(|key| given(options, &key)) {
        [None, None, _] => (
            ["ACCESS_KEY_ID", "ACCESS_KEY_SECRET", "SECURITY_TOKEN"].map(in_environment),
            "ALIBABA_CLOUD_ACCESS_KEY_ID and ALIBABA_CLOUD_ACCESS_KEY_SECRET",
        ),
        parts => (parts, "`catalog.properties.dlf.access-key-id` and its secret"),
    };
    let [Some(id), Some(secret), security_token] = parts else {
        return Err(Error::definition(
            "`token.provider` is `dlf`, and there's no access key with its secret",
        )
        .with_fix(format!(
            "add `{}` and `{}`, or `{}`, or `{}: ecs`; or set ALIBABA_CLOUD_ACCESS_KEY_ID and \
                 ALIBABA_CLOUD_ACCESS_KEY_SECRET",
            keys::KEY_ID.name,
            short(&keys::KEY_SECRET),
            short(&keys::TOKEN_PATH),
            short(&keys::LOADER),
        )));
    };
    Ok(Origin::Given(Arc::new(AccessKey { id, secret, security_token, expiration: None }), names))
}

fn signer(options: &Options, endpoint: &Endpoint) -> Result<Signer> {
    let chosen = options.text(keys::ALGORITHM.name);
    if chosen.as_ref().map_or(endpoint.url.to_lowercase().contains("dlfnext"), |name| name == "openapi") {
        return Ok(Signer::OpenApi { host: endpoint.host.clone() });
    }
    let region = given(options, &keys::REGION).or_else(|| region_in(&endpoint.host));
    let signer = |region| match chosen.as_deref() {
        Some("openapi-v4") => Signer::OpenApiV4 { host: endpoint.host.clone(), region },
        _ => Signer::Default { region },
    };
    region.or_else(|| in_environment("REGION_ID")).map(signer).ok_or_else(|| {
        Error::definition("DLF's signatures need a region, and the catalog's address names none")
            .with_fix(format!("add `{}`, such as `cn-hangzhou`", keys::REGION.name))
    })
}

fn region_in(host: &str) -> Option<String> {
    let pattern = Regex::new("(?:pre-)?([a-z]+-[a-z]+(?:-[0-9]+)?)").ok()?;
    Some(pattern.captures(host)?[1].to_owned())
}

fn given(options: &Options, key: &Key) -> Option<String> {
    options.text(key.name).and_then(trimmed)
}

fn in_environment(name: &str) -> Option<String> {
    std::env::var(format!("ALIBABA_CLOUD_{name}")).ok().and_then(trimmed)
}

fn trimmed(text: String) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn ignore(options: &Options, unused: &[Key], why: &str) {
    for key in unused.iter().filter(|key| options.contains(key.name)) {
        options
            .report
            .note(Diagnostic::about_file(format!("{} has no effect: {why}", options.name(key.name))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_the_host() {
        assert_eq!(region_in("cn-hangzhou-vpc.dlf.aliyuncs.com").unwrap(), "cn-hangzhou");
        assert_eq!(region_in("pre-ap-southeast-1-vpc.dlf.aliyuncs.com").unwrap(), "ap-southeast-1");
        assert_eq!(region_in("127.0.0.1:8181"), None);
    }
}
