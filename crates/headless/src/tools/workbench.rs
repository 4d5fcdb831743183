//! The child process that runs the file and shell tools, reached over MCP.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use planck_agent::{Tool, ToolContext, ToolOutput};
use planck_ai::ToolSpec;
use rmcp::model::CallToolResult;
use rmcp::service::RunningService;
use rmcp::{Peer, RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::mcp::{self, meta};
use crate::planck::Core;
use crate::random_hex;

pub(crate) const TOOLS: [&str; 6] = ["read", "write", "edit", "bash", "grep", "glob"];
const LABEL_CHARS: usize = 100;
const START_TIMEOUT: Duration = Duration::from_secs(20);
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) type Launcher = Box<dyn Fn() -> std::process::Command + Send + Sync>;

/// Started at first need, and again if it has died.
pub(crate) struct Workbench {
    launcher: Launcher,
    root: PathBuf,
    core: Weak<Core>,
    process: Mutex<Option<Process>>,
    tools: OnceLock<Vec<Arc<dyn Tool>>>,
}

struct Process {
    client: RunningService<RoleClient, ()>,
    /// Not killed on drop: it ends its commands, and then itself, when its input closes.
    child: Child,
}

impl Workbench {
    pub fn new(launcher: Launcher, root: &Path, core: &Weak<Core>) -> Arc<Self> {
        Arc::new(Self {
            launcher,
            root: root.to_owned(),
            core: core.clone(),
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
            let read_only = tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
            let schema = Value::Object((*tool.input_schema).clone());
            let spec = ToolSpec::new(tool.name, tool.description.unwrap_or_default(), schema);
            Arc::new(Remote { workbench: Arc::downgrade(self), spec, ordered, read_only })
                as Arc<dyn Tool>
        });
        Ok(self.tools.get_or_init(|| tools.collect()).clone())
    }

    /// Saves `text` where `read` can open it, and gives the path.
    pub async fn spill(&self, text: &str) -> Option<String> {
        let saved = self.call("planck_spill", json!({"text": text}), None).await.ok()?;
        (saved.is_error != Some(true)).then(|| mcp::text(&saved))
    }

    /// How the background job ended, and whether it was stopped on purpose. `None` if it was lost.
    pub async fn wait(&self, job: &str) -> Option<(String, bool)> {
        let ended = self.call("planck_wait", json!({"id": job}), None).await.ok()?;
        let stopped = meta(&ended, "planck/stopped").is_some();
        Some((mcp::text(&ended), stopped))
    }

    /// Stops the call or job with this id.
    pub async fn interrupt(&self, id: &str) {
        let running = self.process.lock().await.is_some();
        if running {
            let _ = self.call("planck_interrupt", json!({"id": id}), None).await;
        }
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
        about: Option<Value>,
    ) -> Result<CallToolResult, String> {
        self.peer().await?.call_tool(mcp::request(name, arguments, about)).await.map_err(|error| {
            format!(
                "The workbench stopped during this call ({error}), which may have had \
                effects. The next call restarts it."
            )
        })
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
        command.current_dir(&self.root).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
        Ok(Process { client: ().serve(pipes).await?, child })
    }
}

struct Remote {
    workbench: Weak<Workbench>,
    spec: ToolSpec,
    ordered: bool,
    read_only: bool,
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_ordered(&self) -> bool {
        self.ordered
    }

    fn is_read_only(&self) -> bool {
        self.read_only
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        let Some(workbench) = self.workbench.upgrade() else {
            return ToolOutput::error("Planck has stopped.");
        };
        let (id, caller) = (random_hex::<8>(), &context.caller);
        let label = arguments["command"]
            .as_str()
            .unwrap_or_default()
            .chars()
            .take(LABEL_CHARS)
            .collect::<String>();
        let about = json!({
            "id": id,
            "max_bytes": context.max_bytes,
            "images": context.takes_images,
            "session": caller.session,
            "agent": caller.name,
            "role": caller.role,
        });
        let mut pending = Pending(Some((workbench.clone(), id)));
        let mut call = std::pin::pin!(workbench.call(&self.spec.name, arguments, Some(about)));
        let result = tokio::select! {
            result = &mut call => result,
            () = context.interrupted() => {
                pending.interrupt();
                call.await
            }
        };
        pending.0 = None;
        let job = result.as_ref().ok().and_then(|result| meta(result, "planck/job")?.as_str());
        if let (Some(job), Some(core)) = (job, workbench.core.upgrade()) {
            core.watch_job(job.to_owned(), caller.clone(), &label);
        }
        result.map_or_else(ToolOutput::error, |result| mcp::output(result, context.takes_images))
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
            runtime.spawn(async move { workbench.interrupt(&id).await });
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.interrupt();
    }
}
