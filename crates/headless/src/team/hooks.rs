//! Joins the sidecars' hooks to a team's turns, and to the end of its session.

use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{HookTurn, Hooks, TurnOutcome};
use planck_protocol::hooks::TurnEndAnswer;

use super::resources::TeamResources;
use super::side_agent::SideAgentJob;
use crate::session::Extension;
use crate::sidecars::{Scope, Sidecars};

#[async_trait]
impl Hooks for TeamResources {
    async fn brief(
        &self,
        turn: &HookTurn<'_>,
        tools: &[&str],
    ) -> Vec<(String, Result<String, String>)> {
        self.services.sidecars.call_prompt_hooks(&self.alias, turn, tools).await
    }

    async fn summarize(
        &self,
        turn: &HookTurn<'_>,
        focus: &str,
        max_bytes: usize,
    ) -> Result<Option<String>, String> {
        self.services.sidecars.call_compactor(&self.alias, turn, focus, max_bytes).await
    }

    fn turn_ended(&self, turn: &HookTurn<'_>, outcome: TurnOutcome, tool_calls: usize) {
        let sidecars = &self.services.sidecars;
        sidecars.deliver_soon();
        for (sidecar, call) in sidecars.turn_end_calls(&self.alias, turn, outcome, tool_calls) {
            let (side_agents, session) = (self.services.side_agents.clone(), self.session.clone());
            let (team, caller) = (self.alias.clone(), turn.caller.clone());
            self.services.background.spawn(async move {
                let done = match call.await {
                    Ok(TurnEndAnswer { side_agent: Some(agent) }) => {
                        let session = session.clone();
                        side_agents
                            .run(SideAgentJob { session, team, caller, sidecar, agent })
                            .await
                    }
                    other => other.map(drop),
                };
                // The session may have been erased meanwhile.
                if let Err(problem) = done
                    && session.info().await.is_ok()
                {
                    session.notify(&problem).await;
                }
            });
        }
    }
}

/// Tells the persistence hooks that a session has been purged.
pub(crate) struct PersistenceExtension(pub Arc<Sidecars>);

#[async_trait]
impl Extension for PersistenceExtension {
    async fn after_purge(&self, _session: &str) {
        self.0.deliver_now(Scope::All).await;
    }
}
