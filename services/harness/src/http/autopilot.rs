//! The work that autopilot has landed.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::unstable::Backend;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::ApiResult;

#[derive(Serialize, ToSchema)]
struct BeadDiff {
    /// A unified diff, cut in the middle past 1 MB.
    diff: String,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new().routes(routes!(bead_diff))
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
