//! The trait for whatever takes a member's turns: Planck's own agent, or one that the host
//! supplies.

use async_trait::async_trait;
use planck_ai::{Reply, Usage};
use tokio_util::sync::CancellationToken;

use crate::record::Entry;
use crate::team::Link;
use crate::{AgentSpec, Caller, Command, EventKind, ModelChoice, TeamError, TurnOutcome};

/// Takes the turns of one member of a team, one at a time.
///
/// The team keeps the member's inbox and transcript, and passes the end of each turn on to whoever
/// delegated the work. Supply a worker with [`Resources::worker`](crate::Resources::worker).
#[async_trait]
pub trait Worker: Send {
    /// Does what `start` asks. Once [`TurnStart::interrupted`] resolves, a host's worker has five
    /// seconds to return before this future is dropped. A panic fails the turn, and the same
    /// worker is given the next one.
    async fn take_turn(&mut self, start: TurnStart) -> TurnEnd;
}

/// What a [`Worker`] is given for one turn.
pub struct TurnStart {
    /// The member whose turn it is, and the folder that it works in.
    pub caller: Caller,
    /// The member's definition, with the model that it should use filled in.
    pub spec: AgentSpec,
    /// Why the turn starts.
    pub cause: TurnCause,
    /// Whether the member may only read and plan, because its plan is not approved yet.
    pub planning: bool,
    /// Whether autopilot has given the member a bead.
    pub(crate) has_bead: bool,
    pub(crate) default_model: ModelChoice,
    /// The name and description of each other agent.
    pub(crate) teammates: Vec<(String, String)>,
    pub(crate) cancel: CancellationToken,
    /// The entries that open the turn. They are already stored.
    pub(crate) entries: Vec<Entry>,
    pub(crate) command: Option<Command>,
    /// Whether a teammate delegated this turn, and the member's context outlives the task. The
    /// system prompt then leaves out `caller.root`, which holds for this task only.
    pub(crate) is_delegated: bool,
    pub(crate) link: Link,
    /// The team whose autopilot says when a model is paused.
    pub(crate) pause_keeper: Link,
}

/// Why a turn starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TurnCause {
    /// A prompt, a command or a task has arrived.
    NewWork,
    /// A reply or a notice has arrived, about work that the member already had.
    FollowUp,
    /// The team was restarted during this turn. Its messages are in the stored conversation.
    Restart,
}

impl TurnStart {
    /// The messages that open the turn, oldest first, as a model would read them.
    pub fn messages(&self) -> Vec<String> {
        let inputs = self.entries.iter().filter_map(|entry| match entry {
            Entry::Input(message) => Some(message.clone().text_for_model()),
            _ => None,
        });
        inputs.collect()
    }

    /// Whether the worker should forget its earlier turns before it starts this one.
    pub fn clears_context(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Cleared))
    }

    /// Resolves when the turn is interrupted.
    pub async fn interrupted(&self) {
        self.cancel.cancelled().await;
    }

    /// Fails if the team's budget, or that of the member's bead, is used up. Call it before spending money.
    pub async fn check_budget(&self) -> Result<(), String> {
        self.link.check_budget(&self.caller.agent_id).await
    }

    /// Adds a message that `model` wrote to the member's transcript, shows it to listeners, and
    /// counts `usage` against the budget. Returns once the message is stored.
    pub async fn say(&self, model: &str, text: &str, usage: Usage) -> Result<(), TeamError> {
        let (agent, model, text) =
            (self.caller.agent_id.clone(), model.to_owned(), text.to_owned());
        let stored = self.link.ask(move |team| {
            let text = team.resources.mask(&text).into_owned();
            team.emit(&agent, EventKind::TextDelta { text: text.clone() });
            team.record_entry(&agent, Entry::Reply(Reply::from_text(model, text, usage)));
        });
        stored.await
    }
}

/// What a [`Worker`] returns from a turn.
#[derive(Clone, Debug)]
pub struct TurnEnd {
    pub(crate) ending: Ending,
    /// The last thing that the member said in the turn.
    pub(crate) final_text: String,
    /// The size of the member's context, if the worker knows it.
    pub(crate) context_tokens: Option<u64>,
}

impl TurnEnd {
    /// The work is done, and whoever delegated it is given `answer`.
    pub fn done(answer: impl Into<String>) -> Self {
        Self { ending: Ending::Done, final_text: answer.into(), context_tokens: None }
    }

    /// The turn failed. People and whoever delegated the work are shown `reason`.
    pub fn failed(reason: impl Into<String>) -> Self {
        Self { ending: Ending::Failed(reason.into()), ..Self::done("") }
    }

    /// The worker stopped because it was [interrupted](TurnStart::interrupted).
    pub fn interrupted() -> Self {
        Self { ending: Ending::Interrupted, ..Self::done("") }
    }
}

/// A [`TurnOutcome`], with the reason for a failure.
#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Done,
    Failed(String),
    Interrupted,
}

impl Ending {
    pub const CRASHED: &str = "the turn crashed; the log says where";

    pub fn outcome(&self) -> TurnOutcome {
        match self {
            Self::Done => TurnOutcome::Done,
            Self::Failed(_) => TurnOutcome::Failed,
            Self::Interrupted => TurnOutcome::Interrupted,
        }
    }
}
