//! Sends requests to a provider.

use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
pub(crate) use planck_protocol::failure::cause as root_cause;
use planck_protocol::failure::certificate_fix;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, ClientBuilder, Response, StatusCode, Url};
use serde_json::Value;
use tokio::time::timeout;

use crate::{Cloud, Error, ErrorKind, Protocol, Provider, error_parsing};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_JSON_BYTES: usize = 32 << 20;

/// A proxy that holds a provider's key, and adds it to each request.
pub trait Gateway: Send + Sync {
    /// A client that uses the proxy, made from `builder`. Called for every request.
    fn client(&self, builder: fn() -> ClientBuilder) -> BoxFuture<'_, Result<Client, String>>;

    /// Whether the proxy may have caused this failure, so that the request is worth retrying.
    /// `response` is `None` if there was no answer.
    fn may_be_at_fault(&self, response: Option<&Response>) -> bool;
}

/// POSTs `body`, or GETs when there is none. Any status but success is an error.
pub(crate) async fn send(
    provider: &Provider,
    url: Url,
    body: Option<Bytes>,
) -> Result<Response, Error> {
    let key = provider.current_key().await?;
    let sent = send_with(provider, key.as_deref(), url.clone(), body.clone()).await;
    match (sent, provider.key_source().zip(key)) {
        // The key may have expired. Bedrock says so with 403, and the others with 401.
        (Err(error), Some((source, key))) if error.kind == ErrorKind::Credentials => {
            source.forget(&key);
            match provider.current_key().await?.filter(|new| *new != key) {
                Some(new) => send_with(provider, Some(&new), url, body).await,
                None => Err(error),
            }
        }
        (sent, _) => sent,
    }
}

async fn send_with(
    provider: &Provider,
    key: Option<&str>,
    url: Url,
    body: Option<Bytes>,
) -> Result<Response, Error> {
    let client = match &provider.gateway {
        Some(gateway) => gateway.client(builder).await.map_err(Error::transient)?,
        None => client(provider.is_loopback() && url.scheme() == "http")?.clone(),
    };
    let may_be_gateways_fault = |response: Option<&Response>| {
        provider.gateway.as_ref().is_some_and(|it| it.may_be_at_fault(response))
    };
    let mut request = match body {
        Some(body) => client.post(url).header(CONTENT_TYPE, "application/json").body(body),
        None => client.get(url),
    };
    let is_versioned_in_body = provider.cloud().and_then(Cloud::version_in_body).is_some();
    if provider.protocol() == Protocol::Anthropic && !is_versioned_in_body {
        request = request.header("anthropic-version", "2023-06-01");
    }
    let sent = request.headers(provider.headers_with(key)?).send().await;
    let response =
        sent.map_err(|error| unreachable(provider, &error, may_be_gateways_fault(None)))?;
    if response.status().is_success() {
        return Ok(response);
    }
    if may_be_gateways_fault(Some(&response)) {
        // agent-vault gives this one status for all that goes wrong on its way to the server.
        let causes = (response.status() == StatusCode::BAD_GATEWAY).then_some(
            ". It cannot reach the server, refuses a private address that is not in \
             AGENT_VAULT_NETWORK_ALLOWLIST, or lacks the certificate's authority in its SSL_CERT_FILE",
        );
        let (status, causes) = (response.status(), causes.unwrap_or_default());
        return Err(Error::transient(format!("the proxy answered {status}{causes}")));
    }
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let body = read_up_to(response, MAX_ERROR_BYTES).await;
    // Before the message is shortened, which could cut a long token in two.
    let body = provider.without_secrets(&String::from_utf8_lossy(&body));
    Err(error_parsing::from_response(status, &headers, &body))
}

fn unreachable(provider: &Provider, error: &reqwest::Error, may_be_gateways_fault: bool) -> Error {
    let is_final = !may_be_gateways_fault && certificate_fix(error).is_some();
    let hint = provider.container_host().filter(|_| !is_final).map(|host| {
        format!(
            ". Planck is in a container and asks {host}, so on Linux the server must listen on \
             Docker's address or on 0.0.0.0, and not on 127.0.0.1 alone"
        )
    });
    let (address, hint) = (provider.base_url(), hint.unwrap_or_default());
    let message = format!("cannot reach {address}: {}{hint}", root_cause(error));
    let kind = if is_final { ErrorKind::Rejected } else { ErrorKind::Transient };
    Error { unreachable: true, ..Error::new(kind, message) }
}

/// One exchange of plain JSON, with no retries.
pub(crate) async fn json(
    provider: &Provider,
    url: Url,
    body: Option<Bytes>,
) -> Result<Value, Error> {
    let exchange = async {
        let bytes = read_up_to(send(provider, url, body).await?, MAX_JSON_BYTES).await;
        serde_json::from_slice(&bytes).map_err(|error| {
            Error::new(ErrorKind::Rejected, format!("the answer is not JSON: {error}"))
        })
    };
    let answer = timeout(QUERY_TIMEOUT, exchange).await;
    answer
        .unwrap_or_else(|_| Err(timeout_error(QUERY_TIMEOUT)))
        .map_err(|error| provider.finish_error(error))
}

/// The error for a successful response that is not an event stream. Its body is an error message,
/// or else the address is wrong.
pub(crate) async fn not_a_stream(response: Response) -> Error {
    let body = timeout(QUERY_TIMEOUT, read_up_to(response, MAX_ERROR_BYTES)).await;
    match serde_json::from_slice(&body.unwrap_or_default()) {
        Ok(json) if error_parsing::is_error(&json) => error_parsing::from_event(&json),
        _ => {
            Error::new(ErrorKind::Rejected, "the answer is not an event stream; check the base URL")
        }
    }
}

pub(crate) fn timeout_error(waited: Duration) -> Error {
    Error::transient(format!("the server was silent for {waited:?}"))
}

async fn read_up_to(mut response: Response, limit: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    bytes
}

/// Plain HTTP on loopback gets a client of its own: no proxy applies there, and loading the
/// system's certificates would be the slowest step of a start.
fn client(local: bool) -> Result<&'static Client, Error> {
    static CLIENTS: [OnceLock<Result<Client, Error>>; 2] = [const { OnceLock::new() }; 2];
    let built = CLIENTS[usize::from(local)].get_or_init(|| {
        let builder = if local { builder().no_proxy().tls_certs_only([]) } else { builder() };
        builder.build().map_err(|error| {
            Error::new(ErrorKind::Rejected, format!("cannot set up TLS: {}", root_cause(&error)))
        })
    });
    built.as_ref().map_err(Error::clone)
}

fn builder() -> ClientBuilder {
    // This fails only if the host program has installed its own crypto provider, which works too.
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but builds without aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("planck/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry `x-api-key` to another host.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
}
