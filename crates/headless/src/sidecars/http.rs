//! What is particular to sidecars over HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use planck_config::{OLD_TRANSPORT_ADVICE, SidecarConfig};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{StatusCode, Url};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use rmcp::service::ClientInitializeError;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpPostResponse,
};
use sse_stream::Sse;
use tokio::time::timeout;

use super::SidecarHost;
use super::connection::CallError;
use super::http_client::{HttpError, Refusal, following_redirects, status_of};
use super::oauth::{Bearer, RemoteServer};

const FIRST_EVENT_WAIT: Duration = Duration::from_secs(5);

type Headers = HashMap<HeaderName, HeaderValue>;

/// rmcp's own client, with the token of a sign-in added to each request.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    bearer: Option<Bearer>,
}

pub fn transport(
    host: &SidecarHost,
    name: &str,
    config: &SidecarConfig,
    url: &Url,
    headers: &[(HeaderName, HeaderValue)],
) -> Result<StreamableHttpClientTransport<Client>, String> {
    let http = following_redirects(url).map_err(|error| error.to_string())?;
    let bearer = RemoteServer::of(name, config).map(|server| Bearer::new(&host.authorizer, server));
    // A server that has restarted may have other tools, and has forgotten our subscriptions.
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .reinit_on_expired_session(false);
    Ok(StreamableHttpClientTransport::with_client(
        Client { http, bearer },
        config.custom_headers(headers.iter().cloned().collect()),
    ))
}

impl Client {
    async fn send<T, F: Future<Output = Result<T, HttpError>>>(
        &self,
        request: impl Fn(Option<String>) -> F,
    ) -> Result<T, HttpError> {
        match &self.bearer {
            Some(bearer) => bearer.send(request).await,
            None => request(None).await,
        }
    }

    /// A server of the old transport answers a GET with a stream that starts with `endpoint`.
    async fn speaks_old_transport(&self, uri: Arc<str>, headers: Headers) -> bool {
        let first_event = async {
            let mut events = self.get_stream(uri, None, None, None, headers).await.ok()?;
            events.next().await?.ok()?.event
        };
        timeout(FIRST_EVENT_WAIT, first_event)
            .await
            .is_ok_and(|it| it.as_deref() == Some("endpoint"))
    }
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let is_first = matches!(&message, ClientJsonRpcMessage::Request(it)
            if matches!(it.request, ClientRequest::InitializeRequest(_)));
        let post = |token| {
            let (message, session) = (message.clone(), session.clone());
            self.http.post_message(uri.clone(), message, session, token, headers.clone())
        };
        let reply = self.send(post).await;
        let status = reply.as_ref().err().and_then(status_of).map(|status| status.as_u16());
        if is_first
            && matches!(status, Some(400 | 404 | 405))
            && self.speaks_old_transport(uri, headers).await
        {
            return Err(Refusal(OLD_TRANSPORT_ADVICE.to_owned()).into());
        }
        reply
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        // Not worth a renewal, and its refusal says nothing about the next connection.
        let token = self.bearer.as_ref().and_then(Bearer::tokens).map(|tokens| tokens.access);
        self.http.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, HttpError> {
        let get = |token| {
            let (session, last_event) = (session.clone(), last_event.clone());
            self.http.get_stream(uri.clone(), session, last_event, token, headers.clone())
        };
        self.send(get).await
    }
}

/// Describes a failed handshake without the URL's path or query, which may hold a key.
pub fn refusal(error: &ClientInitializeError, url: &Url) -> String {
    if let Some(advice) = final_advice(error) {
        return advice;
    }
    let first: &(dyn std::error::Error + 'static) = match error {
        ClientInitializeError::TransportError { error, .. } => &*error.error,
        other => other,
    };
    if let Some(status @ (StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)) =
        first.downcast_ref().and_then(status_of)
    {
        return format!("it answers HTTP {status}; check its `url`");
    }
    let first = match first.downcast_ref() {
        Some(HttpError::Client(error)) => error,
        _ => first,
    };
    let cause = planck_protocol::failure::cause(first);
    let cause = cause.replace(url.as_str(), &url.origin().ascii_serialization());
    cause.split_whitespace().take(40).collect::<Vec<_>>().join(" ")
}

/// What to do, if no other way of opening the connection could fare better.
pub fn final_advice(error: &ClientInitializeError) -> Option<String> {
    let ClientInitializeError::TransportError { error, .. } = error else { return None };
    advice(error.error.downcast_ref()?)
}

/// An HTTP error status fails only one request, since it shows that the server is alive.
pub fn fault(error: &HttpError) -> CallError {
    if let Some(advice) = advice(error) {
        return CallError::Refused(advice);
    }
    match (error, status_of(error)) {
        (HttpError::SessionExpired, _) => CallError::Restarted,
        (HttpError::Client(error), _) if error.is_connect() => CallError::Restarted,
        // How older SDKs answer a session that they do not know. Only their words tell.
        (HttpError::UnexpectedServerResponse(body), Some(StatusCode::BAD_REQUEST))
            if body.to_lowercase().contains("session") =>
        {
            CallError::Restarted
        }
        (_, Some(status)) => CallError::Refused(format!("HTTP {status}")),
        (HttpError::ResponseBodyTooLarge { .. }, _) => CallError::Refused(error.to_string()),
        _ => CallError::Died,
    }
}

/// What to do about a failure that only a person can mend.
fn advice(error: &HttpError) -> Option<String> {
    if let Some(Refusal(advice)) = Refusal::within(error) {
        return Some(advice.clone());
    }
    match status_of(error)? {
        StatusCode::UNAUTHORIZED => Some("it refuses our credentials; check its `headers`".into()),
        status if status.is_redirection() => Some(format!(
            "it answers HTTP {status}, and only a 307 or 308 within its origin is followed; give \
             the final address as its `url`"
        )),
        _ => None,
    }
}
