//! Switches a session's autopilot on and off, and frees the beads of sessions that have ended.

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use planck_agent::{Actor, ModelChoice, RunOptions, Team, TeamError, TeamState};
use planck_config::{Error, Level};
use planck_protocol::git::Readiness;
use tokio_util::task::AbortOnDropHandle;

use super::git::Repository;
use super::{Autopilot, driver, messages};
use crate::board::DONE;
use crate::session::{Command, Extension, Preparation, Prompt, Receipt, Session};

/// The name of a session that has had no prompt.
const SESSION_NAME: &str = "Autopilot";
/// How long an aborted run may take to give its beads back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

/// How a run starts.
struct Start {
    /// The integration branch; none where work is done in place.
    branch: Option<String>,
    /// What a person is told.
    warning: Option<String>,
}

#[async_trait]
impl Extension for Autopilot {
    async fn perform(
        &self,
        session: &Session,
        command: &Command,
    ) -> Result<Option<Receipt>, Error> {
        match command {
            Command::StartAutopilot { prompt, stays_on } => {
                self.start(session, prompt.as_deref(), *stays_on).await.map(Some)
            }
            Command::StopAutopilot => {
                let reason = "it was switched off";
                session.with_team(async |team| team.autopilot().switch_off(reason).await).await?;
                Ok(Some(Receipt::Done))
            }
            _ => Ok(None),
        }
    }

    fn team_started(&self, session: &Session, team: &Team) -> Option<AbortOnDropHandle<()>> {
        // Its only error is that the team has stopped, which the team reports.
        let driving = driver::drive(self.clone(), session.clone(), team.autopilot()).map(drop);
        Some(AbortOnDropHandle::new(tokio::spawn(driving)))
    }

    async fn before_purge(&self, session: &Session) -> Result<(), Error> {
        if holds_beads(session).await {
            session.abort_within(RELEASE_TIMEOUT).await?;
        }
        Ok(())
    }
}

impl Autopilot {
    async fn start(
        &self,
        session: &Session,
        prompt: Option<&str>,
        stays_on: bool,
    ) -> Result<Receipt, Error> {
        let start = self.prepare().await?;
        let mut options = RunOptions::default();
        (options.stays_on, options.is_prompted) = (stays_on, prompt.is_some());
        release_orphaned_beads(session).await;
        if let Some(text) = prompt {
            let switch_on: Preparation =
                Box::new(|team| async move { start.switch_on(&team, options).await }.boxed());
            return session.take_prompt(&Prompt::new(text), Some(switch_on)).await;
        }
        let definition = self.project.snapshot().team(&session.info().await?.team);
        session.database().note_prompt(session.key(), Some(SESSION_NAME)).await?;
        let switch_on = async |team: &Team| {
            if let Ok(definition) = definition {
                team.acting_as(Actor::Harness).redefine(&definition.members).await?;
            }
            // Read first, since a run with nothing to do may be over at once.
            let event_id = session.latest_event() + 1;
            start.switch_on(team, options).await?;
            Ok(Receipt::Started { prompt_id: String::new(), event_id })
        };
        session.with_team(switch_on).await
    }

    /// Checks that a run can start, and makes the integration branch if need be.
    async fn prepare(&self) -> Result<Start, Error> {
        let config = self.project.refresh().await.config.clone();
        let refuse = |why: &str| Error::Invalid(format!("autopilot cannot start: {why}"));
        if !config.allows(DONE) || config.permissions.level(DONE) == Level::Deny {
            return Err(refuse("`permissions` or PLANCK_TOOLS lets no agent use `bd_done`"));
        }
        for model in &config.autopilot.models {
            let unusable = |why| refuse(&format!("`autopilot.models`: {why}"));
            config.models.resolve(&ModelChoice::named(model)).map_err(unusable)?;
        }
        self.sidecars.ready().await;
        self.board.describe().await?;
        let Some(repository) = Repository::find(&self.runner) else {
            return Ok(Start { branch: None, warning: None });
        };
        let readiness = repository.prepare().await.map_err(|why| refuse(&why))?;
        let warning = messages::start_warning(&readiness, &repository.branch);
        let has_worktrees = matches!(readiness, Readiness::Ready | Readiness::Diverged);
        Ok(Start { branch: has_worktrees.then_some(repository.branch), warning })
    }
}

impl Start {
    async fn switch_on(self, team: &Team, mut options: RunOptions) -> Result<(), TeamError> {
        options.notice = messages::for_lead(self.branch.as_deref());
        options.branch = self.branch;
        team.autopilot().switch_on(options).await?;
        match self.warning {
            Some(warning) => team.notify(&warning).await,
            None => Ok(()),
        }
    }
}

/// Aborts the other sessions whose process died while their autopilot held beads, which gives those
/// beads back. Says whether there was one.
pub(super) async fn release_orphaned_beads(session: &Session) -> bool {
    let mut found = false;
    session.sessions().resumed().await;
    for other in session.sessions().unfinished().await.unwrap_or_default() {
        let is_dead = matches!(session.database().is_locked(other.id()).await, Ok(false));
        if other.id() != session.id() && is_dead && holds_beads(&other).await {
            found |= other.abort_within(RELEASE_TIMEOUT).await.is_ok();
            let id = session.id();
            other
                .notify(&format!("its process had died, so session {id} takes over its beads"))
                .await;
        }
    }
    found
}

async fn holds_beads(session: &Session) -> bool {
    let records = session.database().team_records(session.key(), u64::MAX).await;
    let run = TeamState::of(&records.unwrap_or_default()).autopilot;
    run.is_some_and(|run| !run.assignments.is_empty())
}
