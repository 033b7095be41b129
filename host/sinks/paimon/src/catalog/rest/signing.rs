//! DLF's three ways of signing a request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::{DateTime, Utc};
use md5::{Digest, Md5};
use ring::{digest, hmac};

use super::call::Call;
use super::credentials::AccessKey;
use super::http::{Headers, encode};

const JSON: &str = "application/json";
const V4: &str = "DLF4-HMAC-SHA256";
const OPEN_API_V4: &str = "ACS4-HMAC-SHA256";
const API_VERSION: &str = "2026-01-18";
const UNSIGNED: &str = "UNSIGNED-PAYLOAD";

pub enum Signer {
    Default { region: String },
    OpenApi { host: String },
    OpenApiV4 { host: String, region: String },
}

impl Signer {
    /// The headers to add, `authorization` among them.
    pub fn sign(&self, call: &Call, key: &AccessKey, now: DateTime<Utc>) -> Headers {
        let mut headers = Headers::new();
        if !call.body.is_empty() {
            headers.insert("content-type".into(), JSON.into());
            if !matches!(self, Self::OpenApiV4 { .. }) {
                headers.insert("content-md5".into(), BASE64.encode(Md5::digest(&call.body)));
            }
        }
        let authorization = match self {
            Self::Default { region } => sign_v4(call, key, now, region, &mut headers),
            Self::OpenApi { host } => sign_open_api(call, key, now, host, &mut headers),
            Self::OpenApiV4 { host, region } => sign_open_api_v4(call, key, now, host, region, &mut headers),
        };
        headers.insert("authorization".into(), authorization);
        headers
    }
}

fn sign_v4(call: &Call, key: &AccessKey, now: DateTime<Utc>, region: &str, headers: &mut Headers) -> String {
    let time = now.format("%Y%m%dT%H%M%SZ").to_string();
    headers.insert("x-dlf-date".into(), time.clone());
    headers.insert("x-dlf-content-sha256".into(), UNSIGNED.into());
    headers.insert("x-dlf-version".into(), "v1".into());
    headers.extend(key.security_token.clone().map(|token| ("x-dlf-security-token".into(), token)));

    let (path, query) = (call.path(encode), call.query(encode));
    let request = format!("{}\n{path}\n{query}\n{}{UNSIGNED}", call.method, lines(headers, ""));
    let scope = scope(now, region);
    let text = format!("{V4}\n{time}\n{}\n{}", scope.join("/"), sha256(request));
    format!("{V4} Credential={}/{},Signature={}", key.id, scope.join("/"), sign_in(&scope, key, &text))
}

fn sign_open_api_v4(
    call: &Call,
    key: &AccessKey,
    now: DateTime<Utc>,
    host: &str,
    region: &str,
    headers: &mut Headers,
) -> String {
    let body = sha256(&call.body);
    let added = [
        ("host", host),
        ("x-acs-content-sha256", &body),
        ("x-acs-date", &now.format("%Y-%m-%dT%H:%M:%SZ").to_string()),
        ("x-acs-signature-nonce", &uuid::Uuid::new_v4().to_string()),
        ("x-acs-version", API_VERSION),
    ];
    let action = call.action.map(|action| ("x-acs-action", action));
    let token = key.security_token.as_deref().map(|token| ("x-acs-security-token", token));
    headers.extend(
        added.into_iter().chain(action).chain(token).map(|(name, value)| (name.into(), value.into())),
    );

    // The query is spelled as RFC 3986 says, and the path as it's sent.
    let query = call.query(|value| encode(value).replace('+', "%20").replace('*', "%2A").replace("%7E", "~"));
    let names = headers.keys().cloned().collect::<Vec<_>>().join(";");
    let request =
        format!("{}\n{}\n{query}\n{}\n{names}\n{body}", call.method, call.path(encode), lines(headers, ""));
    let scope = scope(now, region);
    let signature = sign_in(&scope, key, &format!("{OPEN_API_V4}\n{}", sha256(request)));
    format!(
        "{OPEN_API_V4} Credential={}/{},SignedHeaders={names},Signature={signature}",
        key.id,
        scope.join("/")
    )
}

fn scope(now: DateTime<Utc>, region: &str) -> [String; 4] {
    [&now.format("%Y%m%d").to_string(), region, "DlfNext", "aliyun_v4_request"].map(str::to_owned)
}

/// With a key that's derived from each part of the scope in turn.
fn sign_in(scope: &[String], key: &AccessKey, text: &str) -> String {
    let (parts, secret) = (scope.iter().map(String::as_str), format!("aliyun_v4{}", key.secret).into_bytes());
    hex::encode(parts.chain([text]).fold(secret, |key, part| mac(hmac::HMAC_SHA256, &key, part)))
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}

fn sign_open_api(
    call: &Call,
    key: &AccessKey,
    now: DateTime<Utc>,
    host: &str,
    headers: &mut Headers,
) -> String {
    let added = [
        ("accept", JSON),
        ("date", &now.format("%a, %d %b %Y %H:%M:%S GMT").to_string()),
        ("host", host),
        ("x-acs-signature-method", "HMAC-SHA1"),
        ("x-acs-signature-nonce", &uuid::Uuid::new_v4().to_string()),
        ("x-acs-signature-version", "1.0"),
        ("x-acs-version", API_VERSION),
    ];
    headers.extend(added.map(|(name, value)| (name.to_owned(), value.to_owned())));
    headers.extend(key.security_token.clone().map(|token| ("x-acs-security-token".into(), token)));

    let standard = ["accept", "content-md5", "content-type", "date"];
    let values = standard.map(|name| headers.get(name).map_or("", String::as_str)).join("\n");
    let text =
        format!("{}\n{values}\n{}{}", call.method, lines(headers, "x-acs-"), call.target(str::to_owned));
    let signature = mac(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key.secret.as_bytes(), &text);
    format!("acs {}:{}", key.id, BASE64.encode(signature))
}

fn lines(headers: &Headers, prefix: &str) -> String {
    let signed = headers.iter().filter(|(name, _)| name.starts_with(prefix));
    signed.map(|(name, value)| format!("{name}:{}\n", value.trim())).collect()
}

fn mac(algorithm: hmac::Algorithm, key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes()).as_ref().to_vec()
}
