//! Autopilot's one status for a workspace, whichever person or process has switched it on.

use std::sync::Arc;

use jiff::Timestamp;
use planck_agent::{EventKind, Pause};
use planck_config::Error;
use serde::Serialize;

use super::Autopilot;
use super::git::Repository;
use super::off_request::OffRequest;
use crate::session::Sessions;

/// Where autopilot runs in a workspace, and what it has landed.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AutopilotStatus {
    /// The ids of the sessions that have it on.
    pub sessions: Vec<String>,
    /// Those of `sessions` in which it waits for new beads.
    pub staying_on: Vec<String>,
    /// Every run, also one that is off and still finishes its beads.
    pub runs: Vec<RunInProgress>,
    /// How the latest run ended.
    pub last_stop: Option<LastStop>,
    /// The outage that a run is waiting out.
    pub paused: Option<Pause>,
    /// The integration branch, once there is one.
    pub branch: Option<String>,
    /// How many of its commits the user's branch lacks.
    pub ahead: u64,
    /// The user's branch.
    pub target: Option<String>,
}

/// A run that has not ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunInProgress {
    /// The id of its session.
    pub session: String,
    /// The name of its session.
    pub name: String,
    /// The alias of its team.
    pub team: String,
    /// The model of the agents that name none, if that can be used.
    pub model: Option<String>,
    /// Its beads, limits and spending.
    pub state: planck_agent::Autopilot,
}

/// The end of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LastStop {
    /// The id of its session.
    pub session: String,
    /// Why it stopped.
    pub reason: String,
    /// When.
    pub at: Timestamp,
}

impl Autopilot {
    pub async fn status(&self, sessions: &Arc<Sessions>) -> Result<AutopilotStatus, Error> {
        self.project.refresh().await;
        // The runs are read first, so that one which ends meanwhile is not missing from both.
        let runs = runs(sessions).await?;
        let mut status =
            AutopilotStatus { last_stop: last_stop(sessions).await?, ..Default::default() };
        for RunInProgress { session, state, .. } in runs.iter().filter(|run| run.state.enabled) {
            status.sessions.push(session.clone());
            status.staying_on.extend(state.stays_on.then(|| session.clone()));
            status.paused = status.paused.or(state.next_pause_to_end().cloned());
        }
        status.runs = runs;
        self.reconcile_if_idle().await;
        // If git cannot be run, autopilot has not landed anything either.
        if let Some(repository) = Repository::find(&self.runner)
            && let Ok(Some(compared)) = repository.compare().await
        {
            (status.branch, status.ahead) = (Some(repository.branch), compared.ahead);
            status.target = compared.target;
        }
        Ok(status)
    }
}

/// The runs that some process works on. One whose process has died is not on, unless the store is
/// shared, where another harness is about to take it over.
pub(crate) async fn runs(sessions: &Arc<Sessions>) -> Result<Vec<RunInProgress>, Error> {
    let (database, mut runs) = (sessions.database(), Vec::new());
    for session in sessions.unfinished().await? {
        let team = session.state().await?;
        if let Some(mut state) = team.autopilot.filter(|_| team.busy)
            && (database.is_shared() || session.has_owner().await?)
            // It may have been erased since it was listed.
            && let Ok(info) = session.info().await
        {
            state.enabled &= !OffRequest::of(&session).is_made();
            if let Some((of_schedule, false)) = database.run_budget(session.id()).await? {
                let own = state.limits.budget_usd;
                state.limits.budget_usd = Some(own.map_or(of_schedule, |own| own.min(of_schedule)));
            }
            let model = session.model_id(&team.default_model);
            let (session, name, team) = (info.id, info.name, info.team);
            runs.push(RunInProgress { session, name, team, model, state });
        }
    }
    Ok(runs)
}

async fn last_stop(sessions: &Sessions) -> Result<Option<LastStop>, Error> {
    Ok(sessions.database().last_report().await?.and_then(|news| match news.event.kind {
        EventKind::AutopilotStopped { summary: Some(summary), .. } => {
            Some(LastStop { session: news.session, reason: summary.reason, at: news.at })
        }
        _ => None,
    }))
}
