//! The tools through which agents reach their team. Every request carries these descriptions, so
//! they are short.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::delegation::Handover;
use super::{Coordinator, Link};
use crate::record::Outcome;
use crate::tool::FnTool;
use crate::{AgentSpec, ModelChoice, Resources, Tool, ToolContext, tool};

pub(crate) const DELEGATION: [&str; 4] = ["call_agent", "send_agent", "respond_agent", "list_team"];
pub(crate) const ORCHESTRATION: [&str; 4] =
    ["spawn_agent", "destroy_agent", "interrupt_agent", "list_models"];

#[derive(Deserialize, JsonSchema)]
struct Call {
    /// Id or name
    agent_id: String,
    question: String,
    reset_previous_context: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    agent_id: String,
    task: String,
    reset_previous_context: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Respond {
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
    system_prompt: String,
    description: Option<String>,
    provider: Option<String>,
    model_id: Option<String>,
    tools: Option<Vec<String>>,
    skills: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    agent_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

pub(crate) fn delegation(link: &Link) -> Vec<Arc<dyn Tool>> {
    let caller = link.clone();
    vec![
        tool(
            "call_agent",
            "Ask a teammate and wait for its answer. It sees only what you send.",
            move |call, context| call_agent(caller.clone(), call, context),
        ),
        job(
            link,
            "send_agent",
            "Give a teammate a task without waiting. Its reply wakes you.",
            |team, me, send: Task| {
                let reset = send.reset_previous_context.unwrap_or(false);
                let name = team.delegate(
                    me,
                    Handover { to: send.agent_id, text: send.task, reset, call: None },
                )?;
                Ok(format!(
                    "Sent to {name}. Its reply will come as a message, also after your turn has ended."
                ))
            },
        ),
        job(
            link,
            "respond_agent",
            "Report on the task that a teammate sent you.",
            |team, me, respond: Respond| team.respond(me, respond.response),
        ),
        job(link, "list_team", "List the agents and their status.", |team, _, list: List| {
            Ok(team.describe_team(list.verbose.unwrap_or(false)))
        }),
    ]
}

pub(crate) fn orchestration(link: &Link, resources: &Arc<dyn Resources>) -> Vec<Arc<dyn Tool>> {
    let resources = resources.clone();
    vec![
        ordered(
            link,
            "spawn_agent",
            "Add an idle worker, with only the tools that you list.",
            |team, me, spawn: Spawn| team.spawn_worker(me, spawn.into()),
        ),
        ordered(link, "destroy_agent", "Remove a worker.", |team, me, target: Target| {
            team.destroy_worker(me, &target.agent_id)
        }),
        ordered(link, "interrupt_agent", "Stop a worker's turn.", |team, me, target: Target| {
            team.interrupt_worker(me, &target.agent_id)
        }),
        tool("list_models", "List the models for spawn_agent.", move |_: Nothing, _| {
            list_models(resources.clone())
        }),
    ]
}

type Work<A> = fn(&mut Coordinator, &str, A) -> Outcome;

/// A tool that is one job for the coordinator.
fn job<A>(link: &Link, name: &str, description: &str, work: Work<A>) -> Arc<dyn Tool>
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    let link = link.clone();
    tool(name, description, move |arguments, context| run(link.clone(), work, arguments, context))
}

/// As [`job`], for one that changes what the calls beside it would find.
fn ordered<A>(link: &Link, name: &str, description: &str, work: Work<A>) -> Arc<dyn Tool>
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    let link = link.clone();
    let run = move |arguments, context| run(link.clone(), work, arguments, context);
    Arc::new(FnTool::new(name, description, run).ordered())
}

async fn run<A: Send + 'static>(
    link: Link,
    work: Work<A>,
    arguments: A,
    context: ToolContext,
) -> Outcome {
    let done = link.ask(move |team| work(team, &context.caller.agent_id, arguments)).await;
    done.map_err(|stopped| stopped.to_string())?
}

async fn call_agent(link: Link, call: Call, context: ToolContext) -> Outcome {
    let ToolContext { caller, key, .. } = context;
    let reset = call.reset_previous_context.unwrap_or(false);
    let handover =
        Handover { to: call.agent_id, text: call.question, reset, call: Some(key.clone()) };
    let asked = link.ask(move |team| {
        team.delegate(&caller.agent_id, handover).map(|_| team.outcome_of(&caller.agent_id, &key))
    });
    let stopped = || link.stopped().to_string();
    let outcome = asked.await.map_err(|_| stopped())??.ok_or_else(stopped)?;
    outcome.await.map_err(|_| stopped())?
}

async fn list_models(resources: Arc<dyn Resources>) -> Outcome {
    let rows = resources.models().into_iter().map(|entry| async move {
        json!({
            "model_id": entry.id,
            "model": entry.model.name(),
            "provider": entry.model.provider().name(),
            "context_window": entry.model.context_window().await,
            "base_url": entry.model.provider().base_url(),
        })
    });
    Ok(Value::from(futures::future::join_all(rows).await).to_string())
}

impl From<Spawn> for AgentSpec {
    fn from(spawn: Spawn) -> Self {
        // Some models fill every optional field, with an empty string if need be.
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let (provider, model_id) = (given(spawn.provider), given(spawn.model_id));
        Self {
            role: spawn.role,
            name: spawn.name,
            description: spawn.description.unwrap_or_default(),
            system_prompt: spawn.system_prompt,
            tools: spawn.tools.unwrap_or_default(),
            may_grant: None,
            skills: spawn.skills.unwrap_or_default(),
            model: ModelChoice { provider, model_id, ..ModelChoice::default() },
        }
    }
}
