//! Tools that the harness calls, and that no model sees.

use std::fmt::Display;

use futures::FutureExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Call, Tool};

/// What a prompt hook is told.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TurnStart {
    /// The agent's tools.
    pub tools: Vec<String>,
    /// The last thing that the agent was asked to do.
    pub task: String,
}

/// What a turn-end hook is told.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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

/// An agent that a turn-end hook has the harness run behind the session, on the utility model.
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
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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

/// The next part of the workspace's log, for a persistence hook. Ids rise through the whole log.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Delivery {
    /// The id up to which the hook is thought to have everything; 0 at the start of the log.
    pub after: u64,
    /// The id up to which it has everything once it has taken this.
    pub through: u64,
    /// In order. One may come twice, after a crash.
    pub messages: Vec<Message>,
    /// The sessions that a person has erased. Remove all that is kept of them.
    pub purged: Vec<String>,
}

/// One stored message of a [`Delivery`].
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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
    /// The words.
    pub text: String,
    /// The teammate that sent it, or the tool that gave it.
    pub name: Option<String>,
    /// The calls that it makes, each with `id`, `name` and `args`.
    pub tool_calls: Vec<serde_json::Value>,
}

impl Tool {
    /// Runs at the start of each turn of the agents that name it. Its text joins the system prompt
    /// of a new context, and is appended to an ongoing one whenever it changes.
    pub fn prompt_hook<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(TurnStart, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<String, E>> + Send + 'static,
        E: Display,
    {
        Self::hook("prompt", name, run, |text| text)
    }

    /// Runs after each turn of the agents that name it, and delays nothing.
    pub fn turn_end_hook<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(TurnEnd, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Option<SideAgent>, E>> + Send + 'static,
        E: Display,
    {
        Self::hook("turn_end", name, run, |agent| json!({"side_agent": agent}).to_string())
    }

    /// Writes every agent's summaries. An empty one leaves the job to the harness.
    pub fn compactor<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(Compaction, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<String, E>> + Send + 'static,
        E: Display,
    {
        Self::hook("compactor", name, run, |text| text)
    }

    /// Is given every stored message. It answers `None`, or, if it has less than
    /// [`Delivery::after`], the id after which it wants the log again.
    pub fn persistence<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(Delivery, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Option<u64>, E>> + Send + 'static,
        E: Display,
    {
        Self::hook("persistence", name, run, |id| json!({"resend_after": id}).to_string())
    }

    /// Runs once a day while a server does, to drop what has expired.
    pub fn housekeeping<F, R, E>(name: &str, run: F) -> Self
    where
        F: Fn(Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        let run = move |_: serde_json::Map<String, serde_json::Value>, call| run(call);
        Self::hook("housekeeping", name, run, |()| "ok".to_owned())
    }

    /// Whether this hook serves agents that do not name it in `TEAM.json`. By default compactors
    /// and persistence hooks do, and the others do not.
    pub fn automatic(self, automatic: bool) -> Self {
        self.marked("planck/automatic", automatic.into())
    }

    /// Has this persistence hook called only after a purge, and
    /// [before the tools that need it](Self::after_persistence).
    pub fn on_demand(self) -> Self {
        self.marked("planck/on_demand", true.into())
    }

    fn hook<A, F, R, T, E>(kind: &str, name: &str, run: F, text: fn(T) -> String) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(A, Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<T, E>> + Send + 'static,
        T: 'static,
        E: Display,
    {
        let description = format!("A {kind} hook, for Planck to call. It is not for models.");
        let run = move |event, call| run(event, call).map(move |answer| answer.map(text));
        Self::new(name, &description, run).visible_to(&[]).marked("planck/hook", kind.into())
    }
}
