//! Serves a sidecar over streamable HTTP.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::Sidecar;
use crate::server::{Connection, MAX_REQUEST_BYTES};

impl Sidecar {
    /// Serves any number of clients at `/mcp`, each of which must send `token` as a bearer token.
    /// `/healthz` is open to all.
    pub async fn serve_http(self, listener: TcpListener, token: &str) -> io::Result<()> {
        if token.trim().is_empty() {
            return Err(io::Error::other("a sidecar needs a token to serve over HTTP"));
        }
        let sidecar = Arc::new(self);
        // No check of `Host` is needed: a DNS rebinding page would still lack the token.
        let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
        let service = StreamableHttpService::new(
            move || Ok(Connection::to(sidecar.clone())),
            Arc::new(LocalSessionManager::default()),
            config.with_max_request_body_bytes(MAX_REQUEST_BYTES),
        );
        let app = Router::new()
            .route_service("/mcp", service)
            .layer(from_fn_with_state(Arc::from(token.trim()), require_token))
            .route("/healthz", get("ok"));
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), app).await
    }
}

async fn require_token(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match given.and_then(|value| value.split_once(' ')) {
        Some((scheme, given))
            if scheme.eq_ignore_ascii_case("bearer")
                && given.as_bytes().ct_eq(token.as_bytes()).into() =>
        {
            next.run(request).await
        }
        _ => {
            let why = "send the sidecar's token as `Authorization: Bearer TOKEN`";
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], why).into_response()
        }
    }
}
