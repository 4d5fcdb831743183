//! `/metrics`, and the counting of requests.

use planck_headless::unstable::Backend;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use planck_headless::Error;

use super::error::ApiError;
use super::pages;
use crate::metrics::Metrics;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];
const ROUTES: [&str; 7] =
    ["/api/openapi.json", "/assets", "/healthz", "/login", "/mcp", "/metrics", "/page"];

/// Labels each request with a known route prefix, so that no client can add label values.
pub struct RequestCounter {
    metrics: Arc<Metrics>,
    routes: Vec<String>,
}

impl RequestCounter {
    pub fn new<'a>(metrics: Arc<Metrics>, api: impl Iterator<Item = &'a str>) -> Arc<Self> {
        let routes = api.map(route_prefix).chain(ROUTES).map(str::to_owned).collect();
        Arc::new(Self { metrics, routes })
    }

    fn route(&self, path: &str) -> &str {
        let start = route_prefix(path);
        let other = if pages::is_own_page(path) { "page" } else { "other" };
        self.routes.iter().find(|route| *route == start).map_or(other, String::as_str)
    }
}

pub async fn show(
    State((metrics, planck)): State<(Arc<Metrics>, Backend)>,
) -> Result<impl IntoResponse, ApiError> {
    let text = metrics.render(&planck).await.map_err(|error| Error::Storage(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, MEDIA_TYPE)], text))
}

pub async fn count(
    State(counter): State<Arc<RequestCounter>>,
    request: Request,
    next: Next,
) -> Response {
    let method = METHODS.into_iter().find(|known| request.method() == known).unwrap_or("other");
    let route = counter.route(request.uri().path());
    let began = Instant::now();
    let response = next.run(request).await;
    counter.metrics.count_http(method, route, response.status().as_u16(), began.elapsed());
    response
}

/// Such as `/api/sessions` or `/assets`.
fn route_prefix(path: &str) -> &str {
    let depth = if path.starts_with("/api/") { 2 } else { 1 };
    path.match_indices('/').nth(depth).map_or(path, |(end, _)| &path[..end])
}
