//! A card's diff, decisions on its work, and the merge.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use planck_headless::agent::Actor;
use planck_headless::unstable::{
    Backend, Decided, DecisionKind, LineComment, MergePlan, PlannedCard, ReviewRequest, Stage,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiResult, Body};
use super::sessions::run_detached;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReview {
    /// `accept`, `reject` or `rework`.
    #[schema(value_type = String)]
    decision: DecisionKind,
    /// `rework` needs this, or `lines`.
    comment: Option<String>,
    lines: Option<Vec<OnLine>>,
    /// The commit that was read. If the card has another by now, the answer is 409.
    commit: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct OnLine {
    path: String,
    /// In the file as the work leaves it.
    line: u32,
    text: String,
}

#[derive(Serialize, ToSchema)]
struct Reviewed {
    /// What has happened, with a line for each card that is held back by it.
    message: String,
    #[schema(value_type = Option<String>)]
    stage: Option<Stage>,
    /// The riskiest card that still waits for review.
    next: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct MergeRequest {
    /// The beads to take. With none, all but those that need a person's decision.
    #[serde(default)]
    ids: Vec<String>,
    /// For each id, the `commit` that the plan gave. If a card has another by now, the answer is 409.
    #[serde(default)]
    commits: HashMap<String, String>,
}

#[derive(Deserialize, IntoParams)]
struct PlanQuery {
    /// As a merge's `ids`, with commas between them.
    ids: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Plan {
    /// The branch that is checked out.
    target: Option<String>,
    /// Each is `{id, title, stage, commit, proof, why, conflicts}`.
    #[schema(value_type = Vec<Object>)]
    taken: Vec<PlannedCard>,
    /// `why` says why. `conflicts` lists the files that conflict with newer commits.
    #[schema(value_type = Vec<Object>)]
    left: Vec<PlannedCard>,
}

#[derive(Serialize, ToSchema)]
struct BranchChanged {
    message: String,
}

#[derive(Serialize, ToSchema)]
struct BeadDiff {
    /// A unified diff, cut in the middle past 1 MB.
    diff: String,
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(bead_diff))
        .routes(routes!(review_bead))
        .routes(routes!(land_bead))
        .routes(routes!(plan_merge, merge_autopilot))
        .routes(routes!(update_integration_branch))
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

/// Accept, reject or send back a card's work.
#[utoipa::path(
    post,
    path = "/api/board/{id}/review",
    params(("id" = String, Path)),
    request_body = NewReview,
    responses((status = OK, body = Reviewed)),
)]
async fn review_bead(
    State(planck): State<Backend>,
    Path(id): Path<String>,
    Body(NewReview { decision, comment, lines, commit }): Body<NewReview>,
) -> ApiResult<Reviewed> {
    let on_line = |OnLine { path, line, text }| LineComment { path, line, text };
    let lines = lines.into_iter().flatten().map(on_line).collect();
    let request = ReviewRequest { decision, comment: comment.unwrap_or_default(), lines, commit };
    let reviewed = run_detached(async move {
        let Decided { bead, message } = planck.decide(&id, request, &Actor::OWNER).await?;
        let next = planck.review_queue().await?.into_iter().next().map(|card| card.id);
        Ok(Reviewed { message, stage: bead.stage, next })
    });
    Ok(Json(reviewed.await?))
}

/// Check a card's kept work, and land it. If it does not pass, the answer is 409.
#[utoipa::path(
    post,
    path = "/api/board/{id}/land",
    params(("id" = String, Path)),
    responses((status = OK, body = BranchChanged)),
)]
async fn land_bead(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> ApiResult<BranchChanged> {
    let message = run_detached(async move { planck.land_kept(&id, &Actor::OWNER).await }).await?;
    Ok(Json(BranchChanged { message }))
}

/// List the cards that a merge would take and leave. No check is run.
#[utoipa::path(get, path = "/api/autopilot/merge", params(PlanQuery), responses((status = OK, body = Plan)))]
async fn plan_merge(
    State(planck): State<Backend>,
    Query(query): Query<PlanQuery>,
) -> ApiResult<Plan> {
    let ids = query.ids.iter().flat_map(|ids| ids.split(',')).filter(|id| !id.is_empty());
    let ids: Vec<_> = ids.map(str::to_owned).collect();
    let MergePlan { target, taken, left, .. } = planck.merge_plan(&ids).await?;
    Ok(Json(Plan { target, taken, left }))
}

/// Check landed work on top of the branch that is checked out, and bring it in. After a 409,
/// nothing has changed.
#[utoipa::path(
    post,
    path = "/api/autopilot/merge",
    request_body = Option<MergeRequest>,
    responses((status = OK, body = BranchChanged)),
)]
async fn merge_autopilot(
    State(planck): State<Backend>,
    Body(MergeRequest { ids, commits }): Body<MergeRequest>,
) -> ApiResult<BranchChanged> {
    planck.require_seen(&commits).await?;
    let message = run_detached(async move { planck.merge_autopilot(&ids).await }).await?;
    Ok(Json(BranchChanged { message }))
}

/// Move the integration branch onto the latest commit of the branch that is checked out. Cards that
/// conflict with that are reopened for a worker.
#[utoipa::path(post, path = "/api/autopilot/update", responses((status = OK, body = BranchChanged)))]
async fn update_integration_branch(State(planck): State<Backend>) -> ApiResult<BranchChanged> {
    let message = run_detached(async move { planck.update_branch().await }).await?;
    Ok(Json(BranchChanged { message }))
}
