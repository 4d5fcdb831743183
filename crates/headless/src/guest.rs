//! What an outside agent may do without a session: use the batteries and the board.

use std::sync::Arc;

use planck_agent::Permission;
use planck_ai::ToolSpec;
use planck_config::Error;
use serde_json::Value;

use crate::board::{self, Board};
use crate::permissions::Permissions;
use crate::sidecars::Sidecars;

/// An outside agent has an orchestrator's rights on the board. `permissions` applies as to any
/// agent, and a call that needs approval is refused.
pub struct GuestTools<'a> {
    pub(crate) permissions: &'a Permissions,
    pub(crate) sidecars: &'a Arc<Sidecars>,
    pub(crate) board: &'a Board,
}

impl GuestTools<'_> {
    /// The tools that `PLANCK_TOOLS` allows.
    pub async fn list(&self) -> Vec<ToolSpec> {
        let config = self.permissions.project.refresh().await.config.clone();
        self.all().await.into_iter().filter(|spec| config.allows(&spec.name)).collect()
    }

    /// Calls a tool for the outside agent named `caller`.
    pub async fn call(&self, caller: &str, tool: &str, arguments: Value) -> Result<String, Error> {
        let project = &self.permissions.project;
        project.refresh().await;
        if self.all().await.iter().all(|spec| spec.name != tool) {
            return Err(Error::NotFound(format!("there is no tool `{tool}`")));
        }
        self.require_permission(tool).await?;
        if board::role_of(tool).is_none() {
            return self.sidecars.call_bundled(caller, tool, arguments).await;
        }
        let may_run = async { self.require_permission("bash").await.is_ok() };
        match board::call_as_guest(self.board, caller, may_run, tool, arguments).await {
            Ok(text) => Ok(project.mask(&text).into_owned()),
            Err(error) => Err(Error::Failed(project.mask(&error.to_string()).into_owned())),
        }
    }

    async fn all(&self) -> Vec<ToolSpec> {
        let batteries = self.sidecars.bundled_specs().await;
        batteries.map(|specs| [&specs, board::specs()].concat()).unwrap_or_default()
    }

    async fn require_permission(&self, tool: &str) -> Result<(), Error> {
        let why = match self.permissions.of(tool).await {
            _ if !self.permissions.project.config().allows(tool) => {
                format!("PLANCK_TOOLS leaves out `{tool}`")
            }
            Permission::Allow => return Ok(()),
            Permission::Ask(why) => format!("{why}, and only a person may approve"),
            _ => format!("`permissions` in config.json denies `{tool}`"),
        };
        Err(Error::Invalid(format!("not run: {why}")))
    }
}
