//! Routes MCP requests to the tools, and shapes what they return.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use planck_protocol::keys;
use planck_sidecar_kit::parse_arguments;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, MetaObject, PaginatedRequestParams, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use rustix::process::Pid;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, Failure, NOT_STARTED, Outcome, Reply, blocking};
use crate::files::known::CommandHistory;
use crate::files::write_queue::WriteQueue;
use crate::files::{edit, patch, read, write};
use crate::gateway::Gateway;
use crate::home_files::HomeFiles;
use crate::interrupts::Interrupts;
use crate::path_policy::PathPolicy;
use crate::scratch::Scratch;
use crate::search::{glob, grep};
use crate::setup::Setup;
use crate::shell::Shell;
use crate::{catalog, git, text};

/// What all calls share.
pub struct Workbench {
    root: PathBuf,
    path_policy: Arc<PathPolicy>,
    gateway: Option<Gateway>,
    home_files: HomeFiles,
    interrupts: Interrupts,
    commands: CommandHistory,
    pub write_queue: WriteQueue,
    pub scratch: Scratch,
    pub shell: Shell,
}

enum Response {
    /// Text or an image, for a model.
    Reply(Reply),
    /// The typed result of a request that the harness made for itself.
    Data(Value),
}

#[derive(Deserialize)]
struct IdArguments {
    id: String,
}

#[derive(Deserialize)]
struct SpillArguments {
    text: String,
}

impl Workbench {
    pub fn new(root: PathBuf, own_session: Option<Pid>, setup: Setup) -> Self {
        Self {
            root,
            path_policy: Arc::new(setup.path_policy),
            gateway: setup.gateway.map(Gateway::open),
            home_files: HomeFiles::default(),
            interrupts: Interrupts::default(),
            commands: CommandHistory::default(),
            write_queue: WriteQueue::default(),
            scratch: Scratch::default(),
            shell: Shell::new(own_session, setup.relays_tracking),
        }
    }

    async fn run(
        &self,
        name: &str,
        arguments: JsonObject,
        call: Call,
    ) -> Result<Response, Failure> {
        let _running = self.interrupts.register(&call);
        if call.stop.is_cancelled() {
            return Err(NOT_STARTED.into());
        }
        if let (Some(gateway), Some(ports)) = (&self.gateway, &call.forward) {
            gateway.forward(ports).await;
        }
        call.home_files.iter().for_each(|files| self.home_files.provide(files));
        let shell = &self.shell;
        let scratch = &self.scratch;
        Ok(match name {
            planck_protocol::git::TOOL => {
                let serving = git::serve(parse_arguments(arguments)?, &call, shell, scratch);
                Response::Data(self.write_queue.track(serving).await)
            }
            planck_protocol::git::clone::TOOL => {
                Response::Data(git::serve_clone(parse_arguments(arguments)?, &call, shell).await)
            }
            planck_protocol::shell::TOOL => {
                let request = parse_arguments(arguments)?;
                Response::Data(json!(shell.run_for_harness(request, &call, scratch).await?))
            }
            planck_protocol::tracking::TOOL => {
                let tracking = shell.tracking.as_ref().ok_or("Git is not relayed here.")?;
                let change = tracking.next(parse_arguments(arguments)?).await;
                Response::Data(json!(change.map_err(|error| error.to_string())?))
            }
            _ => Response::Reply(self.run_tool(name, arguments, call).await?),
        })
    }

