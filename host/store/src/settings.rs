//! How to reach one service's buckets, from Paimon's and Hadoop's keys or else the environment.

use std::collections::BTreeMap;
use std::time::Duration;

use inlet_config::units::parse_bool;
use inlet_core::{Error, Result};
use inlet_net::{LONGEST_WAIT, parse_wait};

use crate::address::{Address, endpoint, host_of, is_plain_name, region_in};
use crate::aws::{Aws, Source};
use crate::encryption::Encryption;
use crate::environment::Environment;

pub const SINGLE_WRITER: &str = "single-writer";
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    S3,
    /// Through its S3 interface.
    Oss,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    Endpoint,
    Region,
    KeyId,
    Secret,
    Token,
    PathStyle,
    OwnDomain,
    Tls,
    Timeout,
    EncryptionMethod,
    EncryptionKey,
    DataEncryption,
}

/// Each setting's names without their prefix, in lower case and with `.` for `-`; then its variables.
const SETTINGS: [(Setting, &[&str], &[&str]); 12] = [
    (Setting::Endpoint, &["endpoint"], &["AWS_ENDPOINT", "OSS_ENDPOINT"]),
    (Setting::Region, &["region", "endpoint.region"], &["AWS_REGION", "AWS_DEFAULT_REGION", "OSS_REGION"]),
    (
        Setting::KeyId,
        &["access.key", "accesskeyid"],
        &["AWS_ACCESS_KEY_ID", "OSS_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_ID"],
    ),
    (
        Setting::Secret,
        &["secret.key", "accesskeysecret"],
        &["AWS_SECRET_ACCESS_KEY", "OSS_ACCESS_KEY_SECRET", "ALIBABA_CLOUD_ACCESS_KEY_SECRET"],
    ),
    (
        Setting::Token,
        &["session.token", "security.token", "securitytoken"],
        &["AWS_SESSION_TOKEN", "OSS_SESSION_TOKEN", "ALIBABA_CLOUD_SECURITY_TOKEN"],
    ),
    (Setting::PathStyle, &["path.style.access", "sld.enabled"], &[]),
    (Setting::OwnDomain, &["cname.enabled"], &[]),
    (Setting::Tls, &["connection.ssl.enabled", "connection.secure.enabled"], &[]),
    (Setting::Timeout, &["connection.timeout"], &[]),
    (
        Setting::EncryptionMethod,
        &["server.side.encryption", "encryption.algorithm", "server.side.encryption.algorithm"],
        &[],
    ),
    (
        Setting::EncryptionKey,
        &["server.side.encryption.key.id", "encryption.key", "server.side.encryption.key"],
        &[],
    ),
    (Setting::DataEncryption, &["server.side.data.encryption"], &[]),
];

/// Parts of names that would change who writes, or what's stored, each with what to do instead.
const REFUSED: [(&str, &str); 5] = [
    ("encryption", "remove it, and set the bucket's default encryption"),
    ("assumed.role", "give the role to the machine, the pod or an AWS profile, or give its temporary keys"),
    ("proxy", "remove it, and set https_proxy or http_proxy in the environment"),
    ("acl.", "remove it, and use the bucket's policy"),
    ("bucket.", "write the setting without `bucket.NAME`"),
];

pub enum Meaning {
    Honoured,
    None,
    Refused(Error),
}

/// Has no `Debug`, because it holds secrets.
pub struct Settings {
    /// With its scheme, and with the bucket unless that goes in the path.
    pub endpoint: String,
    pub is_path_style: bool,
    pub region: String,
    pub login: Login,
    /// Also for an `s3://` URL with one of Alibaba's endpoints.
    pub is_oss: bool,
    pub timeout: Duration,
    pub encryption: Encryption,
}

pub enum Login {
    Given(Keys),
    Fetched(Source),
}

#[derive(Clone)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
}

impl Keys {
    /// `None` when there's neither an id nor a secret.
    pub fn of([id, secret, token]: [Option<String>; 3]) -> Option<Result<Self>> {
        // A header can hold no other, and object_store would panic.
        let is_plain = id.iter().chain(&token).all(|text| text.bytes().all(|byte| byte.is_ascii_graphic()));
        Some(match (id, secret) {
            (None, None) => return None,
            (Some(id), Some(secret)) if is_plain => Ok(Self { id, secret, token }),
            (Some(_), Some(_)) => {
                Err(Error::definition("the access key or its token has a character that none can have"))
            }
            _ => Err(Error::definition("only one of the two keys is given")),
        })
    }
}

