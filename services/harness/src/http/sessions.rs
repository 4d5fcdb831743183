//! `/api/sessions`.

mod files;
mod transcript;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use planck_headless::agent::Decision;
use planck_headless::ai::Effort;
use planck_headless::unstable::Backend;
use planck_headless::{Error, NewSession};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiError, ApiResult, Body};
use super::views::{Done, Session, SessionDetail};

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(list, create))
        .routes(routes!(show, rename, delete))
        .routes(routes!(prompt))
        .routes(routes!(cancel_prompt))
        .routes(routes!(answer))
        .routes(routes!(set_model))
        .routes(routes!(set_effort))
        .routes(routes!(abort))
        .routes(routes!(interrupt))
        .routes(routes!(decide))
        .routes(routes!(transcript::messages))
        .routes(routes!(transcript::snapshot))
        .routes(routes!(transcript::export))
        .routes(routes!(files::attach))
        .routes(routes!(files::complete_path))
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
    /// Only sessions with this text in their name, a prompt or a reply. It takes no `before`.
    q: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub struct Creation {
    /// A team's alias.
    #[serde(alias = "team")]
    template: Option<String>,
    name: Option<String>,
    /// The model of the agents that name none.
    model: Option<String>,
    /// `off`, `low`, `medium`, `high` or `max`, for the agents that name none.
    #[schema(value_type = Option<String>)]
    effort: Option<Effort>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Deletion {
    /// Erase it for good.
    purge: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
pub struct Renaming {
    name: String,
}

#[derive(Deserialize, ToSchema)]
pub struct Prompt {
    text: String,
    /// Paths that uploads gave.
    attachments: Option<Vec<String>>,
    /// The id of a prompt whose place this one takes.
    replace: Option<u64>,
    /// A prompt whose key this session has lately taken is acknowledged, and not taken again.
    key: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub struct Verdict {
    decision: Choice,
    /// Tells the model why it is denied.
    message: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Allow,
    AllowSession,
    Deny,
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

// An unknown field is refused, since a misspelt `effort` would take a choice back.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EffortChange {
    /// `off`, `low`, `medium`, `high` or `max`. Without it, an earlier choice is taken back.
    #[schema(value_type = Option<String>)]
    effort: Option<Effort>,
}

/// Runs `work` on its own task, so that a client that disconnects cannot leave it half done.
pub async fn run_detached<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(work).await.map_err(|error| Error::Storage(error.to_string()))?
}

fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)
}

/// List or search the sessions, newest first.
#[utoipa::path(
    get,
    path = "/api/sessions",
    params(Listing),
    responses((status = OK, body = Vec<Session>)),
)]
pub async fn list(
    State(planck): State<Backend>,
    Query(query): Query<Listing>,
) -> Result<(HeaderMap, Json<Vec<Session>>), ApiError> {
    let mut headers = HeaderMap::new();
    let size = page_size(query.limit);
    let sessions = match (query.q.filter(|text| !text.trim().is_empty()), query.before) {
        (None, before) => {
            let listed = planck.sessions(size, before.as_deref()).await?;
            listed.into_iter().map(Session::from).collect()
        }
        (Some(text), None) => {
            let found = planck.search_sessions(&text, size).await?;
            if !found.complete {
                headers.insert("planck-partial", HeaderValue::from_static("true"));
            }
            found.hits.into_iter().map(Session::from).collect()
        }
        (Some(_), Some(_)) => {
            Err(Error::Invalid("a search has no pages: raise `limit`".to_owned()))?
        }
    };
    Ok((headers, Json(sessions)))
}

