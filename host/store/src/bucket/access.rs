//! A bucket's clients, made again when a catalog's credentials near their end.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_core::{Context, Error, Result, now_millis};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{ClientOptions, HeaderMap, HeaderValue, RetryConfig};
use parking_lot::Mutex;

use super::transport::Transport;
use crate::Grant;
use crate::settings::{Service, Settings};

/// Credentials are renewed with this much time left, or with half of theirs if that's less.
const MARGIN_MILLIS: i64 = 3_600_000;
const LEAST_MILLIS_BETWEEN_RENEWALS: i64 = 1000;
/// Those that lead object_store to a role's credentials.
const ROLE_VARIABLES: [&str; 8] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_ENDPOINT_URL_STS",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_METADATA_ENDPOINT",
];

/// Gives `None` when the user's own credentials are to be used.
pub type Grants = Box<dyn Fn() -> Result<Option<Grant>> + Send + Sync>;

pub struct Access {
    pub service: Service,
    pub bucket: String,
    layers: Arc<[BTreeMap<String, String>]>,
    grants: Option<Grants>,
    current: Mutex<Option<Lease>>,
}

struct Lease {
    clients: Arc<Clients>,
    renew_at: i64,
    expires_at: i64,
}

pub struct Clients {
    pub usual: AmazonS3,
    /// For the requests that make an object, which say how it's to be encrypted.
    pub creating: AmazonS3,
    /// For OSS, which has no `If-None-Match`: all its writes forbid an overwrite.
    pub forbidding: Option<AmazonS3>,
    pub has_keys: bool,
}

impl Access {
    pub fn new(
        service: Service,
        bucket: &str,
        layers: Arc<[BTreeMap<String, String>]>,
        grants: Option<Grants>,
    ) -> Self {
        Self { service, bucket: bucket.to_owned(), layers, grants, current: Mutex::default() }
    }

    pub fn clients(&self) -> Result<Arc<Clients>> {
        let mut current = self.current.lock();
        if let Some(lease) = current.as_ref().filter(|lease| now_millis() < lease.renew_at) {
            return Ok(lease.clients.clone());
        }
        match (self.lease(), &mut *current) {
            (Err(error), Some(lease)) if now_millis() < lease.expires_at => {
                tracing::warn!(
                    "can't renew the credentials for {}: {error}. The old ones still hold",
                    self.bucket
                );
                lease.renew_at = now_millis().midpoint(lease.expires_at);
                Ok(lease.clients.clone())
            }
            (lease, current) => Ok(current.insert(lease?).clients.clone()),
        }
    }

    /// After the store has refused them. Gives whether there may be others, as another request may have found already.
    pub fn forget_credentials(&self, refused: &Arc<Clients>) -> bool {
        let may_renew = self.grants.is_some();
        self.current.lock().take_if(|lease| may_renew && Arc::ptr_eq(&lease.clients, refused));
        may_renew
    }

    fn lease(&self) -> Result<Lease> {
        let grant = self.grants.as_ref().map(|grants| grants()).transpose()?.flatten();
        let layers: Vec<_> = grant.iter().map(|grant| &grant.settings).chain(&*self.layers).collect();
        let settings = Settings::of(self.service, &layers)?;
        let forbidding = || {
            let mut headers = settings.encryption.headers.clone();
            headers.insert("x-oss-forbid-overwrite", HeaderValue::from_static("true"));
            self.client(&settings, headers)
        };
        let usual = self.client(&settings, HeaderMap::new())?;
        let clients = Arc::new(Clients {
            creating: match settings.encryption.headers.is_empty() {
                true => usual.clone(),
                false => self.client(&settings, settings.encryption.headers.clone())?,
            },
            usual,
            forbidding: (self.service == Service::Oss).then(forbidding).transpose()?,
            has_keys: settings.keys.is_some(),
        });
        let (now, expires_at) = (now_millis(), grant.map_or(i64::MAX, |grant| grant.expires_at));
        let renew_at =
            (expires_at - MARGIN_MILLIS.min((expires_at - now) / 2)).max(now + LEAST_MILLIS_BETWEEN_RENEWALS);
        Ok(Lease { clients, renew_at, expires_at })
    }

    fn client(&self, settings: &Settings, headers: HeaderMap) -> Result<AmazonS3> {
        // Such a name doesn't match Amazon's certificate.
        let is_path_style = settings.is_path_style || self.bucket.contains('.');
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&self.bucket)
            .with_region(&settings.region)
            .with_virtual_hosted_style_request(!is_path_style)
            .with_disable_bulk_delete(true)
            .with_client_options(ClientOptions::new().with_allow_http(true).with_default_headers(headers))
            .with_http_connector(Transport(settings.timeout))
            // Only the caller knows whether a write may have been made already.
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        if let Some(endpoint) = &settings.endpoint {
            let with_bucket = endpoint.replacen("://", &format!("://{}.", self.bucket), 1);
            builder = builder.with_endpoint(if is_path_style { endpoint } else { &with_bucket });
        }
        for (name, value) in &settings.encryption.options {
            builder = builder.with_config(name.parse().context(|| "can't make a client")?, value);
        }
        builder = match &settings.keys {
            Some(keys) => {
                // A header can hold no other, and object_store would panic.
                if ![&keys.id]
                    .into_iter()
                    .chain(&keys.token)
                    .all(|text| text.bytes().all(|b| b.is_ascii_graphic()))
                {
                    return Err(Error::definition(
                        "the access key or its token has a character that none can have",
                    )
                    .with_fix(format!("check {}", self.service.keys_hint())));
                }
                let builder = builder.with_access_key_id(&keys.id).with_secret_access_key(&keys.secret);
                keys.token.iter().fold(builder, AmazonS3Builder::with_token)
            }
            None => self.with_role(builder)?,
        };
        builder.build().context(|| "can't make a client")
    }

    fn with_role(&self, mut builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
        let set =
            ROLE_VARIABLES.iter().filter_map(|name| Some((name.to_lowercase(), std::env::var(name).ok()?)));
        let set: Vec<(AmazonS3ConfigKey, _)> =
            set.filter_map(|(name, value)| Some((name.parse().ok()?, value))).collect();
        let is_off =
            std::env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        if self.service == Service::Oss || set.is_empty() && is_off {
            return Err(Error::definition("there are no credentials for it")
                .with_fix(format!("set {}", self.service.keys_hint())));
        }
        for (key, value) in set {
            builder = builder.with_config(key, value);
        }
        Ok(builder)
    }
}
