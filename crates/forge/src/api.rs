//! Requests to a forge's API: the token, retries, rate limits, paging and the size of replies.

use std::time::{Duration, SystemTime};

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue, LINK, LOCATION};
use reqwest::{Client, Method, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
/// One for each retry.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// A rate limit that lasts longer is the caller's to wait out.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// For a rate limit that names no end, and the most that one is believed.
const USUAL_WAIT_SECONDS: u64 = 60;
const LONGEST_WAIT_SECONDS: u64 = 3_600;
/// The most that Gitea gives.
const PAGE_SIZE: usize = 50;
const MAX_PAGES: usize = 100;
/// For a reply, and for all the pages of a list together.
const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_ERROR_CHARS: usize = 300;
const LOG_TAIL_BYTES: usize = 256 << 10;

/// The API of one repository.
pub struct Api {
    client: Client,
    /// The repository's address, which each path is added to.
    root: Url,
    token: String,
    headers: HeaderMap,
    /// The parameter that sets the length of a page.
    page_size_name: &'static str,
}

impl Api {
    pub fn new(root: &str, token: &str, page_size_name: &'static str) -> Result<Self> {
        let root = Url::parse(root).map_err(|error| Error::Refused(error.to_string()))?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Error::Refused("the token has a character that no token has".into()))?;
        bearer.set_sensitive(true);
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(AUTHORIZATION, bearer), (ACCEPT, json)]);
        Ok(Self { client: client(&root)?, root, token: token.to_owned(), headers, page_size_name })
    }

    pub fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let response = self.request(Method::GET, path, None).await?;
        self.parse(&self.read(response, MAX_REPLY_BYTES).await?)
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T> {
        let response = self.request(method, path, Some(&body)).await?;
        self.parse(&self.read(response, MAX_REPLY_BYTES).await?)
    }

    /// All pages of a list. `field` is the JSON pointer to it in a reply, which is empty for a reply
    /// that is the list itself. Pages are asked for by number, since a link could lead to any host.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, field: &str) -> Result<Vec<T>> {
        let (mut all, mut room) = (Vec::new(), MAX_REPLY_BYTES);
        let separator = if path.contains('?') { '&' } else { '?' };
        for page in 1..=MAX_PAGES {
            let paged = format!("{path}{separator}{}={PAGE_SIZE}&page={page}", self.page_size_name);
            let response = self.request(Method::GET, &paged, None).await?;
            let links = response.headers().get(LINK).and_then(|it| it.to_str().ok());
            let has_next = links.map(|links| links.contains(r#"rel="next""#));
            let total = number(response.headers(), "x-total-count");
            let bytes = self.read(response, room).await?;
            room -= bytes.len();
            let mut reply: Value = self.parse(&bytes)?;
            let total = total.or(reply["total_count"].as_u64()).unwrap_or(0);
            let items = reply.pointer_mut(field).map(Value::take);
            let items = items.ok_or_else(|| self.unreadable(&format!("it lacks {field}")))?;
            // Gitea writes an empty list as null.
            let items: Option<Vec<T>> =
                serde_json::from_value(items).map_err(|error| self.unreadable(&error))?;
            let count = items.as_ref().map_or(0, Vec::len);
            all.extend(items.into_iter().flatten());
            // Not every list has links. One that has may go on after an empty page, since GitLab
            // cuts the pages before it takes out what the token may not see.
            if !has_next.unwrap_or(count == PAGE_SIZE || count > 0 && total > all.len() as u64) {
                return Ok(all);
            }
        }
        Err(Error::Refused(format!("{} lists more than {MAX_PAGES} pages", self.host())))
    }

    /// The end of a text. GitHub sends a log's reader on to another host, which gets no token.
    pub async fn tail(&self, path: &str) -> Result<String> {
        let mut response = self.attempt(&Method::GET, path, None).await?;
        let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
        if let Some(url) = location.and_then(|it| response.url().join(it).ok())
            && response.status().is_redirection()
            && url.scheme() == self.root.scheme()
        {
            response = self.client.get(url).send().await.map_err(|it| self.unreachable(it))?;
        }
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        let mut tail = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|it| self.unreachable(it))? {
            tail.extend_from_slice(&chunk);
            tail.drain(..tail.len().saturating_sub(LOG_TAIL_BYTES));
        }
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }

    /// Returns only a reply that reports success.
    async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Response> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let error = match self.attempt(&method, path, body).await {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) => self.refusal(response).await,
                Err(error) => error,
            };
            let pause = match (&error, pauses.next()) {
                (Error::RateLimited(wait), Some(_)) if *wait <= LONGEST_PAUSE => *wait,
                // A POST that failed may have been carried out.
                (Error::Unavailable(_), Some(pause)) if method != Method::POST => pause,
                _ => return Err(error),
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn attempt(&self, method: &Method, path: &str, body: Option<&Value>) -> Result<Response> {
        let request = self.client.request(method.clone(), format!("{}{path}", self.root));
        let request = body.into_iter().fold(request, |request, body| request.json(body));
        request.headers(self.headers.clone()).send().await.map_err(|it| self.unreachable(it))
    }

    async fn refusal(&self, response: Response) -> Error {
        let (status, headers) = (response.status(), response.headers().clone());
        let body = self.read(response, MAX_REPLY_BYTES).await.unwrap_or_default();
        let said = self.quote(&explanation(&body));
        if let Some(wait) = rate_limit(status, &headers, &said) {
            return Error::RateLimited(wait);
        }
        let text = format!(
            "{} answers {status}{}{said}",
            self.host(),
            if said.is_empty() { "" } else { ": " }
        );
        match status.as_u16() {
            300..=399 => Error::Refused(format!(
                "{text}. Planck follows no redirect with a token; check `forge.url` and \
                 `forge.repository`"
            )),
            401 => Error::Refused(format!("{text}. The token is wrong, or has expired")),
            403 => Error::Forbidden(text),
            404 | 410 => Error::NotFound(text),
            408 | 500.. => Error::Unavailable(text),
            _ => Error::Refused(text),
        }
    }

    async fn read(&self, mut response: Response, limit: usize) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|it| self.unreachable(it))? {
            if body.len() + chunk.len() > limit {
                return Err(self.unreadable(&format!("it is over {} MB", MAX_REPLY_BYTES >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| self.unreadable(&error))
    }

    fn unreadable(&self, why: &dyn ToString) -> Error {
        let why = self.quote(&why.to_string());
        Error::Refused(format!("the reply of {} cannot be read: {why}", self.host()))
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let cause = self.quote(&planck_protocol::failure::cause(&error.without_url()));
        Error::Unavailable(format!("{} cannot be reached: {cause}", self.host()))
    }

    /// Another's words as one short line, without the token.
    fn quote(&self, text: &str) -> String {
        let line = planck_protocol::board::one_line(&text.replace(&self.token, "[token]"));
        line.chars().take(MAX_ERROR_CHARS).collect()
    }

    fn host(&self) -> &str {
        self.root.host_str().unwrap_or_default()
    }
}

fn client(url: &Url) -> Result<Client> {
    // Fails only if one is installed already, which is as good.
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = Client::builder().redirect(reqwest::redirect::Policy::none());
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    let client = client.user_agent(concat!("planck/", env!("CARGO_PKG_VERSION")));
    let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build();
    client.map_err(|error| Error::Unavailable(error.to_string()))
}

/// What the body of a failure says, in the fields that the three forges use.
fn explanation(body: &[u8]) -> String {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let words = |field: &str| match &reply[field] {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    Vec::from_iter(["message", "error", "errors"].into_iter().filter_map(words)).join(" ")
}

/// How long to wait, if the reply is about a rate limit. GitHub reports one with 403 too.
fn rate_limit(status: StatusCode, headers: &HeaderMap, said: &str) -> Option<Duration> {
    let either = |name| number(headers, &format!("x-{name}")).or_else(|| number(headers, name));
    let retry_after = number(headers, "retry-after");
    let is_spent = either("ratelimit-remaining") == Some(0);
    let is_named = is_spent || retry_after.is_some() || said.contains("rate limit");
    if !(status == StatusCode::TOO_MANY_REQUESTS || status == StatusCode::FORBIDDEN && is_named) {
        return None;
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let reset = either("ratelimit-reset").filter(|_| is_spent).map(|at| at.saturating_sub(now));
    let seconds = retry_after.or(reset).unwrap_or(USUAL_WAIT_SECONDS);
    Some(Duration::from_secs(seconds.clamp(1, LONGEST_WAIT_SECONDS)))
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

/// `text` as one segment of a path, or as the value of a parameter.
pub fn encoded(text: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
