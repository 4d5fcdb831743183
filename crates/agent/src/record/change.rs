//! Records of the state that a team shares. Their JSON is a stored format.

use jiff::Timestamp;
use planck_ai::{Effort, Image, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Command, Input};
use crate::{AgentSpec, BeadOutcome, Decision, Pause, TurnOutcome};

/// A change to the team's shared state. It applies to the agent that the record names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    /// The agent joins the team, or its spec changes.
    Joined(Box<AgentSpec>),
    /// The agent takes no new work, and leaves when it has finished what it has.
    Retiring,
    Left,
    /// The agent left because of an undo, and a redo has brought it back.
    Rejoined,
    /// A person chose this model for the agent. It overrides the spec's.
    ModelSet(String),
    /// The agent's next turn starts with an empty context.
    ResetDue,
    /// The model of every agent that names none.
    DefaultModel(String),
    /// A person chose this effort for the agent, or took their choice back.
    EffortSet(Option<Effort>),
    /// The effort of every agent that names none.
    DefaultEffort(Effort),
    Queued(Input),
    /// The images of the queued input `id`.
    ImagesQueued {
        id: u64,
        images: Vec<Image>,
    },
    /// These inputs have left the inbox: they joined the conversation, or were discarded.
    Dequeued(Vec<u64>),
    /// These inputs may no longer start a turn.
    #[serde(rename = "hushed")]
    Muted(Vec<u64>),
    TurnStarted {
        #[serde(rename = "duty")]
        delegation: Option<u64>,
        command: Option<Command>,
    },
    Interrupted,
    TurnEnded,
    /// The agent was given a task. The input that carries the task has the same id.
    Delegated {
        id: u64,
        delegation: Delegation,
    },
    /// The agent answered a `call_agent` with `respond_agent`. The answer is delivered when its
    /// turn ends.
    Responded {
        id: u64,
        text: String,
    },
    /// The tool call that waited for this delegation has its result. If no `Settled` follows, the
    /// delegation stays open, and its outcome arrives as a message, as for `send_agent`.
    Returned {
        id: u64,
        result: CallOutcome,
    },
    /// The delegation is over. `done` is false if it failed or was cancelled.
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
        result: CallOutcome,
    },
    ApprovalAsked {
        id: u64,
        approval: Approval,
    },
    /// `verdict` is `Ok` if the call may run. Otherwise it is the error that the model is given.
    ApprovalClosed {
        id: u64,
        decision: Decision,
        verdict: CallOutcome,
    },
    /// The approved call with this key starts, and from here on may have had effects.
    CallBegun(String),
    /// The size of the agent's context in tokens, at the end of a turn.
    #[serde(rename = "measured")]
    ContextMeasured(u64),
    /// Every conversation has gone back to before the message with this id in the store.
    Rewound(u64),
    /// A model was used. `purpose` is `None` for the agent's own replies.
    Spent {
        model: String,
        usage: Usage,
        purpose: Option<String>,
        /// The agent's name, or `subagent`, so that a store can add up usage as it comes.
        #[serde(default)]
        by: Option<String>,
    },
    /// What the agent has spent on its current work so far has been put on a bead's card.
    CostTaken,
    /// A [key](crate::Prompt::key) that no undo frees, such as that of the command `/undo`.
    #[serde(rename = "keyed")]
    KeyUsed(String),
    Autopilot(AutopilotStep),
}

impl Change {
    pub fn concerns_autopilot(&self) -> bool {
        use Change::{
            ApprovalAsked, ApprovalClosed, Autopilot, Joined, Left, Retiring, Settled, TurnEnded,
            TurnStarted,
        };
        matches!(
            self,
            Autopilot(_)
                | Joined(_)
                | Retiring
                | Left
                | TurnStarted { .. }
                | TurnEnded
                | Settled { .. }
                | ApprovalAsked { .. }
                | ApprovalClosed { .. }
        )
    }
}

/// A step of autopilot. The record names the worker that it concerns, or else the lead.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AutopilotStep {
    On {
        branch: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        stays_on: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompted_at: Option<Timestamp>,
        #[serde(flatten)]
        limits: crate::RunLimits,
    },
    /// The run has announced that it waits for new beads.
    WaitAnnounced(Timestamp),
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_cost: Option<f64>,
    },
    /// The worker has a question for a person.
    Asked(String),
    /// A pause begins, or is made longer.
    OutageSeen(Pause),
    /// The pause for the model with this origin is over.
    OutageOver(String),
    /// A turn on the bead has ended.
    #[serde(rename = "paused")]
    TurnEnded {
        outcome: TurnOutcome,
        reason: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        last_words: String,
    },
    #[serde(rename = "freed")]
    Released(BeadOutcome),
    #[serde(rename = "concluded")]
    Finished,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Question {
    /// The key of the tool call that waits for the answer.
    pub call: String,
    pub text: String,
    pub options: Vec<String>,
    /// The id of the call, if a tool asks in the middle of it. The answer is then not its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub during: Option<String>,
    /// An address that the person is asked to open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delegation {
    pub from: String,
    /// The delegation that the sender was itself working on.
    pub parent: Option<u64>,
    /// The key of the tool call that waits for it; none for `send_agent`.
    pub call: Option<String>,
    /// Whether the worker may only read and plan for this task.
    pub planning: bool,
}

/// The text of a tool call's result, or of its error.
pub(crate) type CallOutcome = Result<String, String>;
