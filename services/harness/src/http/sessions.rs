//! `/api/sessions`.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use planck_headless::{Error, MessageQuery, NewSession, Planck};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::error::{Answer, ApiError, Body};
use super::views::{Done, Message, Queued, Session, SessionDetail};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn routes() -> OpenApiRouter<Planck> {
    OpenApiRouter::new()
        .routes(routes!(list, create))
        .routes(routes!(show, delete))
        .routes(routes!(prompt))
        .routes(routes!(cancel_prompt))
        .routes(routes!(answer))
        .routes(routes!(set_model))
        .routes(routes!(abort))
        .routes(routes!(messages))
}

const DEFAULT_PAGE: u32 = 200;
const MAX_PAGE: u32 = 1_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// 200 unless set, and 1,000 at most.
    limit: Option<u32>,
    /// The id of the last session of the page before.
    before: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub struct Creation {
    /// A team's alias.
    #[serde(alias = "team")]
    template: Option<String>,
    name: Option<String>,
    /// The model of the agents that name none.
    model: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Deletion {
    /// Erase it for good.
    purge: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
pub struct Prompt {
    text: String,
}

#[derive(Deserialize, ToSchema)]
pub struct Reply {
    /// The question's id; the oldest open one if absent.
    id: Option<String>,
    text: String,
}

#[derive(Deserialize, ToSchema)]
pub struct ModelChange {
    model: String,
}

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

fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)
}

/// List the sessions, newest first.
#[utoipa::path(
    get,
    path = "/api/sessions",
    params(Listing),
    responses((status = OK, body = Vec<Session>)),
)]
pub async fn list(
    State(planck): State<Planck>,
    Query(query): Query<Listing>,
) -> Answer<Vec<Session>> {
    let sessions = planck.sessions(page_size(query.limit), query.before.as_deref()).await?;
    Ok(Json(sessions.into_iter().map(Session::from).collect()))
}

/// Start a session.
#[utoipa::path(
    post,
    path = "/api/sessions",
    request_body = Creation,
    responses((status = CREATED, body = SessionDetail)),
)]
pub async fn create(
    State(planck): State<Planck>,
    Body(body): Body<Creation>,
) -> Result<(StatusCode, Json<SessionDetail>), ApiError> {
    let mut new = NewSession::default();
    (new.team, new.name, new.model) = (body.template, body.name, body.model);
    let session = planck.create_session(new).await?;
    Ok((StatusCode::CREATED, Json(SessionDetail::of(&planck, &session).await?)))
}

/// Show a session with its agents.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}",
    params(("id" = String, Path)),
    responses((status = OK, body = SessionDetail)),
)]
pub async fn show(State(planck): State<Planck>, Path(id): Path<String>) -> Answer<SessionDetail> {
    Ok(Json(SessionDetail::of(&planck, &planck.session(&id).await?).await?))
}

/// Close a session, or erase it.
#[utoipa::path(
    delete,
    path = "/api/sessions/{id}",
    params(("id" = String, Path), Deletion),
    responses((status = OK, body = Done)),
)]
pub async fn delete(
    State(planck): State<Planck>,
    Path(id): Path<String>,
    Query(query): Query<Deletion>,
) -> Answer<Done> {
    let session = planck.session(&id).await?;
    let delete = async move {
        if query.purge == Some(true) { session.purge().await } else { session.close().await }
    };
    // On a task of its own, so that a client that hangs up cannot leave it half done.
    tokio::spawn(delete).await.map_err(|error| Error::Storage(error.to_string()))??;
    Ok(Json(Done::OK))
}

/// Give the lead a prompt. The reply comes once it is stored.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/prompt",
    params(("id" = String, Path)),
    request_body = Prompt,
    responses((status = OK, body = Done)),
)]
pub async fn prompt(
    State(planck): State<Planck>,
    Path(id): Path<String>,
    Body(body): Body<Prompt>,
) -> Answer<Done> {
    planck.session(&id).await?.prompt(&body.text).await?;
    Ok(Json(Done::OK))
}

/// Take back a queued prompt.
#[utoipa::path(
    delete,
    path = "/api/sessions/{id}/queue/{prompt}",
    params(("id" = String, Path), ("prompt" = String, Path)),
    responses((status = OK, body = Done)),
)]
pub async fn cancel_prompt(
    State(planck): State<Planck>,
    Path((id, prompt)): Path<(String, String)>,
) -> Answer<Done> {
    planck.session(&id).await?.cancel_prompt(&prompt).await?;
    Ok(Json(Done::OK))
}

/// Answer a question from `ask_user`.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/answer",
    params(("id" = String, Path)),
    request_body = Reply,
    responses((status = OK, body = Done)),
)]
pub async fn answer(
    State(planck): State<Planck>,
    Path(id): Path<String>,
    Body(body): Body<Reply>,
) -> Answer<Done> {
    planck.session(&id).await?.answer(body.id.as_deref(), &body.text).await?;
    Ok(Json(Done::OK))
}

/// Change an agent's model, from its next round on.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/agents/{agent}/model",
    params(("id" = String, Path), ("agent" = String, Path)),
    request_body = ModelChange,
    responses((status = OK, body = Done)),
)]
pub async fn set_model(
    State(planck): State<Planck>,
    Path((id, agent)): Path<(String, String)>,
    Body(body): Body<ModelChange>,
) -> Answer<Done> {
    planck.session(&id).await?.set_model(&agent, &body.model).await?;
    Ok(Json(Done::OK))
}

/// Interrupt every agent.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/abort",
    params(("id" = String, Path)),
    responses((status = OK, body = Done)),
)]
pub async fn abort(State(planck): State<Planck>, Path(id): Path<String>) -> Answer<Done> {
    planck.session(&id).await?.abort().await?;
    Ok(Json(Done::OK))
}

/// Read the stored conversations.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}/messages",
    params(("id" = String, Path), Paging),
    responses((status = OK, body = Page)),
)]
pub async fn messages(
    State(planck): State<Planck>,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer<Page> {
    let (session, size) = (planck.session(&id).await?, page_size(paging.limit));
    // The queue first: a prompt that moves on meanwhile is then in both, and never in neither.
    let queued = session.state().await?.queued.into_iter().map(Queued::from).collect();
    let mut query = MessageQuery::default();
    (query.agent_id, query.after, query.before, query.limit) =
        (paging.agent_id, paging.after, paging.before, size + 1);
    let mut messages = session.messages(&query).await?;
    let has_more = messages.len() > size as usize;
    if has_more {
        messages.remove(if paging.after.is_some() { size as usize } else { 0 });
    }
    Ok(Json(Page { messages: messages.into_iter().map(Message::from).collect(), has_more, queued }))
}
