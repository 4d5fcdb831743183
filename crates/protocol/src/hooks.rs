//! The arguments and answers of hooks: the tools that the harness calls, and that no model sees.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a hook is called.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    /// At the start of a turn, with a [`TurnStart`].
    Prompt,
    /// After a turn, with a [`TurnEnd`].
    TurnEnd,
    /// When a context is full, with a [`Compaction`].
    Compactor,
    /// When messages have been stored, with a [`Delivery`].
    Persistence,
    /// Once a day, with no arguments.
    Housekeeping,
}

/// What a prompt hook is told.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TurnStart {
    /// The agent's tools.
    pub tools: Vec<String>,
    /// The last thing that the agent was asked to do.
    pub task: String,
}

impl TurnStart {
    /// One with these fields.
    pub fn new(tools: &[&str], task: &str) -> Self {
        Self { tools: tools.iter().map(|tool| (*tool).to_owned()).collect(), task: task.to_owned() }
    }
}

/// What a turn-end hook is told.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TurnEnd {
    /// `done`, `failed` or `interrupted`.
    pub outcome: String,
    /// How many tools the agent called.
    pub tool_calls: usize,
    /// The turn as text, with long results cut.
    pub transcript: String,
}

impl TurnEnd {
    /// One with these fields.
    pub fn new(outcome: &str, tool_calls: usize, transcript: String) -> Self {
        Self { outcome: outcome.to_owned(), tool_calls, transcript }
    }
}

/// What a turn-end hook answers.
#[derive(Default, Serialize, Deserialize)]
pub struct TurnEndAnswer {
    /// An agent for the harness to run.
    pub side_agent: Option<SideAgent>,
}

/// An agent that the harness runs in the background, on the utility model, when a turn-end hook
/// asks for one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SideAgent {
    /// Names its cost in `side_usage` events.
    pub name: String,
    /// Its system prompt.
    pub system_prompt: String,
    /// Its one task.
    pub prompt: String,
    /// Any of this sidecar's tools, `list_skills`, `load_skill` and `write_skill`.
    #[serde(default)]
    pub tools: Vec<String>,
}

impl SideAgent {
    /// One with these fields.
    pub fn new(name: &str, system_prompt: &str, prompt: &str, tools: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            system_prompt: system_prompt.to_owned(),
            prompt: prompt.to_owned(),
            tools: tools.iter().map(|tool| (*tool).to_owned()).collect(),
        }
    }
}

/// What a compactor is asked to summarise.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Compaction {
    /// The messages that leave the context, as text.
    pub transcript: String,
    /// What a person said matters most; may be empty.
    pub focus: String,
    /// A longer summary is cut.
    pub max_bytes: usize,
}

impl Compaction {
    /// One with these fields.
    pub fn new(transcript: String, focus: &str, max_bytes: usize) -> Self {
        Self { transcript, focus: focus.to_owned(), max_bytes }
    }
}

/// The next part of the workspace's log, for a persistence hook. Ids rise through the whole log.
///
/// The harness sends each message with more fields than [`Message`] reads, hence the parameter.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, bound(deserialize = "M: Deserialize<'de> + Default"))]
#[schemars(bound = "M: JsonSchema + Serialize + Default")]
#[non_exhaustive]
pub struct Delivery<M = Message> {
    /// The id up to which the hook is thought to have everything; 0 at the start of the log.
    pub after: u64,
    /// The id up to which it has everything once it has taken this.
    pub through: u64,
    /// In order. One may come twice, after a crash.
    pub messages: Vec<M>,
    /// The sessions that a person has erased. Remove all that is kept of them.
    pub purged: Vec<String>,
}

impl<M> Delivery<M> {
    /// One with these fields.
    pub fn new(after: u64, through: u64, messages: Vec<M>, purged: Vec<String>) -> Self {
        Self { after, through, messages, purged }
    }
}

/// What a persistence hook answers.
#[derive(Default, Serialize, Deserialize)]
pub struct DeliveryAnswer {
    /// The last id that the hook has, if that is less than [`Delivery::after`].
    pub resend_after: Option<u64>,
}

/// One stored message of a [`Delivery`].
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Message {
    /// Its place in the log.
    pub id: u64,
    /// The id of its session.
    pub session: String,
    /// That session's name.
    pub session_name: String,
    /// The name of the agent whose conversation it is in.
    pub agent: String,
    /// In RFC 3339, UTC.
    pub created_at: String,
    /// `user`, `assistant`, `tool` or `notice`.
    pub role: String,
    /// Its text.
    pub text: String,
    /// The teammate that sent it, or the tool that gave it.
    pub name: Option<String>,
    /// The calls that it makes, each with `id`, `name` and `args`.
    pub tool_calls: Vec<serde_json::Value>,
}
