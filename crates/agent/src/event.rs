//! What a team tells the outside world.

use jiff::Timestamp;
use planck_ai::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BeadOutcome, Decision, RunSummary};

/// Something that happened. As JSON: its payload, `agent_id`, and its name under `event`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its position among the session's events. Ids increase and are never reused. Not part of the
    /// JSON.
    #[serde(skip)]
    pub id: u64,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The agent that it concerns. Events about the whole team name the lead.
    pub agent_id: String,
}

/// The kinds of [`Event`], with their payloads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum EventKind {
    /// The agent starts to work.
    #[non_exhaustive]
    TurnStart {},
    /// The agent stops. `text` is the last thing that it said in this turn.
    #[non_exhaustive]
    TurnEnd { outcome: TurnOutcome, text: String },
    /// More of a reply.
    #[non_exhaustive]
    TextDelta { text: String },
    /// More of a reply's reasoning.
    #[non_exhaustive]
    ThinkingDelta { text: String },
    /// The model has called a tool, which may yet be refused.
    #[non_exhaustive]
    ToolStart { id: String, name: String, args: Value },
    /// A tool says how far the call with this id has got.
    #[non_exhaustive]
    ToolProgress { id: String, text: String },
    /// A tool call has its result. `ui` is extra content for people, such as a widget.
    #[non_exhaustive]
    ToolEnd {
        id: String,
        name: String,
        result: String,
        error: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ui: Option<Value>,
    },
    /// A reply has been stored. `delta` is its usage, and `total` the agent's usage so far.
    #[non_exhaustive]
    UsageDelta { delta: Usage, total: Usage },
    /// A model was used on this agent's behalf, for a `summary`, by a tool or by a side agent. It
    /// counts for the team, and is in no agent's total.
    #[non_exhaustive]
    SideUsage { purpose: String, model: String, usage: Usage },
    /// The agent waits for a person's answer.
    #[non_exhaustive]
    Question { id: String, question: String, options: Vec<String> },
    /// The question was answered, or the agent's turn has ended.
    #[non_exhaustive]
    QuestionClosed { id: String },
    /// A call waits for a person's decision, and has not started. `bead` is the one that it holds up.
    #[non_exhaustive]
    Approval {
        id: String,
        call_id: String,
        name: String,
        args: Value,
        reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bead: Option<String>,
    },
    /// The approval was decided or withdrawn.
    #[non_exhaustive]
    ApprovalClosed { id: String, decision: Decision },
    /// This agent has joined the team.
    #[non_exhaustive]
    WorkerSpawned {
        name: String,
        #[serde(rename = "type")]
        role: String,
    },
    /// This agent has left the team.
    #[non_exhaustive]
    WorkerExit { name: String },
    /// The turn has failed.
    #[non_exhaustive]
    Error { reason: String },
    /// Something that a person should know. The turn goes on.
    #[non_exhaustive]
    Notice { text: String },
    /// The request will be sent again. Discard the deltas since the last `usage_delta`.
    #[non_exhaustive]
    Retry { attempt: u32, wait_ms: u64, reason: String },
    /// The agent's context is being made smaller. If that fails, a `notice` or an `error` follows.
    #[non_exhaustive]
    Compacting { level: CompactionLevel },
    /// The agent's context has been made smaller.
    #[non_exhaustive]
    Compacted { level: CompactionLevel },
    /// The agent's context starts afresh. The transcript is kept.
    #[non_exhaustive]
    Cleared {},
    /// A prompt waits for the next round.
    #[non_exhaustive]
    MessageQueued { id: String, text: String },
    /// These waiting prompts have joined the conversation.
    #[non_exhaustive]
    MessagesFlushed { ids: Vec<String> },
    /// A waiting prompt was cancelled.
    #[non_exhaustive]
    MessageCancelled { id: String },
    /// A prompt was replaced or undone. It and every later message, of any agent, have left the
    /// transcript.
    #[non_exhaustive]
    Rewound { message_id: u64 },
    /// An undone prompt is back in the transcript, with the messages that followed it.
    #[non_exhaustive]
    Redone { message_id: u64 },
    /// The session has a new name.
    #[non_exhaustive]
    Renamed { name: String },
    /// Autopilot was switched on or off.
    #[non_exhaustive]
    Autopilot { enabled: bool },
    /// A model takes no requests, so autopilot sends it none before `until`.
    #[non_exhaustive]
    AutopilotPaused { until: Timestamp, reason: String },
    /// Autopilot no longer waits for any model.
    #[non_exhaustive]
    AutopilotResumed {},
    /// Autopilot has given this agent a bead. `model` is set if it is not the agent's own.
    #[non_exhaustive]
    BeadAssigned {
        bead: String,
        title: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
    },
    /// The agent no longer has this bead.
    #[non_exhaustive]
    BeadReleased { bead: String, outcome: BeadOutcome },
    /// Autopilot has ended. It is `complete` if no bead is ready and none asks for a person.
    #[non_exhaustive]
    AutopilotStopped {
        report: String,
        complete: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<RunSummary>,
    },
    /// A run that stays on has closed beads, and waits for new ones. At most one comes in an hour.
    #[non_exhaustive]
    AutopilotWaiting { summary: RunSummary },
    /// The whole team is at rest.
    #[non_exhaustive]
    Idle {},
}

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnOutcome {
    /// The model had no more to do.
    Done,
    /// The turn failed, and an `error` event gave the reason.
    Failed,
    /// A person or another agent stopped it.
    Interrupted,
}

/// How a context is made smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CompactionLevel {
    /// Each old tool result is replaced by a short note.
    Results,
    /// Old messages are replaced by a summary.
    Summary,
}
