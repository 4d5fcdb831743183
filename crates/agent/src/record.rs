//! The log, from which a team is rebuilt. Its JSON is a stored format: add to it, change nothing.

use planck_ai::{Reply, ToolResult, ToolSpec, Usage};
use serde::{Deserialize, Serialize};

use crate::AgentSpec;

/// One line of a team's log. A [`Store`](crate::Store) keeps it as JSON, and gives it back in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(crate) agent: String,
    #[serde(flatten)]
    pub(crate) body: Body,
}

/// Lets a store read only the records that a question needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordKind {
    /// Enough for [`TeamState::of`](crate::TeamState::of).
    Team,
    /// Has a [`Record::message`].
    Message,
    /// Needed only to start the team.
    Context,
}

impl Record {
    /// The agent that it concerns.
    pub fn agent_id(&self) -> &str {
        &self.agent
    }

    /// What it is needed for.
    pub fn kind(&self) -> RecordKind {
        match &self.body {
            Body::Team(_) => RecordKind::Team,
            Body::Entry(Entry::Prefix(_) | Entry::Unsealed | Entry::ImagesDropped) => {
                RecordKind::Context
            }
            Body::Entry(_) => RecordKind::Message,
        }
    }

    /// The dollars that it accounts for.
    pub fn cost(&self) -> f64 {
        match &self.body {
            Body::Team(Change::Spent { usage, .. }) => usage.cost,
            _ => 0.0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Body {
    Team(Change),
    Entry(Entry),
}

/// A step of one agent's conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// Starts a context. The messages stay, but their seals are void.
    Prefix(Prefix),
    Input(Words),
    Reply(Reply),
    Result {
        name: String,
        result: ToolResult,
    },
    /// The messages before `keep_from` give way to `summary`.
    Summarized {
        summary: String,
        keep_from: usize,
    },
    Unsealed,
    ImagesDropped,
    Cleared,
    /// For the transcript alone: a model never sees it.
    Failed {
        reason: String,
    },
}

/// All that comes before the messages of a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub origin: String,
    pub system: String,
    pub tools: Vec<ToolSpec>,
}

/// Something said to an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Words {
    /// The name of the agent that said it; none for a person.
    pub from: Option<String>,
    /// Tells the model what this is. Stored, so that a later wording cannot change a request.
    pub heading: Option<String>,
    pub text: String,
}

impl Words {
    pub const HARNESS: &str = "Planck";

    pub fn notice(text: impl Into<String>) -> Self {
        let (from, heading) = (Some(Self::HARNESS.into()), Some("[Notice from Planck]".into()));
        Self { from, heading, text: text.into() }
    }
}

/// A change to the team. The record's agent is its subject.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Joined(AgentSpec),
    Left,
    /// The model of every agent that names none.
    DefaultModel(String),
    Queued(Input),
    /// These inputs have left the inbox, into the conversation or for good.
    Dequeued(Vec<u64>),
    /// Nothing that waits in the inbox now may start a turn.
    Hushed,
    TurnStarted {
        duty: Option<u64>,
    },
    Interrupted,
    TurnEnded,
    /// Work for the subject. Its input has the same id.
    Delegated {
        id: u64,
        delegation: Delegation,
    },
    /// The answer to a call, kept until the turn ends.
    Responded {
        id: u64,
        text: String,
    },
    Settled {
        id: u64,
        result: Option<Outcome>,
    },
    Spent {
        model: String,
        usage: Usage,
    },
}

/// A message in an inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub id: u64,
    pub source: Source,
    pub words: Words,
    /// It joins the next turn, but starts none.
    pub quiet: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Person,
    /// Gets a turn of its own, so that the end of that turn answers it and nothing else.
    Delegation {
        reset: bool,
    },
    /// The outcome of a `send_agent` that was made while serving `duty`.
    Reply {
        duty: Option<u64>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delegation {
    pub from: String,
    /// What the sender was itself serving.
    pub parent: Option<u64>,
    /// The key of the tool call that waits for it; none for `send_agent`.
    pub call: Option<String>,
}

/// What a waiting tool call is given.
pub(crate) type Outcome = Result<String, String>;
