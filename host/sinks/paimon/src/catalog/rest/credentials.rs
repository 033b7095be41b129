//! Where DLF's access key comes from, and when a temporary one is fetched again.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use inlet_core::{Error, Result};
use parking_lot::Mutex;
use serde::Deserialize;
use ureq::http::Method;

use super::http::{Endpoint, Headers, Reply, encode};
use super::keys;

const SHORTEST_USE: Duration = Duration::from_secs(1);
const LONGEST_USE: Duration = Duration::from_secs(300);

/// As in a token file. Has no `Debug`, because it holds secrets.
#[derive(PartialEq, Deserialize)]
pub struct AccessKey {
    #[serde(rename = "AccessKeyId")]
    pub id: String,
    #[serde(rename = "AccessKeySecret")]
    pub secret: String,
    #[serde(rename = "SecurityToken")]
    pub security_token: Option<String>,
    #[serde(rename = "Expiration")]
    pub expiration: Option<String>,
}

pub enum Origin {
    /// With the names of the settings that gave it.
    Given(Arc<AccessKey>, &'static str),
    File(PathBuf),
    Ecs {
        service: Endpoint,
        role: Option<String>,
    },
}

pub struct Credentials {
    origin: Origin,
    /// With the time at which to look for a newer one.
    held: Mutex<Option<(Arc<AccessKey>, Instant)>>,
}

impl AccessKey {
    /// `None` if it doesn't say.
    fn life_left(&self) -> Option<Duration> {
        let end = DateTime::parse_from_rfc3339(self.expiration.as_ref()?).ok()?;
        Some((end.to_utc() - Utc::now()).to_std().unwrap_or_default())
    }

    fn has_expired(&self) -> bool {
        self.life_left().is_some_and(|left| left.is_zero())
    }
}

impl Credentials {
    pub fn new(origin: Origin) -> Self {
        Self { origin, held: Mutex::new(None) }
    }

    pub fn current(&self) -> Result<Arc<AccessKey>> {
        let mut held = self.held.lock();
        let key = match &*held {
            Some((key, due)) if Instant::now() < *due => return Ok(key.clone()),
            // The file may be half written, or the service busy.
            Some((key, _)) if !key.has_expired() => self.origin.load().unwrap_or_else(|_| key.clone()),
            _ => self.origin.load()?,
        };
        let term = key.life_left().map_or(LONGEST_USE, |left| (left / 2).clamp(SHORTEST_USE, LONGEST_USE));
        *held = Some((key.clone(), Instant::now() + term));
        Ok(key)
    }

    /// After the server has refused a key: whether there's another to try.
    pub fn has_other_than(&self, refused: &AccessKey) -> Result<bool> {
        self.held.lock().take_if(|(key, _)| **key == *refused);
        Ok(*self.current()? != *refused)
    }

    /// What to check when the server refuses this key.
    pub fn advice(&self, refused: &AccessKey) -> String {
        let origin = match &self.origin {
            Origin::Given(_, names) => (*names).to_owned(),
            Origin::File(path) => format!("the key in {}", path.display()),
            Origin::Ecs { .. } => "the key of the ECS role".to_owned(),
        };
        if refused.has_expired() {
            return format!("renew {origin}, which has expired");
        }
        format!("check {origin}, the region, and this machine's clock")
    }
}

impl Origin {
    fn load(&self) -> Result<Arc<AccessKey>> {
        match self {
            Self::Given(key, _) => Ok(key.clone()),
            Self::File(path) => {
                let json = std::fs::read(path).map_err(Error::transient);
                json.and_then(|json| parse(&json)).map_err(|error| {
                    error
                        .within(format!("can't read the token file {}", path.display()))
                        .with_fix(format!("check `{}`", keys::TOKEN_PATH.name))
                })
            }
            Self::Ecs { service, role } => of_role(service, role.as_deref()).map_err(|error| {
                error.within(format!("can't get the ECS role's key from {}", service.url)).with_fix(format!(
                    "attach a RAM role to the instance, or check `{}` and `{}`",
                    keys::ECS_ROLE.name,
                    keys::ECS_URL.name
                ))
            }),
        }
    }
}

fn of_role(service: &Endpoint, role: Option<&str>) -> Result<Arc<AccessKey>> {
    // An instance in the hardened mode answers only with a token. Any other may refuse to give one.
    let life = [("x-aliyun-ecs-metadata-token-ttl-seconds".into(), "600".into())].into();
    let token =
        Some(service.root().send(&Method::PUT, "/latest/api/token", &life, &[])?).filter(Reply::is_success);
    let token = token.map(|reply| String::from_utf8_lossy(&reply.body).trim().to_owned());
    let headers = Headers::from_iter(token.map(|token| ("x-aliyun-ecs-metadata-token".into(), token)));
    let get = |name: &str| {
        let reply = service.send(&Method::GET, &format!("/{}", encode(name.trim())), &headers, &[])?;
        match format!("it answered {}", reply.status) {
            _ if reply.is_success() => Ok(reply.body),
            problem if reply.is_passing_fault() => Err(Error::transient(problem)),
            problem => Err(Error::fatal(problem)),
        }
    };
    match role {
        Some(role) => parse(&get(role)?),
        None => parse(&get(&String::from_utf8_lossy(&get("")?))?),
    }
}

/// The parser's own message might quote a secret.
fn parse(json: &[u8]) -> Result<Arc<AccessKey>> {
    let mut key: AccessKey = serde_json::from_slice(json)
        .map_err(|_| Error::transient("it isn't JSON with `AccessKeyId` and `AccessKeySecret`"))?;
    if key.expiration.is_some() && key.life_left().is_none() {
        return Err(Error::fatal("its `Expiration` isn't a time such as 2030-01-31T12:00:00Z"));
    }
    key.security_token.take_if(|token| token.is_empty());
    Ok(Arc::new(key))
}
