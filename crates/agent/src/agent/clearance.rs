//! Decides which calls run: those of a granted tool that the host allows, or a person approves.

use std::sync::Arc;

use planck_ai::ToolCall;
use serde_json::Value;
use tokio::sync::oneshot;

use super::dispatch::NOT_STARTED;
use super::{Agent, Turn};
use crate::record::{Approval, Outcome};
use crate::text::listed;
use crate::{Permission, TeamError, Tool, ToolContext};

/// A call that nothing forbids.
pub(super) struct Cleared {
    pub tool: Arc<dyn Tool>,
    pub arguments: Value,
    /// The verdict that it waits for, if it needs approval.
    pub verdict: Option<oneshot::Receiver<Outcome>>,
}

impl Agent {
    /// The calls that asked for approval and are known not to have started, and the others.
    pub(super) async fn part_held(
        &self,
        calls: &[ToolCall],
    ) -> Result<(Vec<ToolCall>, Vec<ToolCall>), TeamError> {
        let id = self.id.clone();
        let held = self.link.ask(move |team| team.held_calls(&id)).await?;
        Ok(calls.iter().cloned().partition(|call| held.contains(&self.history.key(call))))
    }

    /// For each call, what runs it or why nothing does. Calls that were `held` before a restart
    /// keep their verdicts, even if they would need none now.
    pub(super) async fn clear(
        &self,
        wave: &[ToolCall],
        turn: &Turn,
        held: bool,
    ) -> Result<Vec<Result<Cleared, String>>, TeamError> {
        let (mut cleared, mut requests) = (Vec::new(), Vec::new());
        for (at, call) in wave.iter().enumerate() {
            let checked = self.check(call, turn).await;
            cleared.push(checked.map(|(tool, arguments, reason)| {
                if held || reason.is_some() {
                    let (key, needed) = (self.history.key(call), reason.is_some());
                    let (call_id, name) = (call.id.clone(), call.name.clone());
                    let (args, reason) = (arguments.clone(), reason.unwrap_or_default());
                    requests.push((
                        at,
                        Approval { call: key, call_id, name, args, reason },
                        needed,
                    ));
                }
                Cleared { tool, arguments, verdict: None }
            }));
        }
        if !requests.is_empty() {
            // In one write, so that a crash leaves none of them in doubt.
            let id = self.id.clone();
            let verdicts = self.link.ask(move |team| {
                let seek = |(at, approval, needed)| (at, team.seek_approval(&id, approval, needed));
                requests.into_iter().map(seek).collect::<Vec<(usize, _)>>()
            });
            for (at, verdict) in verdicts.await? {
                if let Ok(call) = &mut cleared[at] {
                    call.verdict = Some(verdict);
                }
            }
        }
        Ok(cleared)
    }

    /// Its tool, its arguments, and why it needs approval if it does.
    async fn check(
        &self,
        call: &ToolCall,
        turn: &Turn,
    ) -> Result<(Arc<dyn Tool>, Value, Option<String>), String> {
        let (tool, arguments) = granted(call, turn)?;
        let permission =
            turn.start.cancel.run_until_cancelled(self.resources.permission(&call.name));
        match permission.await.ok_or(NOT_STARTED)? {
            Permission::Allow => Ok((tool, arguments, None)),
            Permission::Ask(reason) => Ok((tool, arguments, Some(reason))),
            Permission::Deny(reason) => Err(denied(&reason)),
        }
    }
}

/// Waits for the verdict, and stores that the call starts, so that a restart cannot run it again.
pub(super) async fn await_approval(
    tool: &str,
    verdict: oneshot::Receiver<Outcome>,
    context: &ToolContext,
) -> Result<(), String> {
    context.effort.aside(verdict).await.map_err(|_| NOT_STARTED)??;
    context.effort.pause(&context.cancel).await;
    // The wait may have been long, and the policy have changed.
    if let Permission::Deny(reason) = context.resources.permission(tool).await {
        return Err(denied(&reason));
    }
    let (agent, key) = (context.caller.agent_id.clone(), context.key.clone());
    let begun = context.link.ask(move |team| team.begin_call(&agent, key)).await;
    begun.unwrap_or(false).then_some(()).ok_or_else(|| NOT_STARTED.to_owned())
}

fn denied(reason: &str) -> String {
    format!("Not run: {reason}. Do not try to reach the same end another way.")
}

fn granted(call: &ToolCall, turn: &Turn) -> Result<(Arc<dyn Tool>, Value), String> {
    if turn.start.cancel.is_cancelled() {
        return Err(NOT_STARTED.to_owned());
    }
    let arguments = call.arguments().map_err(|defect| format!("Not run: {defect}."))?;
    let tool = turn.tools.get(&call.name).ok_or_else(|| {
        let names = listed(turn.tools.names());
        format!("Not run: `{}` is not one of your tools. You have: {names}.", call.name)
    })?;
    if turn.start.planning && !tool.is_read_only() {
        return Err("Not run: you can only read until the orchestrator approves your plan. \
            Reply with the plan."
            .to_owned());
    }
    Ok((tool.clone(), arguments.clone()))
}
