//! Runs the agent that a turn-end hook asks for, as a team of one that keeps no log. It has no
//! hooks, so it cannot trigger another side agent.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use planck_agent::{
    AgentSpec, CallReport, Caller, Event, EventKind, ModelChoice, ModelEntry, Permission, Record,
    Resources, Store, Team, TeamError, TeamSetup, Tool,
};
use planck_config::lock;
use planck_sandbox::Vault;
use planck_sidecar_kit::SideAgent;
use planck_store::Database;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::permissions::Permissions;
use crate::session::Session;
use crate::sidecars::Sidecars;
use crate::tools::{ToolNames, skills, write_skill};

const MAX_WAITING: usize = 16;
const MAX_REQUESTS: u32 = 8;
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// Runs the side agents of a workspace.
pub(crate) struct SideAgents {
    database: Arc<Database>,
    sidecars: Arc<Sidecars>,
    permissions: Permissions,
    tool_names: ToolNames,
    vault: Arc<Vault>,
    /// They run one at a time, so that each sees the skills of the one before.
    one_at_a_time: Semaphore,
    queue: Semaphore,
}

/// A side agent, and the turn that it follows.
pub(super) struct SideAgentJob {
    pub session: Session,
    pub team: String,
    pub caller: Caller,
    /// The sidecar whose hook asked for the agent.
    pub sidecar: String,
    pub agent: SideAgent,
}

/// The model, tools and bookkeeping of one side agent.
struct SideAgentHost {
    job: SideAgentJob,
    permissions: Permissions,
    model: ModelEntry,
    tools: Vec<Arc<dyn Tool>>,
    requests: AtomicU32,
    failure: Mutex<Option<String>>,
}

impl SideAgents {
    pub fn new(
        database: Arc<Database>,
        sidecars: Arc<Sidecars>,
        permissions: Permissions,
        tool_names: ToolNames,
        vault: Arc<Vault>,
    ) -> Arc<Self> {
        let (one_at_a_time, queue) = (Semaphore::new(1), Semaphore::new(MAX_WAITING));
        Arc::new(Self { database, sidecars, permissions, tool_names, vault, one_at_a_time, queue })
    }

    /// An error is a notice for the session.
    pub(super) async fn run(&self, job: SideAgentJob) -> Result<(), String> {
        let name = job.agent.name.clone();
        let done = async {
            let _place = self.queue.try_acquire().map_err(|_| "too many are waiting")?;
            let _lock = self.one_at_a_time.acquire().await;
            let Some(host) = self.host_for(job).await? else { return Ok(()) };
            let worked = timeout(TIME_LIMIT, host.clone().work()).await;
            worked
                .map_err(|_| format!("it was stopped after {TIME_LIMIT:?}"))?
                .map_err(|e| e.to_string())?;
            lock(&host.failure).take().map_or(Ok(()), Err)
        };
        done.await
            .map_err(|cause: String| format!("the side agent `{name:.64}` did not finish: {cause}"))
    }

    /// `None` if the agent must not run: its session has been erased, or one of its tools is denied
    /// or needs approval, which nobody can give.
    async fn host_for(&self, job: SideAgentJob) -> Result<Option<Arc<SideAgentHost>>, String> {
        let (session, project) = (&job.session, &self.permissions.project);
        let config = project.config();
        if session.info().await.is_err() {
            return Ok(None);
        }
        for tool in &job.agent.tools {
            if !config.allows(tool) || self.permissions.of(tool).await != Permission::Allow {
                return Ok(None);
            }
        }
        let state = session.state().await.map_err(|error| error.to_string())?;
        let mut agents = state.agents.iter().chain(&state.departed);
        let default = match agents.find(|agent| agent.id == job.caller.agent_id) {
            Some(agent) => agent.model.for_side_work(&state.default_model),
            None => &state.default_model,
        };
        let utility = config.utility_model.as_deref().map(ModelChoice::named);
        let utility = utility.and_then(|choice| config.models.resolve(&choice).ok());
        let model = utility.map_or_else(|| config.models.resolve(default), Ok)?;
        let mut own = skills::tools(project, &self.database, &job.team).to_vec();
        own.push(write_skill::tool(session.clone(), self.tool_names.clone(), self.vault.clone()));
        let tools = self.sidecars.add_tools(own, &job.team, Some(&job.sidecar));
        let is_there = |name: &&String| tools.iter().any(|tool| tool.spec().name == **name);
        if let Some(missing) = job.agent.tools.iter().find(|name| !is_there(name)) {
            return Err(format!("`{missing}` is neither a tool of its sidecar nor one for skills"));
        }
        Ok(Some(Arc::new(SideAgentHost {
            model: session.monitoring().observe(model),
            job,
            permissions: self.permissions.clone(),
            tools,
            requests: AtomicU32::new(0),
            failure: Mutex::default(),
        })))
    }
}

impl SideAgentHost {
    async fn work(self: Arc<Self>) -> Result<(), TeamError> {
        let SideAgent { name, system_prompt, prompt, tools, .. } = &self.job.agent;
        let mut spec = AgentSpec::new(AgentSpec::ORCHESTRATOR, system_prompt);
        (spec.name, spec.tools) = (name.clone(), tools.clone());
        let records = Team::founding_records(&[spec], None)?;
        let team = Team::start(TeamSetup::new(
            self.job.session.id(),
            records,
            self.clone(),
            self.clone(),
        ))?;
        team.prompt(prompt).await?;
        team.idle().await
    }
}

#[async_trait]
impl Resources for SideAgentHost {
    fn model(&self, _: &ModelChoice) -> Result<ModelEntry, String> {
        Ok(self.model.clone())
    }

    fn models(&self) -> Vec<ModelEntry> {
        Vec::new()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, String> {
        Ok(self.tools.clone())
    }

    fn allows(&self, tool: &str) -> bool {
        self.job.agent.tools.iter().any(|name| name == tool)
    }

    async fn permission(&self, tool: &str) -> Permission {
        self.permissions.of(tool).await
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.permissions.project.mask(text)
    }

    fn call_ended(&self, report: &CallReport<'_>) {
        self.job.session.monitoring().tool_call(report);
    }

    async fn check_budget(&self, _own: f64) -> Result<(), String> {
        if self.requests.fetch_add(1, Ordering::SeqCst) >= MAX_REQUESTS {
            return Err(format!("it was stopped after {MAX_REQUESTS} requests"));
        }
        // This also stops it once the session has been erased.
        self.job.session.info().await.map_err(|error| error.to_string())?;
        let spent = self.job.session.state().await.map_err(|error| error.to_string())?.cost;
        self.job.session.budget().check_side_work(spent).await
    }
}

/// Stores only the side agent's cost, in the session that it follows.
#[async_trait]
impl Store for SideAgentHost {
    async fn append(&self, _: &[Record], events: &[Event]) -> Result<(), String> {
        let SideAgentJob { caller, agent, .. } = &self.job;
        for event in events {
            match &event.kind {
                EventKind::UsageDelta { delta: usage, .. } | EventKind::SideUsage { usage, .. } => {
                    let spent = self.job.session.spend(
                        &caller.agent_id,
                        &agent.name,
                        &self.model.model,
                        *usage,
                    );
                    spent.await.map_err(|error| error.to_string())?;
                }
                EventKind::Error { reason, .. } => *lock(&self.failure) = Some(reason.clone()),
                _ => {}
            }
        }
        Ok(())
    }
}
