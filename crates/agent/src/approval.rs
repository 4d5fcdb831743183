//! Whether a tool call may run, and how a person decides that.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolContext;
use crate::record::Approval;

/// What the host's policy allows for a tool. The string is the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// Calls run without approval.
    Allow,
    /// Each call waits for a person's approval, and is refused if nobody is there to give it.
    Ask(String),
    /// It never runs.
    Deny(String),
}

/// How a request for approval ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// This call runs.
    Allow,
    /// This call runs, and so does every later call of the same tool by any agent of the team.
    AllowSession,
    /// It does not run.
    Deny,
    /// The turn ended before anyone decided. The call does not run.
    Withdrawn,
}

/// A call that waits for a person's [`Decision`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OpenApproval {
    /// The id to pass to [`Team::decide`](crate::Team::decide).
    pub id: String,
    /// The agent that makes the call.
    pub agent_id: String,
    /// The `id` of the call's `tool_start`.
    pub call_id: String,
    /// The tool, or whatever else a running call [asks for](ToolContext::ask_approval).
    pub name: String,
    /// Its arguments, whole.
    pub args: Value,
    /// Why it needs approval.
    pub reason: String,
    /// The bead that it holds up, under autopilot.
    pub bead: Option<String>,
}

impl OpenApproval {
    /// Whether it is for a `host:port` that the proxy has refused. No tool's name has a colon.
    pub fn is_for_host(&self) -> bool {
        self.name.contains(':')
    }
}

impl ToolContext {
    /// Asks a person to approve `name`, which is no tool, in the middle of a call. An error is their
    /// denial, in words for the model. `None` if nobody is there, or the turn is interrupted.
    pub async fn ask_approval(
        &self,
        name: &str,
        args: Value,
        reason: String,
    ) -> Option<Result<(), String>> {
        // Under the call's own key, a restart would take the call for one that has not started.
        let (call, call_id) = (format!("{}/{name}", self.key), self.call_id.clone());
        let approval = Approval { call, call_id, name: name.to_owned(), args, reason };
        let agent = self.caller.agent_id.clone();
        let asked = self.link.ask(move |team| team.seek_optional_approval(&agent, approval));
        let verdict = self.guard.release_during(asked.await.ok()??).await.ok()?;
        let verdict = verdict.map(drop).map_err(|why| why.replacen("Not run: ", "", 1));
        Some(verdict).filter(|_| !self.cancel.is_cancelled())
    }
}
