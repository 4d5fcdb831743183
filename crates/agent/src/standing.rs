//! What a tool may ask of the team about its caller.

use serde_json::Value;

use crate::record::Approval;
use crate::{Assignment, ToolContext};

/// A caller's place in its team.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Standing {
    /// The tools that it may use or grant.
    pub tools: Vec<String>,
    /// The text of the tasks from the lead that it is serving.
    pub task: String,
    /// The dollars that it has spent on those.
    pub task_cost: f64,
    /// The bead that autopilot has given it.
    pub assignment: Option<Assignment>,
    /// The branch on which that bead lands.
    pub branch: Option<String>,
}

impl ToolContext {
    /// The caller's place in its team; none, if the team has stopped.
    pub async fn standing(&self) -> Standing {
        let agent = self.caller.agent_id.clone();
        self.link.ask(move |team| team.standing(&agent)).await.unwrap_or_default()
    }

    /// For a call that is about to do what `tool` does: asks a person as a call of that tool with
    /// these arguments would. An error says why it must not go on.
    pub async fn seek_approval(
        &self,
        tool: &str,
        args: Value,
        reason: String,
    ) -> Result<(), String> {
        // Under a key of its own, or a restart would take the whole call for not started.
        let (agent, call) = (self.caller.agent_id.clone(), format!("{} {tool}", self.key));
        let (call_id, name) = (self.call_id.clone(), tool.to_owned());
        let approval = Approval { call, call_id, name, args, reason };
        let verdict = self.link.ask(move |team| team.seek_approval(&agent, approval, true)).await;
        let verdict = self.effort.aside(verdict.map_err(|stopped| stopped.to_string())?).await;
        verdict.map_err(|_| self.link.stopped().to_string())?.map(drop)
    }
}
