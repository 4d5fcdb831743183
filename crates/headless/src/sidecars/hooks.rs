//! Calls the sidecars' prompt, turn-end, compactor and housekeeping hooks.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use planck_agent::{AgentSpec, HookTurn, TurnOutcome};
use planck_protocol::call::SidecarCall;
use planck_protocol::hooks::{Compaction, HookKind, TurnEnd, TurnEndAnswer, TurnStart};
use planck_sandbox::mcp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Sidecars;
use super::catalog::ListedTool;
use super::client::Job;
use super::supervisor::Sidecar;

const MAX_TASK_BYTES: usize = 16_000;
const MAX_COMPLAINT_BYTES: usize = 300;
const MAX_TURN_BYTES: usize = 24_000;
const MAX_COMPACTED_BYTES: usize = 2_000_000;

/// The kinds that an agent can name in `TEAM.json`.
const AGENT_HOOKS: [HookKind; 4] =
    [HookKind::Prompt, HookKind::TurnEnd, HookKind::Compactor, HookKind::Persistence];

fn time_limit(kind: HookKind) -> Duration {
    Duration::from_secs(match kind {
        HookKind::Prompt => 5,
        HookKind::TurnEnd | HookKind::Persistence => 30,
        HookKind::Compactor | HookKind::Housekeeping => 120,
    })
}

/// The kind's field in `TEAM.json`, and what the agent has there.
fn team_field(kind: HookKind, agent: &AgentSpec) -> (&'static str, Option<&str>) {
    match kind {
        HookKind::Prompt => ("prompt_hook", agent.prompt_hook.as_deref()),
        HookKind::TurnEnd => ("turn_end_hook", agent.turn_end_hook.as_deref()),
        HookKind::Compactor => ("compactor", agent.compactor.as_deref()),
        HookKind::Persistence => ("persistence", agent.persistence.as_deref()),
        HookKind::Housekeeping => ("", None),
    }
}

pub(super) struct Hook {
    pub sidecar: Arc<Sidecar>,
    pub listed_tool: Arc<ListedTool>,
    kind: HookKind,
}

impl Hook {
    pub fn serves(&self, agent: &AgentSpec) -> bool {
        self.listed_tool.automatic || self.is_named_by(agent)
    }

    /// Includes the sidecar's name, since two sidecars may have hooks of the same name.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.sidecar.name, self.listed_tool.name)
    }

    fn is_named_by(&self, agent: &AgentSpec) -> bool {
        team_field(self.kind, agent).1 == Some(&self.listed_tool.name)
    }

    async fn text(&self, arguments: Value, call_meta: SidecarCall) -> Result<String, String> {
        let limit = time_limit(self.kind).min(self.sidecar.config.timeout);
        match self
            .sidecar
            .call(&self.listed_tool, arguments, call_meta, &Job::new(limit, None))
            .await
        {
            Ok(result) if result.is_error != Some(true) => Ok(mcp::text(&result)),
            Ok(result) => {
                let complaint = self.sidecar.config.secrets.mask(&mcp::text(&result));
                Err(self.failure(planck_sidecar_kit::head(&complaint, MAX_COMPLAINT_BYTES)))
            }
            Err(fault) => Err(self.failure(&format!("sidecar `{}` {fault}", self.sidecar.name))),
        }
    }

    /// Any text other than a JSON object counts as an empty answer, so a hook may reply "ok".
    pub async fn json<T: Default + DeserializeOwned>(
        &self,
        arguments: Value,
        call_meta: SidecarCall,
    ) -> Result<T, String> {
        match serde_json::from_str(&self.text(arguments, call_meta).await?) {
            Ok(answer @ Value::Object(_)) => serde_path_to_error::deserialize(answer)
                .map_err(|error| self.failure(&format!("its answer is wrong at {error}"))),
            _ => Ok(T::default()),
        }
    }

    pub fn failure(&self, cause: &str) -> String {
        format!("the hook `{}` is passed over: {cause}", self.listed_tool.name)
    }
}

