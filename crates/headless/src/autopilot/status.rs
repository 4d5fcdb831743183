//! Autopilot's one status for a workspace, whichever person or process has switched it on.

use std::sync::Arc;

use jiff::Timestamp;
use planck_agent::{EventKind, Pause};
use planck_config::Error;
use serde::Serialize;

use super::git::Repository;
use super::{Autopilot, InterruptedRun, Unfinished};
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
    /// How the latest run ended, or that its process died.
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
        let Unfinished { runs, interrupted, .. } = Unfinished::read(sessions).await?;
        let died = interrupted.into_iter().map(|InterruptedRun { session, at, .. }| LastStop {
            session,
            reason: "its process died".to_owned(),
            at,
        });
        let last_stop = died.chain(last_stop(sessions).await?).max_by_key(|stop| stop.at);
        let mut status = AutopilotStatus { last_stop, ..Default::default() };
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

async fn last_stop(sessions: &Sessions) -> Result<Option<LastStop>, Error> {
    Ok(sessions.database().last_report().await?.and_then(|news| match news.event.kind {
        EventKind::AutopilotStopped { summary: Some(summary), .. } => {
            Some(LastStop { session: news.session, reason: summary.reason, at: news.at })
        }
        _ => None,
    }))
}
