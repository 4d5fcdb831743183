//! The models, tools and rules of one session's team.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::OptionFuture;
use planck_agent::{
    AgentSpec, CallReport, Hooks, ModelChoice, ModelEntry, Permission, Resources, SEARCH_TOOLS,
    Tool, ToolGroup, ToolRole,
};
use planck_ai::{Model, Usage};
use planck_config::{Config, Project, Reviewer, instructions};
use serde_json::Value;

use super::{TeamServices, situation};
use crate::board;
use crate::budget::SessionBudget;
use crate::session::Session;
use crate::tools::{SessionToolHost, classify, skills, with_host_approval};

const TOP_SKILLS: usize = 5;

pub(super) struct TeamResources {
    pub services: Arc<TeamServices>,
    pub session: Session,
    /// The team's alias.
    pub alias: String,
    pub budget: SessionBudget,
}

impl TeamResources {
    fn project(&self) -> &Project {
        &self.services.project
    }

    /// `root` names the agent's folder, if that is not the workspace.
    async fn system_prompt_end(
        &self,
        agent: &AgentSpec,
        tools: &[&str],
        root: Option<&str>,
    ) -> String {
        let shown =
            self.services.workbench.as_ref().zip(root).map(|(it, root)| it.shown_path(root));
        let shown = OptionFuture::from(shown).await.flatten();
        let mut sections = instructions::of(&self.project().workspace, shown.as_deref().or(root));
        sections.push(situation::describe(&self.services, tools, root).await);
        if tools.contains(&skills::LOAD) {
            sections.extend(self.skill_index(agent).await);
        }
        if tools.contains(&"subagent") || tools.contains(&"spawn_agent") {
            sections.extend(self.project().snapshot().agents.agent_index());
        }
        sections.extend(self.services.sidecars.instructions(tools));
        sections.extend(self.services.host_instructions.iter().cloned());
        self.mask(&sections.join("\n\n")).into_owned()
    }

    fn config(&self) -> Arc<Config> {
        self.project().config()
    }

    /// The lead of the default team has all the sidecars' tools without listing them.
    fn sidecar_tools_of(&self, agent: &AgentSpec) -> Vec<String> {
        let is_solo =
            || self.project().snapshot().team(&self.alias).is_ok_and(|team| team.is_solo());
        if agent.is_lead() && is_solo() {
            self.services.tool_names.of_sidecars_and_board()
        } else {
            Vec::new()
        }
    }

    async fn skill_index(&self, agent: &AgentSpec) -> Option<String> {
        let weights = self
            .services
            .database
            .skill_weights(&self.alias, &agent.name)
            .await
            .unwrap_or_default();
        let snapshot = self.project().snapshot();
        for name in agent.skills.iter().filter(|name| snapshot.skills.get(name).is_none()) {
            tracing::warn!(
                "{} goes without the skill `{name}`: there is no such skill",
                agent.name
            );
        }
        snapshot.skills.index(
            &agent.skills,
            &weights,
            snapshot.config.top_skills.unwrap_or(TOP_SKILLS),
        )
    }
}

#[async_trait]
impl Resources for TeamResources {
    fn model(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        self.config().models.resolve(choice).map(|entry| self.session.monitoring().observe(entry))
    }

    fn model_for_spawn(&self, choice: &ModelChoice) -> Result<ModelEntry, String> {
        let entry = self.model(choice)?;
        let is_configured =
            self.models().iter().any(|known| known.model.origin() == entry.model.origin());
        let has_run_budget = self.budget.has_run_budget();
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
        let (services, session) = (&self.services, &self.session);
        if let Some(problem) = self.project().snapshot().unapplied_restriction(&self.alias) {
            return Err(problem.clone());
        }
        let (workspace, jobs) = (self.project().workspace.clone(), services.jobs.clone());
        let host = Arc::new(SessionToolHost { session: session.clone(), workspace, jobs });
        let workbench = OptionFuture::from(services.workbench.as_ref().map(|it| it.tools(host)));
        let (built_in, ()) = tokio::join!(workbench, services.sidecars.ready());
        let mut built_in = built_in.transpose()?.unwrap_or_default();
        built_in.extend(skills::tools(&services.project, &services.database, &self.alias));
        if services.sidecars.has_bundled() {
            built_in.extend(board::tools(services.board.clone(), services.verifier.clone()));
        }
        if self.config().models.has_classifier() {
            built_in.push(classify::with(self.config(), session.monitoring().clone()));
        }
        // Of two tools with one name the first is used, so the host's tools override all others.
        let others = services.sidecars.add_tools(built_in, &self.alias, None);
        let tools = services.host_tools.iter().cloned().chain(others);
        let wrapped = |tool| session.extensions().iter().fold(tool, |tool, it| it.wrap_tool(tool));
        Ok(tools.map(|tool| with_host_approval(wrapped(tool), session, &services.vault)).collect())
    }

