//! Schedules and their runs.

use axum::Json;
use axum::extract::{Path, State};
use planck_headless::Error;
use planck_headless::ai::Effort;
use planck_headless::unstable::{Backend, Schedule, ScheduleRun, ScheduleSpec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiResult, Body};
use super::sessions::run_detached;
use super::views::Done;

/// An unknown field is refused, since a misspelt limit would be no limit.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ScheduleBody {
    /// Needed unless the path has it.
    name: Option<String>,
    /// Minute, hour, day, month and weekday, with seconds before them or without.
    cron: String,
    /// An IANA name; the server's zone by default.
    timezone: Option<String>,
    prompt: Option<String>,
    /// Whether the team works the board. Without it, `prompt` is needed.
    autopilot: Option<bool>,
    team: Option<String>,
    model: Option<String>,
    /// `off`, `low`, `medium`, `high` or `max`, for the agents that name none.
    #[schema(value_type = Option<String>)]
    effort: Option<Effort>,
    /// The dollars that one run may spend.
    budget_usd: Option<f64>,
    /// How long a run may wait for a person before the next one replaces it; 60 by default.
    wait_minutes: Option<u32>,
    /// Whether a time that passed while no server ran is made up for, however late.
    catch_up: Option<bool>,
    paused: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SchedulePause {
    paused: bool,
}

#[derive(Serialize, ToSchema)]
struct ScheduleView {
    name: String,
    /// What it was saved with, and whether it is `paused` now.
    #[serde(flatten)]
    #[schema(value_type = ScheduleBody)]
    spec: ScheduleSpec,
    /// The configuration that declares it, where alone it can be changed.
    file: Option<String>,
    /// Its expression in English, with its zone.
    description: String,
    /// Its next three times, with the offset of its zone.
    next_runs: Vec<String>,
    last_run: Option<RunView>,
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct RunView {
    id: String,
    schedule: String,
    /// `running`, `waiting`, `done`, `failed`, `over_budget`, `incomplete`, `stopped`,
    /// `unanswered` or `missed`.
    status: &'static str,
    /// Null if a person started it.
    due_at: Option<String>,
    started_at: String,
    ended_at: Option<String>,
    /// Null if it was missed, or could not start.
    session: Option<String>,
    /// The start of the answer, of autopilot's report, or of what went wrong.
    summary: String,
    /// In dollars, once it has ended.
    cost: f64,
    /// How many times were passed over while it was under way.
    skipped: u64,
}

impl ScheduleBody {
    fn into_spec(self) -> ScheduleSpec {
        let mut spec = ScheduleSpec::new(self.cron);
        spec.timezone = self.timezone;
        spec.prompt = self.prompt;
        spec.paused = self.paused;
        spec.team = self.team;
        spec.model = self.model;
        spec.effort = self.effort;
        spec.budget_usd = self.budget_usd;
        spec.wait_minutes = self.wait_minutes;
        spec.autopilot = self.autopilot == Some(true);
        spec.catch_up = self.catch_up == Some(true);
        spec
    }
}

impl From<Schedule> for ScheduleView {
    fn from(schedule: Schedule) -> Self {
        let Schedule { name, mut spec, file, description, next_runs, warnings, .. } = schedule;
        spec.paused = Some(schedule.paused);
        let last_run = schedule.last_run.map(RunView::from);
        Self { name, spec, file, description, next_runs, last_run, warnings }
    }
}

impl From<ScheduleRun> for RunView {
    fn from(run: ScheduleRun) -> Self {
        let ScheduleRun { id, schedule, due_at, started_at, ended_at, session, summary, .. } = run;
        let status = run.status.id();
        let cost = run.cost;
        let skipped = run.skipped;
        Self { id, schedule, status, due_at, started_at, ended_at, session, summary, cost, skipped }
    }
}

pub fn routes() -> OpenApiRouter<Backend> {
    OpenApiRouter::new()
        .routes(routes!(list_schedules, add_schedule))
        .routes(routes!(show_schedule, save_schedule, pause_schedule, remove_schedule))
        .routes(routes!(run_schedule))
        .routes(routes!(list_runs))
}

/// List the schedules. `/api/notices` names any of the configuration that are left out.
#[utoipa::path(get, path = "/api/schedules", responses((status = OK, body = Vec<ScheduleView>)))]
async fn list_schedules(State(planck): State<Backend>) -> ApiResult<Vec<ScheduleView>> {
    Ok(Json(planck.schedules().list().await?.into_iter().map(Into::into).collect()))
}

/// Add a schedule. If its name is taken, 409.
#[utoipa::path(
    post,
    path = "/api/schedules",
    request_body = ScheduleBody,
    responses((status = OK, body = ScheduleView)),
)]
async fn add_schedule(
    State(planck): State<Backend>,
    Body(mut body): Body<ScheduleBody>,
) -> ApiResult<ScheduleView> {
    let name = body.name.take().ok_or_else(|| Error::Invalid("give it a `name`".to_owned()))?;
    Ok(Json(planck.schedules().add(name.trim(), body.into_spec()).await?.into()))
}

