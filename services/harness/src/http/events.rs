//! A session's events, as server-sent events.

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event as Frame, KeepAlive, Sse};
use futures::{StreamExt, TryStreamExt, future, stream};
use planck_headless::agent::Event;
use planck_headless::unstable::Backend;
use serde::Deserialize;
use utoipa::IntoParams;

use super::error::ApiError;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only this agent's events.
    agent_id: Option<String>,
    /// Start after this event id, where `Last-Event-ID` cannot be sent. 0 replays everything.
    after: Option<u64>,
}

/// Stream a session's events: from now on, or from after `Last-Event-ID`.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}/events",
    params(("id" = String, Path), ("Last-Event-ID" = Option<u64>, Header), Filter),
    responses((status = OK, content_type = "text/event-stream", body = String)),
)]
pub async fn stream(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(filter): Query<Filter>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let resumed = headers.get("last-event-id").filter(|value| !value.is_empty()).map(|value| {
        let id = value.to_str().ok().and_then(|text| text.trim().parse().ok());
        id.ok_or_else(|| {
            ApiError::new(StatusCode::BAD_REQUEST, "Last-Event-ID must be the id of an event")
        })
    });
    let events = planck.session(&id).await?.events(resumed.transpose()?.or(filter.after)).await?;
    let frames = stream::try_unfold(events, async |mut events| {
        let next = events.next().await;
        next.map(|event| event.map(|event| (event, events))).map_err(axum::Error::new)
    })
    .try_filter(move |event| {
        future::ready(filter.agent_id.as_ref().is_none_or(|id| *id == event.agent_id))
    })
    .and_then(|event| future::ready(frame(&event)));
    // Some proxies hold back the headers until the body starts.
    let opening = stream::once(future::ok(Frame::default().comment("listening")));
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(opening.chain(frames)).keep_alive(KeepAlive::default()),
    ))
}

fn frame(event: &Event) -> Result<Frame, axum::Error> {
    let json = serde_json::to_string(event).map_err(axum::Error::new)?;
    // The JSON starts with the event's name, as in `{"event":"idle"`.
    let name = json.split('"').nth(3).unwrap_or_default();
    Ok(Frame::default().id(event.id.to_string()).event(name).data(&json))
}
