//! What a system prompt needs to know from the workbench. Asking ends no command.

use std::sync::Arc;
use std::time::Duration;

use planck_config::{SandboxMode, random_hex};
use planck_protocol::git::{self, GitError, ReadStatus, Status};
use serde_json::json;

use crate::Workbench;
use crate::launch::landlock_version;

const MAX_STATUS_BYTES: usize = 400;
const GIT_TIMEOUT: Duration = Duration::from_secs(10);

impl Workbench {
    /// Whether the next command will be confined. `None` if the workbench does not start.
    pub async fn confines_commands(&self) -> Option<bool> {
        let (project, workspace) = (&self.setup.project, &self.setup.project.workspace);
        let mode = project.config().sandbox.mode;
        Some(match mode {
            _ if workspace.stack().is_some() => true,
            SandboxMode::Off => false,
            SandboxMode::Auto | SandboxMode::Landlock if landlock_version(workspace).is_ok() => {
                true
            }
            // Only a start shows whether bubblewrap works.
            _ => {
                let sandbox = self.running(false).await.ok()?.sandbox;
                (sandbox.settings.mode == mode).then(|| sandbox.confines_commands())?
            }
        })
    }

    /// The state of its checkout. Comparing files can run the repository's filters, so the changes
    /// are listed only in a sandbox that is whole and up to date, or if `may_run_unconfined`.
    pub async fn git_status(self: &Arc<Self>, may_run_unconfined: bool) -> Option<Status> {
        let running = self.running_as_it_is().await?;
        let sandbox = &running.sandbox;
        let is_guarded = sandbox.confines_commands() && sandbox.unconfined_because().is_none();
        let may_compare = (is_guarded || may_run_unconfined) && sandbox.outdated_by().is_none();
        let operation = ReadStatus { max_bytes: may_compare.then_some(MAX_STATUS_BYTES) }.into();
        let request = git::Request { repository: ".".into(), timeout: GIT_TIMEOUT, operation };
        let (id, request) = (random_hex::<8>(), json!(request));
        let answer =
            self.ask_in::<Result<Status, GitError>>(&running, id, git::TOOL, request).await;
        // On an outdated sandbox, this would take a repository that the user has just made for an
        // agent's, and leave it unguarded.
        if may_compare {
            sandbox.remove_forbidden_files();
        }
        answer.ok()?.ok()
    }
}
