//! Requests to the catalog: credentials, retries, pages and errors.

use std::path::Path;
use std::sync::OnceLock;

use chrono::Utc;
use inlet_config::Options;
use inlet_core::{Error, ErrorKind, Result, RetryPolicy};
use inlet_net::Pace;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{HeaderName, HeaderValue, Method};

use super::auth::Auth;
use super::call::{Answer, Call, Refusal};
use super::config::{Config, Settings, headers_in};
use super::http::{Endpoint, Headers, Reply, encode};
use super::keys;

const LONGEST_MESSAGE: usize = 400;

pub struct Client {
    endpoint: Endpoint,
    pace: Pace,
    auth: Result<Auth>,
    warehouse: Option<String>,
    /// The user's, without `catalog.properties.`.
    own: Settings,
    config: OnceLock<Config>,
    /// Whether the server keeps tags, once that's known.
    pub has_tags: OnceLock<bool>,
}

impl Client {
    pub fn read(options: &Options, base: &Path) -> Option<Self> {
        options.require(keys::URI);
        // These point at no line, which might show a secret.
        let refuse = |key: &str, error: Error| options.report.error(error.within(options.name(key)));
        for (name, value) in options.prefixed(keys::HEADERS.name) {
            if HeaderName::try_from(&name).is_err() || HeaderValue::try_from(value).is_err() {
                let problem = Error::definition("it isn't a valid HTTP header");
                refuse(&format!("{}{name}", keys::HEADERS.name), problem.with_fix("write it in plain ASCII"));
            }
        }
        let endpoint =
            Endpoint::parse(&options.text(keys::URI)?).map_err(|error| refuse(keys::URI, error)).ok()?;
        let auth = Auth::read(options, &endpoint, base);
        if let Err(missing) = &auth {
            options.report.warn(missing.clone().at(options.mention(keys::PROVIDER.name).place));
        }
        Some(Self {
            endpoint,
            pace: Pace::default(),
            auth,
            warehouse: options.text(keys::WAREHOUSE),
            own: options.prefixed(keys::PROPERTIES),
            config: OnceLock::new(),
            has_tags: OnceLock::new(),
        })
    }

    pub fn describe(&self) -> String {
        let name = self.warehouse.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
        format!("the REST catalog{name} at {}", self.endpoint.url)
    }

