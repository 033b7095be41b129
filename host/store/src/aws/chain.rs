//! Chooses where credentials come from, in the order of Amazon's tools. It sends no request.

use std::net::IpAddr;

use inlet_core::{Error, Result, Within};

use super::Aws;
use super::profiles::Section;
use super::source::{Role, Source};
use crate::settings::Keys;

const CONTAINER: &str = "http://169.254.170.2";
/// Besides this machine's own, the addresses of ECS's and EKS's agents.
const CONTAINER_HOSTS: [&str; 4] = ["localhost", "169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];
const INSTANCE: &str = "http://169.254.169.254";
const INSTANCE_IPV6: &str = "http://[fd00:ec2::254]";
const SESSION_SECONDS: (u32, u32) = (900, 43_200);

impl Aws<'_> {
    /// For when no keys are given. `None` when there's nowhere to ask.
    pub fn source(&self, region: &str) -> Result<Option<Source>> {
        let variable = |name| self.environment.get(name);
        let has_role = self.profile.get("role_arn").is_some();
        if let (false, Some(file), Some(arn)) =
            (has_role, variable("AWS_WEB_IDENTITY_TOKEN_FILE"), variable("AWS_ROLE_ARN"))
        {
            let session = variable("AWS_ROLE_SESSION_NAME");
            let role = self.role(arn, session, &Section::default(), region)?;
            return Ok(Some(Source::WebIdentity(role, file.into())));
        }
        let in_profile = self.of_profile(&self.name, &self.profile, region, &[]);
        match in_profile.within(|| format!("the AWS profile {:?}", self.name))? {
            None => self.container()?.map_or_else(|| self.instance(), |source| Ok(Some(source))),
            found => Ok(found),
        }
    }

    /// `users` are the profiles that take their credentials from this one.
    fn of_profile(
        &self,
        name: &str,
        profile: &Section,
        region: &str,
        users: &[&str],
    ) -> Result<Option<Source>> {
        let keys = Keys::of(
            ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"].map(|key| profile.get(key)),
        )
        .transpose()
        .map_err(|error| error.with_fix("give it `aws_access_key_id` and `aws_secret_access_key`"))?;
        let refuse_any = |keys: &[&str]| {
            match keys.iter().find(|key| profile.get(key).is_some()) {
            Some(key) => Err(Error::definition(format!("`{key}` isn't supported")).with_fix(format!(
                "use a profile with `credential_process = aws configure export-credentials --profile {name:?}`"
            ))),
            None => Ok(()),
        }
        };
        // A source's own keys beat its role, so a profile can be its own source.
        let Some(arn) = profile.get("role_arn").filter(|_| users.is_empty() || keys.is_none()) else {
            if keys.is_none() && profile.get("credential_process").is_none() {
                refuse_any(&["sso_session", "sso_start_url", "login_session"])?;
            }
            return Ok(keys.map(Source::Stored).or(profile.get("credential_process").map(Source::Process)));
        };
        refuse_any(&["mfa_serial"])?;
        let role = self.role(arn, profile.get("role_session_name"), profile, region)?;
        if let Some(file) = profile.get("web_identity_token_file") {
            return Ok(Some(Source::WebIdentity(role, file.into())));
        }
        let base = match (profile.get("source_profile"), profile.get("credential_source").as_deref()) {
            (Some(next), None) if !users.contains(&&*next) || next == name && keys.is_some() => {
                self.of_profile(&next, self.profiles.profile(&next)?, region, &[users, &[name]].concat())?
            }
            (None, Some("Environment")) => self.keys_in_environment().transpose()?.map(Source::Stored),
            (None, Some("EcsContainer")) => self.container()?,
            (None, Some("Ec2InstanceMetadata")) => self.instance()?,
            _ => None,
        };
        base.map(|base| Some(Source::Assumed(role, Box::new(base)))).ok_or_else(|| {
            Error::definition("there are no credentials with which to assume its role")
                .with_fix("give it one `source_profile` or `credential_source` that has some")
        })
    }

    /// Whether the chosen profile wants the variables' keys only to assume its role.
    pub fn builds_on_environment(&self) -> bool {
        self.profile.get("credential_source").is_some_and(|source| source == "Environment")
    }

    fn keys_in_environment(&self) -> Option<Result<Keys>> {
        let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        Keys::of(names.map(|name| self.environment.get(name)))
    }

    fn role(&self, arn: String, session: Option<String>, profile: &Section, region: &str) -> Result<Role> {
        let seconds = inlet_config::units::number_in(SESSION_SECONDS.0, SESSION_SECONDS.1);
        let seconds = profile.get("duration_seconds").map(|text| seconds(&text)).transpose();
        let mut form = vec![("RoleArn", arn), ("RoleSessionName", session.unwrap_or("inlet".into()))];
        form.extend(
            seconds.within(|| "`duration_seconds`")?.map(|number| ("DurationSeconds", number.to_string())),
        );
        form.extend(profile.get("external_id").map(|id| ("ExternalId", id)));
        let endpoint = self.given_endpoint("sts").unwrap_or_else(|| self.own_endpoint("sts", region));
        Ok(Role { form, endpoint: url(&endpoint, "AWS_ENDPOINT_URL_STS")?, region: region.to_owned() })
    }

    fn container(&self) -> Result<Option<Source>> {
        const FULL: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
        let variable = |name| self.environment.get(name);
        let relative =
            variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{CONTAINER}{path}"));
        let Some(url) = relative.or(variable(FULL)) else { return Ok(None) };
        let is_near = |host: &str| {
            CONTAINER_HOSTS.contains(&host)
                || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
        };
        let is_safe = |uri: http::Uri| uri.scheme_str() == Some("https") || uri.host().is_some_and(is_near);
        if !url.parse().is_ok_and(is_safe) {
            return Err(Error::definition("a container's credentials can't be fetched from that address")
                .with_fix(format!("set {FULL} to an https:// URL, or to one on this machine")));
        }
        Ok(Some(Source::Container {
            url,
            token: variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
            token_file: variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(Into::into),
        }))
    }

    fn instance(&self) -> Result<Option<Source>> {
        if self.is_on("ec2_metadata_disabled") {
            return Ok(None);
        }
        let mode = self.setting("ec2_metadata_service_endpoint_mode");
        let usual =
            if mode.is_some_and(|mode| mode.eq_ignore_ascii_case("ipv6")) { INSTANCE_IPV6 } else { INSTANCE };
        let given =
            self.setting("ec2_metadata_service_endpoint").or(self.environment.get("AWS_METADATA_ENDPOINT"));
        Ok(Some(Source::Instance {
            url: url(given.as_deref().unwrap_or(usual), "AWS_EC2_METADATA_SERVICE_ENDPOINT")?,
            needs_token: self.is_on("ec2_metadata_v1_disabled"),
        }))
    }
}

