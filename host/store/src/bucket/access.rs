//! A bucket's clients, made again when a catalog's or a role's credentials near their end.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_core::{Context, Result, now_millis};
use inlet_net::Pace;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ClientOptions, HeaderMap, HeaderValue, RetryConfig};
use parking_lot::Mutex;

use super::transport::Transport;
use crate::Grant;
use crate::address::Address;
use crate::aws::Credentials;
use crate::environment::Environment;
use crate::settings::{Keys, Login, Settings};

/// Credentials are renewed with this much time left, or with half of theirs if that's less.
const MARGIN_MILLIS: i64 = 3_600_000;
const LEAST_MILLIS_BETWEEN_RENEWALS: i64 = 1000;

/// Gives `None` when the user's own credentials are to be used.
pub type Grants = Box<dyn Fn() -> Result<Option<Grant>> + Send + Sync>;

pub struct Access {
    pub address: Address,
    layers: Arc<[BTreeMap<String, String>]>,
    grants: Option<Grants>,
    current: Mutex<Option<Lease>>,
}

struct Lease {
    clients: Arc<Clients>,
    renew_at: i64,
    expires_at: i64,
    /// Whether a new one might have other credentials.
    is_renewable: bool,
}

pub struct Clients {
    pub usual: AmazonS3,
    /// For ranges, which OSS ignores by default when they pass the end.
    pub reading: AmazonS3,
    /// For the requests that make an object, which say how it's to be encrypted.
    pub creating: AmazonS3,
    /// For OSS, which has no `If-None-Match`: all its writes forbid an overwrite.
    pub forbidding: Option<AmazonS3>,
}

impl Access {
    pub fn new(address: Address, layers: Arc<[BTreeMap<String, String>]>, grants: Option<Grants>) -> Self {
        Self { address, layers, grants, current: Mutex::default() }
    }

    pub fn clients(&self, pace: &Pace) -> Result<Arc<Clients>> {
        let mut current = self.current.lock();
        if let Some(lease) = current.as_ref().filter(|lease| now_millis() < lease.renew_at) {
            return Ok(lease.clients.clone());
        }
        match (self.lease(pace), &mut *current) {
            (Err(error), Some(lease)) if now_millis() < lease.expires_at => {
                tracing::warn!(
                    "can't renew the credentials for {}: {error}. The old ones still hold",
                    self.address.bucket
                );
                lease.renew_at = now_millis().midpoint(lease.expires_at);
                Ok(lease.clients.clone())
            }
            (lease, current) => Ok(current.insert(lease?).clients.clone()),
        }
    }

    /// After the store has refused them. Gives whether there may be others, as another request may have found already.
    pub fn forget_credentials(&self, refused: &Arc<Clients>) -> bool {
        let mut current = self.current.lock();
        let may_renew = current.as_ref().is_none_or(|lease| lease.is_renewable);
        current.take_if(|lease| may_renew && Arc::ptr_eq(&lease.clients, refused));
        may_renew
    }

    fn lease(&self, pace: &Pace) -> Result<Lease> {
        let grant = self.grants.as_ref().map(|grants| grants()).transpose()?.flatten();
        let layers: Vec<_> = grant.iter().map(|grant| &grant.settings).chain(&*self.layers).collect();
        let settings = Settings::of(&self.address, &layers, &Environment::of_process())?;
        let Credentials { keys, expires_at } = match &settings.login {
            Login::Given(keys) => Credentials { keys: keys.clone(), expires_at: i64::MAX },
            Login::Fetched(source) => source.fetch(pace)?,
        };
        let client = |headers| self.client(&settings, &keys, headers);
        let of_oss = |mut headers: HeaderMap, name, value| {
            headers.insert::<&'static str>(name, HeaderValue::from_static(value));
            settings.is_oss.then(|| client(headers)).transpose()
        };
        let (usual, encrypting) = (client(HeaderMap::new())?, &settings.encryption.headers);
        let clients = Arc::new(Clients {
            reading: of_oss(HeaderMap::new(), "x-oss-range-behavior", "standard")?.unwrap_or(usual.clone()),
            creating: if encrypting.is_empty() { usual.clone() } else { client(encrypting.clone())? },
            forbidding: of_oss(encrypting.clone(), "x-oss-forbid-overwrite", "true")?,
            usual,
        });
        let (now, expires_at) =
            (now_millis(), grant.map_or(i64::MAX, |grant| grant.expires_at).min(expires_at));
        let renew_at =
            (expires_at - MARGIN_MILLIS.min((expires_at - now) / 2)).max(now + LEAST_MILLIS_BETWEEN_RENEWALS);
        let is_renewable = self.grants.is_some() || matches!(settings.login, Login::Fetched(_));
        Ok(Lease { clients, renew_at, expires_at, is_renewable })
    }

    fn client(&self, settings: &Settings, keys: &Keys, headers: HeaderMap) -> Result<AmazonS3> {
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&self.address.bucket)
            .with_region(&settings.region)
            .with_endpoint(&settings.endpoint)
            .with_virtual_hosted_style_request(!settings.is_path_style)
            .with_access_key_id(&keys.id)
            .with_secret_access_key(&keys.secret)
            .with_disable_bulk_delete(true)
            .with_client_options(ClientOptions::new().with_allow_http(true).with_default_headers(headers))
            .with_http_connector(Transport(settings.timeout))
            // Only the caller knows whether a write may have been made already.
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        for (name, value) in &settings.encryption.options {
            builder = builder.with_config(name.parse().context(|| "can't make a client")?, value);
        }
        keys.token.iter().fold(builder, AmazonS3Builder::with_token).build().context(|| "can't make a client")
    }
}
