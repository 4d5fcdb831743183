//! Tells the host how each request to a model and each call of a tool went, for its metrics.

use std::sync::Arc;

use planck_agent::{CallReport, ModelChoice, ModelEntry};
use planck_ai::{AttemptReport, Model};
use planck_config::Project;

/// Its methods must not block.
pub trait Monitor: Send + Sync {
    /// `is_configured` is false for a model that neither the configuration nor a team names. An
    /// orchestrator can spawn workers on a model of any name.
    fn model_request(&self, model: &Model, is_configured: bool, report: &AttemptReport);

    /// A call of a tool has ended.
    fn tool_call(&self, report: &CallReport<'_>);
}

/// The host's monitor, if it has one.
#[derive(Clone)]
pub(crate) struct Monitoring {
    pub project: Arc<Project>,
    pub monitor: Option<Arc<dyn Monitor>>,
}

impl Monitoring {
    /// The same model and fallbacks, with their requests reported.
    pub fn observe(&self, mut entry: ModelEntry) -> ModelEntry {
        let Some(monitor) = self.monitor.clone() else { return entry };
        let project = self.project.clone();
        entry.model = entry.model.with_observer(move |model, report| {
            monitor.model_request(model, is_configured(&project, model), report);
        });
        entry.fallbacks = entry.fallbacks.into_iter().map(|it| self.observe(it)).collect();
        entry
    }

    pub fn tool_call(&self, report: &CallReport<'_>) {
        self.monitor.iter().for_each(|monitor| monitor.tool_call(report));
    }
}

fn is_configured(project: &Project, model: &Model) -> bool {
    let snapshot = project.snapshot();
    let models = &snapshot.config.models;
    let of_members = snapshot.teams().flat_map(|team| &team.members).map(|it| it.model.clone());
    let utility = snapshot.config.utility_model.as_deref().map(ModelChoice::named);
    let named = of_members.chain(utility).flat_map(|choice| models.resolve(&choice));
    let mut known = models.list().into_iter().chain(named).map(|entry| entry.model);
    known.any(|it| it.provider().name() == model.provider().name() && it.name() == model.name())
}
