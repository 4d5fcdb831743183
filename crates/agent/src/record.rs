//! The log, from which a team is rebuilt. Its JSON is a stored format: add to it, change nothing.

use indexmap::IndexMap;
use planck_ai::{Image, Reply, ToolResult, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::tool_list::ToolList;
use crate::{AgentSpec, Attachment, BeadOutcome, Decision, TurnOutcome};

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
            Body::Team(Change::ImagesQueued { .. }) => RecordKind::Context,
            Body::Team(_) => RecordKind::Team,
            Body::Entry(
                Entry::Prefix(_)
                | Entry::Images(_)
                | Entry::Keyed(_)
                | Entry::Known(_)
                | Entry::Noted(_)
                | Entry::Briefed(_)
                | Entry::Todo(_)
                | Entry::CompactionAsked(_)
                | Entry::ResultsCleared { .. }
                | Entry::Retracted
                | Entry::Unsealed
                | Entry::ImagesDropped,
            ) => RecordKind::Context,
            Body::Entry(_) => RecordKind::Message,
        }
    }

    /// What the agent now is, if this record says.
    pub fn spec(&self) -> Option<&AgentSpec> {
        if let Body::Team(Change::Joined(spec)) = &self.body { Some(spec) } else { None }
    }

    /// The message that [`Team::resend`](crate::Team::resend) replaced, if this record says. With
    /// it, a store sets aside all earlier records from that message on that are not of the
    /// [`Team`](RecordKind::Team) kind, and never gives them back.
    pub fn rewinds_to(&self) -> Option<u64> {
        if let Body::Team(Change::Rewound(message)) = self.body { Some(message) } else { None }
    }

    /// If it stores a person's prompt, command or answer, the id that they are given for that.
    pub fn prompt_id(&self) -> Option<String> {
        match &self.body {
            Body::Team(Change::Queued(input)) if input.source.is_from_person() => {
                Some(input.id.to_string())
            }
            Body::Team(Change::Answered { id, result: Ok(_) }) => Some(id.to_string()),
            _ => None,
        }
    }

    /// Whether it stores what a person has said or decided. A store should flush such a record to
    /// its disk, since the person is then told that it is safe.
    pub fn is_from_person(&self) -> bool {
        use Change::{ApprovalClosed, Keyed, Rewound};
        self.prompt_id().is_some()
            || matches!(self.body, Body::Team(ApprovalClosed { .. } | Keyed(_) | Rewound(_)))
    }

    /// The [key](crate::Prompt::key) that it marks as used, if any.
    pub fn used_key(&self) -> Option<&str> {
        match &self.body {
            Body::Team(Change::Keyed(key)) | Body::Entry(Entry::Keyed(key)) => Some(key),
            _ => None,
        }
    }

    /// The dollars that it accounts for.
    pub fn cost(&self) -> f64 {
        self.usage().map_or(0.0, |usage| usage.cost)
    }

    /// The use of a model that it accounts for.
    pub fn usage(&self) -> Option<Usage> {
        if let Body::Team(Change::Spent { usage, .. }) = self.body { Some(usage) } else { None }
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
    /// They belong to the input before, and are apart so that a transcript need not read them.
    Images(Vec<Image>),
    /// The [key](crate::Prompt::key) of the prompt or answer before. As a part of the conversation
    /// it goes with an undo, which frees the key, and comes back with a redo.
    Keyed(String),
    Reply(Reply),
    Result {
        name: String,
        result: ToolResult,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ui: Option<Value>,
    },
    /// The host's note of what the agent has been told.
    Known(Value),
    /// [Notes](crate::ToolContext::notes) that a tool has added or changed.
    Noted(Map<String, Value>),
    Briefed(Briefings),
    Todo(Vec<TodoItem>),
    /// Whether the agent has asked for a summary that it has not had yet.
    CompactionAsked(bool),
    /// The tool results before this message give way to a note.
    ResultsCleared {
        before: usize,
    },
    /// The messages before `keep_from` give way to `summary`.
    Summarized {
        summary: String,
        keep_from: usize,
    },
    /// The last message, which can never fit, gives way to a note.
    Retracted,
    Unsealed,
    ImagesDropped,
    Cleared,
    /// For the transcript alone: a model never sees it.
    Failed {
        reason: String,
    },
    /// Likewise.
    Shown {
        text: String,
    },
}

/// What each hook last told an agent, by the hook's name.
pub(crate) type Briefings = IndexMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TodoItem {
    #[serde(alias = "text", alias = "task")]
    pub content: String,
    #[serde(default)]
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TodoStatus {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

/// Something that a person has the lead do, other than answer a prompt. It gets a turn of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Command {
    /// Start every agent's context afresh.
    Clear,
    /// Summarise the lead's context, with attention to this text, which may be empty.
    Compact(String),
    /// Put this text in the transcript. No model sees it.
    Show(String),
}

/// All that comes before the messages of a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub origin: String,
    pub system: String,
    pub tools: ToolList,
}

