//! The work that autopilot has landed.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::unstable::Backend;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiResult, Body};
use super::sessions::run_detached;

#[derive(Deserialize, ToSchema)]
struct MergeRequest {
    /// The beads to take. With none, all but those that need a person's decision.
    #[serde(default)]
    ids: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Merged {
    message: String,
}

#[derive(Serialize, ToSchema)]
struct BeadDiff {
    /// A unified diff, cut in the middle past 1 MB.
    diff: String,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new().routes(routes!(merge_autopilot)).routes(routes!(bead_diff))
}

/// Check landed work on top of the branch that is checked out, and bring it in. After a 409,
/// nothing has changed.
#[utoipa::path(
    post,
    path = "/api/autopilot/merge",
    request_body = Option<MergeRequest>,
    responses((status = OK, body = Merged)),
)]
async fn merge_autopilot(
    State(planck): State<Backend>,
    Body(MergeRequest { ids }): Body<MergeRequest>,
) -> ApiResult<Merged> {
    let message = run_detached(async move { planck.merge_autopilot(&ids).await }).await?;
    Ok(Json(Merged { message }))
}

/// Show what has landed for a bead, or else the work that is kept for it.
#[utoipa::path(
    get,
    path = "/api/board/{id}/diff",
    params(("id" = String, Path)),
    responses((status = OK, body = BeadDiff)),
)]
async fn bead_diff(State(planck): State<Backend>, Path(id): Path<String>) -> ApiResult<BeadDiff> {
    Ok(Json(BeadDiff { diff: planck.bead_diff(&id).await? }))
}