    /// The first call asks the server.
    pub fn config(&self) -> Result<&Config> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let mut call = Call::new(Method::GET, None, &["config"]);
        call.parameters.extend(self.warehouse.clone().map(|name| ("warehouse", name)));
        let headers = headers_in(&self.own);
        let reply = match self.pace.retry(|| self.exchange(&call, &headers))? {
            Answer::Refused(Refusal { status, error, .. }) if !matches!(status, 401 | 403) => {
                let fix = format!("check `{}`, and the catalog's name in `{}`", keys::URI, keys::WAREHOUSE);
                return Err(error.with_fix(fix));
            }
            answer => self.decode(answer)?,
        };
        Ok(self.config.get_or_init(|| Config::new(reply, &self.own)))
    }

    /// `segments` follow the catalog's prefix.
    pub fn call<'a>(&self, method: Method, segments: impl IntoIterator<Item = &'a str>) -> Result<Call> {
        Ok(Call::new(method, self.config()?.get(&keys::PREFIX), &Vec::from_iter(segments)))
    }

    /// For a call that does no harm when it's repeated.
    pub fn send(&self, call: &Call) -> Result<Answer> {
        RetryPolicy::USUAL.retry(|| self.send_once(call))
    }

    pub fn send_once(&self, call: &Call) -> Result<Answer> {
        self.exchange(call, &self.config()?.headers)
    }

    /// The names under `field`, from every page. None if what they're in is missing.
    pub fn list(&self, mut call: Call, field: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        loop {
            let page: Value = match self.send(&call)? {
                Answer::Refused(Refusal { status: 404, resource: Some(_), .. }) => return Ok(names),
                answer => self.decode(answer)?,
            };
            let listed = page[field].as_array().into_iter().flatten();
            names.extend(listed.filter_map(Value::as_str).map(str::to_owned));
            let Some(next) = page["nextPageToken"].as_str().filter(|token| !token.is_empty()) else {
                return Ok(names);
            };
            if call.parameters.insert("pageToken", next.to_owned()).is_some_and(|last| last == next) {
                return Err(Error::fatal(format!("{} gives the same page again", self.describe())));
            }
        }
    }

    /// The parser's own message might quote a storage token.
    pub fn decode<T: DeserializeOwned>(&self, answer: Answer) -> Result<T> {
        serde_json::from_slice(&answer.body()?).map_err(|_| {
            Error::fatal(format!("{} gave a reply that isn't in Paimon's protocol", self.describe()))
                .with_fix(format!("check `{}`", keys::URI))
        })
    }

    fn exchange(&self, call: &Call, headers: &Headers) -> Result<Answer> {
        self.pace.wait();
        let mut headers = headers.clone();
        if !call.body.is_empty() {
            headers.insert("content-type".into(), "application/json".into());
        }
        let send = |headers: &Headers| {
            self.endpoint.send(&call.method, &call.target(encode), headers, &call.body).map_err(|error| {
                let fix = format!("check `{}`, and that the server is running", keys::URI);
                let fix = error.fix().map_or(fix, str::to_owned);
                error.within(format!("can't reach {}", self.describe())).with_fix(fix)
            })
        };
        match self.auth.as_ref().map_err(Error::clone)? {
            Auth::Anonymous => {
                let advice = || format!("add `{}` and its credentials", keys::PROVIDER.name);
                self.judge(call, send(&headers)?, &[], advice)
            }
            Auth::Bearer(token) => {
                headers.insert("authorization".into(), format!("Bearer {token}"));
                self.judge(call, send(&headers)?, &[token], || format!("check `{}`", keys::TOKEN.name))
            }
            Auth::Dlf(signer, credentials) => {
                let key = credentials.current()?;
                headers.extend(signer.sign(call, &key, Utc::now()));
                let reply = send(&headers)?;
                if matches!(reply.status, 401 | 403) && credentials.has_other_than(&key)? {
                    return Err(Error::transient(format!(
                        "{} refused a key that was replaced",
                        self.describe()
                    )));
                }
                let secrets: Vec<_> = [&key.id, &key.secret].into_iter().chain(&key.security_token).collect();
                self.judge(call, reply, &secrets, || credentials.advice(&key))
            }
        }
    }

    fn judge(
        &self,
        call: &Call,
        reply: Reply,
        secrets: &[&String],
        advice: impl Fn() -> String,
    ) -> Result<Answer> {
        if reply.is_success() {
            return Ok(Answer::Done(reply.body));
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        // As for Java's client, the body's code comes first.
        let code = body["code"].as_u64().filter(|code| (400..600).contains(code));
        let reply = Reply { status: code.map_or(reply.status, |code| code as u16), ..reply };
        let what = format!("{} {}", call.method, call.path(str::to_owned));
        let mut message = match reply.status {
            401 => format!("{} refused the credentials (401)", self.describe()),
            status => format!("{} answered {status} to {what}", self.describe()),
        };
        if let Some(said) = body["message"].as_str().filter(|said| !said.is_empty()) {
            message += &format!(": {}", self.printable(said, secrets));
        }
        message.extend(reply.request_id.iter().map(|id| format!(" (request {id})")));
        let error = Error::fatal(message).with_fix(match reply.status {
            401 => advice(),
            403 => format!("grant this user the permission in the catalog, or {}", advice()),
            300..=399 => format!("write the address that it redirects to in `{}`", keys::URI),
            _ => "see the server's log. A new run goes on from the last checkpoint".to_owned(),
        });
        if reply.is_passing_fault() {
            if reply.status == 429 || reply.wait.is_some() {
                self.pace.slow_down(reply.wait);
            }
            return Err(error.with_kind(ErrorKind::Transient));
        }
        let error = if reply.status == 401 { error.concerning_all() } else { error };
        let resource = body["resourceType"].as_str().map(str::to_owned);
        Ok(Answer::Refused(Refusal { status: reply.status, resource, error }))
    }

    /// One line. A server may quote the request's headers.
    fn printable(&self, said: &str, secrets: &[&String]) -> String {
        let headers = headers_in(&self.own);
        let hidden = secrets.iter().copied().chain(headers.values().filter(|value| value.len() >= 8));
        let said = hidden.fold(said.to_owned(), |said, secret| said.replace(secret, "***"));
        said.chars().take(LONGEST_MESSAGE).map(|char| if char.is_control() { ' ' } else { char }).collect()
    }
}