/// The text isn't shown: it may hold a password.
fn url(text: &str, variable: &str) -> Result<String> {
    inlet_net::server_url(text, "https").map(|(url, _)| url).ok_or_else(|| {
        Error::definition("the endpoint for credentials isn't an address")
            .with_fix(format!("set {variable} to a URL such as https://HOST:PORT"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::profiles::Profiles;
    use crate::environment::Environment;

    const KEYS: &str = "aws_access_key_id = a\naws_secret_access_key = b#c\n";
    const IDENTITY: [(&str, &str); 2] = [("AWS_ROLE_ARN", "arn"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")];

    fn outline(source: &Source) -> String {
        match source {
            Source::Stored(keys) => format!("keys {}", keys.secret),
            Source::Process(command) => command.clone(),
            Source::WebIdentity(role, _) => role.endpoint.clone(),
            Source::Assumed(role, base) => format!("{} by {}", role.form[0].1, outline(base)),
            Source::Container { url, .. } | Source::Instance { url, .. } => url.clone(),
        }
    }

    fn chosen(variables: &[(&str, &str)], config: &str) -> String {
        let (environment, mut profiles) = (Environment::of(variables), Profiles::default());
        profiles.add(config.into(), true).unwrap();
        match Aws::with(&environment, profiles).and_then(|aws| aws.source("cn-north-1")) {
            Ok(source) => source.as_ref().map_or("none".into(), outline),
            Err(error) => error.message().to_owned(),
        }
    }

    #[test]
    fn sources_are_tried_in_amazons_order() {
        let container = ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2");
        let stored = format!("[default]\n{KEYS}");
        assert_eq!(chosen(&IDENTITY, &stored), "https://sts.cn-north-1.amazonaws.com.cn");
        assert_eq!(chosen(&[container], &stored), "keys b#c");
        assert_eq!(chosen(&[container], "[default]\nregion = x"), "http://169.254.170.2/v2");
        assert_eq!(chosen(&[], ""), INSTANCE);
        assert_eq!(chosen(&[("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6")], ""), INSTANCE_IPV6);
    }

    #[test]
    fn no_other_variable_leads_to_a_metadata_service_that_is_turned_off() {
        let others = [
            ("AWS_ROLE_SESSION_NAME", "a"),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://localhost"),
        ];
        for lone in IDENTITY.into_iter().chain(others) {
            assert_eq!(chosen(&[lone, ("AWS_EC2_METADATA_DISABLED", "True")], ""), "none");
        }
    }

    #[test]
    fn roles_form_chains_but_no_circles() {
        let role = |name, source| format!("[profile {name}]\nrole_arn = {name}\nsource_profile = {source}\n");
        let of_a = |config: String| chosen(&[("AWS_PROFILE", "a")], &config);
        assert_eq!(of_a(role("a", "a") + KEYS), "a by keys b#c");
        assert_eq!(of_a(role("a", "b") + &role("b", "c") + "[profile c]\n" + KEYS), "a by b by keys b#c");
        for circle in [role("a", "a"), role("a", "b") + &role("b", "a")] {
            assert!(of_a(circle).contains("no credentials"));
        }
    }

    #[test]
    fn what_cannot_work_is_named() {
        let far = ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://example.test/keys");
        for (message, mention) in [
            (chosen(&[("AWS_PROFILE", "a")], &format!("[a]\n{KEYS}")), "no AWS profile \"a\""),
            (chosen(&[], "[default]\nsso_session = a"), "`sso_session`"),
            (chosen(&[], "[default]\nrole_arn = a\nmfa_serial = b"), "`mfa_serial`"),
            (chosen(&[], "[default]\nrole_arn = a\nduration_seconds = 5"), "`duration_seconds`"),
            (chosen(&[], "[default]\naws_access_key_id = a"), "only one"),
            (chosen(&[far], ""), "that address"),
        ] {
            assert!(message.contains(mention), "{message}");
        }
    }
}
