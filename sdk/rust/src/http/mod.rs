//! A blocking HTTP and HTTPS client over `wasi:http`, to the hosts that `allow.hosts` lists.
//!
//! Any status is an answer, and no redirect is followed. A denied or invalid request and a bad certificate are
//! fatal errors, and network faults are `retry`. No message holds a URL's path or query, or a header's value.

mod url;

use std::time::Instant;

pub use url::Url;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, HeaderError, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions,
    Scheme,
};
use wasip2::io::poll::Pollable;
use wasip2::io::streams::StreamError;

use crate::deadline::{wait_for, wait_for_any};
use crate::{SinkError, SinkResult};

pub struct Request<'a> {
    method: &'a str,
    url: &'a Url,
    headers: Vec<(&'a str, &'a str)>,
    body: &'a [u8],
    response_limit: usize,
}

pub struct Response {
    pub status: u16,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Whether that's all of the body. It isn't when it passes the limit, or breaks off, or the deadline comes.
    pub is_complete: bool,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }
}

/// Says why a header can't be sent, if it can't, so that `open` can refuse it.
pub fn check_header(name: &str, value: &str) -> SinkResult<()> {
    append(&Fields::new(), name, value)
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, url: &'a Url) -> Self {
        Self { method, url, headers: Vec::new(), body: &[], response_limit: 1 << 20 }
    }

    #[must_use]
    pub fn header(mut self, name: &'a str, value: &'a str) -> Self {
        self.headers.push((name, value));
        self
    }

    #[must_use]
    pub fn body(self, body: &'a [u8]) -> Self {
        Self { body, ..self }
    }

    /// How many bytes of the response's body to keep; 1 MB by default.
    #[must_use]
    pub fn response_limit(self, response_limit: usize) -> Self {
        Self { response_limit, ..self }
    }

    pub fn send(&self, deadline: Instant) -> SinkResult<Response> {
        let request = self.head()?;
        let body = request.body().map_err(|()| "the request has no body")?;
        // The host's own limits mustn't come before the caller's.
        let options = RequestOptions::new();
        let left = u64::try_from(deadline.saturating_duration_since(Instant::now()).as_nanos()).ok();
        let _ = options.set_first_byte_timeout(left).and(options.set_between_bytes_timeout(left));
        let pending = outgoing_handler::handle(request, Some(options)).map_err(|code| self.failure(code))?;
        let answered = pending.subscribe();
        // If this fails, the answer says why; a server may also refuse a request before it has read it all.
        let _unfinished = match write_body(&body, self.body, &answered, deadline) {
            Some(()) => OutgoingBody::finish(body, None).ok().and(None),
            None => Some(body),
        };
        wait_for(&answered, deadline);
        match pending.get() {
            Some(Ok(Ok(response))) => Ok(self.read(&response, deadline)),
            Some(Ok(Err(code))) => Err(self.failure(code)),
            _ => Err(self.failure(ErrorCode::HttpResponseTimeout)),
        }
    }

    fn head(&self) -> SinkResult<OutgoingRequest> {
        let fields = Fields::new();
        self.headers.iter().try_for_each(|(name, value)| append(&fields, name, value))?;
        if !self.body.is_empty() || matches!(self.method, "POST" | "PUT" | "PATCH") {
            fields.set("content-length", &[self.body.len().to_string().into_bytes()])?;
        }
        let request = OutgoingRequest::new(fields);
        request.set_method(&Method::Other(self.method.to_owned())).map_err(|()| "the method is invalid")?;
        request
            .set_scheme(Some(if self.url.is_https { &Scheme::Https } else { &Scheme::Http }))
            .and_then(|()| request.set_authority(Some(&self.url.authority)))
            .and_then(|()| request.set_path_with_query(Some(&self.url.path_and_query)))
            .map_err(|()| "the URL is invalid")?;
        Ok(request)
    }

    fn read(&self, response: &IncomingResponse, deadline: Instant) -> Response {
        let decode = |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into_owned());
        let headers = response.headers().entries().into_iter().map(decode).collect();
        let mut body = Vec::new();
        let is_complete = read_body(response, &mut body, self.response_limit, deadline).is_some();
        body.truncate(self.response_limit);
        Response { status: response.status(), headers, body, is_complete }
    }

    fn failure(&self, code: ErrorCode) -> SinkError {
        use ErrorCode::*;
        let say = |what: &str| format!("the request to {} failed: {what}", self.url);
        match code {
            HttpRequestDenied | DestinationIpProhibited => SinkError::fatal(say("it isn't allowed")),
            TlsCertificateError => SinkError::fatal(say("the server's certificate isn't trusted"))
                .with_fix("check its name and dates, or set SSL_CERT_FILE to a file with its issuer"),
            HttpRequestMethodInvalid | HttpRequestUriInvalid | HttpRequestUriTooLong => {
                SinkError::fatal(say("its method or URL is invalid"))
            }
            DnsTimeout | DnsError(_) | DestinationNotFound => SinkError::retry(say("the name wasn't found")),
            ConnectionRefused => SinkError::retry(say("the connection was refused")),
            ConnectionTerminated | HttpResponseIncomplete => {
                SinkError::retry(say("the connection was closed"))
            }
            ConnectionTimeout | ConnectionReadTimeout | ConnectionWriteTimeout | HttpResponseTimeout => {
                SinkError::retry(say("there was no answer in time"))
            }
            TlsProtocolError | TlsAlertReceived(_) => SinkError::retry(say("the TLS handshake failed")),
            HttpProtocolError => SinkError::retry(say("the answer broke off, or isn't HTTP")),
            other => SinkError::retry(say(format!("{other:?}").trim_start_matches("ErrorCode::"))),
        }
    }
}

fn append(fields: &Fields, name: &str, value: &str) -> SinkResult<()> {
    fields.append(name, value.as_bytes()).map_err(|error| match error {
        HeaderError::Forbidden => SinkError::fatal(format!("the header `{name}` can't be set")),
        _ => SinkError::fatal(format!("the header `{name}` has an invalid name or value")),
    })
}

/// `None` when it's cut short: by a fault, an early answer or the deadline.
fn write_body(body: &OutgoingBody, mut bytes: &[u8], answered: &Pollable, deadline: Instant) -> Option<()> {
    let stream = body.write().ok()?;
    let writable = stream.subscribe();
    while !bytes.is_empty() {
        wait_for_any(&[&writable, answered], deadline).contains(&0).then_some(())?;
        let (piece, rest) = bytes.split_at(stream.check_write().ok()?.min(bytes.len() as u64) as usize);
        stream.write(piece).ok()?;
        bytes = rest;
    }
    Some(())
}

/// `None` when it isn't read to its end.
fn read_body(response: &IncomingResponse, out: &mut Vec<u8>, limit: usize, deadline: Instant) -> Option<()> {
    let body = response.consume().ok()?;
    let stream = body.stream().ok()?;
    let readable = stream.subscribe();
    while out.len() <= limit && wait_for(&readable, deadline) {
        match stream.read(64 * 1024) {
            Ok(bytes) => out.extend(bytes),
            Err(StreamError::Closed) => return Some(()),
            Err(StreamError::LastOperationFailed(_)) => break,
        }
    }
    None
}
