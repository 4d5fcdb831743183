//! What has been said in a session.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use planck_headless::MessageQuery;
use planck_headless::unstable::Backend;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page_size;
use crate::http::error::{ApiError, ApiResult};
use crate::http::views::{Message, Queued, SessionDetail};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// Only this agent's conversation.
    agent_id: Option<String>,
    /// The first messages after this id, in place of the latest.
    after: Option<u64>,
    /// Only messages before this id.
    before: Option<u64>,
    /// 200 unless set, and 1,000 at most.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct Page {
    /// Oldest first.
    messages: Vec<Message>,
    /// Whether there are more: later ones with `after`, else earlier ones.
    has_more: bool,
    queued: Vec<Queued>,
}

#[derive(Serialize, ToSchema)]
pub struct Snapshot {
    session: SessionDetail,
    /// Oldest first.
    messages: Vec<Message>,
    has_more: bool,
    drafts: Vec<Draft>,
    /// The `after` for the events that follow.
    position: u64,
}

/// The start of a reply that is streaming.
#[derive(Serialize, ToSchema)]
struct Draft {
    agent_id: String,
    text: String,
    thinking: String,
}

impl From<Paging> for MessageQuery {
    fn from(paging: Paging) -> Self {
        Self {
            agent_id: paging.agent_id,
            after: paging.after,
            before: paging.before,
            limit: page_size(paging.limit),
        }
    }
}

/// Read the stored conversations.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}/messages",
    params(("id" = String, Path), Paging),
    responses((status = OK, body = Page)),
)]
pub async fn messages(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> ApiResult<Page> {
    let session = planck.session(&id).await?;
    // Read the queue first: a prompt that leaves it meanwhile then appears twice, and is never
    // missed.
    let queued = session.state().await?.queued.into_iter().map(Queued::from).collect();
    let page = session.page(&paging.into()).await?;
    let messages = page.messages.into_iter().map(Message::from).collect();
    Ok(Json(Page { messages, has_more: page.has_more, queued }))
}

/// Read the session, its messages and its unfinished replies, all as of one event.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}/snapshot",
    params(("id" = String, Path), Paging),
    responses((status = OK, body = Snapshot)),
)]
pub async fn snapshot(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> ApiResult<Snapshot> {
    let session = planck.session(&id).await?;
    let taken = session.snapshot(&paging.into()).await?;
    let drafts = taken.drafts.into_iter().map(|draft| Draft {
        agent_id: draft.agent_id,
        text: draft.text,
        thinking: draft.thinking,
    });
    Ok(Json(Snapshot {
        session: SessionDetail::with(&planck, &session, taken.state).await?,
        messages: taken.messages.into_iter().map(Message::from).collect(),
        has_more: taken.has_more,
        drafts: drafts.collect(),
        position: taken.position,
    }))
}

/// Download a session as Markdown.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}/export",
    params(("id" = String, Path)),
    responses((status = OK, content_type = "text/markdown", body = String)),
)]
pub async fn export(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> Result<impl IntoResponse, ApiError> {
    let session = planck.session(&id).await?;
    let headers = [
        (header::CONTENT_TYPE, "text/markdown; charset=utf-8".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"planck-{}.md\"", session.id()),
        ),
    ];
    Ok((headers, session.export().await?))
}
