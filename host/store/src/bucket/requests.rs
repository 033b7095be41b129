//! Sends a bucket's requests, repeats them while that can help, and says what a refusal means.

use std::sync::Arc;

use inlet_core::{Error, ErrorKind, Result};

use super::access::{Access, Clients};
use super::conditions::Quirks;
use super::held::Held;
use super::transport::Failure;

const PASSING_CODES: [&str; 3] = ["RequestTimeout", "ConditionalRequestConflict", "OperationAborted"];

pub struct Bucket {
    /// Such as `s3://lake`.
    pub url: String,
    access: Access,
    pub quirks: Arc<Quirks>,
    pub held: Held,
}

/// A refusal that isn't a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Denial {
    Absent,
    Taken,
    /// The range starts past the end, as any does in an empty object.
    PastTheEnd,
    NoConditions,
}

impl Bucket {
    pub fn new(url: String, access: Access, quirks: Arc<Quirks>) -> Self {
        Self { url, access, quirks, held: Held::default() }
    }

    /// For a request that's never denied.
    pub fn must<T>(
        &self,
        doing: &str,
        key: &str,
        request: impl AsyncFn(&Clients) -> object_store::Result<T>,
    ) -> Result<T> {
        self.send(doing, key, request)?.map_err(|denial| self.denied(doing, key, denial))
    }

    pub fn send<T>(
        &self,
        doing: &str,
        key: &str,
        request: impl AsyncFn(&Clients) -> object_store::Result<T>,
    ) -> Result<Result<T, Denial>> {
        let contact = &self.quirks.contact;
        let mut has_renewed = false;
        let mut attempt = || {
            let clients = self.access.clients()?;
            let error = match pollster::block_on(request(&clients)) {
                Ok(answer) => return Ok(Ok(answer)),
                Err(error) => error,
            };
            match Failure::within(&error) {
                Some(Failure::Refusal { status, code, .. }) if let Some(denial) = denial(*status, code) => {
                    Ok(Err(denial))
                }
                // A catalog's credentials may end sooner than it said.
                Some(failure @ Failure::Refusal { status: 400 | 403, .. })
                    if !std::mem::replace(&mut has_renewed, true)
                        && self.access.forget_credentials(&clients) =>
                {
                    Err(Error::transient(failure))
                }
                Some(failure) => Err(self.explain(failure, &clients)),
                // An answer that can't be understood may have been cut short, or be an error after its `200`.
                None => Err(Error::transient("the answer isn't one of S3's").with_fix(self.check_endpoint())),
            }
        };
        let outcome =
            contact.patience().retry(|| attempt().map_err(|error| error.within(self.cant(doing, key))));
        outcome.inspect(|_| contact.note_answer())
    }

    pub fn denied(&self, doing: &str, key: &str, denial: Denial) -> Error {
        let (why, fix) = match denial {
            Denial::Absent if doing == "list" => {
                ("the store takes it for an object", "take the bucket's name out of the endpoint".to_owned())
            }
            Denial::Absent => ("it isn't there", "check that the bucket is whole, and run again".to_owned()),
            Denial::PastTheEnd => {
                ("it's too short", "check that the bucket is whole, and run again".to_owned())
            }
            Denial::Taken | Denial::NoConditions => {
                ("the store doesn't take the request", self.check_endpoint())
            }
        };
        Error::fatal(why).within(self.cant(doing, key)).with_fix(fix)
    }

    fn cant(&self, doing: &str, key: &str) -> String {
        format!("can't {doing} {}/{key}", self.url)
    }

    fn check_endpoint(&self) -> String {
        format!(
            "check {}, and that the store is up. Then run again: nothing is lost",
            self.access.service.endpoint_hint()
        )
    }

    fn explain(&self, failure: &Failure, clients: &Clients) -> Error {
        let (error, keys) = (Error::fatal(failure), self.access.service.keys_hint());
        let or_keys = if clients.has_keys {
            String::new()
        } else {
            format!("unless this machine has a role, set {keys}; or ")
        };
        let (status, code, region) = match failure {
            Failure::Refusal { status, code, region } => (*status, code.as_str(), region),
            Failure::Silence { may_pass: false, .. } => {
                return error.concerning_all().with_fix(
                    "if the store has no TLS, start its endpoint with http://. For a private authority, name its \
                     certificate in SSL_CERT_FILE",
                );
            }
            Failure::Silence { .. } => {
                return error.with_kind(ErrorKind::Transient).with_fix(or_keys + &self.check_endpoint());
            }
        };
        match (status, code, region) {
            (_, "NoSuchBucket", _) => Error::fatal(format!("there's no bucket `{}`", self.access.bucket))
                .concerning_all()
                .with_fix("create it, or check its name and the endpoint"),
            // Not the store's answer, but that of a gateway, or of a machine without a role.
            (404, "", _) => error.with_kind(ErrorKind::Transient).with_fix(or_keys + &self.check_endpoint()),
            _ if inlet_http::status_may_pass(status) || PASSING_CODES.contains(&code) => {
                error.with_kind(ErrorKind::Transient).with_fix(self.check_endpoint())
            }
            (301 | 307, _, Some(region)) | (_, "AuthorizationHeaderMalformed", Some(region)) => {
                error.with_fix(format!("the bucket is in {region}: set `s3.region` or AWS_REGION to that"))
            }
            (_, "RequestTimeTooSkewed", _) => error.with_fix("set this machine's clock"),
            (_, "AccessDenied", _) => {
                error.with_fix("let these credentials list, read, write and delete there")
            }
            (401 | 403, ..) | (_, "ExpiredToken" | "InvalidToken", _) => {
                error.concerning_all().with_fix(format!("check {keys}"))
            }
            _ => error.with_fix(self.check_endpoint()),
        }
    }
}

fn denial(status: u16, code: &str) -> Option<Denial> {
    match (status, code) {
        (404, "NoSuchKey" | "NoSuchUpload") => Some(Denial::Absent),
        (304 | 412, _) | (409, "FileAlreadyExists") => Some(Denial::Taken),
        (416, _) => Some(Denial::PastTheEnd),
        (501, _) | (_, "NotImplemented") => Some(Denial::NoConditions),
        _ => None,
    }
}
