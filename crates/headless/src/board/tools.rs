//! The list of the `bd_*` tools, and the three ways to call them: as an agent of a team, as a
//! client of `planck mcp`, and as a client of `planck sidecar`.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use futures::future::BoxFuture;
use planck_agent::{AgentSpec, Tool, ToolContext, ToolOutput, ToolRole};
use planck_ai::ToolSpec;
use planck_config::BUNDLED;
use planck_protocol::board::{BoardService, KANBAN_TITLE, KANBAN_URI};
use planck_sidecar_kit::{self as kit, parse_arguments, schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::rules::{
    Caller, ClaimArguments, CreateArguments, DoneArguments, IdArgument, NoArguments, ToolCall,
};
use super::update::UpdateArguments;
use super::{Board, BoardError, Verifier};

pub(crate) const DONE: &str = "bd_done";
/// The name of a client of `planck sidecar` that does not say who it is.
const ANONYMOUS_CLIENT: &str = "mcp-client";

type Arguments = Map<String, Value>;

struct Definition {
    name: &'static str,
    /// Sent with every request, so keep it short.
    description: &'static str,
    role: ToolRole,
    /// Tools that are not read-only run in call order.
    is_read_only: bool,
    schema: fn() -> Map<String, Value>,
    run: fn(ToolCall, Arguments) -> BoxFuture<'static, Result<String, BoardError>>,
}

/// In the order in which models see them.
static TOOLS: [Definition; 8] = [
    Definition {
        name: "bd_create",
        description: "Add a task (bead) to the shared board.",
        role: ToolRole::LeadOnly,
        is_read_only: false,
        schema: schema::<CreateArguments>,
        run: |call, input| Box::pin(async { call.create(parse(input)?).await }),
    },
    Definition {
        name: "bd_update",
        description: "Edit or reopen a bead.",
        role: ToolRole::LeadOnly,
        is_read_only: false,
        schema: schema::<UpdateArguments>,
        run: |call, input| Box::pin(async { call.update(parse(input)?).await }),
    },
    Definition {
        name: "bd_claim",
        description: "Take a bead, or assign it.",
        role: ToolRole::LeadOnly,
        is_read_only: false,
        schema: schema::<ClaimArguments>,
        run: |call, input| Box::pin(async { call.claim(parse(input)?).await }),
    },
    Definition {
        name: "bd_list",
        description: "List beads.",
        role: ToolRole::LeadOnly,
        is_read_only: true,
        schema: schema::<NoArguments>,
        run: |call, input| Box::pin(async { call.list(parse(input)?).await }),
    },
    Definition {
        name: "bd_delete",
        description: "Delete a bead.",
        role: ToolRole::LeadOnly,
        is_read_only: false,
        schema: schema::<IdArgument>,
        run: |call, input| Box::pin(async { call.delete(parse(input)?).await }),
    },
    Definition {
        name: "bd_ready",
        description: "List unblocked beads.",
        role: ToolRole::Teamwork,
        is_read_only: true,
        schema: schema::<NoArguments>,
        run: |call, input| Box::pin(async { call.ready(parse(input)?).await }),
    },
    Definition {
        name: "bd_get",
        description: "Read a bead.",
        role: ToolRole::Teamwork,
        is_read_only: true,
        schema: schema::<IdArgument>,
        run: |call, input| Box::pin(async { call.get(parse(input)?).await }),
    },
    Definition {
        name: DONE,
        description: "Close your finished bead.",
        role: ToolRole::FinishesTask,
        is_read_only: false,
        schema: schema::<DoneArguments>,
        run: |call, input| Box::pin(async { call.done(parse(input)?).await }),
    },
];

fn parse<T: DeserializeOwned>(arguments: Arguments) -> Result<T, BoardError> {
    parse_arguments(arguments).map_err(BoardError::Invalid)
}

impl Definition {
    fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.name, self.description, Value::Object((self.schema)()))
    }

    async fn call(
        &self,
        board: &Board,
        caller: Caller,
        input: Value,
    ) -> Result<String, BoardError> {
        if self.role == ToolRole::LeadOnly && !caller.is_lead {
            let why = "Only the orchestrator may use this tool. Ask it.";
            return Err(BoardError::Invalid(why.to_owned()));
        }
        let arguments = if let Value::Object(fields) = input { fields } else { Map::new() };
        (self.run)(ToolCall::new(board, caller), arguments).await
    }
}

pub(crate) fn tool_names() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().map(|tool| tool.name)
}

pub(crate) fn specs() -> &'static [ToolSpec] {
    static SPECS: LazyLock<Vec<ToolSpec>> =
        LazyLock::new(|| TOOLS.iter().map(Definition::spec).collect());
    &SPECS
}

