//! The board: its API, and the page that holds its widget.

use askama::Template;
use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use planck_headless::Error;
use planck_headless::unstable::{Backend, Bead, BeadEdit, Board, BoardError, Proof, Stage};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use super::error::{ApiError, ApiResult, Body};
use super::pages::Page;
use super::views::Done;

#[derive(Template)]
#[template(path = "board.html")]
struct Kanban;

// A bead as the API shows it. Its fields are promised to clients, so it is not `Bead` itself.
#[derive(Serialize, ToSchema)]
#[schema(as = Bead)]
struct BeadView {
    id: String,
    title: String,
    /// `open`, `in_progress`, `blocked`, `deferred` or `closed`.
    status: String,
    /// Null, `working`, `verifying`, `kept`, `landed`, `accepted`, `rejected` or `merged`.
    #[schema(value_type = Option<String>)]
    stage: Option<Stage>,
    /// From 0, the first, to 4.
    priority: u8,
    /// The name of whoever holds it.
    assignee: Option<String>,
    /// The holder as Beads has it. An agent is `name@session`.
    actor: Option<String>,
    description: String,
    notes: String,
    check: Option<String>,
    depends_on: Vec<String>,
    /// The unfinished beads that it waits for.
    blocked_by: Vec<String>,
    /// Whether it is open and waits for nothing.
    ready: bool,
    /// The session in which it was last worked on.
    session: Option<String>,
    /// In dollars.
    cost: f64,
    /// Why autopilot has left it to a person.
    needs_person: Option<String>,
    /// What its worker asks, if that is why.
    question: Option<String>,
    /// The last thing that its worker said before leaving it unfinished.
    last_words: Option<String>,
    /// The tool that its worker may not use until a person approves.
    awaits_approval: Option<String>,
    /// The check that it had before an agent changed that.
    replaced_check: Option<String>,
    /// Null until a first verdict, then `{level, failed, concerns: [{kind, paths?}], notes, runs}`.
    #[schema(value_type = Option<Object>)]
    proof: Option<Proof>,
    comment_count: usize,
    close_reason: String,
    created_at: String,
    updated_at: String,
    closed_at: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBead {
    title: String,
    description: Option<String>,
    /// From 0, the first, to 4; 2 if absent.
    priority: Option<i64>,
    depends_on: Option<Vec<String>>,
    /// A command that must pass before an agent can close it.
    check: Option<String>,
}

/// What is absent stays, and an empty text clears.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BeadChange {
    title: Option<String>,
    description: Option<String>,
    notes: Option<String>,
    priority: Option<i64>,
    /// `open` reopens it and frees it of its holder. `closed` runs no check.
    status: Option<String>,
    /// Replaces the list.
    depends_on: Option<Vec<String>>,
    check: Option<String>,
    /// A reply to a bead that needs a person. It is added to the notes, and reopens the bead.
    answer: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Comment {
    author: String,
    /// Plain text.
    text: String,
    created_at: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewComment {
    /// Up to 64 KB.
    text: String,
}

#[derive(Serialize, ToSchema)]
struct HistoryEntry {
    at: String,
    actor: String,
    /// What the actor did, such as `accepted the work`.
    text: String,
}

#[derive(Serialize, ToSchema)]
struct Imported {
    created: usize,
    updated: usize,
    /// Beads of which the board's version is as new as the file's, or newer.
    unchanged: usize,
    /// Lines that are no beads.
    skipped: usize,
}

impl From<BoardError> for ApiError {
    fn from(error: BoardError) -> Self {
        Error::from(error).into()
    }
}

impl From<planck_headless::unstable::Comment> for Comment {
    fn from(comment: planck_headless::unstable::Comment) -> Self {
        Self {
            author: comment.author,
            text: comment.text,
            created_at: comment.created_at.to_string(),
        }
    }
}

impl From<Bead> for BeadView {
    fn from(bead: Bead) -> Self {
        Self {
            question: bead.work.question.clone().filter(|_| bead.needs_person()),
            id: bead.id,
            title: bead.title,
            status: bead.status.into(),
            stage: bead.stage,
            priority: bead.priority,
            assignee: bead.holder,
            actor: bead.assignee,
            description: bead.description,
            notes: bead.notes,
            check: bead.check,
            depends_on: bead.depends_on,
            blocked_by: bead.blocked_by,
            ready: bead.ready,
            session: bead.work.session,
            cost: bead.work.cost,
            needs_person: bead.work.needs_person,
            last_words: bead.work.last_words,
            awaits_approval: bead.awaits_approval,
            replaced_check: bead.work.replaced_check,
            proof: bead.work.proof,
            comment_count: bead.comment_count,
            close_reason: bead.close_reason,
            created_at: bead.created_at.to_string(),
            updated_at: bead.updated_at.to_string(),
            closed_at: bead.closed_at.map(|time| time.to_string()),
        }
    }
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(list, create))
        .routes(routes!(show, change, delete))
        .routes(routes!(comments, comment))
        .routes(routes!(history))
        .routes(routes!(export))
        .routes(routes!(import).layer(DefaultBodyLimit::max(Board::MAX_IMPORT_BYTES)))
        .route("/board", get(async || Page(Kanban)))
}

/// List every bead, closed ones too, by priority and then the oldest first.
#[utoipa::path(get, path = "/api/board", operation_id = "board", responses((status = OK, description = "The beads", body = Vec<BeadView>)))]
async fn list(State(planck): State<Backend>) -> ApiResult<Vec<BeadView>> {
    Ok(Json(planck.cards().await?.into_iter().map(BeadView::from).collect()))
}

/// Add a bead.
#[utoipa::path(post, path = "/api/board", operation_id = "create_bead", request_body = NewBead, responses((status = OK, description = "The bead", body = BeadView)))]
async fn create(State(planck): State<Backend>, Body(given): Body<NewBead>) -> ApiResult<BeadView> {
    let NewBead { title, description, priority, depends_on, check } = given;
    let new =
        planck_headless::unstable::NewBead { title, description, priority, depends_on, check };
    Ok(Json(planck.board().create(new).await?.into()))
}

/// Read a bead.
#[utoipa::path(get, path = "/api/board/{id}", operation_id = "bead", params(("id" = String, Path)), responses((status = OK, description = "The bead", body = BeadView)))]
async fn show(State(planck): State<Backend>, Path(id): Path<String>) -> ApiResult<BeadView> {
    Ok(Json(planck.card(&id).await?.into()))
}

/// Edit, move or reopen a bead. Dependencies that would make a cycle are refused with 409.
#[utoipa::path(patch, path = "/api/board/{id}", operation_id = "change_bead", params(("id" = String, Path)), request_body = BeadChange, responses((status = OK, description = "The bead", body = BeadView)))]
async fn change(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(given): Body<BeadChange>,
) -> ApiResult<BeadView> {
    let BeadChange { title, description, notes, priority, status, depends_on, check, answer } =
        given;
    let status = status.map(Into::into);
    let edit = BeadEdit {
        title,
        description,
        notes,
        priority,
        status,
        depends_on,
        check,
        answer,
        ..BeadEdit::default()
    };
    planck.board().update(&id, edit).await?;
    Ok(Json(planck.card(&id).await?.into()))
}

/// Erase a bead. Those that waited for it wait no longer.
#[utoipa::path(delete, path = "/api/board/{id}", operation_id = "delete_bead", params(("id" = String, Path)), responses((status = OK, description = "It is gone", body = Done)))]
async fn delete(State(planck): State<Backend>, Path(id): Path<String>) -> ApiResult<Done> {
    planck.delete_card(&id).await?;
    Ok(Json(Done::OK))
}

/// List a bead's comments, the oldest first.
#[utoipa::path(get, path = "/api/board/{id}/comments", operation_id = "bead_comments", params(("id" = String, Path)), responses((status = OK, description = "The comments", body = Vec<Comment>)))]
async fn comments(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> ApiResult<Vec<Comment>> {
    Ok(Json(planck.board().comments(&id).await?.into_iter().map(Comment::from).collect()))
}

/// Comment on a bead. Known secrets in the text are masked.
#[utoipa::path(post, path = "/api/board/{id}/comments", operation_id = "comment_on_bead", params(("id" = String, Path)), request_body = NewComment, responses((status = OK, description = "The comment", body = Comment)))]
async fn comment(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(given): Body<NewComment>,
) -> ApiResult<Comment> {
    Ok(Json(planck.board().comment(&id, &given.text).await?.into()))
}

/// List what has been done to a bead, the oldest first: the first entry, and the latest 49.
#[utoipa::path(get, path = "/api/board/{id}/history", operation_id = "bead_history", params(("id" = String, Path)), responses((status = OK, description = "The history", body = Vec<HistoryEntry>)))]
async fn history(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> ApiResult<Vec<HistoryEntry>> {
    let entries = planck.board().history(&id).await?.into_iter();
    let view =
        entries.map(|it| HistoryEntry { at: it.at.to_string(), actor: it.actor, text: it.text });
    Ok(Json(view.collect()))
}

/// Export the board as Beads' JSONL.
#[utoipa::path(get, path = "/api/board/export", operation_id = "export_board", responses((status = OK, description = "One bead a line", content_type = "application/jsonl", body = String)))]
async fn export(State(planck): State<Backend>) -> Result<impl IntoResponse, ApiError> {
    let headers = [
        (header::CONTENT_TYPE, "application/jsonl"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"issues.jsonl\""),
    ];
    Ok((headers, planck.board().export().await?))
}

/// Import Beads' JSONL, of up to 50 MB.
#[utoipa::path(post, path = "/api/board/import", operation_id = "import_board", request_body(content = String, content_type = "application/jsonl"), responses((status = OK, description = "What became of its lines", body = Imported)))]
async fn import(State(planck): State<Backend>, jsonl: Bytes) -> ApiResult<Imported> {
    let planck_headless::unstable::Imported { created, updated, unchanged, skipped } =
        planck.board().import(&jsonl).await?;
    Ok(Json(Imported { created, updated, unchanged, skipped }))
}