fn split(key: &str) -> Option<(Service, String)> {
    let key = key.strip_prefix("hadoop.").unwrap_or(key);
    let prefixes =
        [("s3.", Service::S3), ("s3a.", Service::S3), ("fs.s3a.", Service::S3), ("fs.oss.", Service::Oss)];
    prefixes.into_iter().find_map(|(prefix, service)| {
        Some((service, key.strip_prefix(prefix)?.to_lowercase().replace('-', ".")))
    })
}

/// `None` for a key that isn't about buckets. Otherwise it judges the value.
pub fn meaning(key: &str) -> Option<impl Fn(&str) -> Meaning> {
    let (_, name) = split(key)?;
    Some(move |value: &str| {
        let setting = SETTINGS.iter().find(|(_, names, _)| names.contains(&name.as_str()));
        let checked = match setting.map(|(setting, ..)| setting) {
            Some(Setting::Endpoint) => endpoint(value, true).map(drop),
            Some(Setting::PathStyle | Setting::OwnDomain | Setting::Tls) => parse_bool(value).map(drop),
            Some(Setting::Timeout) => parse_wait(value).map(drop),
            Some(_) => Ok(()),
            None => match REFUSED.iter().find(|(part, _)| name.contains(part)) {
                Some((_, fix)) => Err(Error::definition("it isn't supported").with_fix(fix)),
                None => return Meaning::None,
            },
        };
        checked.map_or_else(Meaning::Refused, |()| Meaning::Honoured)
    })
}

impl Service {
    pub fn of(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" | "s3n" => Some(Self::S3),
            "oss" => Some(Self::Oss),
            _ => None,
        }
    }

    /// Where a user sets each, for a message.
    pub fn keys_hint(self) -> &'static str {
        match self {
            Self::S3 => {
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or, for a command that reads a pipeline file, its `s3.access-key` and `s3.secret-key`"
            }
            Self::Oss => {
                "OSS_ACCESS_KEY_ID and OSS_ACCESS_KEY_SECRET, or, for a command that reads a pipeline file, its `fs.oss.accessKeyId` and `fs.oss.accessKeySecret`"
            }
        }
    }

    pub fn endpoint_hint(self) -> &'static str {
        match self {
            Self::S3 => "`s3.endpoint` or AWS_ENDPOINT_URL",
            Self::Oss => "`fs.oss.endpoint` or OSS_ENDPOINT",
        }
    }
}

impl Settings {
    /// An earlier layer beats a later one, all beat the environment, and that beats the AWS profile. The keys come
    /// from one place together.
    pub fn of(
        address: &Address,
        layers: &[&BTreeMap<String, String>],
        environment: &Environment,
    ) -> Result<Self> {
        let Address { service, ref bucket, .. } = *address;
        let written = |wanted| layers.iter().find_map(|layer| setting_in(service, layer, wanted));
        let variable = |wanted| variable_for(service, environment, wanted);
        let switch = |wanted| written(wanted).map(|value| parse_bool(&value)).transpose();

        let parts = [Setting::KeyId, Setting::Secret, Setting::Token];
        let keys =
            layers.iter().find_map(|layer| Keys::of(parts.map(|part| setting_in(service, layer, part))));
        let aws = (service == Service::S3).then(|| Aws::read(environment, keys.is_some())).transpose()?;
        let aws = aws.as_ref();
        let set_keys = |error: Error| error.with_fix(format!("set {}", service.keys_hint()));
        let are_for_a_role = aws.is_some_and(Aws::builds_on_environment);
        let keys = keys.or_else(|| Keys::of(parts.map(variable)).filter(|_| !are_for_a_role));

        let uses_tls = switch(Setting::Tls)?.unwrap_or(true);
        let given = written(Setting::Endpoint).or(address.endpoint.clone());
        let given = given.or_else(|| aws?.given_endpoint("s3")).or(variable(Setting::Endpoint));
        let given = given.map(|text| endpoint(&text, uses_tls)).transpose()?;
        let region = written(Setting::Region).or(variable(Setting::Region));
        let region = region.or_else(|| region_in(host_of(given.as_ref()?))).or_else(|| aws?.region());
        let region = region.unwrap_or("us-east-1".into());
        if !is_plain_name(&region) {
            return Err(Error::definition(format!("{region:?} can't be a region"))
                .with_fix("write it as in eu-west-1 or cn-hangzhou"));
        }
        let server = given.or_else(|| Some(aws?.own_endpoint("s3", &region))).ok_or_else(|| {
            Error::definition("OSS needs an endpoint").with_fix(format!("set {}", service.endpoint_hint()))
        })?;

        let host = host_of(&server);
        let is_alibabas = host.ends_with(".aliyuncs.com");
        let names_bucket = switch(Setting::OwnDomain)? == Some(true) && !is_alibabas
            || is_alibabas && host.starts_with(&format!("{bucket}.oss-"));
        // A bucket's name with dots doesn't match Amazon's certificate.
        let has_no_subdomain =
            !host.contains('.') || host.parse::<std::net::IpAddr>().is_ok() || bucket.contains('.');
        let wants_path = switch(Setting::PathStyle)?.unwrap_or(aws.is_some_and(Aws::wants_path_style));
        let is_path_style = !names_bucket && (wants_path || has_no_subdomain);

        let login = match keys.transpose().map_err(set_keys)? {
            Some(keys) => Login::Given(keys),
            None => Login::Fetched(
                aws.map_or(Ok(None), |aws| aws.source(&region))?
                    .ok_or_else(|| set_keys(Error::definition("there are no credentials for it")))?,
            ),
        };
        let timeout = written(Setting::Timeout).map_or(Ok(TIMEOUT), |text| parse_wait(&text))?;
        Ok(Self {
            endpoint: match is_path_style || names_bucket {
                true => server,
                false => server.replacen("://", &format!("://{bucket}."), 1),
            },
            is_path_style,
            region,
            login,
            is_oss: service == Service::Oss || is_alibabas,
            timeout: if timeout.is_zero() { LONGEST_WAIT } else { timeout },
            encryption: encryption_in(service, layers)?,
        })
    }
}

