//! What the teams of a workspace draw on.

use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{AgentSpec, ModelChoice, ModelEntry, Resources, Tool};

use crate::instructions;
use crate::planck::Core;

#[async_trait]
impl Resources for Core {
    fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        self.library.current().config.models.resolve(choice)
    }

    fn models(&self) -> Vec<ModelEntry> {
        self.library.current().config.models.list()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String> {
        // The first of a name is the one granted, so the host's replace the built-in ones.
        let mut tools = self.host.tools.clone();
        if let Some(workbench) = &self.workbench {
            tools.extend(workbench.tools().await?);
        }
        Ok(tools)
    }

    fn allows(&self, tool: &str) -> bool {
        let shelf = self.library.current();
        shelf
            .config
            .allowed_tools
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|name| name == tool))
    }

    async fn instructions(&self, _agent: &AgentSpec) -> String {
        let mut sections = instructions::of(&self.workspace);
        sections.extend(self.host.instructions.iter().cloned());
        sections.join("\n\n")
    }

    async fn check_budget(&self, spent: f64) -> Result<(), String> {
        let budget = self.library.current().config.budget;
        let within = |setting: &str, spent: f64, limit: f64| match spent < limit {
            true => Ok(()),
            false => Err(format!(
                "the budget is used up: ${spent:.4} spent of ${limit}; raise `budget.{setting}` in config.json to go on"
            )),
        };
        if let Some(limit) = budget.session_usd {
            within("session_usd", spent, limit)?;
        }
        if let Some(limit) = budget.daily_usd {
            within(
                "daily_usd",
                self.database.spent_today().await.map_err(|error| error.to_string())?,
                limit,
            )?;
        }
        Ok(())
    }

    async fn spill(&self, text: &str) -> Option<String> {
        self.workbench.as_ref()?.spill(text).await
    }
}
