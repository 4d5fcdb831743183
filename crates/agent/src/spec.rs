//! The definition of an agent. Its JSON is a stored format.

use planck_ai::Effort;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One agent's role, prompt, tools and model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AgentSpec {
    /// Its type. The one agent of type `orchestrator` leads the team.
    #[serde(rename = "type")]
    pub role: String,
    /// Unique in its team, whatever the case.
    pub name: String,
    /// Tells its teammates what it is for.
    pub description: String,
    /// The start of its system prompt.
    pub system_prompt: String,
    /// The tools that it may use, besides those that come with its role.
    pub tools: Vec<String>,
    /// The tools that it may give to agents that it starts; its own, if absent.
    pub may_grant: Option<Vec<String>>,
    /// The skills that its prompt always lists.
    pub skills: Vec<String>,
    /// Its model.
    pub model: ModelChoice,
    /// Whether the orchestrator must approve its plan for each task before it may change anything.
    pub plan_approval: bool,
    /// Lowers the number of rounds that one of its turns may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rounds: Option<u32>,
    /// The name of the hook that adds to its prompt. Such names mean something only to the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_hook: Option<String>,
    /// The name of the hook that runs after each of its turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_end_hook: Option<String>,
    /// The name of the hook that writes its summaries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compactor: Option<String>,
    /// The name of the hook that is given its stored messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistence: Option<String>,
    pub(crate) kind: AgentKind,
}

/// How an agent joined its team.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AgentKind {
    /// It is in the team's definition.
    #[default]
    Member,
    Spawned,
    /// It takes one turn, for one caller, and is no part of the team.
    Subagent,
}

impl AgentSpec {
    /// The type of the agent that leads a team.
    pub const ORCHESTRATOR: &str = "orchestrator";
    /// The type of the member that judges the work on beads.
    pub const REVIEWER: &str = "reviewer";

    /// An agent named after its type, with no tools and the default model.
    pub fn new(role: &str, system_prompt: &str) -> Self {
        let (role, system_prompt) = (role.to_owned(), system_prompt.to_owned());
        Self { name: role.clone(), role, system_prompt, ..Self::default() }
    }

    /// Whether it leads its team.
    pub fn is_lead(&self) -> bool {
        self.role == Self::ORCHESTRATOR
    }
}

/// Names a model for [`Resources`](crate::Resources) to find. Empty means the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelChoice {
    /// The provider's name in the configuration.
    pub provider: Option<String>,
    /// A configured alias, or the provider's name for the model.
    pub model_id: Option<String>,
    /// Request fields that override the model's own.
    pub params: Map<String, Value>,
    /// The server to ask, in place of the provider's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// How hard it thinks, in place of the model's own setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}

impl ModelChoice {
    /// The model with this alias or name.
    pub fn named(model_id: &str) -> Self {
        Self { model_id: Some(model_id.to_owned()), ..Self::default() }
    }

    /// The same model, at this effort.
    pub fn with_effort(self, effort: Option<Effort>) -> Self {
        Self { effort, ..self }
    }

    /// The model for summaries, titles and other side work on the conversation of an agent that
    /// uses this model. That is `default`, unless the agent has a server of its own: its
    /// conversation is then never sent elsewhere.
    pub fn for_side_work<'a>(&'a self, default: &'a Self) -> &'a Self {
        if self.base_url.is_some() { self } else { default }
    }
}