fn setting_in(service: Service, layer: &BTreeMap<String, String>, wanted: Setting) -> Option<String> {
    let (_, names, _) = SETTINGS.iter().find(|(setting, ..)| *setting == wanted)?;
    let is_named =
        |key: &str, wanted: &str| split(key).is_some_and(|(of, name)| of == service && name == wanted);
    let found =
        |name: &&str| layer.iter().find(|(key, value)| is_named(key, name) && !value.trim().is_empty());
    names.iter().find_map(found).map(|(_, value)| value.trim().to_owned())
}

fn variable_for(service: Service, environment: &Environment, wanted: Setting) -> Option<String> {
    let (_, _, names) = SETTINGS.iter().find(|(setting, ..)| *setting == wanted)?;
    let mut names = names.iter().filter(|name| name.starts_with("AWS_") == (service == Service::S3));
    names.find_map(|name| environment.get(name))
}

/// That of the first layer which asks for any.
pub fn encryption_in(service: Service, layers: &[&BTreeMap<String, String>]) -> Result<Encryption> {
    for (key, value) in layers
        .iter()
        .copied()
        .flatten()
        .filter(|(key, value)| is_about_encryption(service, key) && !value.trim().is_empty())
    {
        if let Some(Meaning::Refused(error)) =
            meaning(key).filter(|_| !key.contains(".bucket.")).map(|meaning| meaning(value))
        {
            return Err(error.within(format!("the setting `{key}`")));
        }
    }
    let parts = [Setting::EncryptionMethod, Setting::EncryptionKey, Setting::DataEncryption];
    let mut each = layers.iter().map(|layer| parts.map(|part| setting_in(service, layer, part)));
    let [method, key, cipher] = each.find(|parts| parts.iter().any(Option::is_some)).unwrap_or_default();
    Encryption::of(service, method, key, cipher)
}

