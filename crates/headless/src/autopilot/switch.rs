//! Switches autopilot on and off, for a session or for the whole workspace, and frees the beads of
//! sessions that have ended.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use jiff::ZonedDateTime;
use planck_agent::{Actor, ModelChoice, RunLimits, RunOptions, Team, TeamError};
use planck_ai::Effort;
use planck_config::{Error, Level, Reviewer};
use planck_protocol::git::Readiness;
use tokio_util::task::AbortOnDropHandle;

use super::git::Repository;
use super::off_request::OffRequest;
use super::{Autopilot, InterruptedRun, Unfinished, driver, messages};
use crate::board::DONE;
use crate::session::{
    Command, Extension, NewSession, Preparation, Prompt, Receipt, Session, Sessions,
};

/// The name of a session that has had no prompt, with the time at which its first run starts.
const SESSION_NAME: &str = "Autopilot %H:%M:%S, %b %-d";
pub(super) const SWITCHED_OFF: &str = "it was switched off";
/// How often to try for the lock of the workspace's switch, while someone else is using it.
const SWITCH_ATTEMPTS: u32 = 200;
/// How long an aborted run may take to give its beads back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

/// What the workspace's switch is turned on with. Start from `default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NewRun {
    /// The alias of its team; `default_team` if absent.
    pub team: Option<String>,
    /// The model of its agents that name none; `default_model` if absent.
    pub model: Option<String>,
    /// The effort of its agents that name none.
    pub effort: Option<Effort>,
    /// Whether it waits for new beads when none is ready. If absent, a new run does not.
    pub stays_on: Option<bool>,
    /// What ends it early.
    pub limits: RunLimits,
}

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
            Command::StartAutopilot { prompt, stays_on, limits } => {
                self.start(session, prompt.as_deref(), *stays_on, *limits).await.map(Some)
            }
            Command::StopAutopilot => {
                let switch_off =
                    async |team: &Team| team.autopilot().switch_off(SWITCHED_OFF).await;
                session.with_team(switch_off).await?;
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
        limits: RunLimits,
    ) -> Result<Receipt, Error> {
        if limits.budget_usd.is_some() {
            self.require_prices(session).await?;
        }
        let start = self.prepare().await?;
        // One may be left from an earlier run, which ended before it saw the request.
        OffRequest::of(session).clear();
        let mut options = RunOptions::default();
        options.limits = limits;
        (options.stays_on, options.is_prompted) = (stays_on, prompt.is_some());
        release_orphaned_beads(session).await;
        if let Some(text) = prompt {
            let switch_on: Preparation =
                Box::new(|team| async move { start.switch_on(&team, options).await }.boxed());
            return session.take_prompt(&Prompt::new(text), Some(switch_on)).await;
        }
        let definition = self.project.snapshot().team(&session.info().await?.team);
        let name = ZonedDateTime::now().strftime(SESSION_NAME).to_string();
        session.reopen_as(&name).await?;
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

    /// A budget that could not count a model's requests would only look like a limit.
    async fn require_prices(&self, session: &Session) -> Result<(), Error> {
        let (snapshot, team) = (self.project.refresh().await, session.state().await?);
        let (config, definition) = (&snapshot.config, snapshot.team(&session.info().await?.team));
        // A team that has never been started has no agents yet.
        let defined = definition.iter().flat_map(|team| &team.members);
        let defined = defined.map(|member| (&member.name, &member.model));
        let (names, models): (Vec<_>, Vec<_>) =
            defined.chain(team.agents.iter().map(|agent| (&agent.name, &agent.model))).unzip();
        let reviewer = match &config.autopilot.reviewer {
            Reviewer::Named(name) if !names.iter().any(|it| it.eq_ignore_ascii_case(name)) => {
                Some(name)
            }
            _ => None,
        };
        let named = config.autopilot.models.iter().chain(reviewer).chain(&config.utility_model);
        let own = models.into_iter().filter(|it| it.provider.is_some() || it.model_id.is_some());
        let choices = own.chain([&team.default_model]).cloned();
        let choices = choices.chain(named.map(|id| ModelChoice::named(id)));
        let chosen = Vec::from_iter(choices.filter_map(|it| config.models.resolve(&it).ok()));
        let mut entries =
            chosen.iter().flat_map(|entry| [entry].into_iter().chain(&entry.fallbacks));
        entries.find(|entry| !entry.model.is_priced()).map_or(Ok(()), |entry| {
            Err(Error::Invalid(format!(
                "a budget cannot limit `{}`, which has no known price; give that model a `price` \
                 in config.json, 0 if it is free",
                entry.id
            )))
        })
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
        let readiness = self.prepare_branch(&repository).await.map_err(|why| refuse(&why))?;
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

/// Starts a run in a new session, and returns that. If a run is on already, it gets the new options
/// instead, so two people who press the switch do not pay for two runs.
pub(crate) async fn switch_workspace_on(
    sessions: &Arc<Sessions>,
    new: NewRun,
) -> Result<Session, Error> {
    let NewRun { team, model, effort, stays_on, limits } = new;
    let lock = sessions.database().wait_for_lock("autopilot-switch", SWITCH_ATTEMPTS).await?;
    let _lock = lock.ok_or_else(|| Error::InUse("autopilot is being switched on".to_owned()))?;
    if let Some(run) =
        Unfinished::read(sessions).await?.runs.into_iter().find(|it| it.state.enabled)
    {
        if team.is_some_and(|team| team != run.team) || model.is_some() && model != run.model {
            return Err(Error::InUse(format!(
                "autopilot is on in session {} with another team or model; switch it off first",
                run.session
            )));
        }
        let session = sessions.open(&run.session).await?;
        if let Some(effort) = effort {
            session.set_default_effort(effort).await?;
        }
        session.start_autopilot(stays_on.unwrap_or(run.state.stays_on), limits).await?;
        return Ok(session);
    }
    let session =
        sessions.create(NewSession { team, model, effort, ..NewSession::default() }).await?;
    if let Err(refusal) = session.start_autopilot(stays_on == Some(true), limits).await {
        // The refusal matters more than a failure to tidy up.
        let _ = session.purge().await;
        return Err(refusal);
    }
    Ok(session)
}

/// Switches off every run that it can, even if it fails for one. One whose process has died is
/// aborted, or the next server would carry it on.
pub(crate) async fn switch_all_off(sessions: &Arc<Sessions>) -> Result<(), Error> {
    let (unfinished, mut outcome) = (Unfinished::read(sessions).await?, Ok(()));
    for run in unfinished.runs.iter().filter(|run| run.state.enabled) {
        let stopped = async {
            let session = sessions.open(&run.session).await?;
            match session.set_autopilot(false).await {
                Err(Error::InUse(_)) => OffRequest::of(&session).make(),
                stopped => stopped,
            }
        };
        outcome = outcome.and(stopped.await);
    }
    for InterruptedRun { session, .. } in &unfinished.interrupted {
        outcome = outcome.and(async { sessions.open(session).await?.abort().await }.await);
    }
    outcome
}

/// Aborts the other sessions whose process died while their autopilot held beads, which gives those
/// beads back. Says whether there was one.
pub(super) async fn release_orphaned_beads(session: &Session) -> bool {
    let mut found = false;
    session.sessions().resumed().await;
    for other in session.sessions().unfinished().await.unwrap_or_default() {
        let is_dead = matches!(other.has_owner().await, Ok(false));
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
    let run = session.state().await.ok().and_then(|state| state.autopilot);
    run.is_some_and(|run| !run.assignments.is_empty())
}
