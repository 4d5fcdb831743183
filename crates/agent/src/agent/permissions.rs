//! Decides which calls run. The tool must be granted, and the host must allow the call or a person
//! approve it.

use std::sync::Arc;

use planck_ai::ToolCall;
use planck_protocol::patch::Patch;
use serde_json::Value;
use tokio::sync::oneshot;

use super::dispatch::NOT_STARTED;
use super::{Agent, Turn};
use crate::record::{Approval, CallOutcome};
use crate::text::comma_list;
use crate::{Permission, Resources, TeamError, Tool, ToolContext};

/// A call that may run, perhaps after approval.
pub(super) struct PermittedCall {
    pub tool: Arc<dyn Tool>,
    pub arguments: Value,
    /// The verdict that it waits for, if it needs approval.
    pub verdict: Option<oneshot::Receiver<CallOutcome>>,
}

impl Agent {
    /// Splits `calls` in two: those that asked for approval and are known not to have started, and
    /// the rest.
    pub(super) async fn split_unstarted(
        &self,
        calls: &[ToolCall],
    ) -> Result<(Vec<ToolCall>, Vec<ToolCall>), TeamError> {
        let id = self.id.clone();
        let unstarted = self.link.ask(move |team| team.unstarted_calls(&id)).await?;
        Ok(calls.iter().cloned().partition(|call| unstarted.contains(&self.history.key(call))))
    }

    /// Checks each call, and returns it as permitted or the reason for refusing it. With `resumed`,
    /// the calls asked for approval before a restart: they keep their verdicts, even if they would
    /// need no approval now.
    pub(super) async fn authorize(
        &self,
        batch: &[ToolCall],
        turn: &Turn,
        resumed: bool,
    ) -> Result<Vec<Result<PermittedCall, String>>, TeamError> {
        let (mut permitted, mut requests) = (Vec::new(), Vec::new());
        for (at, call) in batch.iter().enumerate() {
            let checked = self.check(call, turn).await;
            permitted.push(checked.map(|(tool, arguments, reason)| {
                if resumed || reason.is_some() {
                    let (key, needed) = (self.history.key(call), reason.is_some());
                    let (call_id, name) = (call.id.clone(), call.name.clone());
                    let (args, reason) = (arguments.clone(), reason.unwrap_or_default());
                    requests.push((
                        at,
                        Approval { call: key, call_id, name, args, reason },
                        needed,
                    ));
                }
                PermittedCall { tool, arguments, verdict: None }
            }));
        }
        if !requests.is_empty() {
            // All requests are stored in one write. After a crash, a call without one could not be
            // told from a call that had started.
            let id = self.id.clone();
            let verdicts = self.link.ask(move |team| {
                let seek = |(at, approval, needed)| (at, team.seek_approval(&id, approval, needed));
                requests.into_iter().map(seek).collect::<Vec<(usize, _)>>()
            });
            for (at, verdict) in verdicts.await? {
                if let Ok(call) = &mut permitted[at] {
                    call.verdict = Some(verdict);
                }
            }
        }
        Ok(permitted)
    }

    /// Returns the call's tool, its arguments, and the reason why it needs approval if it does.
    async fn check(
        &self,
        call: &ToolCall,
        turn: &Turn,
    ) -> Result<(Arc<dyn Tool>, Value, Option<String>), String> {
        let (tool, arguments) = granted(call, turn)?;
        let permission = strictest(&*self.resources, &call.name, &arguments);
        match turn.start.cancel.run_until_cancelled(permission).await.ok_or(NOT_STARTED)? {
            Permission::Allow => Ok((tool, arguments, None)),
            Permission::Ask(reason) => Ok((tool, arguments, Some(reason))),
            Permission::Deny(reason) => Err(denied(&reason)),
        }
    }
}

/// Waits for the verdict, and stores that the call starts, so that a restart cannot run it again.
pub(super) async fn await_approval(
    tool: &str,
    arguments: &Value,
    verdict: oneshot::Receiver<CallOutcome>,
    context: &ToolContext,
) -> Result<(), String> {
    context.guard.release_during(verdict).await.map_err(|_| NOT_STARTED)??;
    context.guard.pause_if_winding_down(&context.cancel).await;
    // The wait may have been long, and the policy have changed.
    if let Permission::Deny(reason) = strictest(&*context.resources, tool, arguments).await {
        return Err(denied(&reason));
    }
    let (agent, key) = (context.caller.agent_id.clone(), context.key.clone());
    let begun = context.link.ask(move |team| team.begin_call(&agent, key)).await;
    begun.unwrap_or(false).then_some(()).ok_or_else(|| NOT_STARTED.to_owned())
}

/// The tools whose work a call does. A patch can do that of both `write` and `edit`.
fn tools_used<'a>(tool: &'a str, arguments: &Value) -> Vec<&'a str> {
    let patch = matches!(tool, "write" | "edit").then(|| Patch::in_call(arguments)?.ok());
    let mut tools = vec![tool];
    for other in patch.flatten().iter().flat_map(Patch::tools) {
        tools.extend((other != tool).then_some(other));
    }
    tools
}

async fn strictest(resources: &dyn Resources, tool: &str, arguments: &Value) -> Permission {
    let mut strictest = Permission::Allow;
    for tool in tools_used(tool, arguments) {
        match resources.permission(tool).await {
            Permission::Deny(reason) => return Permission::Deny(reason),
            asks if strictest == Permission::Allow => strictest = asks,
            _ => {}
        }
    }
    strictest
}

fn denied(reason: &str) -> String {
    format!("Not run: {reason}. Do not try to reach the same end another way.")
}

fn granted(call: &ToolCall, turn: &Turn) -> Result<(Arc<dyn Tool>, Value), String> {
    if turn.start.cancel.is_cancelled() {
        return Err(NOT_STARTED.to_owned());
    }
    let arguments = call.arguments().map_err(|defect| format!("Not run: {defect}."))?;
    if let Some(reason) = call.refusal() {
        return Err(format!("Not run: {reason}."));
    }
    let find = |name: &str| {
        turn.tools.get(name).ok_or_else(|| {
            let names = comma_list(turn.tools.listed().map(|spec| spec.name.as_str()));
            format!("Not run: `{name}` is not one of your tools. You have: {names}.")
        })
    };
    tools_used(&call.name, arguments).into_iter().try_for_each(|name| find(name).map(drop))?;
    let tool = find(&call.name)?;
    if turn.start.planning && !tool.is_read_only() {
        return Err("Not run: you can only read until the orchestrator approves your plan. \
            Reply with the plan."
            .to_owned());
    }
    Ok((tool.clone(), arguments.clone()))
}
