//! What a team needs from the program that runs it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use planck_ai::{Message, Model, Usage};
use serde_json::Value;

use crate::{
    AgentSpec, Event, Hooks, ModelChoice, Permission, Record, Tool, ToolGroup, ToolRole, Worker,
};

/// A model, under the name by which it is configured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelEntry {
    /// Its alias.
    pub id: String,
    /// The model.
    pub model: Model,
    /// The models that take over, in order, when its provider is down or out of quota.
    pub fallbacks: Vec<ModelEntry>,
}

impl ModelEntry {
    /// `model`, known as `id`.
    pub fn new(id: impl Into<String>, model: Model) -> Self {
        Self { id: id.into(), model, fallbacks: Vec::new() }
    }
}

/// How one call of a tool went.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallReport<'a> {
    /// None if the agent has no such tool, as when the model made the name up.
    pub tool: Option<&'a str>,
    /// How it ended.
    pub result: CallResult,
    /// From the call to its result.
    pub took: Duration,
}

/// How a call of a tool ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum CallResult {
    Succeeded,
    Failed,
    /// It was not run.
    Refused,
}

/// Models, tools and policy. Error texts are shown to people and to models.
#[async_trait]
pub trait Resources: Send + Sync {
    /// The model for `choice`.
    fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, String>;

    /// The model for a worker that the lead spawns. A model made this choice and not a person, so a
    /// host may want to restrict it.
    fn model_for_spawn(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        self.model(choice)
    }

    /// The model that writes summaries, if it is not the team's default one.
    fn utility_model(&self) -> Option<ModelChoice> {
        None
    }

    /// The models that an orchestrator can choose from.
    fn models(&self) -> Vec<ModelEntry>;

    /// Every tool that can be granted. Asked at the start of each turn.
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String>;

    /// Asked before each request. If it differs from the last answer, [`tools`](Self::tools) is
    /// asked again in the middle of the turn.
    async fn tools_revision(&self) -> u64 {
        0
    }

    /// Those of [`tools`](Self::tools) that an agent finds by a search, if it has many of them.
    fn tool_groups(&self) -> Vec<ToolGroup> {
        Vec::new()
    }

    /// Those of [`tools`](Self::tools) that this agent has without listing them.
    fn implied_tools(&self, _agent: &AgentSpec) -> Vec<String> {
        Vec::new()
    }

    /// The agent that the user has defined under this name, for `subagent` and `spawn_agent`. Its
    /// `tools` are the most that it may have. An error says why it cannot be used.
    async fn defined_agent(&self, _name: &str) -> Result<Option<AgentSpec>, String> {
        Ok(None)
    }

    /// Which members of a team may have the tool of this name.
    fn tool_role(&self, _tool: &str) -> ToolRole {
        ToolRole::Ordinary
    }

    /// Whether this member judges the work on beads. Autopilot then gives it none.
    fn is_reviewer(&self, agent: &AgentSpec) -> bool {
        agent.role == AgentSpec::REVIEWER
    }

    /// Warnings about this agent's tools and hooks that have not been shown yet. Called after
    /// [`tools`](Self::tools). Each becomes a `notice` event.
    fn warnings(&self, _agent: &AgentSpec) -> Vec<String> {
        Vec::new()
    }

    /// The host's hooks, if it has any.
    fn hooks(&self) -> Option<&dyn Hooks> {
        None
    }

    /// A worker to take this member's turns, or `None` for Planck's own agent. Called when the
    /// member joins and whenever the team is started, with the member's stored conversation. It
    /// must not block. The lead and subagents are always Planck's own.
    fn worker(&self, _agent: &AgentSpec, _conversation: &[Message]) -> Option<Box<dyn Worker>> {
        None
    }

    /// Whether a person can answer `ask_user`, and approve calls.
    fn is_attended(&self) -> bool {
        false
    }

    /// Whether a call that needs approval waits for it. Otherwise it is refused.
    fn has_approver(&self) -> bool {
        self.is_attended()
    }

    /// Whether any agent may have this tool. It can withhold the team's own tools too.
    fn allows(&self, _tool: &str) -> bool {
        true
    }

    /// Whether a call of this tool may run. Asked before each call.
    async fn permission(&self, _tool: &str) -> Permission {
        Permission::Allow
    }

    /// `text` without the secrets that it holds. Tool results, prompts, briefings, notices and
    /// errors go through this before they are cut, stored or shown.
    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        Cow::Borrowed(text)
    }

    /// The end of the system prompt of this agent, which has these tools. Asked once for each
    /// context.
    async fn instructions(&self, _agent: &AgentSpec, _tools: &[&str]) -> String {
        String::new()
    }

    /// As [`instructions`](Self::instructions), for an agent whose relative paths start at `root`.
    async fn instructions_at(&self, agent: &AgentSpec, tools: &[&str], _root: &str) -> String {
        self.instructions(agent, tools).await
    }

    /// A message about what has changed for an agent with these tools, to append to its
    /// conversation. Called at the start of each turn. Use `known` to remember what the agent has
    /// been told: the team stores it, and it is null in a new context.
    async fn news(&self, _tools: &[&str], _known: &mut Value) -> Option<String> {
        None
    }

    /// Asked before each request, with the dollars that the team has spent. An error fails the
    /// turn.
    async fn check_budget(&self, _spent: f64) -> Result<(), String> {
        Ok(())
    }

    /// A warning about how this use of `model` was priced, unless it has been shown before. It
    /// becomes a `notice` event.
    fn cost_warning(&self, _model: &Model, _usage: &Usage) -> Option<String> {
        None
    }

    /// Told of each call of a tool, for metrics. It must not block.
    fn call_ended(&self, _report: &CallReport<'_>) {}

    /// Saves a result that is too long to show, and gives a path that `read` can open for an agent
    /// with this root.
    async fn spill(&self, _text: &str, _root: Option<&str>) -> Option<String> {
        None
    }

    /// Called when a person's prompt has been stored in the conversation of the team with this id.
    fn note_prompt(&self, _team: &str) {}

    /// Called when the team with this id has run out of work. Until this returns, the team still
    /// counts as busy and handles no command. A returned text becomes a `notice` event.
    async fn come_to_rest(&self, _team: &str) -> Option<String> {
        None
    }
}

/// Where one team's log is kept.
#[async_trait]
pub trait Store: Send + Sync {
    /// Adds all of these or none. Nothing is acted on, acknowledged or announced until this has
    /// returned, except for streamed text. An error stops the team, as a crash would.
    async fn append(&self, records: &[Record], events: &[Event]) -> Result<(), String>;
}
