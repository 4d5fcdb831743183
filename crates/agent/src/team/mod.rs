//! A team: one coordinator task that owns all that its agents share, and a handle to it.

mod approvals;
mod autopilot;
mod coordinator;
mod delegation;
mod inbox;
mod journal;
mod ledger;
mod link;
mod open_calls;
mod pauses;
mod questions;
mod rewinding;
mod roster;
mod run_limits;
mod seat;
mod shutdown_guard;
mod state;
mod turns;

use std::sync::Arc;

pub(crate) use coordinator::Coordinator;
pub(crate) use delegation::DelegationRequest;
pub(crate) use link::Link;
pub use open_calls::NO_ANSWER;
pub(crate) use pauses::{PauseGate, PauseState};
use planck_ai::{Effort, Model, Usage};
pub(crate) use shutdown_guard::ShutdownGuard;
pub use state::{AgentState, AgentStatus, OpenQuestion, QueuedPrompt, TeamState};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use crate::record::Source;
use crate::{
    Actor, AgentSpec, AutopilotHandle, Command, Decision, Event, EventKind, Prompt, Record,
    Resources, Store,
};

/// Why a team did not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TeamError {
    /// The team no longer runs: it was stopped, or its store failed.
    #[error("{0}")]
    Stopped(String),
    /// The request cannot be met, for this reason.
    #[error("{0}")]
    Refused(String),
    /// Too much is waiting for the lead already.
    #[error("the queue is full (100 messages or 16 MB); wait for the next round, or cancel some")]
    QueueFull,
}

/// What a team is started from.
#[non_exhaustive]
pub struct TeamSetup {
    /// Names the team to its tools and to providers' caches.
    pub id: String,
    /// The log so far: [`Team::founding_records`], then every record that the store has been given.
    pub records: Vec<Record>,
    /// The id of its next event.
    pub next_event_id: u64,
    /// Where its log goes.
    pub store: Arc<dyn Store>,
    /// Its models and tools.
    pub resources: Arc<dyn Resources>,
    /// Called with every event, in order. It must not block.
    pub on_event: Box<dyn Fn(Event) + Send + Sync>,
    /// For a consultant, the team that consults it. They wait out outages together.
    pub(crate) parent: Option<Link>,
}

impl TeamSetup {
    /// A setup whose events start at 1 and go nowhere but to the store.
    pub fn new(
        id: &str,
        records: Vec<Record>,
        store: Arc<dyn Store>,
        resources: Arc<dyn Resources>,
    ) -> Self {
        Self {
            id: id.to_owned(),
            records,
            next_event_id: 1,
            store,
            resources,
            on_event: Box::new(drop),
            parent: None,
        }
    }
}

/// A running team. When its last clone is dropped, it stops.
#[derive(Clone)]
pub struct Team {
    link: Link,
    busy: watch::Receiver<bool>,
    revision: watch::Receiver<u64>,
    _running: Arc<DropGuard>,
}

impl Team {
    /// The first records of a new team's log. `default_model` overrides that of its resources.
    pub fn founding_records(
        members: &[AgentSpec],
        default_model: Option<&str>,
    ) -> Result<Vec<Record>, TeamError> {
        Self::founding_records_with_effort(members, default_model, None)
    }

    /// As [`founding_records`](Self::founding_records), with the effort of the agents that name
    /// none.
    pub fn founding_records_with_effort(
        members: &[AgentSpec],
        default_model: Option<&str>,
        effort: Option<Effort>,
    ) -> Result<Vec<Record>, TeamError> {
        roster::founding_records(members, default_model, effort).map_err(TeamError::Refused)
    }

    /// The first records of a fork of the team that `records` describe. The fork has the same
    /// agents and conversations, but no running turn, queued input, spending or approval.
    pub fn forked_records(records: Vec<Record>) -> Vec<Record> {
        rewinding::fork(records)
    }

    /// Starts the team on the current Tokio runtime. If the log has unfinished turns, they resume
    /// at the first command or query, unless that is [`abort`](Self::abort).
    pub fn start(setup: TeamSetup) -> Result<Self, TeamError> {
        let (link, busy, revision) = Coordinator::spawn(setup)?;
        let _running = Arc::new(link.stop_token().drop_guard());
        Ok(Self { link: link.acting_as(Actor::OWNER), busy, revision, _running })
    }

