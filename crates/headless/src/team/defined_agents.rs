//! Makes an agent from its file, with this workspace's tools and models.

use planck_agent::{AgentSpec, ModelChoice, Resources};
use planck_config::{AgentProfile, Config};

use super::resources::TeamResources;
use crate::tools::skills;

/// Teammates see this much of its description in every prompt.
const MAX_DESCRIPTION_BYTES: usize = 200;

impl TeamResources {
    pub(super) async fn agent_from_file(&self, name: &str) -> Result<Option<AgentSpec>, String> {
        let snapshot = self.services.project.snapshot();
        let Some(file) = snapshot.agents.get(name) else { return Ok(None) };
        let Some(profile) = file.agent.as_ref().filter(|_| !file.hidden) else {
            let why = file.refusal().unwrap_or("it has `disable-model-invocation`");
            return Err(format!("The agent `{name}` cannot be used: {why}."));
        };
        let mut spec = AgentSpec::new(&file.name, &file.body);
        spec.description =
            planck_sidecar_kit::head(&file.description, MAX_DESCRIPTION_BYTES).into();
        spec.tools = self.tools_for(profile).await?;
        spec.skills.clone_from(&profile.skills);
        spec.max_rounds = profile.max_rounds;
        spec.model = model_for(profile, &snapshot.config).unwrap_or_default();
        Ok(Some(spec))
    }

    async fn tools_for(&self, profile: &AgentProfile) -> Result<Vec<String>, String> {
        let offered = self.tools().await?;
        let only_reads =
            |name: &str| offered.iter().any(|it| it.spec().name == name && it.is_read_only());
        let tools = self.services.tool_names.identities().into_iter().filter(|tool| {
            let is_for_its_skills = tool.name == skills::LOAD && !profile.skills.is_empty();
            is_for_its_skills
                || profile.admits(tool) && (!profile.only_reads || only_reads(&tool.name))
        });
        Ok(tools.map(|tool| tool.name).collect())
    }
}

/// The configured model that the file names, as `haiku` names `claude-haiku-4-5`. A file never
/// brings in a model that the user has not configured.
fn model_for(profile: &AgentProfile, config: &Config) -> Option<ModelChoice> {
    let (wanted, models) = (profile.model.as_ref()?.to_lowercase(), config.models.list());
    let by_alias = models.iter().filter(|entry| entry.id.to_lowercase() == wanted);
    let by_name = models.iter().filter(|it| it.model.name().to_lowercase().contains(&wanted));
    let mut choices = by_alias.chain(by_name).map(|entry| ModelChoice::named(&entry.id));
    choices.find(|choice| config.models.resolve(choice).is_ok())
}
