//! How to reach one service's buckets, from Paimon's and Hadoop's keys or else the environment.

use std::collections::BTreeMap;
use std::time::Duration;

use inlet_core::units::{parse_bool, parse_duration};
use inlet_core::{Error, Result};

use crate::encryption::Encryption;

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
    Tls,
    Timeout,
    EncryptionMethod,
    EncryptionKey,
    DataEncryption,
}

/// Each setting's names without their prefix, in lower case and with `.` for `-`; then its variables.
const SETTINGS: [(Setting, &[&str], &[&str]); 11] = [
    (
        Setting::Endpoint,
        &["endpoint"],
        &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "OSS_ENDPOINT"],
    ),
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
    ("assumed.role", "give the role to the machine or the pod, or give its temporary keys"),
    ("proxy", "remove it, and set HTTPS_PROXY"),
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
    /// With its scheme. `None` for Amazon's.
    pub endpoint: Option<String>,
    pub region: String,
    pub keys: Option<Keys>,
    pub is_path_style: bool,
    pub timeout: Duration,
    pub encryption: Encryption,
}

pub struct Keys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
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
            Some(Setting::PathStyle | Setting::Tls) => parse_bool(value).map(drop),
            Some(Setting::Timeout) => parse_duration(value).map(drop),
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
    /// An earlier layer beats a later one, and all beat the environment. The keys come from one place together.
    pub fn of(service: Service, layers: &[&BTreeMap<String, String>]) -> Result<Self> {
        let in_layer = |layer, wanted| setting_in(service, layer, wanted);
        let places = || layers.iter().copied().map(Some).chain([None]);
        let get = |wanted| places().find_map(|layer| in_layer(layer, wanted));
        let switch = |wanted| get(wanted).map(|value| parse_bool(&value)).transpose();

        let keys = |layer| match (in_layer(layer, Setting::KeyId), in_layer(layer, Setting::Secret)) {
            (Some(id), Some(secret)) => Some(Ok(Keys { id, secret, token: in_layer(layer, Setting::Token) })),
            (None, None) => None,
            _ => Some(Err(Error::definition("only one of the two keys is given")
                .with_fix(format!("set {}", service.keys_hint())))),
        };
        let uses_tls = switch(Setting::Tls)?.unwrap_or(true);
        let endpoint = get(Setting::Endpoint).map(|text| endpoint(&text, uses_tls)).transpose()?;
        if endpoint.is_none() && service == Service::Oss {
            return Err(Error::definition("OSS needs an endpoint")
                .with_fix(format!("set {}", service.endpoint_hint())));
        }
        let host = endpoint.as_deref().map(host_of);
        let has_no_subdomains = |host: &str| !host.contains('.') || host.parse::<std::net::IpAddr>().is_ok();
        Ok(Self {
            region: get(Setting::Region).or(host.and_then(region_in)).unwrap_or("us-east-1".into()),
            keys: places().find_map(keys).transpose()?,
            is_path_style: switch(Setting::PathStyle)?.unwrap_or(false)
                || host.is_some_and(has_no_subdomains),
            timeout: get(Setting::Timeout).map_or(Ok(TIMEOUT), |text| parse_duration(&text))?,
            encryption: encryption_in(service, layers)?,
            endpoint,
        })
    }
}

/// `None` stands for the environment.
fn setting_in(service: Service, layer: Option<&BTreeMap<String, String>>, wanted: Setting) -> Option<String> {
    let (_, names, variables) = SETTINGS.iter().find(|(setting, ..)| *setting == wanted)?;
    let is_named =
        |key: &str, wanted: &str| split(key).is_some_and(|(of, name)| of == service && name == wanted);
    let value = match layer {
        Some(layer) => names
            .iter()
            .find_map(|name| {
                layer.iter().find(|(key, value)| is_named(key, name) && !value.trim().is_empty())
            })
            .map(|(_, value)| value.clone()),
        None => variables
            .iter()
            .filter(|name| name.starts_with("AWS_") == (service == Service::S3))
            .find_map(|name| std::env::var(name).ok()),
    };
    value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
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
    let mut each = layers.iter().map(|layer| parts.map(|part| setting_in(service, Some(layer), part)));
    let [method, key, cipher] = each.find(|parts| parts.iter().any(Option::is_some)).unwrap_or_default();
    Encryption::of(service, method, key, cipher)
}

pub fn is_about_encryption(service: Service, key: &str) -> bool {
    split(key).is_some_and(|(of, name)| of == service && name.contains("encryption"))
}

fn endpoint(text: &str, uses_tls: bool) -> Result<String> {
    // It isn't shown: it may hold a password.
    inlet_http::server_url(text, if uses_tls { "https" } else { "http" }).map(|(url, _)| url).ok_or_else(
        || {
            Error::definition("the endpoint isn't an address")
                .with_fix("write it as HOST or as https://HOST:PORT")
        },
    )
}

fn host_of(url: &str) -> &str {
    let authority = url.split('/').nth(2).unwrap_or_default();
    authority.rsplit_once(':').map_or(authority, |(host, _)| host)
}

/// From a name such as `s3.eu-west-1.amazonaws.com` or `oss-cn-hangzhou-internal.aliyuncs.com`.
fn region_in(host: &str) -> Option<String> {
    let (labels, _) = host.split_once(".amazonaws.com").or(host.split_once(".aliyuncs.com"))?;
    let bare = |label: &str| {
        let label = label.strip_prefix("s3-").or(label.strip_prefix("oss-")).unwrap_or(label);
        label.trim_end_matches("-internal").to_owned()
    };
    labels.rsplit('.').map(bare).find(|label| label.contains('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
    }

    #[test]
    fn a_region_is_read_from_the_clouds_own_endpoints() {
        for (host, region) in [
            ("s3.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("s3-eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("bucket.vpce-1a2b.s3.cn-north-1.vpce.amazonaws.com.cn", Some("cn-north-1")),
            ("oss-cn-hangzhou-internal.aliyuncs.com", Some("cn-hangzhou")),
            ("s3.amazonaws.com", None),
            ("my-minio.example.com", None),
        ] {
            assert_eq!(region_in(host).as_deref(), region, "{host}");
        }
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
        let settings = Settings::of(Service::S3, &[&granted, &own]).unwrap();
        let Keys { id, secret, token } = settings.keys.unwrap();
        assert_eq!((&*id, &*secret, token), ("a", "b", None));
        assert_eq!(
            (settings.endpoint.as_deref(), settings.is_path_style),
            (Some("https://minio:9000"), true)
        );
    }
}
