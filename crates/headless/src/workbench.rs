//! The child process that runs the file and shell tools, reached over MCP.

use std::process::Stdio;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use planck_agent::{Tool, ToolContext, ToolOutput};
use planck_ai::{Content, Image, ToolSpec};
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, MetaObject, RequestMetaObject,
};
use rmcp::service::RunningService;
use rmcp::{Peer, RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::{Workspace, random_hex};

pub(crate) const TOOLS: [&str; 6] = ["read", "write", "edit", "bash", "grep", "glob"];
const START_TIMEOUT: Duration = Duration::from_secs(20);
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) type Launcher = Box<dyn Fn() -> std::process::Command + Send + Sync>;

/// Started at first need, and again if it has died.
pub(crate) struct Workbench {
    launcher: Launcher,
    workspace: Workspace,
    process: Mutex<Option<Process>>,
    tools: OnceLock<Vec<Arc<dyn Tool>>>,
}

struct Process {
    client: RunningService<RoleClient, ()>,
    /// Not killed on drop: it ends its commands, and then itself, when its input closes.
    child: Child,
}

impl Workbench {
    pub fn new(launcher: Launcher, workspace: &Workspace) -> Arc<Self> {
        Arc::new(Self {
            launcher,
            workspace: workspace.clone(),
            process: Mutex::default(),
            tools: OnceLock::new(),
        })
    }

    pub async fn tools(self: &Arc<Self>) -> Result<Vec<Arc<dyn Tool>>, String> {
        if let Some(tools) = self.tools.get() {
            return Ok(tools.clone());
        }
        let listed = self.peer().await?.list_all_tools().await;
        let listed =
            listed.map_err(|error| format!("the workbench did not list its tools: {error}"))?;
        let tools = listed.into_iter().map(|tool| {
            let ordered =
                tool.meta.is_some_and(|meta| meta.0.get("planck/ordered") == Some(&json!(true)));
            let schema = Value::Object((*tool.input_schema).clone());
            let spec = ToolSpec::new(tool.name, tool.description.unwrap_or_default(), schema);
            Arc::new(Remote { workbench: Arc::downgrade(self), spec, ordered }) as Arc<dyn Tool>
        });
        Ok(self.tools.get_or_init(|| tools.collect()).clone())
    }

    /// Saves `text` where `read` can open it, and gives the path.
    pub async fn spill(&self, text: &str) -> Option<String> {
        let saved = self.call("planck_spill", json!({"text": text}), None).await.ok()?;
        (!saved.is_error).then(|| Content::to_text(&saved.content))
    }

    /// Returns once its commands have been killed.
    pub async fn stop(&self) {
        let Some(Process { client, mut child }) = self.process.lock().await.take() else { return };
        drop(client);
        if timeout(STOP_TIMEOUT, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
    }

    async fn call(
        &self,
        name: &str,
        arguments: Value,
        meta: Option<Value>,
    ) -> Result<ToolOutput, String> {
        let object = |value| if let Value::Object(fields) = value { Some(fields) } else { None };
        let mut request = CallToolRequestParams::new(name.to_owned());
        request.arguments = object(arguments);
        request.meta = meta.and_then(object).map(|fields| RequestMetaObject(MetaObject(fields)));
        let result = self.peer().await?.call_tool(request).await.map_err(|error| {
            format!("The workbench stopped during this call ({error}), which may have had effects. The next call restarts it.")
        })?;
        Ok(output(result))
    }

    async fn peer(&self) -> Result<Peer<RoleClient>, String> {
        let mut process = self.process.lock().await;
        process
            .take_if(|p| p.client.is_transport_closed() || !matches!(p.child.try_wait(), Ok(None)));
        if let Some(running) = &*process {
            return Ok(running.client.peer().clone());
        }
        let started =
            timeout(START_TIMEOUT, self.start()).await.unwrap_or(Err("it does not answer".into()));
        let started =
            started.map_err(|cause| format!("the workbench could not be started: {cause}"))?;
        Ok(process.insert(started).client.peer().clone())
    }

    async fn start(&self) -> Result<Process, Box<dyn std::error::Error + Send + Sync>> {
        let mut command = Command::from((self.launcher)());
        command.current_dir(self.workspace.root()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
        Ok(Process { client: ().serve(pipes).await?, child })
    }
}

struct Remote {
    workbench: Weak<Workbench>,
    spec: ToolSpec,
    ordered: bool,
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_ordered(&self) -> bool {
        self.ordered
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        let Some(workbench) = self.workbench.upgrade() else {
            return ToolOutput::error("Planck has stopped.");
        };
        let (id, caller) = (random_hex::<8>(), &context.caller);
        let meta = json!({"planck/call": {
            "id": id,
            "max_bytes": context.max_bytes,
            "images": context.takes_images,
            "session": caller.session,
            "agent": caller.name,
            "role": caller.role,
        }});
        let mut pending = Pending(Some((workbench.clone(), id)));
        let mut call = std::pin::pin!(workbench.call(&self.spec.name, arguments, Some(meta)));
        let result = tokio::select! {
            result = &mut call => result,
            () = context.interrupted() => {
                pending.interrupt();
                call.await
            }
        };
        pending.0 = None;
        result.unwrap_or_else(ToolOutput::error)
    }
}

/// A call that the workbench is running. However its caller goes away, the call is stopped.
struct Pending(Option<(Arc<Workbench>, String)>);

impl Pending {
    /// MCP's own cancellation would throw away the output so far, which the model needs.
    fn interrupt(&mut self) {
        if let (Some((workbench, id)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                let running = workbench.process.lock().await.is_some();
                if running {
                    let _ = workbench.call("planck_interrupt", json!({"id": id}), None).await;
                }
            });
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.interrupt();
    }
}

fn output(result: CallToolResult) -> ToolOutput {
    let content = result.content.into_iter().filter_map(|block| match block {
        ContentBlock::Text(text) => Some(Content::Text(text.text)),
        ContentBlock::Image(image) => Some(Content::Image(Image::new(image.mime_type, image.data))),
        _ => None,
    });
    ToolOutput::new(content.collect(), result.is_error == Some(true))
}
