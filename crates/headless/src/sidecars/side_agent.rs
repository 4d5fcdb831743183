//! Runs the agent that a turn-end hook asks for, as a team of one that keeps no log. It has no
//! hooks, so nothing reflects on it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use planck_agent::{
    AgentSpec, Caller, Event, EventKind, ModelChoice, ModelEntry, Permission, Record, Resources,
    Store, Team, TeamError, TeamSetup, Tool,
};
use planck_sidecar_kit::SideAgent;
use tokio::time::timeout;

use crate::budget::Allowance;
use crate::planck::Core;
use crate::tools::{skills, write_skill};
use crate::{Session, lock};

pub(super) const MAX_WAITING: usize = 16;
const MAX_REQUESTS: u32 = 8;
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// A side agent, and the turn that it follows.
pub(super) struct Errand {
    pub core: Arc<Core>,
    pub team: String,
    pub caller: Caller,
    /// The one whose hook asked for it.
    pub sidecar: String,
    pub agent: SideAgent,
}

/// The errand's model, tools and bookkeeping.
struct Outfit {
    errand: Errand,
    session: Session,
    model: ModelEntry,
    tools: Vec<Arc<dyn Tool>>,
    requests: AtomicU32,
    failure: std::sync::Mutex<Option<String>>,
}

impl Errand {
    /// An error is a notice for the session.
    pub async fn run(self) -> Result<(), String> {
        let (core, name) = (self.core.clone(), self.agent.name.clone());
        let done = async {
            let _place = core
                .sidecars
                .side_agent_places
                .try_acquire()
                .map_err(|_| "too many are waiting")?;
            let _alone = core.sidecars.side_agent_turn.acquire().await;
            let Some(outfit) = self.outfit().await? else { return Ok(()) };
            let worked = timeout(TIME_LIMIT, outfit.clone().work()).await;
            worked
                .map_err(|_| format!("it was stopped after {TIME_LIMIT:?}"))?
                .map_err(|e| e.to_string())?;
            lock(&outfit.failure).take().map_or(Ok(()), Err)
        };
        done.await
            .map_err(|cause: String| format!("the side agent `{name:.64}` did not finish: {cause}"))
    }

    /// `None` if it is not to run: its session has been erased, or it may not use one of its tools.
    /// Nobody can be asked on its behalf.
    async fn outfit(self) -> Result<Option<Arc<Outfit>>, String> {
        let (core, config) = (&self.core, self.core.library.current().config.clone());
        let Ok(session) = Session::open(core, &self.caller.session).await else { return Ok(None) };
        for tool in &self.agent.tools {
            if !config.allows(tool) || core.permission(tool).await != Permission::Allow {
                return Ok(None);
            }
        }
        let state = session.state().await.map_err(|error| error.to_string())?;
        let mut agents = state.agents.iter().chain(&state.departed);
        let default = match agents.find(|agent| agent.id == self.caller.agent_id) {
            Some(agent) => agent.model.for_side_work(&state.default_model),
            None => &state.default_model,
        };
        let utility = config.utility_model.as_deref().map(ModelChoice::named);
        let utility = utility.and_then(|choice| config.models.resolve(&choice).ok());
        let model = utility.map_or_else(|| config.models.resolve(default), Ok)?;
        let mut own = skills::tools(core, &self.team).to_vec();
        own.push(write_skill::tool(core, &session));
        let tools = core.with_sidecar_tools(own, &self.team, Some(&self.sidecar));
        let is_there = |name: &&String| tools.iter().any(|tool| tool.spec().name == **name);
        if let Some(missing) = self.agent.tools.iter().find(|name| !is_there(name)) {
            return Err(format!("`{missing}` is neither a tool of its sidecar nor one for skills"));
        }
        let (requests, failure) = Default::default();
        Ok(Some(Arc::new(Outfit { errand: self, session, model, tools, requests, failure })))
    }
}

impl Outfit {
    async fn work(self: Arc<Self>) -> Result<(), TeamError> {
        let SideAgent { name, system_prompt, prompt, tools, .. } = &self.errand.agent;
        let mut spec = AgentSpec::new(AgentSpec::ORCHESTRATOR, system_prompt);
        (spec.name, spec.tools) = (name.clone(), tools.clone());
        let records = Team::founding_records(&[spec], None)?;
        let team =
            Team::start(TeamSetup::new(self.session.id(), records, self.clone(), self.clone()))?;
        team.prompt(prompt).await?;
        team.idle().await
    }
}

#[async_trait]
impl Resources for Outfit {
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
        self.errand.agent.tools.iter().any(|name| name == tool)
    }

    async fn permission(&self, tool: &str) -> Permission {
        self.errand.core.permission(tool).await
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.errand.core.mask(text)
    }

    async fn check_budget(&self, _own: f64) -> Result<(), String> {
        if self.requests.fetch_add(1, Ordering::SeqCst) >= MAX_REQUESTS {
            return Err(format!("it was stopped after {MAX_REQUESTS} requests"));
        }
        // This also stops it once the session has been erased.
        self.session.info().await.map_err(|error| error.to_string())?;
        let spent = self.session.state().await.map_err(|error| error.to_string())?.cost;
        Allowance::of(self.session.id()).check_aside(&self.errand.core, spent).await
    }
}

/// Of all that it does, only the cost is kept: in the session that it follows.
#[async_trait]
impl Store for Outfit {
    async fn append(&self, _: &[Record], events: &[Event]) -> Result<(), String> {
        let Errand { caller, agent, .. } = &self.errand;
        for event in events {
            match &event.kind {
                EventKind::UsageDelta { delta: usage, .. } | EventKind::SideUsage { usage, .. } => {
                    let spent = self.session.spend(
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
