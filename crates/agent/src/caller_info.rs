//! What a tool can ask the team about the agent that calls it.

use serde_json::Value;

use crate::record::Approval;
use crate::{Assignment, ToolContext};

/// The calling agent's tools and current work.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallerInfo {
    /// The tools that it may use or grant.
    pub tools: Vec<String>,
    /// The text of the tasks from the lead that it is working on.
    pub task: String,
    /// The dollars that it has spent on its current work, less what has been
    /// [taken](ToolContext::take_task_cost).
    pub task_cost: f64,
    /// The bead that autopilot has given it.
    pub assignment: Option<Assignment>,
    /// The branch on which that bead lands.
    pub branch: Option<String>,
}

impl ToolContext {
    /// The calling agent's tools and current work. Empty if the team has stopped.
    pub async fn caller_info(&self) -> CallerInfo {
        let agent = self.caller.agent_id.clone();
        self.link.ask(move |team| team.caller_info(&agent)).await.unwrap_or_default()
    }

    /// Returns [`CallerInfo::task_cost`] and resets it, so that no dollar is put on two cards.
    pub async fn take_task_cost(&self) -> f64 {
        let agent = self.caller.agent_id.clone();
        self.link.ask(move |team| team.take_task_cost(&agent)).await.unwrap_or_default()
    }

    /// Asks a person for approval as if the agent had called `tool` with `args`. Use it in a tool
    /// that is about to do what `tool` does. An error says why the call must not go on.
    pub async fn seek_approval(
        &self,
        tool: &str,
        args: Value,
        reason: String,
    ) -> Result<(), String> {
        // The approval needs a key of its own. Under the call's key, a restart would conclude that
        // the whole call had not started, and run it again.
        let (agent, call) = (self.caller.agent_id.clone(), format!("{} {tool}", self.key));
        let (call_id, name) = (self.call_id.clone(), tool.to_owned());
        let approval = Approval { call, call_id, name, args, reason };
        let verdict = self.link.ask(move |team| team.seek_approval(&agent, approval, true)).await;
        let verdict =
            self.guard.release_during(verdict.map_err(|stopped| stopped.to_string())?).await;
        verdict.map_err(|_| self.link.stopped().to_string())?.map(drop)
    }
}
