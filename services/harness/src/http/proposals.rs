//! Agents' proposals, which a person accepts or rejects.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::unstable::Backend;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::ApiResult;
use super::views::Done;

#[derive(Serialize, ToSchema)]
struct Proposal {
    /// Changes with its content.
    id: String,
    path: String,
    agent: String,
    session: String,
    created_at: String,
    /// A unified diff.
    diff: String,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(proposals))
        .routes(routes!(accept_proposal))
        .routes(routes!(reject_proposal))
}

/// The changes to teams, skills and commands that agents have proposed.
#[utoipa::path(get, path = "/api/proposals", responses((status = OK, description = "Oldest first", body = Vec<Proposal>)))]
async fn proposals(State(planck): State<Backend>) -> Json<Vec<Proposal>> {
    let view =
        |planck_headless::unstable::Proposal {
             id, path, agent, session, created_at, diff, ..
         }| Proposal { id, path, agent, session, created_at, diff };
    Json(planck.workspace().proposals().into_iter().map(view).collect())
}

/// Writes a proposal's file. 409 if the file has changed since.
#[utoipa::path(post, path = "/api/proposals/{id}/accept", params(("id" = String, Path)), responses((status = OK, description = "Written", body = Done)))]
async fn accept_proposal(State(planck): State<Backend>, Path(id): Path<String>) -> ApiResult<Done> {
    planck.workspace().accept_proposal(&id)?;
    Ok(Json(Done::OK))
}

/// Drops a proposal.
#[utoipa::path(delete, path = "/api/proposals/{id}", params(("id" = String, Path)), responses((status = OK, description = "Dropped", body = Done)))]
async fn reject_proposal(State(planck): State<Backend>, Path(id): Path<String>) -> ApiResult<Done> {
    planck.workspace().reject_proposal(&id)?;
    Ok(Json(Done::OK))
}
