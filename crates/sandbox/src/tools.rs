//! The workbench's tools, as agents call them.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use planck_agent::{Caller, Tool, ToolContext, ToolOutput};
use planck_ai::{Content, ToolSpec};
use planck_config::random_hex;
use planck_protocol::call::WorkbenchCall;
use planck_protocol::changes::{self, Change};
use planck_protocol::keys;
use serde_json::{Value, json};

use crate::file_guards::{guard_secrets, proposal};
use crate::refusals::Ended;
use crate::workbench::Pending;
use crate::{Workbench, folder_instructions, known_files, mcp};

pub const WORKBENCH_TOOLS: [&str; 6] = ["read", "write", "edit", "bash", "grep", "glob"];

/// The parts of a tool call that the calling session handles.
#[async_trait]
pub trait ToolHost: Send + Sync {
    /// Turns a `write` or `edit` of a file that only a person may change into a proposal.
    async fn propose(&self, target: PathBuf, change: Change, caller: &Caller) -> ToolOutput;

    /// A command continues in the background as the job with this id. Returns a note for its agent.
    async fn job_started(&self, id: &str, command: &str, caller: &Caller) -> &'static str;
}

pub(crate) struct ListedTool {
    spec: ToolSpec,
    is_ordered: bool,
    is_read_only: bool,
}

impl Workbench {
    pub async fn tools(
        self: &Arc<Self>,
        host: Arc<dyn ToolHost>,
    ) -> Result<Vec<Arc<dyn Tool>>, String> {
        let listed = match self.listed.get() {
            Some(listed) => listed,
            None => self.list_tools().await.map(|listed| self.listed.get_or_init(|| listed))?,
        };
        let tool = |listed: &Arc<ListedTool>| -> Arc<dyn Tool> {
            Arc::new(WorkbenchTool {
                workbench: self.clone(),
                host: host.clone(),
                listed: listed.clone(),
            })
        };
        Ok(listed.iter().map(tool).collect())
    }

    async fn list_tools(&self) -> Result<Vec<Arc<ListedTool>>, String> {
        let listed = match self.setup.listing {
            Some(listing) => serde_json::from_value(listing()).map_err(|error| error.to_string()),
            None => {
                self.running(false).await?.peer.list_all_tools().await.map_err(|it| it.to_string())
            }
        };
        let listed: Vec<rmcp::model::Tool> =
            listed.map_err(|error| format!("the workbench did not list its tools: {error}"))?;
        let tools = listed.into_iter().map(|tool| {
            let is_ordered =
                tool.meta.is_some_and(|meta| meta.0.get(keys::ORDERED) == Some(&json!(true)));
            let is_read_only =
                tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
            let schema = Value::Object((*tool.input_schema).clone());
            let spec = ToolSpec::new(tool.name, tool.description.unwrap_or_default(), schema);
            Arc::new(ListedTool { spec, is_ordered, is_read_only })
        });
        Ok(tools.collect())
    }
}

struct WorkbenchTool {
    workbench: Arc<Workbench>,
    host: Arc<dyn ToolHost>,
    listed: Arc<ListedTool>,
}

#[async_trait]
impl Tool for WorkbenchTool {
    fn spec(&self) -> &ToolSpec {
        &self.listed.spec
    }

    fn is_ordered(&self) -> bool {
        self.listed.is_ordered
    }

    fn is_read_only(&self) -> bool {
        self.listed.is_read_only
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        self.run(arguments, context).await.unwrap_or_else(ToolOutput::error)
    }
}

impl WorkbenchTool {
    async fn run(&self, mut arguments: Value, context: ToolContext) -> Result<ToolOutput, String> {
        let (name, caller) = (&*self.spec().name, &context.caller);
        let workbench = &self.workbench.at(caller.root.as_deref())?;
        let project = &workbench.setup.project;
        let changes = changes::of_call(name, &arguments);
        let secrets = guard_secrets(project, &arguments, &changes, caller.root.as_deref()).await?;
        let running = workbench.running(true).await?;
        let sandbox = &running.sandbox;
        if let Some((target, change)) = proposal(sandbox, &changes)? {
            return Ok(self.host.propose(target, change, caller).await);
        }
        let mut root = caller.root.clone();
        if let (Some(view), Some(stored)) = (&sandbox.view, &caller.root) {
            view.redirect(sandbox, stored.as_ref(), &mut arguments);
            root = Some(view.root.to_string_lossy().into_owned());
        }
        sandbox.update().await;
        let restart_reason = workbench.take_restart_reason().await;
        let instructions = folder_instructions::for_call(sandbox, &arguments);
        let id = random_hex::<8>();
        let command = arguments["command"].as_str().unwrap_or_default().to_owned();
        let mut call_meta = WorkbenchCall {
            id: Some(id.clone()),
            root,
            max_bytes: Some(context.max_bytes),
            images: Some(context.takes_images),
            known: known_files::for_call(&project.workspace, &arguments, &context),
            ..WorkbenchCall::default()
        };
        let offline =
            if name == "bash" { sandbox.connect(&mut call_meta).await.err() } else { None };
        let pending = Pending(Some((workbench.clone(), id.clone())));
        let call = running.call(name, arguments, Some(call_meta));
        let result = interruptible(call, pending, &context).await;
        let swept = sandbox.remove_forbidden_files();
        let result = result?;
        let mut notes = Vec::from_iter(restart_reason.map(|why| {
            format!("[The workbench was restarted first, which ended all that ran in it: {why}.]")
        }));
        if let Some(job) = mcp::meta(&result, keys::JOB).and_then(Value::as_str) {
            notes.push(self.host.job_started(job, &command, caller).await.to_owned());
        }
        let has_failed = result.is_error == Some(true);
        if let Some(cause) = offline.filter(|_| has_failed) {
            notes.push(format!("[The proxy to the network is down: {cause}]"));
        } else if name == "bash" {
            let (id, output, caller) = (&*id, &*mcp::text(&result), Some(caller));
            notes.extend(sandbox.explain(Ended { id, output, has_failed, caller }).await);
        }
        let learned = known_files::learned(&result);
        let mut output = mcp::output(result, context.takes_images).with_notes(learned);
        output.content.extend(notes.into_iter().chain(swept).map(Content::Text));
        for check in secrets {
            output = check.after_call(output).await;
        }
        Ok(output.with_instructions(instructions))
    }
}

/// Waits for `call`. After an interrupt it still does, since the result says how far it got.
async fn interruptible<T>(
    call: impl Future<Output = T>,
    mut pending: Pending,
    context: &ToolContext,
) -> T {
    let mut call = std::pin::pin!(call);
    let result = tokio::select! {
        result = &mut call => result,
        () = context.interrupted() => {
            pending.interrupt();
            call.await
        }
    };
    pending.0 = None;
    result
}
