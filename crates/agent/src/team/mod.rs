//! A team: one coordinator task that owns all that its agents share, and a handle to it.

mod coordinator;
mod delegation;
mod journal;
mod ledger;
mod link;
mod roster;
mod state;
pub(crate) mod tools;
mod turns;

use std::sync::Arc;

pub(crate) use coordinator::Coordinator;
pub(crate) use link::Link;
pub use state::{AgentState, AgentStatus, QueuedPrompt, TeamState};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;
pub(crate) use turns::{Ending, Start};

use crate::{AgentSpec, Event, EventKind, Record, Resources, Store};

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

    /// Starts the team on the current Tokio runtime. Turns that its log leaves unfinished go on
    /// at the first call of any method, unless that is [`abort`](Self::abort).
    pub fn start(setup: TeamSetup) -> Result<Self, TeamError> {
        let (link, busy) = Coordinator::spawn(setup)?;
        Ok(Self { _running: Arc::new(link.stop_token().drop_guard()), link, busy })
    }

    /// Gives the lead a prompt, and returns the prompt's id once it is stored. During a turn it
    /// waits for the next round.
    pub async fn prompt(&self, text: &str) -> Result<String, TeamError> {
        let text = text.to_owned();
        self.link.ask(move |team| team.prompt(text)).await
    }

    /// Takes back a prompt that still waits. False if it does not.
    pub async fn cancel_prompt(&self, id: &str) -> Result<bool, TeamError> {
        let id = id.to_owned();
        self.link.ask(move |team| team.cancel_prompt(&id)).await
    }

    /// Interrupts every agent and ends every delegation. Prompts that wait stay in the queue, and
    /// join the next one.
    pub async fn abort(&self) -> Result<(), TeamError> {
        self.link.ask(Coordinator::abort).await
    }

    /// Sets the model of every agent that names none, from its next turn on.
    pub async fn set_default_model(&self, model: &str) -> Result<(), TeamError> {
        let model = model.to_owned();
        self.link.ask(move |team| team.set_default_model(model)).await
    }

    /// Sends the listeners a `notice` event. No model sees it.
    pub async fn notify(&self, text: &str) -> Result<(), TeamError> {
        let notice = EventKind::Notice { text: text.to_owned() };
        self.link.ask(move |team| team.emit(&team.lead.clone(), notice)).await
    }

    /// Its agents and its queue, as they are now.
    pub async fn state(&self) -> Result<TeamState, TeamError> {
        self.link.ask(|team| team.state()).await
    }

    /// Whether any agent has work.
    pub fn is_busy(&self) -> bool {
        *self.busy.borrow()
    }

    /// Waits until the whole team is at rest.
    pub async fn idle(&self) -> Result<(), TeamError> {
        let rested = self.busy.clone().wait_for(|busy| !busy).await.is_ok();
        if rested { Ok(()) } else { Err(self.link.stopped()) }
    }

    /// Stops at once, and returns when nothing more will be stored. Unfinished turns stay in the
    /// log, as after a crash.
    pub async fn stop(&self) {
        self.link.stop_token().cancel();
        let mut busy = self.busy.clone();
        while busy.changed().await.is_ok() {}
    }
}
