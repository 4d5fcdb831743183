//! Autopilot: its switch, and the work that it has landed.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::unstable::{AutopilotStatus, Backend};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiResult, Body};
use super::sessions::run_detached;
use super::views::{Done, Paused};

#[derive(Deserialize, ToSchema)]
struct AutopilotSwitch {
    enabled: bool,
    /// Whether it waits for new beads when none is ready, instead of stopping.
    #[serde(default)]
    stay_on: bool,
}

#[derive(Serialize, ToSchema)]
struct AutopilotOverview {
    /// The ids of the sessions that have it on.
    sessions: Vec<String>,
    /// Those of `sessions` in which it waits for new beads. Absent if there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    staying_on: Vec<String>,
    /// Absent unless a run waits out an outage.
    #[serde(skip_serializing_if = "Option::is_none")]
    paused: Option<Paused>,
    /// The integration branch, once there is one.
    branch: Option<String>,
    /// How many of its commits `target` lacks.
    ahead: u64,
    /// The branch that is checked out.
    target: Option<String>,
}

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
    OpenApiRouter::new()
        .routes(routes!(set_autopilot))
        .routes(routes!(autopilot))
        .routes(routes!(merge_autopilot))
        .routes(routes!(bead_diff))
}

/// Have the team work the board, or take no more beads.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/autopilot",
    params(("id" = String, Path)),
    request_body = AutopilotSwitch,
    responses((status = OK, body = Done)),
)]
async fn set_autopilot(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(body): Body<AutopilotSwitch>,
) -> ApiResult<Done> {
    let session = planck.session(&id).await?;
    run_detached(async move {
        match body {
            AutopilotSwitch { enabled: true, stay_on: true } => session.keep_autopilot_on().await,
            AutopilotSwitch { enabled, .. } => session.set_autopilot(enabled).await,
        }
    })
    .await?;
    Ok(Json(Done::OK))
}

/// Show where autopilot runs, and what waits to be merged.
#[utoipa::path(get, path = "/api/autopilot", responses((status = OK, body = AutopilotOverview)))]
async fn autopilot(State(planck): State<Backend>) -> ApiResult<AutopilotOverview> {
    let AutopilotStatus { sessions, staying_on, paused, branch, ahead, target, .. } =
        planck.autopilot().await?;
    let paused = paused.as_ref().map(Paused::from);
    Ok(Json(AutopilotOverview { sessions, staying_on, paused, branch, ahead, target }))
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