    /// A handle to the same team whose commands are stored with `actor` as their
    /// [actor](Record::actor). So are those of its [`autopilot`](Self::autopilot). The handle that
    /// [`start`](Self::start) returns acts as [`Actor::OWNER`]. Models are never told the actor.
    pub fn acting_as(&self, actor: Actor) -> Self {
        Self { link: self.link.acting_as(actor), ..self.clone() }
    }

    /// Gives the lead a prompt, and returns the prompt's id once it is stored. During a turn, the
    /// prompt waits for the next round. While questions are open, it answers the oldest.
    pub async fn prompt(&self, text: &str) -> Result<String, TeamError> {
        self.send(Prompt::new(text)).await
    }

    /// As [`prompt`](Self::prompt), with files.
    pub async fn send(&self, prompt: Prompt) -> Result<String, TeamError> {
        self.link.ask(move |team| team.prompt(prompt)).await?
    }

    /// Sends `prompt` in place of the message whose id in the store is `replaced`. The team must be
    /// idle, and must have been started without the records that this
    /// [rewinds](Record::rewinds_to). `newcomers` are the agents that joined after that message:
    /// those that were spawned leave.
    pub async fn resend(
        &self,
        replaced: u64,
        newcomers: Vec<String>,
        prompt: Prompt,
    ) -> Result<String, TeamError> {
        self.link.ask(move |team| team.resend(replaced, &newcomers, prompt)).await?
    }

    /// Goes back to before the message whose id in the store is `undone`, as
    /// [`resend`](Self::resend) does, but sends no prompt. Queued prompts stay. Restart the team
    /// afterwards.
    pub async fn undo(&self, undone: u64, newcomers: Vec<String>) -> Result<(), TeamError> {
        self.link.ask(move |team| team.rewind(undone, &newcomers, 0)).await?
    }

    /// Reverses [`undo`](Self::undo). Call it once the store has restored the records. The
    /// `newcomers` that left rejoin. Restart the team afterwards.
    pub async fn redo(&self, undone: u64, newcomers: Vec<String>) -> Result<(), TeamError> {
        self.link.ask(move |team| team.redo(undone, &newcomers)).await
    }

    /// Queues `command` like a prompt. `typed` is the text that the queue shows for it. During a
    /// turn, a [`Command::Show`] takes effect at once and its id is empty.
    pub async fn command(&self, command: Command, typed: &str) -> Result<String, TeamError> {
        let typed = Prompt::new(typed);
        self.link.ask(move |team| team.submit(Source::Command(command), typed)).await?
    }

    /// Marks a [key](Prompt::key) as used for good, for a command that has been carried out.
    pub async fn use_key(&self, key: String) -> Result<(), TeamError> {
        self.link.ask(move |team| team.use_key(key)).await
    }

    /// Answers the question with this id, or the oldest one.
    pub async fn answer(&self, id: Option<&str>, text: &str) -> Result<(), TeamError> {
        let (id, text) = (id.map(str::to_owned), text.to_owned());
        let answered = self.link.ask(move |team| team.answer(id.as_deref(), text)).await?;
        let not_open = || TeamError::Refused("no such question is waiting".to_owned());
        answered.map(drop).ok_or_else(not_open)
    }

    /// Decides the approval with this id. A denial's `message` goes to the model. False if no such
    /// approval waits.
    pub async fn decide(
        &self,
        id: &str,
        decision: Decision,
        message: Option<&str>,
    ) -> Result<bool, TeamError> {
        let (id, message) = (id.to_owned(), message.unwrap_or_default().to_owned());
        self.link.ask(move |team| team.decide(&id, decision, &message)).await
    }

    /// Appends a notice to an agent's conversation. With `wake`, an idle agent starts a turn,
    /// unless the team has reached its limit of wake-ups since the last prompt.
    pub async fn tell(&self, agent_id: &str, text: &str, wake: bool) -> Result<(), TeamError> {
        let (agent, text) = (agent_id.to_owned(), text.to_owned());
        self.link.ask(move |team| team.tell(&agent, text, wake)).await
    }

    /// Brings the team in line with a changed definition. Members are matched by name: new ones
    /// join, and missing ones leave once they have finished their work.
    pub async fn redefine(&self, members: &[AgentSpec]) -> Result<(), TeamError> {
        let members = members.to_vec();
        self.link.ask(move |team| team.redefine(members)).await
    }

    /// Sets the model of the agent with this id or name, from its next round on.
    pub async fn set_model(&self, agent: &str, model: &str) -> Result<(), TeamError> {
        let (agent, model) = (agent.to_owned(), model.to_owned());
        self.link.ask(move |team| team.set_model(&agent, model)).await?.map_err(TeamError::Refused)
    }

