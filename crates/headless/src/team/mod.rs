//! Equips a session's team with models, tools, instructions and hooks.

mod defined_agents;
mod hooks;
mod resources;
mod side_agent;
mod situation;

use std::sync::Arc;

use planck_agent::{Resources, Tool};
use planck_config::Project;
use planck_sandbox::{Vault, Workbench};
use planck_store::Database;

use self::resources::TeamResources;
use crate::background::Background;
use crate::board::{Board, Verifier};
use crate::jobs::Jobs;
use crate::permissions::Permissions;
use crate::session::Session;
use crate::sidecars::Sidecars;
use crate::tools::ToolNames;

pub(crate) use self::hooks::PersistenceExtension;
pub(crate) use self::side_agent::SideAgents;

/// What every team of a workspace is equipped from.
pub(crate) struct TeamServices {
    pub project: Arc<Project>,
    pub database: Arc<Database>,
    pub workbench: Option<Arc<Workbench>>,
    pub vault: Arc<Vault>,
    pub jobs: Arc<Jobs>,
    pub sidecars: Arc<Sidecars>,
    pub side_agents: Arc<SideAgents>,
    pub background: Background,
    pub board: Board,
    pub verifier: Arc<dyn Verifier>,
    pub permissions: Permissions,
    pub tool_names: ToolNames,
    /// The host program's own.
    pub host_tools: Vec<Arc<dyn Tool>>,
    pub host_instructions: Vec<String>,
}

impl TeamServices {
    /// For the team of `session`, which has this alias.
    pub fn resources(self: &Arc<Self>, session: Session, alias: String) -> Arc<dyn Resources> {
        Arc::new(TeamResources { services: self.clone(), budget: session.budget(), session, alias })
    }
}
