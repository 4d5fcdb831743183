//! The session's part in a call of the workbench's tools: proposals and background commands.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{Caller, ToolOutput};
use planck_config::Workspace;
use planck_protocol::changes::Change;
use planck_sandbox::ToolHost;

use super::propose::propose;
use crate::jobs::{self, Jobs};
use crate::session::Session;

pub(crate) struct SessionToolHost {
    pub session: Session,
    pub workspace: Workspace,
    pub jobs: Arc<Jobs>,
}

#[async_trait]
impl ToolHost for SessionToolHost {
    async fn propose(&self, target: PathBuf, change: Change, caller: &Caller) -> ToolOutput {
        propose(&self.session, &self.workspace, target, change, caller).await
    }

    async fn job_started(&self, id: &str, command: &str, caller: &Caller) -> &'static str {
        self.jobs.watch(self.session.clone(), id.to_owned(), caller.clone(), command);
        jobs::what_to_expect(&self.session, caller).await
    }
}
