//! What Amazon's own tools take from the environment and from `~/.aws`: addresses, and a way to credentials.

mod chain;
mod profiles;
mod source;

use inlet_core::Result;

use crate::environment::Environment;
use profiles::{Profiles, Section};
pub use source::{Credentials, Source};

/// By the start of their regions' names.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
];

pub struct Aws<'a> {
    environment: &'a Environment,
    profiles: Profiles,
    /// The chosen profile's name.
    name: String,
    profile: Section,
}

impl<'a> Aws<'a> {
    /// With `has_keys`, only a profile that's asked for is read: the default one may be for another store.
    pub fn read(environment: &'a Environment, has_keys: bool) -> Result<Self> {
        let is_wanted = !has_keys || chosen_profile(environment).is_some();
        Self::with(environment, if is_wanted { Profiles::read(environment)? } else { Profiles::default() })
    }

    fn with(environment: &'a Environment, profiles: Profiles) -> Result<Self> {
        let (name, profile) = match chosen_profile(environment) {
            Some(name) => (name.clone(), profiles.profile(&name)?.clone()),
            None => ("default".into(), profiles.section("profile", "default").cloned().unwrap_or_default()),
        };
        Ok(Self { environment, profiles, name, profile })
    }

    /// A variable has the setting's name in capitals, after `AWS_`, and beats it.
    fn setting(&self, key: &str) -> Option<String> {
        self.environment.get(&format!("AWS_{}", key.to_uppercase())).or_else(|| self.profile.get(key))
    }

    fn is_on(&self, key: &str) -> bool {
        self.setting(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn region(&self) -> Option<String> {
        self.profile.get("region")
    }

    pub fn wants_path_style(&self) -> bool {
        self.profile.nested("s3", "addressing_style").is_some_and(|style| style == "path")
    }

    /// For `s3` or `sts`.
    pub fn given_endpoint(&self, service: &str) -> Option<String> {
        let in_services = || {
            self.profiles.section("services", &self.profile.get("services")?)?.nested(service, "endpoint_url")
        };
        let variables = [&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()), "AWS_ENDPOINT_URL"];
        let given = variables.into_iter().find_map(|name| self.environment.get(name)).or_else(in_services);
        given.or(self.profile.get("endpoint_url")).filter(|_| !self.is_on("ignore_configured_endpoint_urls"))
    }

    /// Amazon's, for `s3` or `sts`.
    pub fn own_endpoint(&self, service: &str, region: &str) -> String {
        let domain = DOMAINS.iter().find(|(start, _)| region.starts_with(start));
        let is_fips_anyway = service == "sts" && region.starts_with("us-gov-");
        let fips = if self.is_on("use_fips_endpoint") && !is_fips_anyway { "-fips" } else { "" };
        let stack = if self.is_on("use_dualstack_endpoint") && service == "s3" { ".dualstack" } else { "" };
        format!("https://{service}{fips}{stack}.{region}.{}", domain.map_or("amazonaws.com", |known| known.1))
    }
}

fn chosen_profile(environment: &Environment) -> Option<String> {
    environment.get("AWS_PROFILE").or(environment.get("AWS_DEFAULT_PROFILE"))
}
