//! A team: one coordinator task that owns all that its agents share, and a handle to it.

mod approvals;
mod coordinator;
mod delegation;
mod effort;
mod inbox;
mod journal;
mod ledger;
mod link;
mod piloting;
mod questions;
mod rewinding;
mod roster;
mod state;

mod turns;

use std::sync::Arc;

pub(crate) use coordinator::Coordinator;
pub(crate) use delegation::Handover;
pub(crate) use effort::Effort;
pub(crate) use link::Link;
use planck_ai::{Model, Usage};
pub use state::{AgentState, AgentStatus, OpenQuestion, QueuedPrompt, TeamState};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;
pub(crate) use turns::{Cause, Ending, Start};

use crate::record::Source;
use crate::{
    AgentSpec, Command, Decision, Event, EventKind, Pilot, Prompt, Record, Resources, Store,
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
    /// Its log so far: [`Team::founding_records`], and all that its store was given since.
    pub records: Vec<Record>,
    /// The id of its next event.
    pub next_event_id: u64,
    /// Where its log goes.
    pub store: Arc<dyn Store>,
    /// Its models and tools.
    pub resources: Arc<dyn Resources>,
    /// Is given every event, in order. It must not block.
    pub on_event: Box<dyn Fn(Event) + Send + Sync>,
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
        roster::found(members, default_model).map_err(TeamError::Refused)
    }

    /// The first records of a team with the same agents and conversations as `records` leave, at
    /// rest, with nothing queued, spent or approved.
    pub fn forked_records(records: Vec<Record>) -> Vec<Record> {
        rewinding::fork(records)
    }

    /// Starts the team on the current Tokio runtime. Turns that its log leaves unfinished go on
    /// at the first call of any method, unless that is [`abort`](Self::abort).
    pub fn start(setup: TeamSetup) -> Result<Self, TeamError> {
        let (link, busy, revision) = Coordinator::spawn(setup)?;
        Ok(Self { _running: Arc::new(link.stop_token().drop_guard()), link, busy, revision })
    }

    /// Gives the lead a prompt, and returns the prompt's id once it is stored. During a turn it
    /// waits for the next round. While a question is open, it is the answer to the oldest.
    pub async fn prompt(&self, text: &str) -> Result<String, TeamError> {
        self.send(Prompt::new(text)).await
    }

    /// As [`prompt`](Self::prompt), with files.
    pub async fn send(&self, prompt: Prompt) -> Result<String, TeamError> {
        self.link.ask(move |team| team.prompt(prompt)).await?
    }

    /// Sends `prompt` in place of the message that the store knows as `replaced`. The team must be at
    /// rest, and started without the records that this [sets aside](Record::rewinds_to).
    /// `newcomers` are the agents that have joined since that message: spawned ones leave.
    pub async fn resend(
        &self,
        replaced: u64,
        newcomers: Vec<String>,
        prompt: Prompt,
    ) -> Result<String, TeamError> {
        self.link.ask(move |team| team.resend(replaced, &newcomers, prompt)).await?
    }

    /// Goes back to before the message that the store knows as `undone`, as [`resend`](Self::resend)
    /// does, but with no prompt in its place. Prompts that wait stay. Start the team anew afterwards.
    pub async fn undo(&self, undone: u64, newcomers: Vec<String>) -> Result<(), TeamError> {
        self.link.ask(move |team| team.rewind(undone, &newcomers, 0)).await?
    }

    /// Reverses [`undo`](Self::undo), once the store has put the records back: the `newcomers` that
    /// left rejoin. Start the team anew afterwards.
    pub async fn redo(&self, undone: u64, newcomers: Vec<String>) -> Result<(), TeamError> {
        self.link.ask(move |team| team.redo(undone, &newcomers)).await
    }

    /// Queues `command` as a prompt is queued, under the words that were `typed` for it. One that
    /// only shows a text never waits, and during a turn has no id.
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
        self.link
            .ask(move |team| team.answer(id.as_deref(), text).map(drop))
            .await?
            .map_err(TeamError::Refused)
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

    /// Appends a notice to an agent's conversation. With `wake` it starts a turn, if there is none
    /// and the team has not been kept awake too often since the last prompt.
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

    /// Takes back a prompt that still waits. False if it does not.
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

    /// Sends the listeners a `notice` event. No model sees it.
    pub async fn notify(&self, text: &str) -> Result<(), TeamError> {
        let notice = EventKind::Notice { text: text.to_owned() };
        self.link.ask(move |team| team.emit(&team.lead.clone(), notice)).await
    }

    /// Sends the listeners a `renamed` event. The name itself is the host's to keep.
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
    pub fn pilot(&self) -> Pilot {
        Pilot { link: self.link.clone(), revision: self.revision.clone() }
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

    /// From this call on, the team sends no request and starts no tool. The future resolves when
    /// those under way have ended and are stored, so that [`stop`](Self::stop) loses nothing. It
    /// does not wait for a teammate or a person: such waits go on when the team is started again.
    pub fn wind_down(&self) -> impl Future<Output = ()> {
        self.link.efforts.close();
        async {
            loop {
                self.link.efforts.wait().await;
                // The end of a turn may still be in the queue, and may wake whoever waits for it.
                if self.link.ask(|_| ()).await.is_err() || self.link.efforts.is_empty() {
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