    /// Cancels a queued prompt. Returns false if it is no longer queued.
    pub async fn cancel_prompt(&self, id: &str) -> Result<bool, TeamError> {
        let id = id.to_owned();
        self.link.ask(move |team| team.cancel_prompt(&id)).await
    }

    /// Interrupts every agent, ends every delegation and switches autopilot off. Prompts that wait
    /// stay in the queue, and join the next one.
    pub async fn abort(&self) -> Result<(), TeamError> {
        self.link.ask(Coordinator::abort).await
    }

    /// Interrupts the agent with this id or name, and the work that it waits for. Whoever gave it
    /// its task is told, and goes on.
    pub async fn interrupt(&self, agent: &str) -> Result<(), TeamError> {
        let agent = agent.to_owned();
        self.link.ask(move |team| team.stop_agent(&agent)).await?.map_err(TeamError::Refused)
    }

    /// Sets the model of every agent that names none, from its next round on.
    pub async fn set_default_model(&self, model: &str) -> Result<(), TeamError> {
        let model = model.to_owned();
        self.link.ask(move |team| team.set_default_model(model)).await
    }

    /// Sets the effort of the agent with this id or name, from its next round on. `None` takes an
    /// earlier choice back.
    pub async fn set_effort(&self, agent: &str, effort: Option<Effort>) -> Result<(), TeamError> {
        let agent = agent.to_owned();
        self.link
            .ask(move |team| team.set_effort(&agent, effort))
            .await?
            .map_err(TeamError::Refused)
    }

    /// Sets the effort of every agent that names none, from its next round on.
    pub async fn set_default_effort(&self, effort: Effort) -> Result<(), TeamError> {
        self.link.ask(move |team| team.set_default_effort(effort)).await
    }

    /// Sends the listeners a `notice` event. No model sees it.
    pub async fn notify(&self, text: &str) -> Result<(), TeamError> {
        let notice = EventKind::Notice { text: text.to_owned() };
        self.link.ask(move |team| team.emit(&team.lead.clone(), notice)).await
    }

    /// Sends the listeners a `renamed` event. The host stores the name itself.
    pub async fn announce_name(&self, name: &str) -> Result<(), TeamError> {
        let renamed = EventKind::Renamed { name: name.to_owned() };
        self.link.ask(move |team| team.emit(&team.lead.clone(), renamed)).await
    }

    /// Counts a use of `model` on that agent's behalf against the budget, as `side_usage`.
    pub async fn spend(
        &self,
        agent_id: &str,
        purpose: &str,
        model: &Model,
        usage: Usage,
    ) -> Result<(), TeamError> {
        self.link.spend(agent_id, purpose, model, usage).await
    }

    /// The controls of its autopilot. They do not keep the team running.
    pub fn autopilot(&self) -> AutopilotHandle {
        AutopilotHandle { link: self.link.clone(), revision: self.revision.clone() }
    }

    /// Its agents and its queue, as they are now.
    pub async fn state(&self) -> Result<TeamState, TeamError> {
        self.link.ask(|team| team.state()).await
    }

    /// Whether any agent, or autopilot, has work.
    pub fn is_busy(&self) -> bool {
        *self.busy.borrow()
    }

    /// Waits until the whole team is at rest.
    pub async fn idle(&self) -> Result<(), TeamError> {
        let rested = self.busy.clone().wait_for(|busy| !busy).await.is_ok();
        if rested { Ok(()) } else { Err(self.link.stopped()) }
    }

    /// Prepares for shutdown: from now on, the team sends no request and starts no tool. The future
    /// resolves when the running requests and tools have ended and are stored, so that
    /// [`stop`](Self::stop) loses nothing. It also waits for the whole turn of a host's
    /// [`Worker`](crate::Worker). It does not wait for calls that wait for a teammate or a person,
    /// which resume at the next start.
    pub fn wind_down(&self) -> impl Future<Output = ()> {
        self.link.guards.close();
        async {
            loop {
                self.link.guards.wait().await;
                // The end of a turn may still be in the queue, and may wake whoever waits for it.
                if self.link.ask(|_| ()).await.is_err() || self.link.guards.is_empty() {
                    return;
                }
            }
        }
    }

    /// Stops at once, and returns when nothing more will be stored. Unfinished turns stay in the
    /// log, as after a crash.
    pub async fn stop(&self) {
        self.link.stop_token().cancel();
        let mut busy = self.busy.clone();
        while busy.changed().await.is_ok() {}
    }
}
