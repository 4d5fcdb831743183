//! Whether autopilot may run a check. A check is a command, so the rules for `bash` hold for it.

use planck_agent::Permission;

use super::Autopilot;
use crate::permissions::Permissions;

impl Autopilot {
    pub(super) async fn check_permission(&self) -> Permission {
        of_checks(&self.runner.permissions).await
    }

    /// Whether the configuration lets any command run with no approval. `--yes` is left out, since
    /// `planck autopilot merge` sets it only for git.
    pub(super) async fn may_run_unasked(&self) -> bool {
        let configured = Permissions { approves_all: false, ..self.runner.permissions.clone() };
        of_checks(&configured).await == Permission::Allow
    }

    /// For checks that a person has asked for. Their request stands for any approval.
    pub(super) async fn require_checks_allowed(&self) -> Result<(), String> {
        match self.check_permission().await {
            Permission::Allow | Permission::Ask(_) => Ok(()),
            _ => Err("checks must run first, and `bash` is not allowed".to_owned()),
        }
    }
}

async fn of_checks(permissions: &Permissions) -> Permission {
    if !permissions.project.config().allows("bash") {
        return Permission::Deny("PLANCK_TOOLS leaves out `bash`".to_owned());
    }
    permissions.of("bash").await
}
