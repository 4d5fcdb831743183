//! Sidecars' widgets: their pages, their actions, and notifications of their changes.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::sse::{Event as Frame, KeepAlive, Sse};
use axum::response::{Html, IntoResponse};
use futures::stream;
use planck_headless::unstable::Backend;
use planck_headless::{Error, Widget};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::error::{ApiError, ApiResult, Body};

/// The sandbox gives a widget an origin of its own, even when it is opened outside the frame. So it
/// can use neither the cookie nor the API, and the rest of the policy blocks all its requests.
const POLICY: &str = "sandbox allow-scripts allow-forms; default-src 'none'; \
    script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; font-src data:; \
    media-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'";

/// As in the `ui` of a `tool_end` event.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WidgetQuery {
    sidecar: String,
    uri: String,
}

impl WidgetQuery {
    async fn of(&self, planck: &Backend) -> Result<Widget, Error> {
        planck.widget(&self.sidecar, &self.uri).await
    }
}

#[derive(Serialize, ToSchema)]
pub struct Rendered {
    html: String,
}

#[derive(Deserialize, ToSchema)]
pub struct Action {
    name: String,
    #[serde(default)]
    #[schema(value_type = Object)]
    arguments: Map<String, Value>,
}

/// Render a widget.
#[utoipa::path(get, path = "/api/widget", operation_id = "widget", params(WidgetQuery), responses((status = OK, body = Rendered)))]
pub async fn show(
    State(planck): State<Backend>,
    Query(query): Query<WidgetQuery>,
) -> ApiResult<Rendered> {
    Ok(Json(Rendered { html: query.of(&planck).await?.html().await? }))
}

/// Render a widget as a sandboxed page, for a frame.
#[utoipa::path(
    get,
    path = "/api/widget/frame",
    params(WidgetQuery),
    responses((status = OK, content_type = "text/html", body = String)),
)]
pub async fn frame(
    State(planck): State<Backend>,
    Query(query): Query<WidgetQuery>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(query.of(&planck).await?.html().await?)))
}

/// Call an action of a widget's sidecar. The reply is MCP's result.
#[utoipa::path(
    post,
    path = "/api/widget/action",
    params(WidgetQuery),
    request_body = Action,
    responses((status = OK, body = Object)),
)]
pub async fn act(
    State(planck): State<Backend>,
    Query(query): Query<WidgetQuery>,
    Body(action): Body<Action>,
) -> ApiResult<Value> {
    Ok(Json(query.of(&planck).await?.act(&action.name, action.arguments.into()).await?))
}

/// Stream a `changed` event at once, and whenever the widget is to be rendered again.
#[utoipa::path(
    get,
    path = "/api/widget/events",
    params(WidgetQuery),
    responses((status = OK, content_type = "text/event-stream", body = String)),
)]
pub async fn changes(
    State(planck): State<Backend>,
    Query(query): Query<WidgetQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let frames = stream::unfold(query.of(&planck).await?.changes(), async |mut changes| {
        changes.next().await.ok()?;
        Some((
            Frame::default().event("changed").json_data(serde_json::json!({"event": "changed"})),
            changes,
        ))
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(frames).keep_alive(KeepAlive::default())))
}
