//! Changed files, undo and forks.

use axum::Json;
use axum::extract::{Path, Query, State};
use planck_headless::unstable::Backend;
use planck_headless::{ChangeKind, ChangedFile, KeptFile, TurnChanges, UndoOptions, Undone};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiResult, Body};
use super::sessions::run_detached;
use super::views::Session;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UndoRequest {
    /// The prompt's id, if it is not the last. An undo takes all later prompts with it.
    message_id: Option<u64>,
    /// Also restore the turn's files that have changed since, or whose `HEAD` has moved.
    force: Option<bool>,
    /// Paths of `kept` to restore all the same.
    overwrite: Option<Vec<String>>,
    /// Only say what would happen.
    dry_run: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ForkRequest {
    /// The prompt before which the copy ends. Without it, the whole conversation is copied.
    message_id: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FileQuery {
    /// Only this file.
    pub path: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct UndoReport {
    ok: bool,
    /// The prompt's id.
    message_id: u64,
    /// The prompt.
    text: String,
    /// What this has done to the workspace.
    files: Vec<FileChange>,
    /// What it has left as it is.
    kept: Vec<Kept>,
    /// Why some or all files are in neither list, and stay as they are.
    problem: Option<String>,
    /// The server's folder that holds, for 30 days, the files that this has replaced or removed.
    copies: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct PromptChanges {
    /// The prompt's id.
    message_id: u64,
    files: Vec<FileChange>,
    /// Why some or all of its changes are not listed, and cannot be undone.
    problem: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct FileChange {
    /// A folder's ends in `/`.
    path: String,
    /// `added`, `modified`, `deleted` or `renamed`.
    #[schema(value_type = String)]
    kind: ChangeKind,
    /// Its path before a rename.
    from: Option<String>,
    /// Lines, if they were counted.
    added: Option<usize>,
    removed: Option<usize>,
    /// Why an undo will leave it alone.
    warning: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Kept {
    path: String,
    reason: String,
    /// Whether `overwrite` would restore it.
    can_overwrite: bool,
}

#[derive(Serialize, ToSchema)]
struct PromptDiff {
    /// A unified diff, with secrets masked.
    diff: String,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(undo))
        .routes(routes!(redo))
        .routes(routes!(fork))
        .routes(routes!(changed_files))
        .routes(routes!(prompt_diff))
}

impl From<UndoRequest> for UndoOptions {
    fn from(request: UndoRequest) -> Self {
        let mut options = Self::default();
        options.message = request.message_id;
        options.overwrite = request.overwrite.unwrap_or_default();
        options.force = request.force == Some(true);
        options.dry_run = request.dry_run == Some(true);
        options
    }
}

impl From<Undone> for UndoReport {
    fn from(Undone { message_id, text, files, kept, problem, copies, .. }: Undone) -> Self {
        let view =
            |KeptFile { path, reason, can_overwrite, .. }| Kept { path, reason, can_overwrite };
        let files = files.into_iter().map(Into::into).collect();
        let kept = kept.into_iter().map(view).collect();
        Self { ok: true, message_id, text, files, kept, problem, copies }
    }
}

impl From<ChangedFile> for FileChange {
    fn from(ChangedFile { path, kind, from, lines, warning, .. }: ChangedFile) -> Self {
        let (added, removed) = lines.unzip();
        Self { path, kind, from, added, removed, warning }
    }
}

/// Take back the last prompt: its messages, and its changes to files.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/undo",
    params(("id" = String, Path)),
    request_body = Option<UndoRequest>,
    responses((status = OK, body = UndoReport)),
)]
async fn undo(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(body): Body<UndoRequest>,
) -> ApiResult<UndoReport> {
    let session = planck.session(&id).await?;
    Ok(Json(run_detached(async move { session.undo(&body.into()).await }).await?.into()))
}

/// Reverse the latest undo, if no prompt has come since.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/redo",
    params(("id" = String, Path)),
    request_body = Option<UndoRequest>,
    responses((status = OK, body = UndoReport)),
)]
async fn redo(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(body): Body<UndoRequest>,
) -> ApiResult<UndoReport> {
    let session = planck.session(&id).await?;
    Ok(Json(run_detached(async move { session.redo(&body.into()).await }).await?.into()))
}

/// Start a new session from this one, as it was before a prompt. No file changes.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/fork",
    params(("id" = String, Path)),
    request_body = Option<ForkRequest>,
    responses((status = OK, body = Session)),
)]
async fn fork(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(body): Body<ForkRequest>,
) -> ApiResult<Session> {
    let session = planck.session(&id).await?;
    let fork = run_detached(async move { session.fork(body.message_id).await }).await?;
    Ok(Json(fork.info().await?.into()))
}

/// List the files that each prompt changed, oldest prompt first.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}/changes",
    params(("id" = String, Path)),
    responses((status = OK, body = Vec<PromptChanges>)),
)]
async fn changed_files(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> ApiResult<Vec<PromptChanges>> {
    let view = |TurnChanges { message_id, files, problem, .. }| PromptChanges {
        message_id,
        files: files.into_iter().map(Into::into).collect(),
        problem,
    };
    Ok(Json(planck.session(&id).await?.changes().await?.into_iter().map(view).collect()))
}

/// Show what a prompt changed, in one file or in all.
#[utoipa::path(
    get,
    path = "/api/sessions/{id}/changes/{message_id}/diff",
    params(("id" = String, Path), ("message_id" = u64, Path), FileQuery),
    responses((status = OK, body = PromptDiff)),
)]
async fn prompt_diff(
    State(planck): State<Backend>,
    Path((id, message)): Path<(String, u64)>,
    Query(FileQuery { path }): Query<FileQuery>,
) -> ApiResult<PromptDiff> {
    let diff = planck.session(&id).await?.diff(message, path.as_deref()).await?;
    Ok(Json(PromptDiff { diff }))
}
