//! Requests to the addresses that a server's metadata names.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, Response};
use planck_config::OAuthClient;
use planck_protocol::failure;
use reqwest::Url;
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded;

use crate::sidecars::http_client::{client, is_loopback};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_QUOTED_CHARS: usize = 300;

pub type Reply = Response<Vec<u8>>;

/// Every request of OAuth goes through this, rmcp's too, so one rule holds for all addresses.
pub struct Endpoints {
    is_server_local: bool,
}

/// How an authorization server says no.
#[derive(Default, Deserialize)]
pub struct OAuthError {
    pub error: String,
    pub error_description: Option<String>,
}

impl Endpoints {
    pub fn of(server: &Url) -> Self {
        Self { is_server_local: is_loopback(server) }
    }

    /// Tokens travel only encrypted or within this machine, and a remote server may not send us to
    /// this machine.
    pub fn checked(&self, address: &str) -> Result<Url, String> {
        let is_allowed = |url: &Url| match is_loopback(url) {
            true => self.is_server_local && matches!(url.scheme(), "http" | "https"),
            false => url.scheme() == "https",
        };
        Url::parse(address).ok().filter(is_allowed).ok_or_else(|| {
            format!(
                "its metadata names `{}`, but an address must be https, or on this machine if the \
                 server is",
                shortened(address)
            )
        })
    }

    pub async fn post_json(&self, address: &str, body: &Value) -> Result<Reply, String> {
        let request = Request::post(address).header(CONTENT_TYPE, "application/json");
        self.send(request.body(body.to_string().into()).map_err(|error| error.to_string())?).await
    }

    /// Posts a form with the credentials of `client`.
    pub async fn post_form(
        &self,
        address: &str,
        client: &OAuthClient,
        fields: &[(&str, &str)],
    ) -> Result<Reply, String> {
        let mut request =
            Request::post(address).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut fields = fields.to_vec();
        fields.push(("client_id", &client.id));
        match &client.secret {
            Some(secret) if client.sends_secret_in_body => fields.push(("client_secret", secret)),
            Some(secret) => {
                let parts = [&client.id, secret].map(|part| {
                    form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>()
                });
                let basic = format!("Basic {}", BASE64_STANDARD.encode(parts.join(":")));
                request = request.header(AUTHORIZATION, basic);
            }
            None => {}
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send(request.body(form.into()).map_err(|error| error.to_string())?).await
    }

    async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Reply, String> {
        let url = self.checked(&request.uri().to_string())?;
        let failed = |error| unreachable(&url, error);
        let headers = request.headers_mut();
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("planck"));
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        *request.timeout_mut() = Some(REQUEST_TIMEOUT);
        let mut response = client(&url).map_err(failed)?.execute(request).await.map_err(failed)?;
        let mut reply = Reply::default();
        *reply.status_mut() = response.status();
        *reply.headers_mut() = response.headers().clone();
        // Discovery also asks the MCP endpoint, whose stream of events would never end.
        let media_type = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        if media_type.is_some_and(|it| it.starts_with(b"text/event-stream")) {
            return Ok(reply);
        }
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            reply.body_mut().extend_from_slice(&chunk);
            if reply.body().len() > MAX_REPLY_BYTES {
                return Err(format!("{} sent more than 1 MB", url.origin().ascii_serialization()));
            }
        }
        Ok(reply)
    }
}

impl OAuthHttpClient for Endpoints {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { self.send(request.request).await.map_err(Into::into) })
    }
}

impl OAuthError {
    pub fn of(reply: &Reply) -> Self {
        let unexplained = |_| Self { error: format!("HTTP {}", reply.status()), ..Self::default() };
        serde_json::from_slice(reply.body()).unwrap_or_else(unexplained)
    }

    pub fn text(&self) -> String {
        let description = self.error_description.iter().map(|it| format!(" ({it})"));
        shortened(&(self.error.clone() + &description.collect::<String>()))
    }
}

/// Names the origin alone, as the rest of an address may hold a key.
pub fn unreachable(url: &Url, error: reqwest::Error) -> String {
    let origin = url.origin().ascii_serialization();
    format!("{origin} cannot be reached: {}", failure::cause(&error.without_url()))
}

/// Cuts between words, so that a quoted token stays whole and can be masked.
pub fn shortened(text: &str) -> String {
    let mut length = 0;
    let words = text.split_whitespace().take_while(|word| {
        length += word.chars().count() + 1;
        length <= MAX_QUOTED_CHARS
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn only_a_local_server_may_name_this_machine() -> Result<(), url::ParseError> {
    let remote = Endpoints::of(&"https://mcp.example.org".parse()?);
    assert!(remote.checked("https://login.example.org/token").is_ok());
    for address in ["http://login.example.org", "https://localhost/token", "http://[::1]:8/token"] {
        assert!(remote.checked(address).is_err(), "{address}");
    }
    Ok(())
}
