//! What models were used for, and what that cost.

use planck_agent::AgentState;
use planck_ai::Model;

use crate::Planck;

impl Planck {
    /// The model that `provider` knows as `name`, if the configuration or a team names it. An
    /// orchestrator can spawn workers on others.
    pub fn configured_model(&self, provider: &str, name: &str) -> Option<Model> {
        let shelf = self.0.library.current();
        let models = &shelf.config.models;
        let of_members = shelf.teams().flat_map(|team| &team.members).map(|it| it.model.clone());
        let utility = shelf.config.utility_model.as_deref().map(planck_agent::ModelChoice::named);
        let named = of_members.chain(utility).flat_map(|choice| models.resolve(&choice));
        let mut known = models.list().into_iter().chain(named).map(|entry| entry.model);
        known.find(|model| model.provider().name() == provider && model.name() == name)
    }

    /// Whether this agent has used a model, and its cost of zero only means that no price is known.
    pub fn is_unpriced(&self, agent: &AgentState) -> bool {
        (agent.usage.input_tokens > 0 || agent.context_tokens > 0)
            && agent.usage.cost == 0.0
            && !self.model(&agent.model).is_ok_and(|entry| is_free(&entry.model))
    }
}

/// The user has said that it costs nothing.
fn is_free(model: &Model) -> bool {
    model.options().price.is_some_and(|it| it.input == Some(0.0) && it.output == Some(0.0))
}
