//! One conversation with one team.

mod attachments;
mod autopilot;
mod changes;
mod export;
mod feed;
mod files;
mod folder;
mod fork;
mod names;
mod outcome;
mod peers;
mod prompts;
mod relay;
mod scribe;
mod search;
mod slash;
mod slot;
mod snapshot;
mod undo;
mod winding;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub use attachments::MAX_ATTACHMENT_BYTES;
pub use feed::Events;
pub(crate) use folder::Folder;
pub(crate) use names::checked_name;
pub use outcome::Conclusion;
pub(crate) use peers::Peers;
use planck_agent::{
    AgentStatus, Decision, ModelChoice, Team, TeamError, TeamState, TranscriptMessage,
};
use planck_ai::{Model, Usage};
pub use prompts::Prompt;
use relay::{Request, Route};
pub use search::{SessionHit, SessionSearch};
use serde::Serialize;
pub use slash::SlashCommand;
pub(crate) use slash::commands;
pub(crate) use slot::Slot;
pub use snapshot::{Draft, MessagePage, Snapshot};
pub use undo::{UndoOptions, Undone};

use crate::planck::Core;
use crate::sidecars::Scope;
use crate::store::News;
use crate::{Error, Planck, SessionInfo};

/// The longest prompt that is taken.
pub const MAX_PROMPT_BYTES: usize = 4 << 20;

/// More events than a team lets out before it stores them.
const EVENTS_AHEAD_OF_THE_STORE: u64 = 256;
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// A stored session. Cheap to clone; its work goes on when every handle is dropped.
#[derive(Clone)]
pub struct Session(Arc<Slot>);

/// Picks a page of a session's messages. Start from `default()`, which is the latest 200.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MessageQuery {
    /// Only this agent's conversation.
    pub agent_id: Option<String>,
    /// The first messages after this id, in place of the latest.
    pub after: Option<u64>,
    /// Only messages before this id.
    pub before: Option<u64>,
    /// At most this many.
    pub limit: u32,
}

impl Default for MessageQuery {
    fn default() -> Self {
        Self { agent_id: None, after: None, before: None, limit: 200 }
    }
}

/// A message, with its place in the store.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StoredMessage {
    /// Rises through the session.
    pub id: u64,
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// The message.
    #[serde(flatten)]
    pub message: TranscriptMessage,
}

/// What may be spent, and what has been today, in US dollars.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Budget {
    /// The limit for each session.
    pub session_usd: Option<f64>,
    /// The limit for the workspace, from midnight UTC.
    pub daily_usd: Option<f64>,
    /// What counts against `daily_usd`.
    pub spent_today: f64,
    /// The file in which to change `session_usd`. None if the host program set it.
    #[serde(skip)]
    pub session_file: Option<crate::Reach>,
    /// The same for `daily_usd`.
    #[serde(skip)]
    pub daily_file: Option<crate::Reach>,
}

impl Planck {
    /// The workspace's budget.
    pub async fn budget(&self) -> Result<Budget, Error> {
        let limits = self.0.library.current().config.budget;
        let spent_today = self.0.database.spent_today().await?;
        Ok(Budget {
            session_usd: limits.session.usd,
            daily_usd: limits.daily.usd,
            spent_today,
            session_file: limits.session.file(),
            daily_file: limits.daily.file(),
        })
    }
}

impl Session {
    pub(crate) fn new(core: &Arc<Core>, key: i64, id: &str) -> Self {
        Self(Slot::of(core, key, id))
    }