pub fn is_about_encryption(service: Service, key: &str) -> bool {
    split(key).is_some_and(|(of, name)| of == service && name.contains("encryption"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
    }

    #[test]
    fn keys_come_from_one_layer_and_the_rest_from_any() {
        let granted = layer(&[("fs.s3a.access.key", "a"), ("s3.secret-key", "b")]);
        let own = layer(&[
            ("s3.access-key", "c"),
            ("s3.secret-key", "d"),
            ("s3.session.token", "e"),
            ("hadoop.fs.s3a.endpoint", "minio:9000"),
            ("fs.oss.endpoint", "elsewhere.example.com"),
        ]);
        let address = Address::parse("s3", "lake").unwrap();
        let settings = Settings::of(&address, &[&granted, &own], &Environment::default()).unwrap();
        let Login::Given(Keys { id, secret, token }) = settings.login else { panic!("there are no keys") };
        assert_eq!((&*id, &*secret, token), ("a", "b", None));
        assert_eq!((&*settings.endpoint, settings.is_path_style), ("https://minio:9000", true));
    }

    fn settings(url: &str, pairs: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Settings> {
        let (scheme, name) = url.split_once("://").unwrap();
        let keys = [("OSS_ACCESS_KEY_ID", "a"), ("OSS_ACCESS_KEY_SECRET", "b")];
        Settings::of(
            &Address::parse(scheme, name)?,
            &[&layer(pairs)],
            &Environment::of(&[variables, &keys].concat()),
        )
    }

    #[test]
    fn each_of_amazons_regions_has_its_domain() {
        for (url, region, switch, endpoint) in [
            ("s3://lake", "eu-west-1", "", "lake.s3.eu-west-1.amazonaws.com"),
            ("s3://lake", "cn-north-1", "", "lake.s3.cn-north-1.amazonaws.com.cn"),
            ("s3://a.b", "cn-northwest-1", "", "s3.cn-northwest-1.amazonaws.com.cn"),
            ("s3://lake", "us-isob-east-1", "", "lake.s3.us-isob-east-1.sc2s.sgov.gov"),
            (
                "s3://lake",
                "us-gov-west-1",
                "AWS_USE_FIPS_ENDPOINT",
                "lake.s3-fips.us-gov-west-1.amazonaws.com",
            ),
            (
                "s3://lake",
                "us-east-2",
                "AWS_USE_DUALSTACK_ENDPOINT",
                "lake.s3.dualstack.us-east-2.amazonaws.com",
            ),
        ] {
            let found = settings(url, &[], &[("AWS_REGION", region), (switch, "true")]).unwrap();
            assert_eq!(found.endpoint, format!("https://{endpoint}"));
        }
        assert!(settings("s3://lake", &[("s3.region", "example.test/")], &[]).is_err());
    }

    #[test]
    fn each_way_to_name_an_oss_endpoint_gives_the_same_host() {
        const HOST: &str = "oss-cn-beijing.aliyuncs.com";
        let whole = format!("lake.{HOST}");
        for (url, pairs) in [
            (&*format!("oss://{whole}"), &[][..]),
            ("oss://lake.oss-cn-beijing-internal.aliyuncs.com", &[("fs.oss.endpoint", HOST)]),
            ("oss://lake", &[("fs.oss.endpoint", &*whole)]),
            ("oss://lake", &[("fs.oss.endpoint", HOST), ("fs.oss.cname.enabled", "true")]),
            ("s3://lake", &[("s3.endpoint", HOST)]),
        ] {
            let found = settings(url, pairs, &[("OSS_ENDPOINT", "elsewhere.test")]).unwrap();
            assert_eq!(
                (found.endpoint, &*found.region, found.is_oss),
                (format!("https://{whole}"), "cn-beijing", true)
            );
        }
        let own = [("fs.oss.endpoint", "files.test"), ("fs.oss.cname.enabled", "true")];
        assert_eq!(settings("oss://lake", &own, &[]).unwrap().endpoint, "https://files.test");
    }

    #[test]
    fn a_profile_gives_what_nothing_else_does() {
        let home = tempfile::tempdir().unwrap();
        let config = "[default]\nregion = eu-north-1\nservices = own\ns3 =\n  addressing_style = path\n\
            [services own]\nsts =\n  endpoint_url = http://sts.test\ns3 =\n  endpoint_url = http://s3.test\n";
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        std::fs::write(home.path().join(".aws/config"), config).unwrap();
        let with = |pairs, variable| {
            let found =
                settings("s3://lake", pairs, &[("HOME", home.path().to_str().unwrap()), variable]).unwrap();
            format!("{} {}", found.endpoint, found.region)
        };
        assert_eq!(with(&[], ("AWS_PROFILE", "")), "http://s3.test eu-north-1");
        assert_eq!(with(&[], ("AWS_REGION", "eu-west-1")), "http://s3.test eu-west-1");
        assert_eq!(with(&[], ("AWS_ENDPOINT_URL", "http://a.test")), "http://a.test eu-north-1");
        let keys = [("s3.access-key", "a"), ("s3.secret-key", "b")];
        assert_eq!(with(&keys, ("AWS_PROFILE", "")), "https://lake.s3.us-east-1.amazonaws.com us-east-1");
    }
}
