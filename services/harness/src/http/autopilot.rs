//! Autopilot's switch and its status.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::ai::Effort;
use planck_headless::unstable::{AutopilotStatus, Backend, NewRun, RunInProgress, run_limits};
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

// An unknown field is refused, since a misspelt budget would be no limit at all.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WorkspaceSwitch {
    enabled: bool,
    /// Whether it waits for new beads when none is ready, instead of stopping.
    stay_on: Option<bool>,
    team: Option<String>,
    /// The model of the agents that name none.
    model: Option<String>,
    /// `off`, `low`, `medium`, `high` or `max`, for the agents that name none.
    #[schema(value_type = Option<String>)]
    effort: Option<Effort>,
    /// What the run may spend.
    budget_usd: Option<f64>,
    /// When the run stops, in RFC 3339.
    deadline: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Switched {
    /// The run's session. Null after switching off.
    session: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct AutopilotOverview {
    /// The ids of the sessions that have it on.
    sessions: Vec<String>,
    /// Those of `sessions` in which it waits for new beads. Absent if there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    staying_on: Vec<String>,
    /// Every run, also one that is off and still finishes its beads.
    runs: Vec<AutopilotRun>,
    /// How the latest run ended.
    last_stop: Option<LastStop>,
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

#[derive(Serialize, ToSchema)]
struct AutopilotRun {
    session: String,
    /// The name of that session.
    name: String,
    team: String,
    model: Option<String>,
    budget_usd: Option<f64>,
    /// In RFC 3339.
    deadline: Option<String>,
    /// The dollars spent so far.
    cost: f64,
    stay_on: bool,
    /// Whether it takes no more beads.
    is_stopping: bool,
}

#[derive(Serialize, ToSchema)]
struct LastStop {
    session: String,
    reason: String,
    /// In RFC 3339.
    at: String,
}

impl From<RunInProgress> for AutopilotRun {
    fn from(RunInProgress { session, name, team, model, state, .. }: RunInProgress) -> Self {
        Self {
            session,
            name,
            team,
            model,
            budget_usd: state.limits.budget_usd,
            deadline: state.limits.deadline.map(|time| time.to_string()),
            cost: state.spent,
            stay_on: state.stays_on,
            is_stopping: !state.enabled,
        }
    }
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(set_autopilot))
        .routes(routes!(resume_autopilot))
        .routes(routes!(autopilot, switch_autopilot))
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

/// Carry on a run whose process has died.
#[utoipa::path(
    post,
    path = "/api/sessions/{id}/autopilot/resume",
    params(("id" = String, Path)),
    responses((status = OK, body = Done)),
)]
async fn resume_autopilot(
    State(planck): State<Backend>,
    Path(id): Path<String>,
) -> ApiResult<Done> {
    run_detached(async move { planck.resume_autopilot(&id).await }).await?;
    Ok(Json(Done::OK))
}

/// Start a run in a session of its own, or have every run take no more beads. A run that is on
/// already gets the options instead.
#[utoipa::path(
    post,
    path = "/api/autopilot",
    request_body = WorkspaceSwitch,
    responses((status = OK, body = Switched)),
)]
async fn switch_autopilot(
    State(planck): State<Backend>,
    Body(body): Body<WorkspaceSwitch>,
) -> ApiResult<Switched> {
    if !body.enabled {
        run_detached(async move { planck.switch_autopilot_off().await }).await?;
        return Ok(Json(Switched { session: None }));
    }
    let mut new = NewRun::default();
    new.limits = run_limits(body.budget_usd, body.deadline.as_deref())?;
    new.stays_on = body.stay_on;
    new.team = body.team;
    new.model = body.model;
    new.effort = body.effort;
    let session = run_detached(async move { planck.switch_autopilot_on(new).await }).await?;
    Ok(Json(Switched { session: Some(session.id().to_owned()) }))
}

/// Show where autopilot runs, and what waits to be merged.
#[utoipa::path(get, path = "/api/autopilot", responses((status = OK, body = AutopilotOverview)))]
async fn autopilot(State(planck): State<Backend>) -> ApiResult<AutopilotOverview> {
    let AutopilotStatus {
        sessions,
        staying_on,
        runs,
        last_stop,
        paused,
        branch,
        ahead,
        target,
        ..
    } = planck.autopilot().await?;
    Ok(Json(AutopilotOverview {
        sessions,
        staying_on,
        runs: runs.into_iter().map(AutopilotRun::from).collect(),
        last_stop: last_stop.map(|it| LastStop {
            session: it.session,
            reason: it.reason,
            at: it.at.to_string(),
        }),
        paused: paused.as_ref().map(Paused::from),
        branch,
        ahead,
        target,
    }))
}
