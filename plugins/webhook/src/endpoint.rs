//! One POST, with its redirects, and what its status means.

use std::cmp::Reverse;
use std::time::Instant;

use inlet_sdk::http::{self, Request, Response, Url};
use inlet_sdk::{Options, SinkError, SinkResult};

const MAX_REDIRECTS: usize = 5;

pub struct Endpoint {
    url: Url,
    headers: Vec<(String, String)>,
    /// The words of the URL's path and query and of the headers, which an error page may quote. Longest first.
    secrets: Vec<String>,
}

impl Endpoint {
    pub fn new(options: &Options) -> SinkResult<Self> {
        let url: Url = options.parse("url")?;
        let (mut headers, mut secrets) = (Vec::new(), Vec::new());
        secrets.extend(url.path_and_query().split(['/', '?', '&', '=']).map(str::to_owned));
        for (name, value) in options.with_prefix("headers.") {
            http::check_header(name, value)?;
            if ["idempotency-key", "content-length"].iter().any(|own| name.eq_ignore_ascii_case(own)) {
                return Err(format!("the header `{name}` can't be set").into());
            }
            headers.push((name.to_owned(), value.to_owned()));
            secrets.extend(value.split([' ', ';', '=']).map(str::to_owned));
        }
        secrets.retain(|word| word.len() > 3);
        secrets.sort_by_key(|word| Reverse(word.len()));
        Ok(Self { url, headers, secrets })
    }

    pub fn post(&self, body: &str, key: &str, deadline: Instant) -> SinkResult<()> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response =
                self.request(&url).header("idempotency-key", key).body(body.as_bytes()).send(deadline)?;
            match (response.status, response.header("location")) {
                (200..300, _) => return Ok(()),
                (408 | 429 | 500.., _) => return Err(SinkError::retry(self.describe(&url, &response))),
                // The other redirects would turn it into a GET.
                (307 | 308, Some(location)) => {
                    let next =
                        url.join(location).map_err(|why| format!("{url} gave a bad redirect: {why}"))?;
                    if url.is_https() && !next.is_https() {
                        return Err(format!("{url} redirects to {next}, which isn't encrypted").into());
                    }
                    url = next;
                }
                _ => {
                    return Err(SinkError::fatal(self.describe(&url, &response))
                        .with_fix("check `url`, `headers.*` and `batch.max-rows`, or mend the receiver"));
                }
            }
        }
        Err(SinkError::fatal(format!("{} redirects more than {MAX_REDIRECTS} times", self.url))
            .with_fix("set `url` to where the receiver is now"))
    }

    fn request<'a>(&'a self, url: &'a Url) -> Request<'a> {
        let mut request = Request::new("POST", url).response_limit(16 * 1024);
        // Credentials are only for the origin that they were given for.
        let headers = if url.has_origin_of(&self.url) { &self.headers[..] } else { &[] };
        if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
            request = request.header("content-type", "application/json");
        }
        headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    fn describe(&self, url: &Url, response: &Response) -> String {
        let body = String::from_utf8_lossy(&response.body).replace(char::is_control, " ");
        let body = self.secrets.iter().fold(body, |body, secret| body.replace(secret, "***"));
        let colon = if body.trim().is_empty() { "" } else { ": " };
        format!("{url} answered {}{colon}{:.200}", response.status, body.trim())
    }
}
