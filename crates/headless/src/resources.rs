//! What one session's team draws on.

use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{AgentSpec, ModelChoice, ModelEntry, Resources, Tool};
use serde_json::Value;

use crate::config::Config;
use crate::library::instructions;
use crate::planck::Core;
use crate::tools::{classify, skills};

const TOP_SKILLS: usize = 5;

pub(crate) struct TeamResources {
    pub core: Arc<Core>,
    /// The alias of the team.
    pub team: String,
}

impl TeamResources {
    fn config(&self) -> Arc<Config> {
        self.core.library.current().config.clone()
    }

    async fn skill_index(&self, agent: &AgentSpec) -> Option<String> {
        let weights =
            self.core.database.skill_weights(&self.team, &agent.name).await.unwrap_or_default();
        let shelf = self.core.library.current();
        for name in agent.skills.iter().filter(|name| shelf.skills.get(name).is_none()) {
            tracing::warn!(
                "{} goes without the skill `{name}`: there is no such skill",
                agent.name
            );
        }
        shelf.skills.index(&agent.skills, &weights, shelf.config.top_skills.unwrap_or(TOP_SKILLS))
    }
}

#[async_trait]
impl Resources for TeamResources {
    fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        self.config().models.resolve(choice)
    }

    fn model_for_spawn(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        let entry = self.model(choice)?;
        let is_configured =
            self.models().iter().any(|known| known.model.origin() == entry.model.origin());
        if self.config().budget.is_set() && !is_configured && !entry.model.is_priced() {
            return Err(format!(
                "The budget could not count `{}`, which has no known price. Choose from list_models.",
                entry.id
            ));
        }
        Ok(entry)
    }

    fn utility_model(&self) -> Option<ModelChoice> {
        self.config().utility_model.as_deref().map(ModelChoice::named)
    }

    fn models(&self) -> Vec<ModelEntry> {
        self.config().models.list()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String> {
        // The first of a name is the one granted, so the host's replace the built-in ones.
        let mut tools = self.core.host.tools.clone();
        if let Some(workbench) = &self.core.workbench {
            tools.extend(workbench.tools().await?);
        }
        tools.extend(skills::tools(&self.core, &self.team));
        tools.extend(
            Some(self.config()).filter(|config| config.models.has_classifier()).map(classify::with),
        );
        Ok(tools)
    }

    fn implied_tools(&self, agent: &AgentSpec) -> Vec<String> {
        let implied = [
            (skills::LOAD, true),
            (skills::LIST, agent.is_lead()),
            (classify::NAME, agent.is_lead() && self.config().models.has_classifier()),
        ];
        implied.into_iter().filter(|(_, has)| *has).map(|(name, _)| name.to_owned()).collect()
    }

    fn is_attended(&self) -> bool {
        self.core.host.attended
    }

    fn allows(&self, tool: &str) -> bool {
        self.config()
            .allowed_tools
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|name| name == tool))
    }

    async fn instructions(&self, agent: &AgentSpec, tools: &[&str]) -> String {
        let mut sections = instructions::of(&self.core.workspace);
        if tools.contains(&skills::LOAD) {
            sections.extend(self.skill_index(agent).await);
        }
        sections.extend(self.core.host.instructions.iter().cloned());
        sections.join("\n\n")
    }

    async fn news(&self, tools: &[&str], known: &mut Value) -> Option<String> {
        tools
            .contains(&skills::LOAD)
            .then(|| self.core.library.current().skills.news(&mut known["skills"]))?
    }

    async fn check_budget(&self, spent: f64) -> Result<(), String> {
        let budget = self.config().budget;
        let within = |setting: &str, spent: f64, limit: f64| match spent < limit {
            true => Ok(()),
            false => Err(format!(
                "the budget is used up: ${spent:.4} spent of ${limit}; raise \
                 `budget.{setting}` in config.json to go on"
            )),
        };
        if let Some(limit) = budget.session_usd {
            within("session_usd", spent, limit)?;
        }
        if let Some(limit) = budget.daily_usd {
            within(
                "daily_usd",
                self.core.database.spent_today().await.map_err(|error| error.to_string())?,
                limit,
            )?;
        }
        Ok(())
    }

    async fn spill(&self, text: &str) -> Option<String> {
        self.core.workbench.as_ref()?.spill(text).await
    }
}
