//! Runs autopilot's git requests, set-up commands and checks in the workbench.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use planck_config::{Level, Project, private};
use planck_protocol::shell::{self, Finished};
use planck_sandbox::{CloneSandbox, Workbench};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::permissions::Permissions;

pub(super) const NO_WORKBENCH: &str = "there is no workbench to run commands in";
const MAX_OUTPUT_BYTES: usize = 8_000;

#[derive(Clone)]
pub(crate) struct Runner {
    pub project: Arc<Project>,
    pub workbench: Option<Arc<Workbench>>,
    pub permissions: Permissions,
}

impl Runner {
    /// Sends a typed request to one of the workbench's unlisted tools.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        tool: &str,
        request: impl Serialize,
    ) -> Result<T, String> {
        self.workbench.as_ref().ok_or(NO_WORKBENCH)?.ask(tool, request).await
    }

    /// Runs a check where the tools of an agent with this root run. An error means that it could not
    /// be run.
    pub(super) async fn run_command(
        &self,
        command: &str,
        bead: &str,
        root: Option<&str>,
    ) -> Result<Finished, String> {
        let workbench = self.workbench.as_ref().ok_or(NO_WORKBENCH)?.at(root)?;
        let mut request = self.request(command);
        request.variables.insert("PLANCK_BEAD".to_owned(), bead.to_owned());
        if root.is_none() {
            let workspace = self.project.workspace.root().to_string_lossy().into_owned();
            request.variables.insert("PLANCK_WORKSPACE".to_owned(), workspace);
        }
        workbench.run(request).await
    }

    /// A clone's sandbox sets the two variables itself. The output names the clone's files by their
    /// paths in the workspace, which mean the reader's own copy.
    pub(super) async fn run_in_clone(
        &self,
        clone: &CloneSandbox,
        command: &str,
    ) -> Result<Finished, String> {
        let finished = clone.workbench().run(self.request(command)).await?;
        let (own, users) = (clone.root(), self.project.workspace.root());
        let output = finished.output.replace(&*own.to_string_lossy(), &users.to_string_lossy());
        Ok(Finished { output, ..finished })
    }

    fn request(&self, command: &str) -> shell::Request {
        shell::Request {
            command: command.to_owned(),
            folder: None,
            variables: BTreeMap::new(),
            timeout: self.project.config().autopilot.timeout,
            max_bytes: MAX_OUTPUT_BYTES,
        }
    }

    /// Git runs hooks and settings that agents may have written, and autopilot has no tool call
    /// that a person could approve. So git needs a sandbox, or permission to run commands without
    /// one.
    pub(super) async fn require_permission_for_git(&self) -> Result<(), String> {
        let rules = &self.project.config().permissions;
        let is_allowed = self.permissions.approves_all
            || rules.names("bash") && rules.level("bash") == Level::Allow;
        match self.permissions.unconfined_because().await.filter(|_| !is_allowed) {
            None => Ok(()),
            Some(why) => Err(format!(
                "autopilot runs git without asking, and {why}. Install bubblewrap, start Planck with \
                 `--yes`, or allow `bash` under `permissions` in config.json"
            )),
        }
    }

    /// A lock among all the processes of the workspace.
    pub(super) async fn try_lock(&self, name: &str, attempts: u32) -> Result<Option<File>, String> {
        let path = self.project.workspace.state_dir().join("autopilot").join(name);
        private::try_lock(&path, attempts).await.map_err(|error| error.to_string())
    }
}
