//! Lets a tool consult an agent of its own choosing, such as a reviewer. That agent is a team of
//! one with no log, so nothing that the caller's team has said can reach it.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use planck_ai::ToolSpec;
use serde_json::Value;

use crate::{
    AgentSpec, CallReport, Event, EventKind, ModelChoice, ModelEntry, Permission, Record,
    Resources, Store, Team, TeamSetup, Tool, ToolContext, ToolOutput, TurnOutcome,
};

/// An agent that works for one call of a tool. It stops when this is dropped.
pub struct Consultant {
    team: Team,
    host: Arc<Host>,
}

struct Host {
    /// The call that consults.
    context: ToolContext,
    spec: AgentSpec,
    root: String,
    model: ModelEntry,
    tools: Vec<Arc<dyn Tool>>,
    /// What the agent said last, or why its turn failed.
    ending: Mutex<Result<String, String>>,
}

impl ToolContext {
    /// The members of the caller's team as it is defined, each with the model that it uses.
    pub async fn members(&self) -> Vec<AgentSpec> {
        self.link.ask(|team| team.defined_members()).await.unwrap_or_default()
    }

    /// Starts an agent whose tools run at `root`. It has `own_tools`, and those of its spec that
    /// need no approval. What it spends is charged to the caller.
    pub async fn consult(
        &self,
        spec: &AgentSpec,
        root: &str,
        own_tools: Vec<Arc<dyn Tool>>,
    ) -> Result<Consultant, String> {
        let (resources, mut tools) = (&self.resources, own_tools);
        for tool in resources.tools().await? {
            let name = &tool.spec().name;
            if spec.tools.contains(name)
                && resources.allows(name)
                && resources.permission(name).await == Permission::Allow
            {
                tools.push(Arc::new(AtRoot { tool, root: root.to_owned() }));
            }
        }
        let mut lead = AgentSpec::new(AgentSpec::ORCHESTRATOR, &spec.system_prompt);
        lead.name.clone_from(&spec.name);
        lead.model.clone_from(&spec.model);
        lead.tools = tools.iter().map(|tool| tool.spec().name.clone()).collect();
        let records = Team::founding_records(&[lead], None).map_err(|why| why.to_string())?;
        let host = Arc::new(Host {
            context: self.clone(),
            spec: spec.clone(),
            root: root.to_owned(),
            model: resources.model(&spec.model)?,
            tools,
            ending: Mutex::new(Ok(String::new())),
        });
        let mut setup = TeamSetup::new(&self.caller.session, records, host.clone(), host.clone());
        setup.parent = Some(self.link.clone());
        Ok(Consultant { team: Team::start(setup).map_err(|why| why.to_string())?, host })
    }
}

impl Consultant {
    /// Gives it a prompt, and returns its last words. An error says why its turn failed.
    pub async fn ask(&self, prompt: &str) -> Result<String, String> {
        self.host.set_ending(Ok(String::new()));
        self.team.prompt(prompt).await.map_err(|why| why.to_string())?;
        self.team.idle().await.map_err(|why| why.to_string())?;
        self.host.ending.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Host {
    fn set_ending(&self, ending: Result<String, String>) {
        *self.ending.lock().unwrap_or_else(PoisonError::into_inner) = ending;
    }
}

#[async_trait]
impl Resources for Host {
    fn model(&self, _: &ModelChoice) -> Result<ModelEntry, String> {
        Ok(self.model.clone())
    }

    fn models(&self) -> Vec<ModelEntry> {
        Vec::new()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String> {
        Ok(self.tools.clone())
    }

    fn tool_groups(&self) -> Vec<crate::ToolGroup> {
        self.context.resources.tool_groups()
    }

    fn allows(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.spec().name == name)
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.context.resources.mask(text)
    }

    async fn instructions(&self, _: &AgentSpec, tools: &[&str]) -> String {
        self.context.resources.instructions_at(&self.spec, tools, &self.root).await
    }

    async fn check_budget(&self, _spent: f64) -> Result<(), String> {
        self.context.check_budget().await
    }

    fn call_ended(&self, report: &CallReport<'_>) {
        self.context.resources.call_ended(report);
    }
}

#[async_trait]
impl Store for Host {
    async fn append(&self, _: &[Record], events: &[Event]) -> Result<(), String> {
        for event in events {
            match &event.kind {
                EventKind::UsageDelta { delta: usage, .. } | EventKind::SideUsage { usage, .. } => {
                    self.context.spend(&self.spec.name, &self.model.model, *usage).await;
                }
                EventKind::Error { reason } => self.set_ending(Err(reason.clone())),
                EventKind::TurnEnd { outcome: TurnOutcome::Failed, .. } => {}
                EventKind::TurnEnd { text, .. } => self.set_ending(Ok(text.clone())),
                _ => {}
            }
        }
        Ok(())
    }
}

struct AtRoot {
    tool: Arc<dyn Tool>,
    root: String,
}

#[async_trait]
impl Tool for AtRoot {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn is_ordered(&self) -> bool {
        self.tool.is_ordered()
    }

    fn is_read_only(&self) -> bool {
        self.tool.is_read_only()
    }

    async fn call(&self, arguments: Value, mut context: ToolContext) -> ToolOutput {
        context.caller.root = Some(self.root.clone());
        self.tool.call(arguments, context).await
    }
}