    async fn tools_revision(&self) -> u64 {
        self.services.sidecars.tools_revision().await
    }

    fn tool_groups(&self) -> Vec<ToolGroup> {
        self.services.tool_names.searchable()
    }

    fn implied_tools(&self, agent: &AgentSpec) -> Vec<String> {
        let implied = [
            (skills::LOAD, true),
            (skills::LIST, agent.is_lead()),
            (classify::NAME, agent.is_lead() && self.config().models.has_classifier()),
        ];
        let implied = implied.into_iter().filter(|(_, has)| *has).map(|(name, _)| name.to_owned());
        self.sidecar_tools_of(agent).into_iter().chain(implied).collect()
    }

    async fn defined_agent(&self, name: &str) -> Result<Option<AgentSpec>, String> {
        self.agent_from_file(name).await
    }

    fn tool_role(&self, tool: &str) -> ToolRole {
        board::role_of(tool).unwrap_or_default()
    }

    fn is_reviewer(&self, agent: &AgentSpec) -> bool {
        agent.role == AgentSpec::REVIEWER
            || self.config().autopilot.reviewer == Reviewer::Named(agent.name.clone())
    }

    fn warnings(&self, agent: &AgentSpec) -> Vec<String> {
        let mut warnings = self.services.sidecars.problems();
        warnings.extend(self.services.sidecars.missing_hooks(agent));
        if agent.is_lead() {
            warnings.extend(self.services.tool_names.unknown_in_config());
            warnings.extend(self.services.tool_names.unknown_in_team(&self.alias, false));
        }
        warnings.retain(|warning| self.session.is_new_warning(warning));
        warnings
    }

    fn hooks(&self) -> Option<&dyn Hooks> {
        Some(self)
    }

    fn is_attended(&self) -> bool {
        self.session.host().attended
    }

    fn has_approver(&self) -> bool {
        self.session.host().attended && !self.session.host().lacks_approver
    }

    fn allows(&self, tool: &str) -> bool {
        self.config().allows(tool)
    }

    async fn permission(&self, tool: &str) -> Permission {
        // These do nothing by themselves: the rules apply to the tool that is called through them.
        if SEARCH_TOOLS.contains(&tool) {
            return Permission::Allow;
        }
        self.services.permissions.of(tool).await
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.project().mask(text)
    }

    async fn instructions(&self, agent: &AgentSpec, tools: &[&str]) -> String {
        self.system_prompt_end(agent, tools, None).await
    }

    async fn instructions_at(&self, agent: &AgentSpec, tools: &[&str], root: &str) -> String {
        self.system_prompt_end(agent, tools, Some(root)).await
    }

    async fn news(&self, tools: &[&str], known: &mut Value) -> Option<String> {
        let skills = tools
            .contains(&skills::LOAD)
            .then(|| self.project().snapshot().skills.change_notice(&mut known["skills"]));
        let moved = instructions::move_notice(&self.project().workspace, known);
        let notices = [moved, situation::date_notice(known), skills.flatten()];
        notices.into_iter().flatten().reduce(|all, more| format!("{all}\n\n{more}"))
    }

    async fn check_budget(&self, spent: f64) -> Result<(), String> {
        self.budget.check(spent).await
    }

    fn cost_warning(&self, model: &Model, usage: &Usage) -> Option<String> {
        let warning = self.config().budget.warning(model, usage, self.budget.has_run_budget());
        warning.filter(|warning| self.session.is_new_warning(warning))
    }

    fn call_ended(&self, report: &CallReport<'_>) {
        self.session.monitoring().tool_call(report);
    }

    async fn spill(&self, text: &str, root: Option<&str>) -> Option<String> {
        self.services.workbench.as_ref()?.at(root).ok()?.spill(text).await
    }

    fn note_prompt(&self, session: &str) {
        self.session.extensions().iter().for_each(|it| it.prompt_joined(session));
    }

    async fn come_to_rest(&self, session: &str) -> Option<String> {
        let mut notices = Vec::new();
        for extension in self.session.extensions() {
            notices.extend(extension.at_rest(session).await);
        }
        (!notices.is_empty()).then(|| notices.join("\n"))
    }
}
