//! HTTP clients for servers that the user names, and the errors of MCP over them.

use std::io;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode, Url};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use url::Host;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

pub type HttpError = StreamableHttpError<reqwest::Error>;

/// A failure that we found ourselves, with its fix. It travels inside an [`HttpError`].
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Refusal {
    pub fn within(error: &HttpError) -> Option<&Self> {
        let HttpError::Io(error) = error else { return None };
        error.get_ref()?.downcast_ref()
    }
}

impl From<Refusal> for HttpError {
    fn from(refusal: Refusal) -> Self {
        Self::Io(io::Error::other(refusal))
    }
}

/// It follows no redirect, which would carry the user's headers to another host.
pub(crate) fn client(url: &Url) -> reqwest::Result<Client> {
    build(url, Policy::none())
}

/// It follows the redirects that keep both the origin and the request's body.
pub fn following_redirects(url: &Url) -> reqwest::Result<Client> {
    let origin = url.origin();
    let policy = Policy::custom(move |attempt| {
        let is_safe = matches!(attempt.status().as_u16(), 307 | 308)
            && attempt.url().origin() == origin
            && attempt.previous().len() <= MAX_REDIRECTS;
        if is_safe { attempt.follow() } else { attempt.stop() }
    });
    build(url, policy)
}

fn build(url: &Url, redirects: Policy) -> reqwest::Result<Client> {
    // Fails only if one is installed already, which is as good.
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = Client::builder().redirect(redirects);
    if is_loopback(url) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    client.connect_timeout(CONNECT_TIMEOUT).build()
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The status with which the server refused a request.
pub fn status_of(error: &HttpError) -> Option<StatusCode> {
    match error {
        HttpError::AuthRequired(_) => Some(StatusCode::UNAUTHORIZED),
        HttpError::InsufficientScope(_) => Some(StatusCode::FORBIDDEN),
        HttpError::HttpStatus(error) => StatusCode::from_u16(error.status).ok(),
        HttpError::Client(error) => error.status(),
        // rmcp has no type for the other statuses of a POST, and keeps them only in this text.
        HttpError::UnexpectedServerResponse(text) => {
            text.strip_prefix("HTTP ")?.get(..3)?.parse().ok()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_is_loopback() {
        let hosts = ["localhost", "127.0.0.1", "[::1]", "localhost.example.org", "192.0.2.1"];
        let local = hosts.map(|host| is_loopback(&Url::parse(&format!("http://{host}/")).unwrap()));
        assert_eq!(local, [true, true, true, false, false]);
    }
}
