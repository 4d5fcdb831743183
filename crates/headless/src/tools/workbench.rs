//! The process that runs the file and shell tools, reached over MCP.

use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use planck_agent::{Caller, Tool, ToolContext, ToolOutput};
use planck_ai::{Content, ToolSpec};
use rmcp::model::CallToolResult;
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::known_files;
use super::mcp::{self, meta};
use super::propose;
use crate::confinement::{Cell, Launched, Launcher, Mechanism, attach, launch, written_path};
use crate::planck::Core;
use crate::{Stack, random_hex};

pub(crate) const TOOLS: [&str; 6] = ["read", "write", "edit", "bash", "grep", "glob"];
const LABEL_CHARS: usize = 100;
const START_TIMEOUT: Duration = Duration::from_secs(20);
/// Also for setting the vault up, and for a container that is restarting.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(45);
const RESTARTED: &str = "its container was restarted, as it is when a guarded file is replaced";
const STOPPED: &str = "Planck has stopped.";

/// Started at first need, and again if it has died or its confinement is out of date.
pub(crate) struct Workbench {
    launcher: Launcher,
    core: Weak<Core>,
    process: Mutex<State>,
    tools: OnceLock<Vec<Arc<dyn Tool>>>,
}

#[derive(Default)]
struct State {
    launched: Option<Launched>,
    /// Why it has replaced another, until an agent has been told.
    renewed: Option<String>,
    /// The last start failed, so the next waits for no container.
    has_failed: bool,
}

impl Workbench {
    pub fn new(launcher: Launcher, core: &Weak<Core>) -> Arc<Self> {
        Arc::new(Self {
            launcher,
            core: core.clone(),
            process: Mutex::default(),
            tools: OnceLock::new(),
        })
    }

