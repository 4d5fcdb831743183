//! The tools that are part of the core. Every request carries their descriptions, so those are short.

mod focus;
mod team;

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::record::CallOutcome;
use crate::team::Coordinator;
use crate::{Tool, ToolContext};

pub(crate) use focus::{has_open_items, render_todo};

/// Every agent of a team has these.
pub(crate) const DELEGATION: [&str; 4] = ["call_agent", "send_agent", "respond_agent", "list_team"];
/// The lead has these, and no other agent can.
pub(crate) const ORCHESTRATION: [&str; 4] =
    ["spawn_agent", "destroy_agent", "interrupt_agent", "list_models"];
/// The tools that any team can list without its [`Resources`](crate::Resources) supplying them.
pub const FOCUS_TOOLS: [&str; 4] = ["subagent", "todo", "compress", "ask_user"];

pub(crate) static CORE: LazyLock<Vec<Arc<dyn Tool>>> =
    LazyLock::new(|| [team::tools(), focus::tools()].concat());

/// The names of all the tools that a team has without its [`Resources`](crate::Resources).
pub fn core_tools() -> impl Iterator<Item = &'static str> {
    DELEGATION.into_iter().chain(ORCHESTRATION).chain(FOCUS_TOOLS)
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

/// Runs `job` on the coordinator, with the caller's id.
async fn on_team<T: Send + 'static>(
    context: &ToolContext,
    job: impl FnOnce(&mut Coordinator, &str) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let me = context.caller.agent_id.clone();
    context.link.ask(move |team| job(team, &me)).await.map_err(|stopped| stopped.to_string())?
}

/// Runs `job`, which delegates or asks under the call's key, and waits for the outcome.
async fn wait_on_team(
    context: &ToolContext,
    job: impl FnOnce(&mut Coordinator, &str, String) -> Result<(), String> + Send + 'static,
) -> CallOutcome {
    let key = context.key.clone();
    let waiting = on_team(context, move |team, me| {
        job(team, me, key.clone()).map(|()| team.outcome_of(me, &key))
    });
    let stopped = || context.link.stopped().to_string();
    let outcome = waiting.await?.ok_or_else(stopped)?;
    context.guard.release_during(outcome).await.map_err(|_| stopped())?
}
