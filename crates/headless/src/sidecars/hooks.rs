//! Calls the sidecars' prompt, turn-end, compactor and housekeeping hooks.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use planck_agent::{AgentSpec, HookTurn, Hooks, TurnOutcome};
use planck_sidecar_kit::SideAgent;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Sidecars;
use super::catalog::{HookKind, Offer};
use super::side_agent::Errand;
use super::supervisor::Sidecar;
use crate::Session;
use crate::resources::TeamResources;
use crate::tools::mcp;

const MAX_TASK_BYTES: usize = 16_000;
const MAX_COMPLAINT_BYTES: usize = 300;
const MAX_TURN_BYTES: usize = 24_000;
const MAX_COMPACTED_BYTES: usize = 2_000_000;

impl HookKind {
    const ALL: [Self; 4] = [Self::Prompt, Self::TurnEnd, Self::Compactor, Self::Persistence];

    fn time_limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Prompt => 5,
            Self::TurnEnd | Self::Persistence => 30,
            Self::Compactor | Self::Housekeeping => 120,
        })
    }

    /// Its field in `TEAM.json`, and what the agent has there.
    fn field(self, agent: &AgentSpec) -> (&'static str, Option<&str>) {
        match self {
            Self::Prompt => ("prompt_hook", agent.prompt_hook.as_deref()),
            Self::TurnEnd => ("turn_end_hook", agent.turn_end_hook.as_deref()),
            Self::Compactor => ("compactor", agent.compactor.as_deref()),
            Self::Persistence => ("persistence", agent.persistence.as_deref()),
            Self::Housekeeping => ("", None),
        }
    }
}

pub(super) struct Hook {
    pub sidecar: Arc<Sidecar>,
    pub offer: Arc<Offer>,
    kind: HookKind,
}

impl Hook {
    pub fn serves(&self, agent: &AgentSpec) -> bool {
        self.offer.automatic || self.is_named_by(agent)
    }

    /// Sidecars may use the same names.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.sidecar.name, self.offer.name)
    }

    fn is_named_by(&self, agent: &AgentSpec) -> bool {
        self.kind.field(agent).1 == Some(&self.offer.name)
    }

    async fn text(&self, arguments: Value, about: Value) -> Result<String, String> {
        let limit = self.kind.time_limit().min(self.sidecar.config.timeout);
        match self.sidecar.call(&self.offer, arguments, about, limit).await {
            Ok(result) if result.is_error != Some(true) => Ok(mcp::text(&result)),
            Ok(result) => {
                let complaint = self.sidecar.config.secrets.mask(&mcp::text(&result));
                Err(self.failure(planck_sidecar_kit::head(&complaint, MAX_COMPLAINT_BYTES)))
            }
            Err(fault) => Err(self.failure(&format!("sidecar `{}` {fault}", self.sidecar.name))),
        }
    }

    /// Any text but a JSON object is no answer, so a hook may say "ok".
    pub async fn json<T: Default + DeserializeOwned>(
        &self,
        arguments: Value,
        about: Value,
    ) -> Result<T, String> {
        match serde_json::from_str(&self.text(arguments, about).await?) {
            Ok(answer @ Value::Object(_)) => serde_path_to_error::deserialize(answer)
                .map_err(|error| self.failure(&format!("its answer is wrong at {error}"))),
            _ => Ok(T::default()),
        }
    }

    pub fn failure(&self, cause: &str) -> String {
        format!("the hook `{}` is passed over: {cause}", self.offer.name)
    }
}

impl Sidecars {
    pub(super) fn hooks(&self, kind: HookKind) -> Vec<Hook> {
        let offers = self.offers().into_iter().filter(|(_, offer)| offer.hook == Some(kind));
        offers.map(|(sidecar, offer)| Hook { sidecar, offer, kind }).collect()
    }

    fn hooks_for(&self, kind: HookKind, agent: &AgentSpec) -> impl Iterator<Item = Hook> {
        self.hooks(kind).into_iter().filter(|hook| hook.serves(agent))
    }

    /// Calls every housekeeping hook, and says which failed.
    pub async fn keep_house(&self) -> Vec<String> {
        let hooks = self.hooks(HookKind::Housekeeping);
        let answers = join_all(hooks.iter().map(|hook| hook.text(json!({}), json!({})))).await;
        answers.into_iter().filter_map(Result::err).collect()
    }

    /// A warning for each hook that the agent names, and no sidecar has.
    pub fn missing_hooks(&self, agent: &AgentSpec) -> Vec<String> {
        let missing = HookKind::ALL.into_iter().filter_map(|kind| {
            let (field, name) = kind.field(agent);
            let name =
                name.filter(|_| !self.hooks(kind).iter().any(|hook| hook.is_named_by(agent)))?;
            Some(format!(
                "{} goes without its `{field}`: no sidecar has such a hook called `{name}`",
                agent.name
            ))
        });
        missing.collect()
    }
}

#[derive(Default, Deserialize)]
struct TurnEndAnswer {
    side_agent: Option<SideAgent>,
}

#[async_trait]
impl Hooks for TeamResources {
    async fn brief(
        &self,
        turn: &HookTurn<'_>,
        tools: &[&str],
    ) -> Vec<(String, Result<String, String>)> {
        let hooks: Vec<_> = self.core.sidecars.hooks_for(HookKind::Prompt, turn.spec).collect();
        let task = &turn.task[..turn.task.floor_char_boundary(MAX_TASK_BYTES)];
        let about = || self.core.about(&self.team, &turn.caller);
        let asked =
            hooks.iter().map(|hook| hook.text(json!({"tools": tools, "task": task}), about()));
        hooks.iter().map(Hook::full_name).zip(join_all(asked).await).collect()
    }

    async fn summarize(
        &self,
        turn: &HookTurn<'_>,
        focus: &str,
        max_bytes: usize,
    ) -> Result<Option<String>, String> {
        let hooks = self.core.sidecars.hooks_for(HookKind::Compactor, turn.spec);
        let Some(hook) = hooks.max_by_key(|hook| hook.is_named_by(turn.spec)) else {
            return Ok(None);
        };
        let transcript = turn.transcript(MAX_COMPACTED_BYTES);
        let arguments = json!({"transcript": transcript, "focus": focus, "max_bytes": max_bytes});
        hook.text(arguments, self.core.about(&self.team, &turn.caller)).await.map(Some)
    }

    fn turn_ended(&self, turn: &HookTurn<'_>, outcome: TurnOutcome, tool_calls: usize) {
        self.core.deliver_soon();
        for hook in self.core.sidecars.hooks_for(HookKind::TurnEnd, turn.spec) {
            let transcript = turn.transcript(MAX_TURN_BYTES);
            let arguments =
                json!({"outcome": outcome, "tool_calls": tool_calls, "transcript": transcript});
            let (core, team, caller) = (self.core.clone(), self.team.clone(), turn.caller.clone());
            self.core.sidecars.in_background(async move {
                let done = match hook.json(arguments, core.about(&team, &caller)).await {
                    Ok(TurnEndAnswer { side_agent: Some(agent) }) => {
                        let sidecar = hook.sidecar.name.clone();
                        Errand { core: core.clone(), team, caller: caller.clone(), sidecar, agent }
                            .run()
                            .await
                    }
                    other => other.map(drop),
                };
                if let Err(problem) = done
                    && let Ok(session) = Session::open(&core, &caller.session).await
                {
                    session.notify(&problem).await;
                }
            });
        }
    }
}
