//! Conversations with teams. [`Sessions`] has all those of a workspace, and [`Session`] is one.
//!
//! A session's team takes commands only as a [`Submission`]. Features such as autopilot, undo and
//! background commands join in as an [`Extension`].

mod attachments;
mod changes;
mod command;
mod control;
mod export;
mod extension;
mod feed;
mod fork;
mod log_writer;
mod names;
mod outcome;
mod peers;
mod prompts;
mod registry;
mod relay;
mod running;
mod search;
mod slash;
mod slot;
mod snapshot;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use planck_agent::{Actor, AgentStatus, ModelChoice, Team, TeamError, TeamState};
use planck_ai::{Model, Usage};
use planck_config::{Error, Project, lock};
use planck_store::{Database, MessageQuery, SessionInfo, SignalKind, StoredMessage};

use self::slot::Slot;
use crate::budget::SessionBudget;
use crate::host::HostOptions;
use crate::monitor::Monitoring;

pub(crate) use self::attachments::FOLDER as ATTACHMENTS_FOLDER;
pub use self::attachments::MAX_ATTACHMENT_BYTES;
pub(crate) use self::changes::mask_paths;
pub use self::command::{Command, Receipt, Submission};
pub(crate) use self::extension::Extension;
pub use self::feed::Events;
pub use self::outcome::Conclusion;
pub(crate) use self::prompts::Preparation;
pub use self::prompts::Prompt;
pub use self::registry::NewSession;
pub(crate) use self::registry::{EventSink, Sessions, SessionsSetup};
pub use self::search::{SessionHit, SessionSearch};
pub use self::slash::SlashCommand;
pub use self::snapshot::{Draft, MessagePage, Snapshot};

/// The longest prompt that is taken.
pub const MAX_PROMPT_BYTES: usize = 4 << 20;

/// An upper bound on the events that a team publishes before it stores them.
const EVENTS_AHEAD_OF_THE_STORE: u64 = 256;

/// A stored session. Cheap to clone; its work goes on when every handle is dropped.
#[derive(Clone)]
pub struct Session {
    slot: Arc<Slot>,
    /// Who the commands of this handle are from.
    actor: Actor,
}