/// None for a tool that is not the board's.
pub(crate) fn role_of(tool: &str) -> Option<ToolRole> {
    Definition::named(tool).map(|tool| tool.role)
}

/// The tools for the agents of a team.
pub(crate) fn tools(board: Board, verifier: Arc<dyn Verifier>) -> Vec<Arc<dyn Tool>> {
    let tool = |(definition, spec)| -> Arc<dyn Tool> {
        Arc::new(AgentTool { definition, spec, board: board.clone(), verifier: verifier.clone() })
    };
    TOOLS.iter().zip(specs()).map(tool).collect()
}

struct AgentTool {
    definition: &'static Definition,
    spec: &'static ToolSpec,
    board: Board,
    verifier: Arc<dyn Verifier>,
}

impl AgentTool {
    async fn caller(&self, context: &ToolContext) -> Caller {
        let agent = &context.caller;
        let info = context.caller_info().await;
        Caller {
            session: agent.session.clone(),
            name: agent.name.clone(),
            agent_id: agent.agent_id.clone(),
            is_lead: agent.role == AgentSpec::ORCHESTRATOR,
            may_run: self.verifier.may_run_commands(&info.tools),
            task: info.task,
            task_cost: info.task_cost,
            model: info.assignment.and_then(|assignment| assignment.model),
            verification: Some((self.verifier.clone(), context.clone())),
        }
    }
}

#[async_trait]
impl Tool for AgentTool {
    fn spec(&self) -> &ToolSpec {
        self.spec
    }

    fn is_ordered(&self) -> bool {
        !self.definition.is_read_only
    }

    fn is_read_only(&self) -> bool {
        self.definition.is_read_only
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        let caller = self.caller(&context).await;
        let mut output = tokio::select! {
            biased;
            () = context.interrupted() => {
                ToolOutput::error("Interrupted while running. It may have had effects.")
            }
            result = self.definition.call(&self.board, caller, arguments) => result.into(),
        };
        let kanban = json!({"sidecar": BUNDLED, "uri": KANBAN_URI, "label": KANBAN_TITLE});
        output.ui = (!output.is_error).then_some(kanban);
        output
    }
}

/// Calls a tool for the outside agent `name`, which has an orchestrator's rights. `may_run` is
/// awaited only if the call sets a check, since finding out can start the workbench.
pub(crate) async fn call_as_guest(
    board: &Board,
    name: &str,
    may_run: impl Future<Output = bool>,
    tool: &str,
    arguments: Value,
) -> Result<String, BoardError> {
    let unknown = || BoardError::Invalid(format!("there is no tool `{tool}`"));
    let may_run = !arguments["check"].is_null() && may_run.await;
    let caller = Caller { name: name.to_owned(), is_lead: true, may_run, ..Caller::default() };
    Definition::named(tool).ok_or_else(unknown)?.call(board, caller, arguments).await
}

/// The `bd_*` tools as MCP tools, for `planck_sidecar::batteries_with_board_tools`. Each result
/// offers `kanban`. These cannot run checks or land work. If the bead needs either, `bd_done`
/// passes the call back to a calling harness, and returns an error to any other client.
pub fn board_mcp_tools(storage: Arc<dyn BoardService>, kanban: &kit::Widget) -> Vec<kit::Tool> {
    let board = Board::direct(storage);
    let tool = |definition: &'static Definition| {
        let (board, kanban) = (board.clone(), kanban.clone());
        let run = move |arguments: Arguments, call: kit::Call| {
            let (board, kanban) = (board.clone(), kanban.clone());
            async move {
                if definition.name == DONE
                    && call.shadows
                    && let Some(id) = arguments.get("id").and_then(Value::as_str)
                    && board.get(id).await.is_ok_and(|bead| bead.needs_verification())
                {
                    return Ok(kit::Output::pass());
                }
                let result = definition.call(&board, mcp_caller(call), arguments.into()).await;
                result.map(|text| kit::Output::text(text).with_widget(&kanban))
            }
        };
        let tool = kit::Tool::new(definition.name, definition.description, run);
        let tool = tool.with_schema((definition.schema)());
        if definition.is_read_only { tool.read_only() } else { tool.ordered() }
    };
    TOOLS.iter().map(tool).collect()
}

/// A client that is not a session's agent was connected by the user, and has an orchestrator's
/// rights.
fn mcp_caller(call: kit::Call) -> Caller {
    let kit::Call { session, agent, agent_id, leads, may_run, task, task_cost, .. } = call;
    let (session, name) =
        if agent.is_empty() { (String::new(), ANONYMOUS_CLIENT.into()) } else { (session, agent) };
    let is_lead = leads || session.is_empty();
    Caller { session, name, agent_id, is_lead, may_run, task, task_cost, ..Caller::default() }
}