    pub(crate) async fn open(core: &Arc<Core>, id: &str) -> Result<Self, Error> {
        Ok(Self::new(core, core.database.session_key(id).await?, id))
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Its name, team and status.
    pub async fn info(&self) -> Result<SessionInfo, Error> {
        self.0.core.database.session(self.0.key, self.id()).await
    }

    /// Its agents and its queue, whichever process works in it.
    pub async fn state(&self) -> Result<TeamState, Error> {
        if let Some(running) = &*self.0.running.lock().await
            && let Ok(state) = running.team.state().await
        {
            return Ok(state);
        }
        self.stored_state(u64::MAX).await
    }

    async fn stored_state(&self, before: u64) -> Result<TeamState, Error> {
        let mut state =
            TeamState::of(&self.0.core.database.team_records(self.0.key, before).await?);
        if state.busy
            && !self.0.core.peers.takes_over.load(Ordering::SeqCst)
            && !self.0.core.database.is_locked(self.id()).await?
            && self.0.core.database.is_unfinished(self.0.key).await?
        {
            // Its owner died. The turn goes on at the next prompt, or when a server starts.
            state.busy = false;
            state.agents.iter_mut().for_each(|agent| agent.status = AgentStatus::Idle);
        }
        Ok(state)
    }

    /// A page of its conversations, oldest first.
    pub async fn messages(&self, query: &MessageQuery) -> Result<Vec<StoredMessage>, Error> {
        self.0.core.database.messages(self.0.key, query).await
    }

    /// Its events from after the id `after`, or from now on.
    pub async fn events(&self, after: Option<u64>) -> Result<Events, Error> {
        let database = &self.0.core.database;
        // The owner may have sent an event that it is yet to store.
        let is_elsewhere = after.is_some()
            && database.is_shared()
            && !self.0.holds_lock()
            && database.is_locked(self.id()).await?;
        let latest = database.last_event(self.0.key).await?.max(self.0.feed.latest());
        let highest = latest + if is_elsewhere { EVENTS_AHEAD_OF_THE_STORE } else { 0 };
        Ok(Events::after(&self.0, after.filter(|id| *id <= highest).unwrap_or(latest)))
    }

    /// Sets the model of every agent that names none, from its next round on.
    pub async fn set_default_model(&self, model: &str) -> Result<(), Error> {
        let request = || Request::SetDefaultModel(model.to_owned());
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        self.check_model(model).await?;
        self.0.with_team(async |team| team.set_default_model(model).await).await
    }

    /// Sets the model of the agent with this id or name, from its next round on.
    pub async fn set_model(&self, agent: &str, model: &str) -> Result<(), Error> {
        let request = || Request::SetModel { agent: agent.to_owned(), model: model.to_owned() };
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        self.check_model(model).await?;
        self.0.with_team(async |team| team.set_model(agent, model).await).await
    }

    async fn check_model(&self, model: &str) -> Result<(), Error> {
        let shelf = self.0.core.library.refresh().await;
        shelf.config.models.resolve(&ModelChoice::named(model)).map(drop).map_err(Error::Config)
    }

    /// Interrupts every agent and switches autopilot off, and returns when they have stopped.
    /// Prompts that wait stay queued.
    pub async fn abort(&self) -> Result<(), Error> {
        let Route::Here(_own) = self.route(|| Request::Abort).await? else { return Ok(()) };
        let team = self.0.with_team(async |team| team.abort().await.map(|()| team.clone())).await?;
        let _ = tokio::time::timeout(ABORT_TIMEOUT, team.idle()).await;
        Ok(())
    }

    /// Interrupts the agent with this id or name, and the work that it waits for. Whoever gave it
    /// its task is told, and goes on.
    pub async fn interrupt(&self, agent: &str) -> Result<(), Error> {
        let request = || Request::Interrupt(agent.to_owned());
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        match self.0.with_team(async |team| team.interrupt(agent).await).await {
            Err(Error::Invalid(no_such_agent)) => Err(Error::NotFound(no_such_agent)),
            other => other,
        }
    }

    /// Decides the approval with this id. A denial's `message` goes to the model.
    pub async fn decide(
        &self,
        approval: &str,
        decision: Decision,
        message: Option<&str>,
    ) -> Result<(), Error> {
        let request = || Request::Decide {
            approval: approval.to_owned(),
            decision,
            message: message.map(str::to_owned),
        };
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        prompts::check_size(message.unwrap_or_default())?;
        // The call is checked once more, against the permissions as they are now.
        self.0.core.library.refresh().await;
        let decided = self.0.with_team(async |team| team.decide(approval, decision, message).await);
        let gone = || Error::NotFound(format!("no approval `{approval}` is waiting"));
        decided.await?.then_some(()).ok_or_else(gone)
    }

    /// Aborts it, kills its background commands and marks it closed. Nothing is deleted.
    pub async fn close(&self) -> Result<(), Error> {
        self.abort().await?;
        self.stop_jobs().await;
        self.0.core.database.close_session(self.0.key).await
    }

    /// Also those that another harness has started.
    pub(crate) async fn stop_jobs(&self) {
        self.0.core.stop_jobs(self.id(), None).await;
        self.0.signal(News::Closed);
    }

    /// Stops it and deletes all that is stored of it, attachments and checkpoints included, for good.
    /// Persistence hooks are told, and one that is down is told when it is back.
    pub async fn purge(&self) -> Result<(), Error> {
        let Route::Here(_own) = self.route(|| Request::Purge).await? else { return Ok(()) };
        let slot = &self.0;
        if self.holds_beads().await {
            self.give_beads_back().await?;
        }
        slot.core.stop_jobs(self.id(), None).await;
        let mut running = slot.running.lock().await;
        slot.release(&mut running).await;
        let _alone = slot.take_lock().await?;
        self.remove_attachments().await?;
        slot.core.erase_checkpoints(slot.key, self.id()).await?;
        slot.core.database.erase_session(slot.key, self.id()).await?;
        slot.core.database.forget_lock(self.id());
        slot.signal(News::Erased);
        slot.core.lost_jobs(self.id());
        slot.feed.erase();
        drop(running);
        slot.core.deliver_now(Scope::All).await;
        Ok(())
    }

    /// Gives an agent a notice. With `wake` it starts a turn: in a team at rest, only if a person
    /// attends, since otherwise whoever asked has gone.
    pub(crate) async fn tell(&self, agent: &str, text: &str, wake: bool) -> Result<(), Error> {
        let request = || Request::Tell { agent: agent.to_owned(), text: text.to_owned(), wake };
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        let attended = self.0.core.host.attended;
        self.0
            .with_team(async |team| {
                team.tell(agent, text, wake && (attended || team.is_busy())).await
            })
            .await
    }

    /// Tells the listeners, or failing that the log. No model sees it.
    pub(crate) async fn notify(&self, text: &str) {
        if self.try_notify(text).await.is_err() {
            tracing::warn!(session = self.id(), "{text}");
        }
    }

    async fn try_notify(&self, text: &str) -> Result<(), Error> {
        let request = || Request::Notify(text.to_owned());
        let Route::Here(_own) = self.route(request).await? else { return Ok(()) };
        self.0.with_team(async |team| team.notify(text).await).await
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
        if self
            .0
            .with_team(async |team| team.spend(agent, purpose, model, usage).await)
            .await
            .is_ok()
        {
            return Ok(());
        }
        let team = self.info().await.map(|info| info.team).unwrap_or_default();
        let agents = self.state().await.map(|state| state.agents).unwrap_or_default();
        let name = agents.iter().find(|it| it.id == agent).map_or("", |it| &it.name);
        let names = [&team, name, model.origin(), purpose];
        self.0.core.database.spend_outside_sessions(names, usage).await
    }

    pub(crate) async fn resume(&self) -> Result<(), Error> {
        self.0.with_team(async |team| self.report_lost_jobs(team).await).await
    }

    async fn report_lost_jobs(&self, team: &Team) -> Result<(), TeamError> {
        for (agent, text) in self.0.core.lost_jobs(self.id()) {
            team.tell(&agent, &text, false).await?;
        }
        Ok(())
    }
}
