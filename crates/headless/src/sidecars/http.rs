//! What is particular to sidecars over HTTP.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::service::ClientInitializeError;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};

use super::connection::CallError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn client(url: &Url) -> reqwest::Result<reqwest::Client> {
    // Fails only if one is installed already, which is as good.
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would carry the user's headers to another host.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    client.connect_timeout(CONNECT_TIMEOUT).build()
}

pub fn transport(
    url: &Url,
    headers: &[(HeaderName, HeaderValue)],
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let client = client(url).map_err(|error| error.to_string())?;
    // A server that has restarted may have other tools, and has forgotten our subscriptions.
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .reinit_on_expired_session(false);
    Ok(StreamableHttpClientTransport::with_client(
        client,
        config.custom_headers(headers.iter().cloned().collect()),
    ))
}

/// Describes a failed handshake without the URL's path or query, which may hold a key.
pub fn refusal(error: &ClientInitializeError, url: &Url) -> String {
    if error.is_authorization_required() {
        return "it refuses our credentials; check its `headers`".to_owned();
    }
    let first: &(dyn std::error::Error + 'static) = match error {
        ClientInitializeError::TransportError { error, .. } => &*error.error,
        other => other,
    };
    let first = match first.downcast_ref() {
        Some(StreamableHttpError::<reqwest::Error>::Client(error)) => error,
        _ => first,
    };
    let cause = std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first);
    let cause = cause.to_string().replace(url.as_str(), &url.origin().ascii_serialization());
    cause.split_whitespace().take(40).collect::<Vec<_>>().join(" ")
}

/// An HTTP error status fails only one request, since it shows that the server is alive.
pub fn fault(error: &StreamableHttpError<reqwest::Error>) -> CallError {
    use StreamableHttpError as Http;
    match error {
        Http::SessionExpired => CallError::Restarted,
        Http::Client(error) if error.is_connect() => CallError::Restarted,
        // How older SDKs answer a session that they do not know.
        Http::UnexpectedServerResponse(text)
            if text.starts_with("HTTP 400") && text.to_lowercase().contains("session") =>
        {
            CallError::Restarted
        }
        Http::UnexpectedServerResponse(text) if text.starts_with("HTTP ") => {
            CallError::Refused(text.split(':').next().unwrap_or_default().to_owned())
        }
        Http::HttpStatus(error) => CallError::Refused(format!("HTTP {}", error.status)),
        Http::AuthRequired(_) | Http::InsufficientScope(_) => {
            CallError::Refused("it refuses our credentials".to_owned())
        }
        Http::ResponseBodyTooLarge { .. } => CallError::Refused(error.to_string()),
        _ => CallError::Died,
    }
}