/// Show a schedule, with its next times and its latest run.
#[utoipa::path(
    get,
    path = "/api/schedules/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = ScheduleView)),
)]
async fn show_schedule(
    State(planck): State<Backend>,
    Path(name): Path<String>,
) -> ApiResult<ScheduleView> {
    Ok(Json(planck.schedules().get(&name).await?.into()))
}

/// Add or replace a schedule. For one that the configuration declares, 409.
#[utoipa::path(
    put,
    path = "/api/schedules/{name}",
    params(("name" = String, Path)),
    request_body = ScheduleBody,
    responses((status = OK, body = ScheduleView)),
)]
async fn save_schedule(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Body(body): Body<ScheduleBody>,
) -> ApiResult<ScheduleView> {
    if body.name.as_ref().is_some_and(|given| *given != name) {
        return Err(Error::Invalid("a schedule cannot be renamed; add it anew".to_owned()).into());
    }
    Ok(Json(planck.schedules().save(&name, body.into_spec()).await?.into()))
}

/// Pause a schedule, or resume it.
#[utoipa::path(
    patch,
    path = "/api/schedules/{name}",
    params(("name" = String, Path)),
    request_body = SchedulePause,
    responses((status = OK, body = ScheduleView)),
)]
async fn pause_schedule(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Body(body): Body<SchedulePause>,
) -> ApiResult<ScheduleView> {
    Ok(Json(planck.schedules().pause(&name, body.paused).await?.into()))
}

/// Remove a schedule and the list of its runs. Their sessions stay.
#[utoipa::path(
    delete,
    path = "/api/schedules/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = Done)),
)]
async fn remove_schedule(
    State(planck): State<Backend>,
    Path(name): Path<String>,
) -> ApiResult<Done> {
    run_detached(async move { planck.schedules().remove(&name).await }).await?;
    Ok(Json(Done::OK))
}

/// Start a run now. While another is under way, 409.
#[utoipa::path(
    post,
    path = "/api/schedules/{name}/run",
    params(("name" = String, Path)),
    responses((status = OK, body = RunView)),
)]
async fn run_schedule(
    State(planck): State<Backend>,
    Path(name): Path<String>,
) -> ApiResult<RunView> {
    Ok(Json(run_detached(async move { planck.schedules().run_now(&name).await }).await?.into()))
}

/// List the latest hundred runs of a schedule, newest first.
#[utoipa::path(
    get,
    path = "/api/schedules/{name}/runs",
    params(("name" = String, Path)),
    responses((status = OK, body = Vec<RunView>)),
)]
async fn list_runs(
    State(planck): State<Backend>,
    Path(name): Path<String>,
) -> ApiResult<Vec<RunView>> {
    Ok(Json(planck.schedules().runs(&name).await?.into_iter().map(Into::into).collect()))
}