impl Session {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.slot.id
    }

    /// A handle to the same session, whose commands are stored as this actor's. The default actor
    /// is the workspace's owner.
    #[must_use]
    pub fn acting_as(&self, actor: Actor) -> Self {
        Self { slot: self.slot.clone(), actor }
    }

    /// Its name, team and status.
    pub async fn info(&self) -> Result<SessionInfo, Error> {
        self.database().session(self.slot.key, self.id()).await
    }

    /// Its agents and its queue, whichever process works in it.
    pub async fn state(&self) -> Result<TeamState, Error> {
        if let Some(running) = &*self.slot.running.lock().await
            && let Ok(state) = running.team.state().await
        {
            return Ok(state);
        }
        self.stored_state(u64::MAX).await
    }

    async fn stored_state(&self, before: u64) -> Result<TeamState, Error> {
        let mut state = TeamState::of(&self.database().team_records(self.slot.key, before).await?);
        if state.busy
            && !self.slot.sessions.peers.takes_over.load(Ordering::SeqCst)
            && !self.has_owner().await?
            && self.database().is_unfinished(self.slot.key).await?
        {
            // Its owner died. The turn goes on at the next prompt, or when a server starts.
            state.busy = false;
            state.agents.iter_mut().for_each(|agent| agent.status = AgentStatus::Idle);
        }
        Ok(state)
    }

    /// A page of its conversations, oldest first.
    pub async fn messages(&self, query: &MessageQuery) -> Result<Vec<StoredMessage>, Error> {
        self.database().messages(self.slot.key, query).await
    }

    /// Its events from after the id `after`, or from now on.
    pub async fn events(&self, after: Option<u64>) -> Result<Events, Error> {
        let database = self.database();
        // The owner may have published an event that it has not stored yet.
        let is_elsewhere = after.is_some()
            && database.is_shared()
            && !self.slot.holds_lock()
            && database.is_locked(self.id()).await?;
        let latest = database.last_event(self.slot.key).await?.max(self.slot.feed.latest());
        let highest = latest + if is_elsewhere { EVENTS_AHEAD_OF_THE_STORE } else { 0 };
        Ok(Events::after(&self.slot, after.filter(|id| *id <= highest).unwrap_or(latest)))
    }

    /// Counts what a side agent has used. If the session has been erased, or another process is
    /// working in it, the money still counts for the day.
    pub(crate) async fn spend(
        &self,
        agent: &str,
        purpose: &str,
        model: &Model,
        usage: Usage,
    ) -> Result<(), Error> {
        if self.with_team(async |team| team.spend(agent, purpose, model, usage).await).await.is_ok()
        {
            return Ok(());
        }
        let team = self.info().await.map(|info| info.team).unwrap_or_default();
        let agents = self.state().await.map(|state| state.agents).unwrap_or_default();
        let name = agents.iter().find(|it| it.id == agent).map_or("", |it| &it.name);
        let names = [&team, name, model.origin(), purpose];
        self.database().spend_outside_sessions(names, usage).await
    }

    /// Kills its background commands, also those that another harness has started.
    pub(crate) async fn stop_background_work(&self) {
        self.slot.sessions.stop_background_work(self.id()).await;
        self.slot.signal(SignalKind::Closed);
    }

    /// Starts the team, which goes on with an unfinished turn.
    pub(crate) async fn resume(&self) -> Result<(), Error> {
        self.with_team(async |team| self.deliver_notices(team).await).await
    }

    async fn deliver_notices(&self, team: &Team) -> Result<(), TeamError> {
        let (team, extensions) = (team.acting_as(Actor::Harness), self.extensions().iter());
        let news: Vec<_> = extensions.flat_map(|it| it.take_notices(self.id())).collect();
        for (agent, text) in news {
            team.tell(&agent, &text, false).await?;
        }
        Ok(())
    }

    /// Whether some process holds its lock.
    pub(crate) async fn has_owner(&self) -> Result<bool, Error> {
        self.database().is_locked(self.id()).await
    }

    /// Reopens it as a prompt would, and gives it this provisional name if it has none.
    pub(crate) async fn reopen_as(&self, name: &str) -> Result<(), Error> {
        self.database().note_prompt(self.key(), Some(name)).await.map(drop)
    }

    /// The id of the configured model that `choice` stands for.
    pub(crate) fn model_id(&self, choice: &ModelChoice) -> Option<String> {
        self.project().config().models.resolve(choice).ok().map(|entry| entry.id)
    }

    /// The path of its file of this kind in the state folder.
    pub(crate) fn state_file(&self, kind: &str) -> PathBuf {
        self.project().workspace.state_dir().join(format!("{kind}-{}", self.id()))
    }

    /// Whether it is the run of a schedule, and that run has not ended.
    pub(crate) async fn is_in_scheduled_run(&self) -> bool {
        matches!(self.database().run_budget(self.id()).await, Ok(Some((_, false))))
    }

    /// True the first time that this process is asked about this warning.
    pub(crate) fn is_new_warning(&self, warning: &str) -> bool {
        lock(&self.slot.warned).insert(warning.to_owned())
    }

    /// The id of the latest event of this process.
    pub(crate) fn latest_event(&self) -> u64 {
        self.slot.feed.latest()
    }

    pub(crate) fn budget(&self) -> SessionBudget {
        SessionBudget::new(self.project().clone(), self.database().clone(), self.id())
    }

    /// Its number in the store.
    pub(crate) fn key(&self) -> i64 {
        self.slot.key
    }

    fn project(&self) -> &Arc<Project> {
        &self.slot.sessions.setup.project
    }

    fn database(&self) -> &Arc<Database> {
        &self.slot.sessions.setup.database
    }

    pub(crate) fn host(&self) -> HostOptions {
        self.slot.sessions.setup.host
    }

    pub(crate) fn monitoring(&self) -> &Monitoring {
        &self.slot.sessions.setup.monitoring
    }

    pub(crate) fn extensions(&self) -> &[Arc<dyn Extension>] {
        &self.slot.sessions.setup.extensions
    }

    /// All the sessions of its workspace.
    pub(crate) fn sessions(&self) -> &Arc<Sessions> {
        &self.slot.sessions
    }
}
