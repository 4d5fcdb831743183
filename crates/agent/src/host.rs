//! What a team needs from the program that runs it.

use std::sync::Arc;

use async_trait::async_trait;
use planck_ai::Model;

use crate::{AgentSpec, Event, ModelChoice, Record, Tool};

/// A model, under the name by which it is configured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelEntry {
    /// Its alias.
    pub id: String,
    /// The model.
    pub model: Model,
}

impl ModelEntry {
    /// `model`, known as `id`.
    pub fn new(id: impl Into<String>, model: Model) -> Self {
        Self { id: id.into(), model }
    }
}

/// Models, tools and policy. Error texts are shown to people and to models.
#[async_trait]
pub trait Resources: Send + Sync {
    /// The model for `choice`.
    fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, String>;

    /// The models that an orchestrator can choose from.
    fn models(&self) -> Vec<ModelEntry>;

    /// Every tool that can be granted. Asked at the start of each turn.
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String>;

    /// Whether any agent may have this tool. It can withhold the team's own tools too.
    fn allows(&self, _tool: &str) -> bool {
        true
    }

    /// The end of this agent's system prompt. Asked once for each context.
    async fn instructions(&self, _agent: &AgentSpec) -> String {
        String::new()
    }

    /// Asked before each request, with the dollars that the team has spent. An error fails the turn.
    async fn check_budget(&self, _spent: f64) -> Result<(), String> {
        Ok(())
    }

    /// Saves a result that is too long to show, and gives a path that `read` can open.
    async fn spill(&self, _text: &str) -> Option<String> {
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