impl Sidecars {
    pub(super) fn hooks(&self, kind: HookKind) -> Vec<Hook> {
        let listed_tools = self
            .listed_tools()
            .into_iter()
            .filter(|(_, listed_tool)| listed_tool.hook == Some(kind));
        listed_tools.map(|(sidecar, listed_tool)| Hook { sidecar, listed_tool, kind }).collect()
    }

    fn hooks_for(&self, kind: HookKind, agent: &AgentSpec) -> impl Iterator<Item = Hook> {
        self.hooks(kind).into_iter().filter(|hook| hook.serves(agent))
    }

    /// Calls every housekeeping hook, and says which failed.
    pub async fn call_housekeeping_hooks(&self) -> Vec<String> {
        let hooks = self.hooks(HookKind::Housekeeping);
        let answers =
            join_all(hooks.iter().map(|hook| hook.text(json!({}), SidecarCall::default()))).await;
        answers.into_iter().filter_map(Result::err).collect()
    }

    /// A warning for each hook that the agent names, and no sidecar has.
    pub fn missing_hooks(&self, agent: &AgentSpec) -> Vec<String> {
        let missing = AGENT_HOOKS.into_iter().filter_map(|kind| {
            let (field, name) = team_field(kind, agent);
            let name =
                name.filter(|_| !self.hooks(kind).iter().any(|hook| hook.is_named_by(agent)))?;
            Some(format!(
                "{} goes without its `{field}`: no sidecar has such a hook called `{name}`",
                agent.name
            ))
        });
        missing.collect()
    }

    /// What each prompt hook that serves this agent adds to its turn, by the hook's name.
    pub async fn call_prompt_hooks(
        &self,
        team: &str,
        turn: &HookTurn<'_>,
        tools: &[&str],
    ) -> Vec<(String, Result<String, String>)> {
        let hooks: Vec<_> = self.hooks_for(HookKind::Prompt, turn.spec).collect();
        let task = &turn.task[..turn.task.floor_char_boundary(MAX_TASK_BYTES)];
        let call_meta = || self.describe_call(team, &turn.caller);
        let asked =
            hooks.iter().map(|hook| hook.text(json!(TurnStart::new(tools, task)), call_meta()));
        hooks.iter().map(Hook::full_name).zip(join_all(asked).await).collect()
    }

    /// The summary of the agent's conversation, or None if it has no compactor.
    pub async fn call_compactor(
        &self,
        team: &str,
        turn: &HookTurn<'_>,
        focus: &str,
        max_bytes: usize,
    ) -> Result<Option<String>, String> {
        let hooks = self.hooks_for(HookKind::Compactor, turn.spec);
        let Some(hook) = hooks.max_by_key(|hook| hook.is_named_by(turn.spec)) else {
            return Ok(None);
        };
        let transcript = turn.transcript(MAX_COMPACTED_BYTES);
        let arguments = json!(Compaction::new(transcript, focus, max_bytes));
        hook.text(arguments, self.describe_call(team, &turn.caller)).await.map(Some)
    }

    /// A future for each turn-end hook that serves this agent, with the name of its sidecar. The
    /// futures do not borrow `turn`, so the caller can run them in the background.
    pub fn turn_end_calls(
        &self,
        team: &str,
        turn: &HookTurn<'_>,
        outcome: TurnOutcome,
        tool_calls: usize,
    ) -> Vec<(String, BoxFuture<'static, Result<TurnEndAnswer, String>>)> {
        let outcome = json!(outcome);
        let call = |hook: Hook| {
            let transcript = turn.transcript(MAX_TURN_BYTES);
            let arguments =
                json!(TurnEnd::new(outcome.as_str().unwrap_or_default(), tool_calls, transcript));
            let call_meta = self.describe_call(team, &turn.caller);
            (
                hook.sidecar.name.clone(),
                async move { hook.json(arguments, call_meta).await }.boxed(),
            )
        };
        self.hooks_for(HookKind::TurnEnd, turn.spec).map(call).collect()
    }
}