    pub async fn tools(self: &Arc<Self>) -> Result<Vec<Arc<dyn Tool>>, String> {
        if let Some(tools) = self.tools.get() {
            return Ok(tools.clone());
        }
        let listed = match self.core.upgrade().ok_or(STOPPED)?.host.workbench_tools {
            Some(listing) => serde_json::from_value(listing()).map_err(|error| error.to_string()),
            None => {
                self.running(false).await?.peer.list_all_tools().await.map_err(|it| it.to_string())
            }
        };
        let listed: Vec<rmcp::model::Tool> =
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

    pub async fn cell(&self) -> Result<Arc<Cell>, String> {
        Ok(self.running(false).await?.cell)
    }

    /// A container that is attached anew may guard less than before, which no other mechanism can.
    pub async fn cell_of_next_call(&self) -> Result<Arc<Cell>, String> {
        Ok(self.running(Stack::current().is_some()).await?.cell)
    }

    /// Saves `text` where `read` can open it, and gives the path.
    pub async fn spill(&self, text: &str) -> Option<String> {
        let saved = self.call("planck_spill", json!({"text": text})).await.ok()?;
        (saved.is_error != Some(true)).then(|| mcp::text(&saved))
    }

    /// How the background job ended, and whether it was stopped on purpose. `None` if it was lost.
    pub async fn wait(&self, job: &str) -> Option<(String, bool)> {
        let ended = self.call("planck_wait", json!({"id": job})).await.ok()?;
        let stopped = meta(&ended, "planck/stopped").is_some();
        Some((mcp::text(&ended), stopped))
    }

    /// Stops the call or job with this id.
    pub async fn interrupt(&self, id: &str) {
        let running = self.process.lock().await.launched.as_mut().is_some_and(Launched::is_alive);
        if running {
            let _ = self.call("planck_interrupt", json!({"id": id})).await;
        }
    }

    /// Returns once its commands have been killed.
    pub async fn stop(&self) {
        if let Some(launched) = &mut self.process.lock().await.launched {
            launched.stop().await;
        }
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<CallToolResult, String> {
        self.running(false).await?.call(name, arguments, None).await
    }

    /// With `renew`, one whose confinement is out of date is replaced, and its commands end.
    async fn running(&self, renew: bool) -> Result<Running, String> {
        let (core, mut state) = (self.core.upgrade().ok_or(STOPPED)?, self.process.lock().await);
        if renew {
            core.update_app_secrets().await;
        }
        let (State { launched, renewed, has_failed }, stack) = (&mut *state, Stack::current());
        if let Some(launched) = launched {
            let why = match launched.is_alive() {
                true => match renew.then(|| launched.cell.outdated_by(&core)).flatten() {
                    None => return Ok(Running::of(launched)),
                    outdated => outdated,
                },
                false if stack.is_some() => Some(RESTARTED.to_owned()),
                false => launched.cell.fallen_guard(),
            };
            *renewed = renewed.take().or(why);
            launched.stop().await;
        }
        let proven = launched.as_ref().and_then(|launched| launched.cell.proven(&core));
        let started = match &stack {
            Some(stack) => timeout(ATTACH_TIMEOUT, attach(&core, stack, !*has_failed)).await,
            None => timeout(START_TIMEOUT, launch(&core, &self.launcher, proven)).await,
        };
        let started = started.unwrap_or(Err("it does not answer".into()));
        *has_failed = started.is_err();
        let started =
            started.map_err(|cause| format!("the workbench could not be started: {cause}"))?;
        Ok(Running::of(launched.insert(started)))
    }
}

struct Running {
    peer: Peer<RoleClient>,
    cell: Arc<Cell>,
}

impl Running {
    fn of(launched: &Launched) -> Self {
        Self { peer: launched.peer(), cell: launched.cell.clone() }
    }

    async fn call(
        &self,
        name: &str,
        arguments: Value,
        about: Option<Value>,
    ) -> Result<CallToolResult, String> {
        self.peer.call_tool(mcp::request(name, arguments, about)).await.map_err(|error| match self
            .cell
            .fallen_guard()
        {
            Some(cause) => format!(
                "The workbench was stopped during this call: {cause}. That happens when the \
                    user saves such a file or runs `git push -u`, and is no failure of the call. \
                    Check what it had done, and run it again."
            ),
            None => format!(
                "The workbench stopped during this call ({error}), which may have had \
                    effects. The next call restarts it."
            ),
        })
    }
}

/// A shell command of the harness's own.
pub(crate) struct Script<'a> {
    pub command: &'a str,
    /// Where it runs, if not in the workspace.
    pub root: Option<&'a str>,
    pub variables: &'a [(&'a str, &'a str)],
    pub timeout: Duration,
    pub max_bytes: usize,
}

impl Core {
    /// Its output, as a success or a failure, unless the workbench failed. Dropping this kills it.
    pub async fn run_script(&self, script: &Script<'_>) -> Result<Result<String, String>, String> {
        let workbench =
            self.workbench.as_ref().ok_or("there is no workbench to run commands in")?;
        let (running, id) = (workbench.running(true).await?, random_hex::<8>());
        running.cell.update(self).await;
        let mut about =
            json!({"id": id, "root": script.root, "max_bytes": script.max_bytes, "env": {}});
        // Without the proxy, a command that needs no network still runs.
        let _ = running.cell.connect(self, &mut about).await;
        script.variables.iter().for_each(|(name, value)| about["env"][name] = json!(value));
        let arguments =
            json!({"command": script.command, "timeout": script.timeout.as_millis() as u64});
        let mut pending = Pending(Some((workbench.clone(), id)));
        let result = running.call("bash", arguments, Some(about)).await;
        pending.0 = None;
        running.cell.sweep();
        let (text, has_failed) = result.map(|it| (mcp::text(&it), it.is_error == Some(true)))?;
        Ok(if has_failed { Err(text) } else { Ok(text) })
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
        self.run(arguments, context).await.unwrap_or_else(ToolOutput::error)
    }
}

impl Remote {
    async fn run(&self, arguments: Value, context: ToolContext) -> Result<ToolOutput, String> {
        let workbench = self.workbench.upgrade().ok_or(STOPPED)?;
        let (core, name) = (workbench.core.upgrade().ok_or(STOPPED)?, &*self.spec.name);
        refuse_masks(&core, &arguments)?;
        let secrets = core.watch_secrets(&arguments, context.caller.root.as_deref()).await?;
        let running = workbench.running(true).await?;
        let (cell, caller) = (&running.cell, &context.caller);
        if let Some(target) =
            propose::target(&core, name, &arguments).filter(|_| cell.mechanism != Mechanism::Off)
        {
            return Ok(propose::propose(core, target, arguments, caller.clone()).await);
        }
        refuse_straying(&core, name, &arguments, caller)?;
        cell.update(&core).await;
        let renewed = workbench.process.lock().await.renewed.take();
        let id = random_hex::<8>();
        let label: String =
            arguments["command"].as_str().unwrap_or_default().chars().take(LABEL_CHARS).collect();
        let mut about = json!({
            "id": id,
            "max_bytes": context.max_bytes,
            "images": context.takes_images,
            "session": caller.session,
            "agent": caller.name,
            "role": caller.role,
            "root": caller.root,
            "known": known_files::for_call(&core, &arguments, &context),
        });
        let offline =
            if name == "bash" { cell.connect(&core, &mut about).await.err() } else { None };
        let mut pending = Pending(Some((workbench.clone(), id)));
        let mut call = std::pin::pin!(running.call(name, arguments, Some(about)));
        let result = tokio::select! {
            result = &mut call => result,
            () = context.interrupted() => {
                pending.interrupt();
                call.await
            }
        };
        pending.0 = None;
        let (swept, result) = (cell.sweep(), result?);
        let mut job_terms = None;
        if let Some(job) = meta(&result, "planck/job").and_then(Value::as_str) {
            core.watch_job(job.to_owned(), caller.clone(), &label);
            job_terms = Some(core.job_terms(caller).await.to_owned());
        }
        let advice = match offline {
            _ if name != "bash" || result.is_error != Some(true) => None,
            Some(cause) => Some(format!("[The proxy to the network is down: {cause}]")),
            None => cell.advice(&mcp::text(&result)).map(str::to_owned),
        };
        let renewed = renewed.iter().map(|why| {
            format!("[The workbench was restarted first, which ended all that ran in it: {why}.]")
        });
        let learned = known_files::learned(&result);
        let mut output = mcp::output(result, context.takes_images).with_notes(learned);
        output
            .content
            .extend(renewed.chain(job_terms).chain(advice).chain(swept).map(Content::Text));
        Ok(secrets.settle(output).await)
    }
}

/// A task may well name a file by its path in the workspace, which is the user's copy.
fn refuse_straying(
    core: &Core,
    tool: &str,
    arguments: &Value,
    caller: &Caller,
) -> Result<(), String> {
    let (Some(root), Some(given), "write" | "edit") =
        (&caller.root, arguments["path"].as_str(), tool)
    else {
        return Ok(());
    };
    let start = if Path::new(given).starts_with("~") { "" } else { root };
    let path = written_path(&core.workspace, &Path::new(start).join(given).to_string_lossy());
    let is_tree = |above: &&Path| above.parent().is_some_and(|it| it.ends_with(".worktrees"));
    let tree = Path::new(root).ancestors().find(is_tree).unwrap_or(root.as_ref());
    if path.starts_with(core.workspace.root()) && !path.starts_with(tree) {
        return Err(format!(
            "Not written: `{given}` is outside your folder, {root}. Give a relative path."
        ));
    }
    Ok(())
}

/// A file that was read with a secret masked, and written back, would lose that secret.
fn refuse_masks(core: &Core, arguments: &Value) -> Result<(), String> {
    let config = core.library.current().config.clone();
    let texts = ["content", "new_string"].into_iter().filter_map(|field| arguments[field].as_str());
    let mut names = texts
        .flat_map(|text| text.split("[secret:").skip(1))
        .filter_map(|rest| Some(rest.split_once(']')?.0));
    match names.find(|name| config.credentials.masks(name) || core.library.app_secrets.masks(name))
    {
        Some(name) => Err(format!(
            "Not written: `[secret:{name}]` only stands for a value that you cannot see. Use edit \
             on the lines around it."
        )),
        None => Ok(()),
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