/// Start a session.
#[utoipa::path(
    post,
    path = "/api/sessions",
    request_body = Creation,
    responses((status = CREATED, body = SessionDetail)),
)]
pub async fn create(
    State(planck): State<Backend>,
    Body(body): Body<Creation>,
) -> Result<(StatusCode, Json<SessionDetail>), ApiError> {
    let mut new = NewSession::default();
    new.team = body.template;
    new.name = body.name;
    new.model = body.model;
    new.effort = body.effort;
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
pub async fn show(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> ApiResult<SessionDetail> {
    Ok(Json(SessionDetail::of(&planck, &planck.session(&id).await?).await?))
}

/// Rename a session.
#[utoipa::path(
    patch,
    path = "/api/sessions/{id}",
    params(("id" = String, Path)),
    request_body = Renaming,
    responses((status = OK, body = Session)),
)]
pub async fn rename(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(body): Body<Renaming>,
) -> ApiResult<Session> {
    let session = planck.session(&id).await?;
    session.rename(&body.name).await?;
    Ok(Json(session.info().await?.into()))
}

/// Close a session, or erase it.
#[utoipa::path(
    delete,
    path = "/api/sessions/{id}",
    params(("id" = String, Path), Deletion),
    responses((status = OK, body = Done)),
)]
pub async fn delete(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(query): Query<Deletion>,
) -> ApiResult<Done> {
    let session = planck.session(&id).await?;
    let delete = async move {
        if query.purge == Some(true) { session.purge().await } else { session.close().await }
    };
    run_detached(delete).await?;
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
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(body): Body<Prompt>,
) -> ApiResult<Done> {
    let session = planck.session(&id).await?;
    let mut prompt = planck_headless::Prompt::new(body.text);
    prompt.attachments = body.attachments.unwrap_or_default();
    prompt.replace = body.replace;
    prompt.key = body.key.filter(|key| !key.is_empty());
    run_detached(async move { session.send(&prompt).await.map(drop) }).await?;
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
    State(planck): State<Backend>,
    Path((id, prompt)): Path<(String, String)>,
) -> ApiResult<Done> {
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
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(body): Body<Reply>,
) -> ApiResult<Done> {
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
    State(planck): State<Backend>,
    Path((id, agent)): Path<(String, String)>,
    Body(body): Body<ModelChange>,
) -> ApiResult<Done> {
    planck.session(&id).await?.set_model(&agent, &body.model).await?;
    Ok(Json(Done::OK))
}

/// Change how hard an agent thinks, from its next round on.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/agents/{agent}/effort",
    params(("id" = String, Path), ("agent" = String, Path)),
    request_body = EffortChange,
    responses((status = OK, body = Done)),
)]
pub async fn set_effort(
    State(planck): State<Backend>,
    Path((id, agent)): Path<(String, String)>,
    Body(body): Body<EffortChange>,
) -> ApiResult<Done> {
    planck.session(&id).await?.set_effort(&agent, body.effort).await?;
    Ok(Json(Done::OK))
}

/// Interrupt every agent.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/abort",
    params(("id" = String, Path)),
    responses((status = OK, body = Done)),
)]
pub async fn abort(State(planck): State<Backend>, Path(id): Path<String>) -> ApiResult<Done> {
    planck.session(&id).await?.abort().await?;
    Ok(Json(Done::OK))
}

/// Interrupt one agent, by its id or name.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/agents/{agent}/interrupt",
    params(("id" = String, Path), ("agent" = String, Path)),
    responses((status = OK, body = Done)),
)]
pub async fn interrupt(
    State(planck): State<Backend>,
    Path((id, agent)): Path<(String, String)>,
) -> ApiResult<Done> {
    planck.session(&id).await?.interrupt(&agent).await?;
    Ok(Json(Done::OK))
}

/// Allow or deny a call that waits for approval.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/approvals/{approval}",
    params(("id" = String, Path), ("approval" = String, Path)),
    request_body = Verdict,
    responses((status = OK, body = Done)),
)]
pub async fn decide(
    State(planck): State<Backend>,
    Path((id, approval)): Path<(String, String)>,
    Body(body): Body<Verdict>,
) -> ApiResult<Done> {
    let decision = match body.decision {
        Choice::Allow => Decision::Allow,
        Choice::AllowSession => Decision::AllowSession,
        Choice::Deny => Decision::Deny,
    };
    planck.session(&id).await?.decide(&approval, decision, body.message.as_deref()).await?;
    Ok(Json(Done::OK))
}
