//! The sessions that have unfinished work, each read once, and the runs among them.

use std::sync::Arc;

use jiff::Timestamp;
use planck_agent::TeamState;
use planck_config::Error;
use planck_store::{Database, SessionInfo};

use super::RunInProgress;
use super::off_request::OffRequest;
use crate::session::{Session, Sessions};

#[derive(Default)]
pub(crate) struct Unfinished {
    /// Oldest first.
    pub teams: Vec<(SessionInfo, TeamState)>,
    /// Those that some process works on, or that another harness is about to take over.
    pub runs: Vec<RunInProgress>,
    pub interrupted: Vec<InterruptedRun>,
    pub unreadable: Vec<UnreadableSession>,
}

/// A run whose process has died. It keeps its beads until it is resumed or aborted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InterruptedRun {
    /// The id of its session.
    pub session: String,
    /// The name of its session.
    pub name: String,
    /// When it last did anything.
    pub at: Timestamp,
}

/// A session with unfinished work whose state is unknown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnreadableSession {
    /// Its id.
    pub session: String,
    /// For a person.
    pub problem: String,
}

impl Unfinished {
    pub async fn read(sessions: &Arc<Sessions>) -> Result<Self, Error> {
        let (mut all, mut found) = (sessions.unfinished().await?, Self::default());
        all.sort_by_key(Session::key);
        for session in all {
            match found.add(&session, sessions.database()).await {
                // It may have been erased since it was listed.
                Ok(()) | Err(Error::NotFound(_)) => {}
                Err(error) => found.unreadable.push(UnreadableSession {
                    problem: format!("Session {} cannot be read: {error}", session.id()),
                    session: session.id().to_owned(),
                }),
            }
        }
        Ok(found)
    }

    async fn add(&mut self, session: &Session, database: &Database) -> Result<(), Error> {
        let (mut team, info) = (session.state().await?, session.info().await?);
        if let Some(mut state) = team.autopilot.take() {
            let (id, name) = (info.id.clone(), info.name.clone());
            if team.busy && (database.is_shared() || session.has_owner().await?) {
                state.enabled &= !OffRequest::of(session).is_made();
                if let Some((of_schedule, false)) = database.run_budget(&id).await? {
                    let own = state.limits.budget_usd.unwrap_or(of_schedule);
                    state.limits.budget_usd = Some(own.min(of_schedule));
                }
                let (team, model) = (info.team.clone(), session.model_id(&team.default_model));
                self.runs.push(RunInProgress { session: id, name, team, model, state });
            } else if database.is_unfinished(session.key()).await? {
                // A run that has just ended has no lock either, but is finished.
                let at = database.last_team_record_at(session.key()).await?;
                self.interrupted.push(InterruptedRun { session: id, name, at });
            }
        }
        self.teams.push((info, team));
        Ok(())
    }
}
