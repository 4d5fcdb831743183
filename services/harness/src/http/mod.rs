//! The HTTP API and the web page.

mod access;
mod autopilot;
mod board;
mod catalog;
mod error;
mod events;
mod forge;
mod health;
mod inbox;
mod metrics;
mod oversize;
mod pages;
mod proposals;
mod review;
mod schedules;
mod sessions;
mod settings;
mod stopping;
mod undo;
mod usage;
mod views;
mod widgets;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{from_fn, from_fn_with_state, map_response, map_response_with_state};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use planck_headless::unstable::{Backend, MAX_PROMPT_BYTES};
use reqwest::Url;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::error::{ApiError, ErrorBody};
use self::metrics::RequestCounter;
use crate::metrics::Metrics;
use crate::stop::Stop;

pub use access::{Access, Scope};

/// A JSON escape can take six bytes for one byte of a prompt.
pub const MAX_BODY_BYTES: usize = 6 * MAX_PROMPT_BYTES + 1024;
const BODY_LIMIT: &str = "24 MB of JSON, 4 MB for a prompt's text, and 50 MB for a board's import";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' data: blob:; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(OpenApi)]
#[openapi(info(title = "Planck"), security(("key" = [])), components(schemas(ErrorBody)))]
struct Document;

pub fn app(
    planck: Backend,
    access: Access,
    address: Url,
    metrics: Arc<Metrics>,
    stop: Stop,
) -> Router {
    let (api, document) = OpenApiRouter::with_openapi(Document::openapi())
        .merge(sessions::routes())
        .merge(autopilot::routes())
        .merge(board::routes())
        .merge(review::routes())
        .merge(forge::routes())
        .merge(undo::routes())
        .merge(schedules::routes())
        .merge(settings::routes(address.clone()))
        .merge(health::routes())
        .merge(usage::routes())
        .merge(proposals::routes())
        .merge(inbox::routes())
        .routes(routes!(events::stream))
        .routes(routes!(catalog::teams))
        .routes(routes!(catalog::team))
        .routes(routes!(catalog::models))
        .routes(routes!(catalog::skills))
        .routes(routes!(catalog::commands))
        .routes(routes!(catalog::completions))
        .routes(routes!(catalog::notices))
        .routes(routes!(widgets::show))
        .routes(routes!(widgets::frame))
        .routes(routes!(widgets::act))
        .routes(routes!(widgets::changes))
        .split_for_parts();
    let document = Arc::new(add_common_parts(document));
    let access = Arc::new(access);
    let counter =
        RequestCounter::new(metrics.clone(), document.paths.paths.keys().map(String::as_str));
    api.with_state(planck.clone())
        .route("/api/openapi.json", get(async move || Json(document)))
        .route("/metrics", get(metrics::show).with_state((metrics, planck.clone())))
        .route_service("/mcp", crate::mcp::over_http(planck.clone(), stop.clone(), address))
        .merge(pages::private(planck.clone()))
        .fallback(async || {
            ApiError::new(StatusCode::NOT_FOUND, "there is no such route; see /api/openapi.json")
        })
        .layer(from_fn_with_state(access.clone(), access::require_key))
        .merge(pages::public(access.clone()))
        .route("/healthz", get(health::probe).with_state(planck))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response_with_state(BODY_LIMIT, oversize::name_limit))
        .layer(from_fn(oversize::drain_refused_body))
        .layer(from_fn_with_state(stop, stopping::guard))
        .layer(from_fn_with_state(access, access::require_own_site))
        .layer(map_response(error::as_json))
        .layer(map_response(add_security_headers))
        .layer(from_fn_with_state(counter, metrics::count))
}

/// Adds what holds for every operation: the key, and the shape of errors.
fn add_common_parts(mut document: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    let body = ContentBuilder::new().schema(Some(Ref::from_schema_name("ErrorBody"))).build();
    let failure =
        ResponseBuilder::new().description("A failure").content("application/json", body).build();
    let paths = document.paths.paths.values_mut();
    for operation in paths
        .flat_map(|path| {
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete]
        })
        .flatten()
    {
        operation.responses.responses.insert("default".to_owned(), failure.clone().into());
    }
    document
}

async fn add_security_headers(mut response: Response) -> Response {
    // Existing headers win: a widget's page has its own policy, and an asset may be cached.
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
