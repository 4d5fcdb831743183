//! The page of a session, the home page that starts one, and the pieces that they fetch later.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use planck_headless::Error;
use planck_headless::agent::{ModelChoice, ModelEntry, Role};
use planck_headless::unstable::{Backend, TeamDefinition};
use serde::Deserialize;
use serde_json::json;

use super::activity::Activity;
use super::calls::CallDetails;
use super::context::ChatContext;
use super::inbox::{self, InboxView};
use super::panels::Panels;
use super::session_list::{self, Sessions};
use super::transcript::{Entry, Transcript};
use super::{Failure, Page, assets, changes, live, markdown};
use crate::http::error::{ApiError, ApiResult};

#[derive(Template)]
#[template(path = "chat/start.html")]
struct Start {
    sessions: Sessions,
    folder: String,
    teams: Vec<Arc<TeamDefinition>>,
    default_team: String,
    /// The usable models, other than the default.
    models: Vec<ModelEntry>,
    default_model: Option<String>,
    notices: Vec<String>,
    inbox: Option<InboxView>,
}

#[derive(Template)]
#[template(path = "chat/session.html")]
struct Conversation {
    sessions: Sessions,
    context: ChatContext,
    transcript: Transcript,
    panels: Panels,
    /// Whether it starts at a given message. Such a page does not follow the session.
    is_excerpt: bool,
}

#[derive(Template)]
#[template(path = "chat/message.html")]
struct ExpandedMessage(Entry);

#[derive(Deserialize)]
struct ConversationPath {
    id: String,
    agent: Option<String>,
}

#[derive(Deserialize)]
struct ConversationQuery {
    /// The id of the message to start at.
    at: Option<u64>,
}

#[derive(Deserialize)]
struct EarlierQuery {
    agent: String,
    before: u64,
}

#[derive(Deserialize)]
struct LaterQuery {
    agent: String,
    at: u64,
}

pub fn routes() -> Router<Backend> {
    Router::new()
        .route("/", get(start))
        .route("/sessions/{id}", get(conversation))
        .route("/sessions/{id}/agents/{agent}", get(conversation))
        .route("/sessions/{id}/messages/{message}", get(go_to_message))
        .route("/page/attention", get(session_list::attention))
        .route("/page/inbox", get(inbox::fragment))
        .route("/page/inbox/count", get(inbox::count))
        .route("/page/sessions", get(session_list::sessions))
        .route("/page/sessions/{id}/live", get(live::follow))
        .route("/page/sessions/{id}/changes/{message}", get(changes::file))
        .route("/page/sessions/{id}/earlier", get(earlier))
        .route("/page/sessions/{id}/later", get(later))
        .route("/page/sessions/{id}/messages/{message}", get(expanded_message))
        .route("/page/sessions/{id}/messages/{message}/calls/{index}", get(call))
        .route("/page/sessions/{id}/messages/{message}/calls/{index}/widget", get(widget))
}

async fn start(State(planck): State<Backend>) -> Result<Response, Failure> {
    let mut models = planck.models().await;
    models.retain(|entry| planck.model(&ModelChoice::named(&entry.id)).is_ok());
    let default_model = planck.model(&ModelChoice::default()).ok().map(|entry| entry.id);
    if default_model.is_none() && models.is_empty() {
        return Ok(Redirect::to("/setup").into_response());
    }
    models.retain(|entry| Some(&entry.id) != default_model.as_ref());
    let folder = planck.workspace().root().file_name().unwrap_or_default();
    let default_team = planck.team(None).await.map(|team| team.alias.clone()).unwrap_or_default();
    let mut teams = planck.teams().await;
    teams.sort_by_key(|team| team.alias != default_team);
    let page = Start {
        sessions: Sessions::latest(&planck, "").await?,
        folder: folder.to_string_lossy().into_owned(),
        teams,
        default_team,
        models,
        default_model,
        notices: planck.notices().await,
        inbox: InboxView::if_quick(&planck).await,
    };
    Ok(Page(page).into_response())
}

async fn conversation(
    State(planck): State<Backend>,
    Path(ConversationPath { id, agent }): Path<ConversationPath>,
    Query(ConversationQuery { at }): Query<ConversationQuery>,
) -> Result<Page<Conversation>, Failure> {
    let context = ChatContext::read(planck.session(&id).await?, agent.as_deref()).await?;
    Ok(Page(Conversation {
        sessions: Sessions::latest(&planck, &id).await?,
        transcript: match at {
            Some(at) => {
                Transcript::starting_at(&context, at).await?.with_earlier(&context, at).await?
            }
            None => Transcript::read(&context, None).await?,
        },
        is_excerpt: at.is_some(),
        panels: Panels::read(&planck, &context, &Activity::default()).await?,
        context,
    }))
}

/// Opens a worker's conversation at this message. The lead's opens at its end, where one can reply.
async fn go_to_message(
    State(planck): State<Backend>,
    Path((id, message)): Path<(String, u64)>,
) -> Result<Redirect, Failure> {
    let context = ChatContext::read(planck.session(&id).await?, None).await?;
    let entry = Entry::read(&context.session, message).await?;
    let worker = context.find(&entry.message.agent_id).filter(|agent| agent.id != context.agent);
    Ok(Redirect::to(&match worker {
        Some(worker) => format!("{}?at={message}", context.link(worker)),
        None => context.path(),
    }))
}

async fn later(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(LaterQuery { agent, at }): Query<LaterQuery>,
) -> Result<Page<Transcript>, ApiError> {
    let context = ChatContext::read(planck.session(&id).await?, Some(&agent)).await?;
    Ok(Page(Transcript::starting_at(&context, at).await?))
}

async fn earlier(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Query(EarlierQuery { agent, before }): Query<EarlierQuery>,
) -> Result<Page<Transcript>, ApiError> {
    let context = ChatContext::read(planck.session(&id).await?, Some(&agent)).await?;
    Ok(Page(Transcript::read(&context, Some(before)).await?))
}

async fn expanded_message(
    State(planck): State<Backend>,
    Path((id, message)): Path<(String, u64)>,
) -> Result<Page<ExpandedMessage>, ApiError> {
    Ok(Page(ExpandedMessage(Entry::read(&planck.session(&id).await?, message).await?)))
}

async fn call(
    State(planck): State<Backend>,
    Path((id, message, index)): Path<(String, u64, usize)>,
) -> Result<Html<String>, ApiError> {
    let entry = Entry::read(&planck.session(&id).await?, message).await?;
    let call = entry.message.tool_calls.get(index).ok_or_else(no_such_call)?;
    Ok(Html(CallDetails::of_call(call, entry.result(index)).render()?))
}

/// What a widget is told when it opens.
async fn widget(
    State(planck): State<Backend>,
    Path((id, message, index)): Path<(String, u64, usize)>,
) -> ApiResult<serde_json::Value> {
    let entry = Entry::read(&planck.session(&id).await?, message).await?;
    let result = entry.result(index).ok_or_else(no_such_call)?;
    let input = &entry.message.tool_calls[index].args;
    Ok(Json(json!({"ui": result.ui, "input": input, "text": result.text})))
}

fn no_such_call() -> Error {
    Error::NotFound("that message has no such call".to_owned())
}