    async fn run_tool(&self, name: &str, arguments: JsonObject, call: Call) -> Outcome {
        match name {
            "read" => blocking(move || read::run(parse_arguments(arguments)?, &call)).await,
            "write" | "edit" if arguments.contains_key(planck_protocol::patch::FIELD) => {
                let arguments = parse_arguments(arguments)?;
                patch::run(name, arguments, &call, &self.write_queue, &self.commands).await
            }
            "write" => {
                write::run(parse_arguments(arguments)?, &call, &self.write_queue, &self.commands)
                    .await
            }
            "edit" => {
                edit::run(parse_arguments(arguments)?, &call, &self.write_queue, &self.commands)
                    .await
            }
            "bash" => {
                let command = self.shell.run(parse_arguments(arguments)?, &call, &self.scratch);
                call.known.during_command(&self.commands, command).await
            }
            "grep" => blocking(move || grep::run(parse_arguments(arguments)?, &call)).await,
            "glob" => blocking(move || glob::run(parse_arguments(arguments)?, &call)).await,
            "planck_interrupt" => {
                let IdArguments { id } = parse_arguments(arguments)?;
                // In this order: a job that is not listed yet sees that its call was stopped.
                self.interrupts.interrupt(&id);
                self.shell.jobs.interrupt(&id);
                Ok(Reply::Text("ok".into()))
            }
            "planck_wait" => {
                let IdArguments { id } = parse_arguments(arguments)?;
                self.shell.jobs.wait(&id, &call).await
            }
            "planck_spill" => {
                let SpillArguments { text } = parse_arguments(arguments)?;
                let scratch = self.scratch.clone();
                blocking(move || match scratch.save(text) {
                    Ok(path) => Ok(Reply::Text(path.display().to_string())),
                    Err(error) => Err(format!("Cannot save the text: {error}.").into()),
                })
                .await
            }
            _ => Err(format!(
                "There is no tool `{name}`. Use read, write, edit, bash, grep or glob."
            )
            .into()),
        }
    }
}

pub struct Server(pub Arc<Workbench>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_server_info(
            Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")),
        )
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalog::tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let meta = context.meta.get(keys::CALL);
        let result = match Call::new(
            meta,
            &self.0.root,
            self.0.path_policy.clone(),
            context.ct.child_token(),
        ) {
            Ok(call) => {
                let max_bytes = call.max_bytes;
                let known = call.known.clone();
                let arguments = request.arguments.unwrap_or_default();
                let mut result =
                    answer(self.0.run(&request.name, arguments, call), max_bytes).await;
                let updates = known.updates();
                if !updates.is_empty() {
                    result
                        .meta
                        .get_or_insert_default()
                        .0
                        .insert(keys::FILES.into(), json!(updates));
                }
                result
            }
            Err(Failure(reason)) => CallToolResult::error(vec![ContentBlock::text(reason)]),
        };
        Ok(result.into())
    }
}

/// Gives exactly one result, with at most `max_bytes` of text, whatever the tool does.
async fn answer(
    tool: impl Future<Output = Result<Response, Failure>>,
    max_bytes: usize,
) -> CallToolResult {
    let bounded = |content| ContentBlock::text(text::clip(content, max_bytes));
    let with_meta = |content, key: &str, value: Value| {
        let mut result = CallToolResult::success(vec![bounded(content)]);
        result.meta = Some(MetaObject(JsonObject::from_iter([(key.into(), value)])));
        result
    };
    let outcome = AssertUnwindSafe(tool).catch_unwind().await;
    let reply = match outcome.unwrap_or_else(|_| Err(Failure::crashed())) {
        Ok(Response::Reply(reply)) => reply,
        Ok(Response::Data(data)) => {
            let mut result = CallToolResult::success(Vec::new());
            result.structured_content = Some(data);
            return result;
        }
        Err(Failure(reason)) => return CallToolResult::error(vec![bounded(reason)]),
    };
    match reply {
        Reply::Text(text) | Reply::JobEnded { text, stopped: false } => {
            CallToolResult::success(vec![bounded(text)])
        }
        Reply::JobStarted { text, id } => with_meta(text, keys::JOB, id.into()),
        Reply::JobEnded { text, stopped: true } => with_meta(text, keys::STOPPED, true.into()),
        Reply::Image { caption, mime_type, base64 } => {
            CallToolResult::success(vec![bounded(caption), ContentBlock::image(base64, mime_type)])
        }
    }
}

// No request makes a tool panic, so a client cannot test this.
#[cfg(test)]
mod tests {
    use futures::TryFutureExt;

    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_an_error_result() {
        let on_the_runtime = answer(async { panic!("a bug") }, 1000).await;
        let on_a_thread = answer(blocking(|| panic!("a bug")).map_ok(Response::Reply), 1000).await;
        for result in [on_the_runtime, on_a_thread] {
            assert_eq!(result.is_error, Some(true));
            assert!(result.content[0].as_text().unwrap().text.contains("crashed"));
        }
    }
}
