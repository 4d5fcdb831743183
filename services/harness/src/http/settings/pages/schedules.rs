//! Schedules and their runs.

use askama::Template;
use axum::extract::{Path, Query, State};
use planck_headless::unstable::{Backend, RunStatus, Schedule, ScheduleRun, ScheduleSpec};

use super::{Page, PageResult, View};
use crate::http::pages::{dollars, inline_code, markdown_preview};

#[derive(Template)]
#[template(path = "settings/schedules.html")]
pub struct Schedules {
    schedules: Vec<Schedule>,
    problems: Vec<String>,
    /// If set, shown in place of the list.
    form: Option<Form>,
}

#[derive(Template)]
#[template(path = "settings/schedule.html")]
pub struct OneSchedule {
    schedule: Schedule,
    location: Option<String>,
    runs: Vec<ScheduleRun>,
    /// If set, shown in place of the runs.
    form: Option<Form>,
}

#[derive(Template)]
#[template(path = "settings/schedule_form.html")]
struct Form {
    /// `None` for a new schedule.
    name: Option<String>,
    spec: ScheduleSpec,
    /// Each option, and whether it is selected.
    teams: Vec<(String, bool)>,
    models: Vec<(String, bool)>,
}

pub async fn schedules(
    State(planck): State<Backend>,
    Query(view): Query<View>,
) -> PageResult<Schedules> {
    let mut spec = ScheduleSpec::new("0 9 * * MON-FRI");
    spec.budget_usd = Some(1.0);
    let form = if view.view == "new" { Some(Form::of(&planck, None, spec).await) } else { None };
    let schedules = planck.schedules().list().await?;
    let problems = planck.schedules().problems().await?;
    Ok(Page(Schedules { schedules, problems, form }))
}

pub async fn schedule(
    State(planck): State<Backend>,
    Path(name): Path<String>,
    Query(view): Query<View>,
) -> PageResult<OneSchedule> {
    let schedule = planck.schedules().get(&name).await?;
    let runs = planck.schedules().runs(&name).await?;
    let location = schedule.file.as_ref().map(|file| super::short_path(&planck, file.as_ref()));
    let form = match view.view == "edit" && location.is_none() {
        true => Some(Form::of(&planck, Some(name), schedule.spec.clone()).await),
        false => None,
    };
    Ok(Page(OneSchedule { schedule, location, runs, form }))
}

impl Form {
    async fn of(planck: &Backend, name: Option<String>, spec: ScheduleSpec) -> Self {
        let teams = planck.teams().await.iter().map(|team| team.alias.clone()).collect();
        let models = planck.models().await.into_iter().map(|model| model.id).collect();
        let (teams, models) =
            (options(teams, spec.team.as_ref()), options(models, spec.model.as_ref()));
        Self { name, spec, teams, models }
    }
}

/// The selected option is listed even if it no longer exists, or saving the form would change it.
fn options(mut known: Vec<String>, chosen: Option<&String>) -> Vec<(String, bool)> {
    known.extend(chosen.filter(|chosen| !known.contains(chosen)).cloned());
    known.into_iter().map(|name| (name.clone(), Some(&name) == chosen)).collect()
}

fn tone(run: &ScheduleRun) -> &'static str {
    match run.status {
        RunStatus::Done => "ok",
        RunStatus::Running => "accent",
        RunStatus::Failed | RunStatus::OverBudget => "danger",
        _ => "warning",
    }
}

fn label(run: &ScheduleRun) -> String {
    let words = if run.status == RunStatus::Waiting { "needs_you" } else { run.status.id() };
    words[..1].to_uppercase() + &words[1..].replace('_', " ")
}