/// Something said to an agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Words {
    /// The name of the agent that said it; none for a person.
    pub from: Option<String>,
    /// Tells the model what this is. Stored, so that a later wording cannot change a request.
    pub heading: Option<String>,
    pub text: String,
    /// It says what to do, and so is kept word for word through compaction.
    pub is_task: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl Words {
    pub const HARNESS: &str = "Planck";

    pub fn notice(text: impl Into<String>) -> Self {
        let (from, heading) = (Some(Self::HARNESS.into()), Some("[Notice from Planck]".into()));
        Self { from, heading, text: text.into(), ..Self::default() }
    }

    /// As a model reads them.
    pub fn headed(self) -> String {
        match self.heading {
            Some(heading) => format!("{heading}\n{}", self.text),
            None => self.text,
        }
    }
}

/// A change to the team. The record's agent is its subject.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    /// Also when the spec of an agent that is already there changes.
    Joined(Box<AgentSpec>),
    /// It takes no new work, and leaves when it has finished what it has.
    Retiring,
    Left,
    /// The undo that made it leave has been undone.
    Rejoined,
    /// A person's choice, which wins over the spec's.
    ModelSet(String),
    /// Its next turn starts with an empty context.
    ResetDue,
    /// The model of every agent that names none.
    DefaultModel(String),
    Queued(Input),
    /// They belong to the queued input `id`.
    ImagesQueued {
        id: u64,
        images: Vec<Image>,
    },
    /// These inputs have left the inbox, into the conversation or for good.
    Dequeued(Vec<u64>),
    /// These inputs may no longer start a turn.
    Hushed(Vec<u64>),
    TurnStarted {
        duty: Option<u64>,
        command: Option<Command>,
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
    /// The tool call that waited has its result. Unless it is settled too, the delegation goes on
    /// as if it had been sent.
    Returned {
        id: u64,
        result: Outcome,
    },
    Settled {
        id: u64,
        done: bool,
    },
    Asked {
        id: u64,
        question: Question,
    },
    Answered {
        id: u64,
        result: Outcome,
    },
    ApprovalAsked {
        id: u64,
        approval: Approval,
    },
    /// `verdict` is an error, which the model is given, unless the call may run.
    ApprovalClosed {
        id: u64,
        decision: Decision,
        verdict: Outcome,
    },
    /// The approved call with this key starts, and from here on may have had effects.
    CallBegun(String),
    /// The tokens of its context, at the end of a turn.
    Measured(u64),
    /// Every conversation has gone back to before this message, as its store numbers them.
    Rewound(u64),
    /// With a `purpose`, it was not for one of the agent's own replies.
    Spent {
        model: String,
        usage: Usage,
        purpose: Option<String>,
        /// The agent's name, or `subagent`, so that a store can add up usage as it comes.
        #[serde(default)]
        by: Option<String>,
    },
    /// A [key](crate::Prompt::key) that no undo frees, such as that of the command `/undo`.
    Keyed(String),
    Autopilot(Step),
}

impl Change {
    pub fn concerns_autopilot(&self) -> bool {
        use Change::{Autopilot, Joined, Left, Retiring, Settled, TurnEnded, TurnStarted};
        matches!(
            self,
            Autopilot(_)
                | Joined(_)
                | Retiring
                | Left
                | TurnStarted { .. }
                | TurnEnded
                | Settled { .. }
        )
    }
}

/// A step of autopilot. Its subject is the worker that it concerns, or else the lead.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    On {
        branch: Option<String>,
    },
    Off {
        reason: String,
        abort: bool,
    },
    Reserved {
        bead: String,
        cost: f64,
    },
    Briefed {
        root: Option<String>,
    },
    /// A turn on the bead has ended.
    Paused {
        outcome: TurnOutcome,
        reason: String,
    },
    Freed(BeadOutcome),
    Concluded,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Question {
    /// The key of the tool call that waits for the answer.
    pub call: String,
    pub text: String,
    pub options: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Approval {
    /// The key of the call that waits.
    pub call: String,
    pub call_id: String,
    pub name: String,
    pub args: Value,
    pub reason: String,
}

/// A message in an inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub id: u64,
    pub source: Source,
    pub words: Words,
    /// It joins the next turn, but starts none.
    pub quiet: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Stored by a record of their own.
    #[serde(skip)]
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Person,
    Command(Command),
    /// News from the host, such as the end of a background command.
    Notice,
    /// Gets a turn of its own, so that the end of that turn answers it and nothing else.
    Delegation {
        reset: bool,
    },
    /// The outcome of a `send_agent` that was made while serving `duty`.
    Reply {
        duty: Option<u64>,
    },
}

impl Source {
    pub fn is_from_person(&self) -> bool {
        matches!(self, Self::Person | Self::Command(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delegation {
    pub from: String,
    /// What the sender was itself serving.
    pub parent: Option<u64>,
    /// The key of the tool call that waits for it; none for `send_agent`.
    pub call: Option<String>,
    /// The worker may only read and plan for it.
    pub planning: bool,
}

/// What a waiting tool call is given.
pub(crate) type Outcome = Result<String, String>;
