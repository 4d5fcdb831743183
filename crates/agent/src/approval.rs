//! Whether a call may run, and a person's say in that.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a host's policy says of a tool. Each text says why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// It runs unasked.
    Allow,
    /// Each call waits for a person, and is refused if nobody attends.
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
    /// So does every call of its tool, by any agent of the team, from now on.
    AllowSession,
    /// It does not run.
    Deny,
    /// Nobody decided before its turn ended. It does not run.
    Withdrawn,
}

/// A call that has not started, and waits for a person's [`Decision`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OpenApproval {
    /// What [`Team::decide`](crate::Team::decide) takes.
    pub id: String,
    /// Who calls.
    pub agent_id: String,
    /// The `id` of the call's `tool_start`.
    pub call_id: String,
    /// The tool.
    pub name: String,
    /// Its arguments, whole.
    pub args: Value,
    /// Why it needs approval.
    pub reason: String,
}
