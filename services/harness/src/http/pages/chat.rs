//! The page of a session, the page that starts one, and the pieces that they fetch later.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use planck_headless::agent::{ModelChoice, ModelEntry, Role};
use planck_headless::{Error, Planck, TeamDefinition};
use serde::Deserialize;
use serde_json::json;

use super::activity::Activity;
use super::calls::Parts;
use super::panels::Panels;
use super::rail::{self, Sessions};
use super::scene::Scene;
use super::transcript::{Entry, Transcript};
use super::{Failure, Page, assets, changes, live, markdown};
use crate::http::error::{Answer, ApiError};

#[derive(Template)]
#[template(path = "chat/start.html")]
struct Start {
    sessions: Sessions,
    folder: String,
    teams: Vec<Arc<TeamDefinition>>,
    default_team: String,
    /// The usable ones, besides the default.
    models: Vec<ModelEntry>,
    default_model: Option<String>,
    notices: Vec<String>,
}

#[derive(Template)]
#[template(path = "chat/session.html")]
struct Conversation {
    sessions: Sessions,
    scene: Scene,
    transcript: Transcript,
    panels: Panels,
}

#[derive(Template)]
#[template(path = "chat/message.html")]
struct FoldedWords(Entry);

#[derive(Deserialize)]
struct Which {
    id: String,
    agent: Option<String>,
}

#[derive(Deserialize)]
struct Earlier {
    agent: String,
    before: u64,
}

pub fn routes() -> Router<Planck> {
    Router::new()
        .route("/", get(start))
        .route("/sessions/{id}", get(conversation))
        .route("/sessions/{id}/agents/{agent}", get(conversation))
        .route("/page/attention", get(rail::attention))
        .route("/page/sessions", get(rail::sessions))
        .route("/page/sessions/{id}/live", get(live::follow))
        .route("/page/sessions/{id}/changes/{message}", get(changes::file))
        .route("/page/sessions/{id}/earlier", get(earlier))
        .route("/page/sessions/{id}/messages/{message}", get(folded_words))
        .route("/page/sessions/{id}/messages/{message}/calls/{index}", get(call))
        .route("/page/sessions/{id}/messages/{message}/calls/{index}/widget", get(widget))
}

async fn start(State(planck): State<Planck>) -> Result<Response, Failure> {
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
    };
    Ok(Page(page).into_response())
}

async fn conversation(
    State(planck): State<Planck>,
    Path(Which { id, agent }): Path<Which>,
) -> Result<Page<Conversation>, Failure> {
    let scene = Scene::read(planck.session(&id).await?, agent.as_deref()).await?;
    Ok(Page(Conversation {
        sessions: Sessions::latest(&planck, &id).await?,
        transcript: Transcript::read(&scene, None).await?,
        panels: Panels::read(&planck, &scene, &Activity::default()).await?,
        scene,
    }))
}

async fn earlier(
    State(planck): State<Planck>,
    Path(id): Path<String>,
    Query(Earlier { agent, before }): Query<Earlier>,
) -> Result<Page<Transcript>, ApiError> {
    let scene = Scene::read(planck.session(&id).await?, Some(&agent)).await?;
    Ok(Page(Transcript::read(&scene, Some(before)).await?))
}

async fn folded_words(
    State(planck): State<Planck>,
    Path((id, message)): Path<(String, u64)>,
) -> Result<Page<FoldedWords>, ApiError> {
    Ok(Page(FoldedWords(Entry::read(&planck.session(&id).await?, message).await?)))
}

async fn call(
    State(planck): State<Planck>,
    Path((id, message, index)): Path<(String, u64, usize)>,
) -> Result<Html<String>, ApiError> {
    let entry = Entry::read(&planck.session(&id).await?, message).await?;
    let call = entry.message.tool_calls.get(index).ok_or_else(no_such_call)?;
    Ok(Html(Parts::of_call(call, entry.result(index)).render()?))
}

/// What a widget is told when it opens.
async fn widget(
    State(planck): State<Planck>,
    Path((id, message, index)): Path<(String, u64, usize)>,
) -> Answer<serde_json::Value> {
    let entry = Entry::read(&planck.session(&id).await?, message).await?;
    let result = entry.result(index).ok_or_else(no_such_call)?;
    let input = &entry.message.tool_calls[index].args;
    Ok(Json(json!({"ui": result.ui, "input": input, "text": result.text})))
}

fn no_such_call() -> Error {
    Error::NotFound("that message has no such call".to_owned())
}
