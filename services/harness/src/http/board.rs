//! The board: its API, and the page that holds its widget.

use askama::Template;
use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use planck_headless::{BeadEdit, Board, Planck};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use super::error::{Answer, ApiError, Body};
use super::pages::Page;
use super::views::Done;

#[derive(Template)]
#[template(path = "board.html")]
struct Kanban;

#[derive(Serialize, ToSchema)]
struct Bead {
    id: String,
    title: String,
    /// `open`, `in_progress`, `blocked`, `deferred` or `closed`.
    status: String,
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

impl From<planck_headless::Bead> for Bead {
    fn from(bead: planck_headless::Bead) -> Self {
        Self {
            id: bead.id,
            title: bead.title,
            status: bead.status,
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
            close_reason: bead.close_reason,
            created_at: bead.created_at,
            updated_at: bead.updated_at,
            closed_at: bead.closed_at,
        }
    }
}

pub fn routes() -> OpenApiRouter<Planck> {
    OpenApiRouter::new()
        .routes(routes!(list, create))
        .routes(routes!(show, change, delete))
        .routes(routes!(export))
        .routes(routes!(import).layer(DefaultBodyLimit::max(Board::MAX_IMPORT_BYTES)))
        .route("/board", get(async || Page(Kanban)))
}

/// List every bead, closed ones too, by priority and then the oldest first.
#[utoipa::path(get, path = "/api/board", operation_id = "board", responses((status = OK, description = "The beads", body = Vec<Bead>)))]
async fn list(State(planck): State<Planck>) -> Answer<Vec<Bead>> {
    Ok(Json(planck.board().list().await?.into_iter().map(Bead::from).collect()))
}

/// Add a bead.
#[utoipa::path(post, path = "/api/board", operation_id = "create_bead", request_body = NewBead, responses((status = OK, description = "The bead", body = Bead)))]
async fn create(State(planck): State<Planck>, Body(given): Body<NewBead>) -> Answer<Bead> {
    let mut new = planck_headless::NewBead::default();
    (new.title, new.description, new.priority) = (given.title, given.description, given.priority);
    (new.depends_on, new.check) = (given.depends_on.unwrap_or_default(), given.check);
    Ok(Json(planck.board().create(new).await?.into()))
}

/// Read a bead.
#[utoipa::path(get, path = "/api/board/{id}", operation_id = "bead", params(("id" = String, Path)), responses((status = OK, description = "The bead", body = Bead)))]
async fn show(State(planck): State<Planck>, Path(id): Path<String>) -> Answer<Bead> {
    Ok(Json(planck.board().get(&id).await?.into()))
}

/// Edit, move or reopen a bead. Dependencies that would make a cycle are refused with 409.
#[utoipa::path(patch, path = "/api/board/{id}", operation_id = "change_bead", params(("id" = String, Path)), request_body = BeadChange, responses((status = OK, description = "The bead", body = Bead)))]
async fn change(
    State(planck): State<Planck>,
    Path(id): Path<String>,
    Body(given): Body<BeadChange>,
) -> Answer<Bead> {
    let mut edit = BeadEdit::default();
    (edit.title, edit.description, edit.notes) = (given.title, given.description, given.notes);
    (edit.priority, edit.status) = (given.priority, given.status);
    (edit.depends_on, edit.check) = (given.depends_on, given.check);
    Ok(Json(planck.board().update(&id, edit).await?.into()))
}

/// Erase a bead. Those that waited for it wait no longer.
#[utoipa::path(delete, path = "/api/board/{id}", operation_id = "delete_bead", params(("id" = String, Path)), responses((status = OK, description = "It is gone", body = Done)))]
async fn delete(State(planck): State<Planck>, Path(id): Path<String>) -> Answer<Done> {
    planck.board().delete(&id).await?;
    Ok(Json(Done::OK))
}

/// Export the board as Beads' JSONL.
#[utoipa::path(get, path = "/api/board/export", operation_id = "export_board", responses((status = OK, description = "One bead a line", content_type = "application/jsonl", body = String)))]
async fn export(State(planck): State<Planck>) -> Result<impl IntoResponse, ApiError> {
    let headers = [
        (header::CONTENT_TYPE, "application/jsonl"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"issues.jsonl\""),
    ];
    Ok((headers, planck.board().export().await?))
}

/// Import Beads' JSONL, of up to 50 MB.
#[utoipa::path(post, path = "/api/board/import", operation_id = "import_board", request_body(content = String, content_type = "application/jsonl"), responses((status = OK, description = "What became of its lines", body = Imported)))]
async fn import(State(planck): State<Planck>, jsonl: Bytes) -> Answer<Imported> {
    let planck_headless::Imported { created, updated, unchanged, skipped, .. } =
        planck.board().import(&jsonl).await?;
    Ok(Json(Imported { created, updated, unchanged, skipped }))
}
