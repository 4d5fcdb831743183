//! What a team needs from the program that runs it.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use planck_ai::{Model, Usage};
use serde_json::Value;

use crate::{AgentSpec, Event, Hooks, ModelChoice, Permission, Record, Tool};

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

/// Models, tools and policy. Error texts are shown to people and to models.
#[async_trait]
pub trait Resources: Send + Sync {
    /// The model for `choice`.
    fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, String>;

    /// The model for a worker that the lead spawns. That choice is a model's, not a person's.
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

    /// Those of [`tools`](Self::tools) that this agent has without listing them.
    fn implied_tools(&self, _agent: &AgentSpec) -> Vec<String> {
        Vec::new()
    }

    /// What a person should know of this agent's tools and hooks, and has not been told. Asked
    /// after [`tools`](Self::tools); each becomes a `notice` event.
    fn warnings(&self, _agent: &AgentSpec) -> Vec<String> {
        Vec::new()
    }

    /// What steps into the turns of its agents.
    fn hooks(&self) -> Option<&dyn Hooks> {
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

    /// The end of the system prompt of this agent, which has these tools. Asked once for each context.
    async fn instructions(&self, _agent: &AgentSpec, _tools: &[&str]) -> String {
        String::new()
    }

    /// As [`instructions`](Self::instructions), for an agent whose relative paths start at `root`.
    async fn instructions_at(&self, agent: &AgentSpec, tools: &[&str], _root: &str) -> String {
        self.instructions(agent, tools).await
    }

    /// What has changed for an agent with these tools, to append to its conversation.
    /// Asked at the start of each turn. `known` is for noting what it has been told: it is stored,
    /// and is null in a new context.
    async fn news(&self, _tools: &[&str], _known: &mut Value) -> Option<String> {
        None
    }

    /// Asked before each request, with the dollars that the team has spent. An error fails the turn.
    async fn check_budget(&self, _spent: f64) -> Result<(), String> {
        Ok(())
    }

    /// What a person should know of how this use of `model` was counted, and has not been told.
    /// It becomes a `notice` event.
    fn cost_warning(&self, _model: &Model, _usage: &Usage) -> Option<String> {
        None
    }

    /// Saves a result that is too long to show, and gives a path that `read` can open.
    async fn spill(&self, _text: &str) -> Option<String> {
        None
    }

    /// A person's prompt has been stored in the conversation of the team with this id.
    fn note_prompt(&self, _team: &str) {}

    /// The team with this id has no more work, and stays busy until this returns. It takes no
    /// command meanwhile. A text becomes a `notice` event.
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
