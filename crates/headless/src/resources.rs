//! What one session's team draws on.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::future::OptionFuture;
use planck_agent::{AgentSpec, Hooks, ModelChoice, ModelEntry, Permission, Resources, Tool};
use planck_ai::{Model, Usage};
use serde_json::Value;

use crate::budget::Allowance;
use crate::checkpoints::watched;
use crate::config::Config;
use crate::config::permissions::Level;
use crate::library::instructions;
use crate::planck::Core;
use crate::tools::workbench::Workbench;
use crate::tools::{classify, skills};
use crate::{autopilot, lock};

const TOP_SKILLS: usize = 5;
/// With the built-in ones, this stays under the 128 tools that OpenAI takes in a request.
const MAX_IMPLIED_TOOLS: usize = 100;

pub(crate) struct TeamResources {
    pub core: Arc<Core>,
    /// The alias of the team.
    pub team: String,
    /// What the session's listeners have been told.
    pub warned: Arc<Mutex<HashSet<String>>>,
    pub allowance: Allowance,
}

impl TeamResources {
    fn config(&self) -> Arc<Config> {
        self.core.library.current().config.clone()
    }

    /// The lead of the default team has them all without listing them.
    fn sidecar_tools_of(&self, agent: &AgentSpec) -> Vec<String> {
        let is_solo =
            || self.core.library.current().team(&self.team).is_ok_and(|team| team.is_solo());
        if agent.is_lead() && is_solo() { self.core.sidecar_tool_names() } else { Vec::new() }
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
        let has_run_budget = self.allowance.has_run_budget();
        if !is_configured && self.config().budget.cannot_count(&entry.model, has_run_budget) {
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
        if let Some(problem) = self.core.library.current().unapplied_restriction(&self.team) {
            return Err(problem.clone());
        }
        let workbench = OptionFuture::from(self.core.workbench.as_ref().map(Workbench::tools));
        let (built_in, ()) = tokio::join!(workbench, self.core.ready_sidecars());
        let mut built_in = built_in.transpose()?.unwrap_or_default();
        built_in.extend(skills::tools(&self.core, &self.team));
        built_in
            .extend(self.core.host.batteries.is_some().then(|| autopilot::done_tool(&self.core)));
        built_in.extend(
            Some(self.config()).filter(|config| config.models.has_classifier()).map(classify::with),
        );
        // The first of a name is the one granted, so the host's replace all others.
        let others = self.core.with_sidecar_tools(built_in, &self.team, None);
        let tools = self.core.host.tools.iter().cloned().chain(others);
        Ok(tools.map(|tool| watched(&self.core, tool)).collect())
    }

    fn implied_tools(&self, agent: &AgentSpec) -> Vec<String> {
        let implied = [
            (skills::LOAD, true),
            (skills::LIST, agent.is_lead()),
            (classify::NAME, agent.is_lead() && self.config().models.has_classifier()),
        ];
        let implied = implied.into_iter().filter(|(_, has)| *has).map(|(name, _)| name.to_owned());
        self.sidecar_tools_of(agent).into_iter().take(MAX_IMPLIED_TOOLS).chain(implied).collect()
    }

    fn warnings(&self, agent: &AgentSpec) -> Vec<String> {
        let mut warnings = self.core.sidecar_problems();
        warnings.extend(self.core.sidecars.missing_hooks(agent));
        if agent.is_lead() {
            warnings.extend(self.core.unknown_configured_tools());
            warnings.extend(self.core.unknown_team_tools(&self.team, false));
        }
        if self.sidecar_tools_of(agent).len() > MAX_IMPLIED_TOOLS {
            warnings.push(format!(
                "the default team has only the first {MAX_IMPLIED_TOOLS} of the sidecars' tools; \
                 choose among them in a TEAM.json"
            ));
        }
        warnings.retain(|warning| lock(&self.warned).insert(warning.clone()));
        warnings
    }

    fn hooks(&self) -> Option<&dyn Hooks> {
        Some(self)
    }

    fn is_attended(&self) -> bool {
        self.core.host.attended
    }

    fn has_approver(&self) -> bool {
        self.core.host.attended && !self.core.host.lacks_approver
    }

    fn allows(&self, tool: &str) -> bool {
        self.config().allows(tool)
    }

    async fn permission(&self, tool: &str) -> Permission {
        self.core.permission(tool).await
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.core.mask(text)
    }

    async fn instructions(&self, agent: &AgentSpec, tools: &[&str]) -> String {
        let mut sections = instructions::of(&self.core.workspace);
        sections.extend(self.core.confinement_instructions(tools));
        if tools.contains(&skills::LOAD) {
            sections.extend(self.skill_index(agent).await);
        }
        sections.extend(self.core.host.instructions.iter().cloned());
        self.core.mask(&sections.join("\n\n")).into_owned()
    }

    async fn instructions_at(&self, agent: &AgentSpec, tools: &[&str], root: &str) -> String {
        let own = format!(
            "Your folder, where relative paths and commands start, is {root}. It is a git work tree \
             of the project, for this task alone. Change nothing outside it."
        );
        self.instructions(agent, tools).await.replacen(
            &instructions::place(&self.core.workspace),
            &own,
            1,
        )
    }

    async fn news(&self, tools: &[&str], known: &mut Value) -> Option<String> {
        let skills = tools
            .contains(&skills::LOAD)
            .then(|| self.core.library.current().skills.news(&mut known["skills"]));
        let moved = instructions::news_of_move(&self.core.workspace, known);
        moved.into_iter().chain(skills.flatten()).reduce(|all, more| format!("{all}\n\n{more}"))
    }

    async fn check_budget(&self, spent: f64) -> Result<(), String> {
        self.allowance.check(&self.core, spent).await
    }

    fn cost_warning(&self, model: &Model, usage: &Usage) -> Option<String> {
        let warning = self.config().budget.warning(model, usage, self.allowance.has_run_budget());
        warning.filter(|warning| lock(&self.warned).insert(warning.clone()))
    }

    async fn spill(&self, text: &str) -> Option<String> {
        self.core.workbench.as_ref()?.spill(text).await
    }

    fn note_prompt(&self, session: &str) {
        self.core.checkpoints.note_prompt(session);
    }

    async fn come_to_rest(&self, session: &str) -> Option<String> {
        self.core.store_checkpoint(session).await
    }
}

impl Core {
    pub async fn permission(&self, tool: &str) -> Permission {
        // Every call comes by here first, and any tool's result may hold one of them.
        self.update_app_secrets().await;
        let config = self.library.current().config.clone();
        let reason = match config.permissions.level(tool) {
            Level::Deny => {
                return Permission::Deny(format!("`permissions` in config.json denies `{tool}`"));
            }
            _ if self.host.approves_all => None,
            level => {
                let needs_confinement = tool == "bash" && !config.permissions.names(tool);
                let unconfined =
                    if needs_confinement { self.unconfined_because().await } else { None };
                unconfined.or((level == Level::Ask)
                    .then(|| format!("`permissions` in config.json asks before `{tool}`")))
            }
        };
        reason.map_or(Permission::Allow, Permission::Ask)
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.library.app_secrets.mask(self.library.current().config.credentials.mask(text))
    }
}
