//! The webhook: setting it up, trying it, and what became of its messages.

use axum::Json;
use axum::extract::State;
use planck_headless::unstable::{Backend, WebhookMessage};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{ApiResult, Body, Saved, saved};
use crate::http::views::Done;

#[derive(Serialize, ToSchema)]
struct WebhookView {
    /// Null with no webhook.
    host: Option<String>,
    /// The latest ten, each with `created_at`, `text`, `tries`, `pending` and `error`.
    #[schema(value_type = Vec<Object>)]
    messages: Vec<WebhookMessage>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WebhookChange {
    /// It is saved as a secret. If absent, the address stays.
    url: Option<String>,
    #[serde(default)]
    format: WebhookFormat,
}

#[derive(Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum WebhookFormat {
    #[default]
    Json,
    Text,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(show_webhook, save_webhook, remove_webhook))
        .routes(routes!(test_webhook))
}

/// Show the webhook's host, and what became of its latest messages.
#[utoipa::path(get, path = "/api/webhook", responses((status = OK, body = WebhookView)))]
async fn show_webhook(State(planck): State<Backend>) -> ApiResult<WebhookView> {
    let webhook = planck.notifications().webhook().await?;
    Ok(Json(WebhookView { host: webhook.host, messages: webhook.messages }))
}

/// Set the webhook, for all workspaces.
#[utoipa::path(
    put,
    path = "/api/webhook",
    request_body = WebhookChange,
    responses((status = OK, body = Saved)),
)]
async fn save_webhook(
    State(planck): State<Backend>,
    Body(WebhookChange { url, format }): Body<WebhookChange>,
) -> ApiResult<Saved> {
    saved(planck.settings().save_webhook(url, format == WebhookFormat::Text).await?)
}

/// Remove the webhook from `~/.planck/config.json`.
#[utoipa::path(delete, path = "/api/webhook", responses((status = OK, body = Done)))]
async fn remove_webhook(State(planck): State<Backend>) -> ApiResult<Done> {
    planck.settings().remove_webhook().await?;
    Ok(Json(Done::OK))
}

/// Send the webhook a message now. A 422 says why it did not arrive.
#[utoipa::path(post, path = "/api/webhook/test", responses((status = OK, body = Done)))]
async fn test_webhook(State(planck): State<Backend>) -> ApiResult<Done> {
    planck.notifications().test_webhook().await?;
    Ok(Json(Done::OK))
}
