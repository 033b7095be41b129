//! Fetches credentials from STS, a container's agent, the instance, or a program.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use chrono::DateTime;
use http::Request;
use inlet_core::{Context, Error, ErrorKind, Result};
use inlet_net::Pace;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequestBody;

use crate::failure::{Failure, element};
use crate::settings::Keys;

const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// The instance's service must fail fast where there's none.
const INSTANCE_SILENCE: Duration = Duration::from_secs(1);
const LARGEST_ANSWER: u64 = 1 << 20;

/// Has no `Debug`, because it holds secrets.
pub enum Source {
    /// In a profile.
    Stored(Keys),
    Process(String),
    WebIdentity(Role, PathBuf),
    Assumed(Role, Box<Source>),
    Container {
        url: String,
        token: Option<String>,
        token_file: Option<PathBuf>,
    },
    Instance {
        url: String,
        needs_token: bool,
    },
}

pub struct Role {
    /// STS's parameters.
    pub form: Vec<(&'static str, String)>,
    pub endpoint: String,
    pub region: String,
}

pub struct Credentials {
    pub keys: Keys,
    /// In milliseconds since 1970.
    pub expires_at: i64,
}

impl Source {
    /// One attempt. `pace` is told of throttling.
    pub fn fetch(&self, pace: &Pace) -> Result<Credentials> {
        let (fetched, from, fix) = match self {
            Self::Stored(keys) => return Ok(Credentials { keys: keys.clone(), expires_at: i64::MAX }),
            Self::Process(command) => (
                of_process(command),
                "`credential_process`",
                "run the AWS profile's command, and see why it fails",
            ),
            Self::WebIdentity(role, file) => (
                read_token(file).and_then(|token| role.assume(Some(token), None, pace)),
                "STS",
                "check the role's ARN, its trust policy, and the web identity's token file",
            ),
            Self::Assumed(role, base) => (
                role.assume(None, Some(base.fetch(pace)?.keys), pace),
                "STS",
                "check the AWS profile's `role_arn`, and that its source may assume that role",
            ),
            Self::Container { url, token, token_file } => (
                of_container(url, token.as_deref(), token_file.as_deref(), pace),
                "the container's agent",
                "check the task's or the pod's role, and the variables AWS_CONTAINER_*",
            ),
            Self::Instance { url, needs_token } => (
                of_instance(url, *needs_token, pace),
                "the instance's metadata service",
                "give this machine a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ),
        };
        fetched.map_err(|error| {
            error.within(format!("can't get credentials from {from}")).with_fix(fix).concerning_all()
        })
    }
}

impl Role {
    /// With a web identity's token, or else signed with other keys.
    fn assume(&self, identity: Option<String>, keys: Option<Keys>, pace: &Pace) -> Result<Credentials> {
        let body = form_urlencoded::Serializer::new(String::new())
            .append_pair(
                "Action",
                if identity.is_some() { "AssumeRoleWithWebIdentity" } else { "AssumeRole" },
            )
            .append_pair("Version", "2011-06-15")
            .extend_pairs(&self.form)
            .extend_pairs(identity.map(|token| ("WebIdentityToken", token)))
            .finish();
        let mut request = Request::post(format!("{}/", self.endpoint))
            .header("content-type", "application/x-www-form-urlencoded")
            .body(HttpRequestBody::from(body.clone()))
            .context(|| "can't make a request")?;
        if let Some(Keys { id, secret, token }) = keys {
            let credential = AwsCredential { key_id: id, secret_key: secret, token };
            let signer = AwsAuthorizer::new(&credential, "sts", &self.region);
            signer.try_authorize(&mut request, None).context(|| "can't sign a request")?;
        }
        let answer = ask(LONGEST_SILENCE, Ok(request.map(|_| body)), pace).map_err(explain)?;
        credentials(|name| element(&answer, name).map(str::to_owned))
    }
}

fn of_process(command: &str) -> Result<Credentials> {
    let output = Command::new("sh").args(["-c", command]).stdin(Stdio::null()).output();
    match output.context(|| "can't start sh")? {
        output if output.status.success() => in_json(&String::from_utf8_lossy(&output.stdout)),
        // What it printed may hold a secret.
        output => Err(Error::fatal(format!("it ended with {}", output.status))),
    }
}

fn of_container(url: &str, token: Option<&str>, file: Option<&Path>, pace: &Pace) -> Result<Credentials> {
    let token = file.map(read_token).transpose()?.or(token.map(str::to_owned));
    let request =
        token.iter().fold(Request::get(url), |request, token| request.header("authorization", token));
    in_json(&ask(LONGEST_SILENCE, request.body(String::new()), pace).map_err(explain)?)
}

fn of_instance(url: &str, needs_token: bool, pace: &Pace) -> Result<Credentials> {
    let ask = |request: http::request::Builder| ask(INSTANCE_SILENCE, request.body(String::new()), pace);
    let start = Request::put(format!("{url}/latest/api/token"));
    let token = match ask(start.header("x-aws-ec2-metadata-token-ttl-seconds", "600")) {
        Ok(token) => Some(token),
        // A container may be a hop too far for that answer, and an older service has no tokens.
        Err(Failure::Silence { .. } | Failure::Refusal { status: 403..=405, .. }) if !needs_token => None,
        Err(failure) => return Err(explain(failure)),
    };
    let get = |role: &str| {
        let start = Request::get(format!("{url}/latest/meta-data/iam/security-credentials/{role}"));
        ask(token.iter().fold(start, |request, token| request.header("x-aws-ec2-metadata-token", token)))
    };
    in_json(&get("").and_then(|role| get(role.trim())).map_err(explain)?)
}

/// Each time anew: its issuer replaces it.
fn read_token(file: &Path) -> Result<String> {
    let token = std::fs::read_to_string(file).context(|| format!("can't read {}", file.display()))?;
    Ok(token.trim().to_owned())
}

fn ask(silence: Duration, request: http::Result<Request<String>>, pace: &Pace) -> Result<String, Failure> {
    let host = request.as_ref().ok().and_then(|request| request.uri().authority()).map(ToString::to_string);
    let exchange = || {
        let (agent, request) = (inlet_net::agent(silence), request?);
        let answer = match *request.method() {
            http::Method::GET => inlet_net::run(&agent, request.map(drop)),
            _ => inlet_net::run(&agent, request),
        };
        let (head, body) = answer?.into_parts();
        Ok(http::Response::from_parts(head, body.into_with_config().limit(LARGEST_ANSWER).read_to_vec()?))
    };
    match exchange().map_err(|cause| Failure::silence(host, &cause))? {
        answer if answer.status().is_success() => Ok(String::from_utf8_lossy(answer.body()).into_owned()),
        answer => Err(Failure::refusal(&answer)).inspect_err(|failure| failure.tell(pace)),
    }
}

fn explain(failure: Failure) -> Error {
    let error = match &failure {
        Failure::Refusal { status, code, .. } => Error::fatal(format!("it answered {status} {code}").trim()),
        Failure::Silence { .. } => Error::fatal(&failure),
    };
    if failure.may_pass() { error.with_kind(ErrorKind::Transient) } else { error }
}

fn in_json(text: &str) -> Result<Credentials> {
    let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    credentials(|name| json[name].as_str().map(str::to_owned))
}

fn credentials(member: impl Fn(&str) -> Option<String>) -> Result<Credentials> {
    let token = member("SessionToken").or(member("Token")).filter(|token| !token.is_empty());
    let keys = Keys::of([member("AccessKeyId"), member("SecretAccessKey"), token]).and_then(Result::ok);
    let end = member("Expiration").map(|time| DateTime::parse_from_rfc3339(&time)).transpose();
    match (keys, end) {
        (Some(keys), Ok(end)) => {
            Ok(Credentials { keys, expires_at: end.map_or(i64::MAX, |end| end.timestamp_millis()) })
        }
        _ => Err(Error::transient("its answer has no keys in Amazon's form")),
    }
}
