//! Delegation and orchestration.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DELEGATION, Nothing, on_team, wait_on_team};
use crate::record::CallOutcome;
use crate::spec::AgentKind;
use crate::team::DelegationRequest;
use crate::{
    AgentSpec, ModelChoice, ModelEntry, Resources, Tool, ToolContext, ordered, read_only, tool,
};

#[derive(Deserialize, JsonSchema)]
struct Call {
    /// Id or name
    agent_id: String,
    question: String,
    reset_previous_context: Option<bool>,
    approve_plan: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    agent_id: String,
    task: String,
    reset_previous_context: Option<bool>,
    approve_plan: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Response {
    response: String,
}

#[derive(Deserialize, JsonSchema)]
struct List {
    verbose: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Spawn {
    #[serde(rename = "type")]
    role: String,
    name: String,
    system_prompt: Option<String>,
    description: Option<String>,
    provider: Option<String>,
    model_id: Option<String>,
    tools: Option<Vec<String>>,
    skills: Option<Vec<String>>,
    plan_approval: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Destroy {
    agent_id: String,
    graceful: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    agent_id: String,
}

pub(super) fn tools() -> Vec<Arc<dyn Tool>> {
    vec![
        tool("call_agent", "Ask a teammate and wait. It sees only what you send.", call_agent),
        tool("send_agent", "Give a teammate a task. Its reply will wake you.", send_agent),
        read_only(tool("respond_agent", "Report on a task that you were sent.", respond_agent)),
        read_only(tool("list_team", "List the agents.", list_team)),
        // These change what the calls beside them would find.
        ordered(tool(
            "spawn_agent",
            "Add an idle worker, with only the tools listed.",
            spawn_agent,
        )),
        ordered(tool(
            "destroy_agent",
            "Remove a worker; if graceful, once it is done.",
            destroy_agent,
        )),
        ordered(tool("interrupt_agent", "Stop a worker's turn.", interrupt_agent)),
        read_only(tool("list_models", "List the models.", list_models)),
    ]
}

fn delegation_request(
    text: String,
    reset: Option<bool>,
    approve_plan: Option<bool>,
    call: Option<String>,
) -> DelegationRequest {
    DelegationRequest {
        text,
        reset: reset.unwrap_or(false),
        approve_plan: approve_plan.unwrap_or(false),
        call,
    }
}

async fn call_agent(call: Call, context: ToolContext) -> CallOutcome {
    wait_on_team(&context, move |team, me, key| {
        let request = delegation_request(
            call.question,
            call.reset_previous_context,
            call.approve_plan,
            Some(key),
        );
        team.delegate(me, &team.teammate(me, &call.agent_id)?, request).map(drop)
    })
    .await
}

async fn send_agent(task: Task, context: ToolContext) -> CallOutcome {
    let request =
        delegation_request(task.task, task.reset_previous_context, task.approve_plan, None);
    let name = on_team(&context, move |team, me| {
        team.delegate(me, &team.teammate(me, &task.agent_id)?, request)
    })
    .await?;
    Ok(format!("Sent to {name}. Its reply will come as a message, also after your turn has ended."))
}

async fn respond_agent(Response { response }: Response, context: ToolContext) -> CallOutcome {
    on_team(&context, move |team, me| team.respond(me, response)).await
}

async fn list_team(list: List, context: ToolContext) -> CallOutcome {
    on_team(&context, move |team, _| Ok(team.describe_team(list.verbose.unwrap_or(false)))).await
}

async fn spawn_agent(spawn: Spawn, context: ToolContext) -> CallOutcome {
    // Some models fill every optional field, with an empty string if need be.
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let defined = context.resources.defined_agent(&spawn.role).await?;
    if defined.is_none() && spawn.system_prompt.is_none() {
        return Err("Bad arguments: missing field `system_prompt`".to_owned());
    }
    let mut spec = AgentSpec {
        role: spawn.role,
        name: spawn.name,
        description: spawn.description.unwrap_or_default(),
        system_prompt: spawn.system_prompt.unwrap_or_default(),
        tools: spawn.tools.unwrap_or_default(),
        may_grant: None,
        skills: spawn.skills.unwrap_or_default(),
        model: ModelChoice {
            provider: given(spawn.provider),
            model_id: given(spawn.model_id),
            ..ModelChoice::default()
        },
        plan_approval: spawn.plan_approval.unwrap_or(false),
        kind: AgentKind::Spawned,
        ..AgentSpec::default()
    };
    let Some(defined) = defined else {
        return on_team(&context, move |team, me| team.spawn_worker(me, spec)).await;
    };
    add_definition(&mut spec, &defined, &*context.resources)?;
    on_team(&context, move |team, me| {
        if spec.tools.is_empty() {
            spec.tools = team.ordinary_tools(me, |tool| defined.tools.contains(tool));
        }
        team.spawn_worker(me, spec)
    })
    .await
}

/// Puts the user's definition of an agent under what the lead has asked for. The lead can take
/// tools away, and add only those that make it a teammate.
fn add_definition(
    spec: &mut AgentSpec,
    defined: &AgentSpec,
    resources: &dyn Resources,
) -> Result<(), String> {
    let is_allowed = |tool: &&String| {
        defined.tools.contains(tool)
            || DELEGATION.contains(&tool.as_str())
            || resources.tool_role(tool).is_always_grantable()
    };
    if let Some(tool) = spec.tools.iter().find(|tool| !is_allowed(tool)) {
        let role = &spec.role;
        return Err(format!("The user's `{role}` may not have {tool}. Leave `tools` out."));
    }
    spec.system_prompt =
        format!("{}\n\n{}", defined.system_prompt, spec.system_prompt).trim().to_owned();
    spec.max_rounds = defined.max_rounds;
    spec.skills.extend(defined.skills.iter().cloned());
    if spec.description.is_empty() {
        spec.description.clone_from(&defined.description);
    }
    if spec.model == ModelChoice::default() {
        spec.model = defined.model.clone();
    }
    Ok(())
}

async fn destroy_agent(target: Destroy, context: ToolContext) -> CallOutcome {
    on_team(&context, move |team, me| {
        team.destroy_worker(me, &target.agent_id, target.graceful.unwrap_or(false))
    })
    .await
}

async fn interrupt_agent(target: Target, context: ToolContext) -> CallOutcome {
    on_team(&context, move |team, me| team.interrupt_worker(me, &target.agent_id)).await
}

async fn list_models(_: Nothing, context: ToolContext) -> CallOutcome {
    let rows = context.resources.models().into_iter().map(describe);
    Ok(Value::from(futures::future::join_all(rows).await).to_string())
}

async fn describe(ModelEntry { id, model, .. }: ModelEntry) -> Value {
    json!({
        "model_id": id,
        "model": model.name(),
        "provider": model.provider().name(),
        "context_window": model.context_window().await,
        "base_url": model.provider().base_url(),
    })
}
