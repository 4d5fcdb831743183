//! Decides whether a tool may run, must ask a person first, or is denied.

use std::sync::Arc;

use planck_agent::Permission;
use planck_config::{Level, Project};
use planck_sandbox::Workbench;

#[derive(Clone)]
pub(crate) struct Permissions {
    pub project: Arc<Project>,
    pub workbench: Option<Arc<Workbench>>,
    /// The host grants every approval.
    pub approves_all: bool,
}

impl Permissions {
    pub async fn of(&self, tool: &str) -> Permission {
        // Refresh here because every call passes through, and any tool's result may hold a secret.
        self.project.app_secrets.refresh(self.project.config()).await;
        let config = self.project.config();
        let reason = match config.permissions.level(tool) {
            Level::Deny => {
                return Permission::Deny(format!("`permissions` in config.json denies `{tool}`"));
            }
            _ if self.approves_all => None,
            level => {
                let needs_confinement = tool == "bash" && !config.permissions.names(tool);
                let unconfined =
                    if needs_confinement { self.unconfined_because().await } else { None };
                unconfined.or((level == Level::Ask)
                    .then(|| format!("`permissions` in config.json asks before `{tool}`")))
            }
        };
        reason.map_or(Permission::Allow, Permission::Ask)
    }

    /// Why nothing confines commands here, though the configuration asks for it.
    pub async fn unconfined_because(&self) -> Option<String> {
        self.workbench.as_ref()?.unconfined_because().await
    }
}
