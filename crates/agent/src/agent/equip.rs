//! Gives a turn its model and tools, and starts a new context if they have changed.

use std::fmt::Write;
use std::sync::Arc;

use planck_ai::ToolSpec;

use super::{Agent, Halt, Turn};
use crate::record::{Entry, Prefix};
use crate::team::{Start, tools};
use crate::{AgentSpec, Caller, Tool};

/// The tools that an agent has been granted. Nothing else can be called.
pub(super) struct Toolbox(Vec<Arc<dyn Tool>>);

impl Toolbox {
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.0.iter().find(|tool| tool.spec().name == name)
    }

    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.0.iter().map(|tool| tool.spec())
    }
}

impl Agent {
    pub(super) async fn equip(&mut self, start: &Start) -> Result<Turn, Halt> {
        let spec = &start.spec;
        let model = self.resources.model(&spec.model).map_err(Halt::Failed)?;
        let available = start.cancel.run_until_cancelled(self.resources.tools()).await;
        let available = available.ok_or(Halt::Interrupted)?.map_err(Halt::Failed)?;
        let (tools, warnings) = self.grant(spec, &available);

        let origin = model.model.origin();
        let unchanged =
            |prefix: &Prefix| prefix.origin == origin && tools.specs().eq(&prefix.tools);
        if !self.history.prefix().is_some_and(unchanged) {
            for warning in warnings {
                self.notify(warning).await?;
            }
            let system = system_prompt(start, &self.resources.instructions(spec).await);
            let prefix = Prefix {
                origin: origin.to_owned(),
                system,
                tools: tools.specs().cloned().collect(),
            };
            self.record(Entry::Prefix(prefix)).await?;
        }
        let caller = Caller {
            session: self.session.clone(),
            agent_id: self.id.clone(),
            name: spec.name.clone(),
            role: spec.role.clone(),
        };
        Ok(Turn { caller, model, tools, cancel: start.cancel.clone() })
    }

    /// The agent's tools, and why any that it lists is not among them.
    fn grant(&self, spec: &AgentSpec, available: &[Arc<dyn Tool>]) -> (Toolbox, Vec<String>) {
        let mut by_role = tools::delegation(&self.link);
        if spec.is_lead() {
            by_role.extend(tools::orchestration(&self.link, &self.resources));
        }
        let (by_role, mut granted, mut warnings) =
            (Toolbox(by_role), Toolbox(Vec::new()), Vec::new());
        for name in spec.tools.iter().filter(|name| by_role.get(name).is_none()) {
            let found = available.iter().find(|tool| tool.spec().name == *name);
            let problem = match found.map(|tool| (tool, tool.spec().unportable())) {
                _ if tools::ORCHESTRATION.contains(&name.as_str()) => {
                    "only the orchestrator may have it"
                }
                None => "there is no such tool",
                Some((_, Some(problem))) => problem,
                Some((tool, None)) => {
                    granted.0.extend(granted.get(name).is_none().then(|| tool.clone()));
                    continue;
                }
            };
            warnings.push(format!("{} goes without `{name}`: {problem}", spec.name));
        }
        granted.0.extend(by_role.0);
        granted.0.retain(|tool| self.resources.allows(&tool.spec().name));
        (granted, warnings)
    }
}

fn system_prompt(start: &Start, instructions: &str) -> String {
    let mut team = String::new();
    if !start.teammates.is_empty() {
        team = format!("Your name is {}. Your teammates:", start.spec.name);
    }
    for (name, description) in &start.teammates {
        let colon = if description.is_empty() { "" } else { ": " };
        let _ = write!(team, "\n- {name}{colon}{description}");
    }
    let sections = [start.spec.system_prompt.trim(), &team, instructions.trim()];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n")
}
