//! The client of the workbench, the process that runs the file and shell tools. They speak MCP.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use planck_config::{Project, random_hex};
use planck_protocol::call::WorkbenchCall;
use planck_protocol::check::{Area, Check};
use planck_protocol::{keys, shell};
use rmcp::model::CallToolResult;
use rmcp::{Peer, RoleClient};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::clones::{Clones, InUse, Site};
use crate::launch::{Launched, attach, launch};
use crate::refusals::Ended;
use crate::sandbox::{Downgrade, Mechanism, Sandbox};
use crate::tools::ListedTool;
use crate::{Vault, mcp};

pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(20);
/// Includes the time to set up the vault, and for a container to restart.
pub(crate) const ATTACH_TIMEOUT: Duration = Duration::from_secs(45);
pub(crate) const CLOSED: &str = "The sandbox of this task has been closed. End your turn.";
const RESTARTED: &str = "its container was restarted, as it is when a guarded file is replaced";

/// Makes the command that serves the workbench on its standard streams.
pub type Launcher = Box<dyn Fn() -> std::process::Command + Send + Sync>;

/// What a [`Workbench`] is made from.
pub struct WorkbenchSetup {
    pub project: Arc<Project>,
    pub vault: Arc<Vault>,
    pub launcher: Launcher,
    /// Lists the workbench's tools without starting it.
    pub listing: Option<fn() -> Value>,
    /// The harness's own port, which commands must not reach.
    pub api_port: Option<u16>,
}

/// The workbench process starts on first use, and restarts if it dies or its sandbox is outdated.
pub struct Workbench {
    pub(crate) setup: Arc<WorkbenchSetup>,
    process: Mutex<State>,
    pub(crate) listed: OnceLock<Vec<Arc<ListedTool>>>,
    /// The workbenches of beads and checks, which the main one knows.
    pub(crate) clones: Clones,
    /// The clone that this workbench serves, unless it is the main one.
    site: Option<Site>,
}

#[derive(Default)]
struct State {
    launched: Option<Launched>,
    /// Why the last process was replaced. Kept until an agent has been told.
    restart_reason: Option<String>,
    /// The last start failed, so the next one does not wait for the container to restart.
    has_failed: bool,
    /// Its clone has been closed, so it must not start again.
    is_retired: bool,
}

impl Workbench {
    pub fn new(setup: WorkbenchSetup) -> Arc<Self> {
        Self::serving(Arc::new(setup), None)
    }

    pub(crate) fn serving(setup: Arc<WorkbenchSetup>, site: Option<Site>) -> Arc<Self> {
        let (process, listed, clones) = (Mutex::default(), OnceLock::new(), Clones::default());
        Arc::new(Self { setup, process, listed, clones, site })
    }

    /// Calls one of its unlisted tools that answer with data. Dropping the future kills the
    /// processes that the request has started.
    pub async fn ask<T: DeserializeOwned>(
        self: &Arc<Self>,
        tool: &str,
        request: impl Serialize,
    ) -> Result<T, String> {
        self.ask_with(tool, |_| Ok(json!(request))).await
    }

    /// Runs a command of the harness's own, such as a check, as `bash` would.
    pub async fn run(self: &Arc<Self>, request: shell::Request) -> Result<shell::Finished, String> {
        let id = random_hex::<8>();
        let mut finished: shell::Finished =
            self.ask_as(&id, shell::TOOL, |_| Ok(json!(request))).await?;
        if finished.exit != shell::Exit::Code(0) {
            let ended = Ended { id: &id, output: &finished.output, has_failed: true, caller: None };
            let notes = self.setup.vault.explain(&ended).await;
            finished.output.extend(notes.iter().flat_map(|note| ["\n", note]));
        }
        Ok(finished)
    }

    /// As [`ask`](Self::ask), for a request that depends on the sandbox that it goes to.
    pub(crate) async fn ask_with<T: DeserializeOwned>(
        self: &Arc<Self>,
        tool: &str,
        request: impl FnOnce(&Sandbox) -> Result<Value, String>,
    ) -> Result<T, String> {
        self.ask_as(&random_hex::<8>(), tool, request).await
    }

    async fn ask_as<T: DeserializeOwned>(
        self: &Arc<Self>,
        id: &str,
        tool: &str,
        request: impl FnOnce(&Sandbox) -> Result<Value, String>,
    ) -> Result<T, String> {
        let running = self.running(true).await?;
        let request = request(&running.sandbox)?;
        let answer = self.ask_in(&running, id.to_owned(), tool, request).await;
        running.sandbox.remove_forbidden_files();
        answer
    }

    pub(crate) async fn ask_in<T: DeserializeOwned>(
        self: &Arc<Self>,
        running: &Running,
        id: String,
        tool: &str,
        request: Value,
    ) -> Result<T, String> {
        running.sandbox.update().await;
        let root = running.sandbox.view.as_ref().map(|view| view.root.to_string_lossy().into());
        let mut call_meta = WorkbenchCall { id: Some(id.clone()), root, ..Default::default() };
        // Without the proxy, a command that needs no network still runs.
        let _ = match tool {
            shell::TOOL => running.sandbox.connect(&mut call_meta).await,
            _ => running.sandbox.connect_to_proxy(&mut call_meta).await,
        };
        let mut pending = Pending(Some((self.clone(), id)));
        let result = running.call(tool, request, Some(call_meta)).await;
        pending.0 = None;
        let mut result = result?;
        let data = result.structured_content.take().ok_or_else(|| mcp::text(&result))?;
        serde_json::from_value(data).map_err(|error| format!("the workbench's answer: {error}"))
    }

    /// Why the next command would not be confined, though the configuration asks for that.
    pub async fn unconfined_because(&self) -> Option<String> {
        // A restarted container may protect less than before, so reconnect to it first. The other
        // mechanisms never get weaker. A workbench that cannot start runs no command.
        let is_in_container = self.setup.project.workspace.stack().is_some();
        self.running(is_in_container).await.ok()?.sandbox.unconfined_because()
    }

    /// Why beads and checks are not kept apart from each other and from the user's checkout.
    pub async fn clones_shared_because(&self) -> Option<String> {
        match &self.running(false).await.ok()?.sandbox.mechanism {
            Mechanism::Off => Some("`sandbox` is \"off\"".to_owned()),
            Mechanism::Unavailable(Downgrade { reason, .. }) => {
                Some(format!("commands cannot be confined here: {reason}"))
            }
            _ => None,
        }
    }

    /// Whether a bead's server can answer a check that is not [offline](crate::Contents::is_offline).
    pub async fn clones_share_localhost(&self) -> bool {
        let running = self.running(false).await;
        running.is_ok_and(|it| matches!(it.sandbox.mechanism, Mechanism::Landlock(..)))
    }

    /// Which confinement guarantees hold.
    pub async fn checks(&self) -> Vec<Check> {
        let failed = match self.running(false).await {
            Ok(running) => return running.sandbox.checks(),
            Err(cause) => Check::failed(Area::Confinement, "sandbox", cause),
        };
        let fix = "check `readable_paths` and `writable_paths`, or choose another `sandbox` in config.json";
        vec![if self.setup.project.workspace.stack().is_some() { failed } else { failed.fix(fix) }]
    }

    /// Saves `text` where `read` can open it, and returns the path.
    pub async fn spill(&self, text: &str) -> Option<String> {
        let saved = self.call("planck_spill", json!({"text": text})).await.ok()?;
        (saved.is_error != Some(true)).then(|| mcp::text(&saved))
    }

    /// How the background job ended, and whether it was stopped on purpose. `None` if it was lost.
    pub async fn wait(&self, job: &str) -> Option<(String, bool)> {
        let running = self.running(false).await.ok()?;
        let ended = running.call("planck_wait", json!({"id": job}), None).await.ok()?;
        let stopped = mcp::meta(&ended, keys::STOPPED).is_some();
        let mut text = mcp::text(&ended);
        let ended = Ended { id: job, output: &text, has_failed: false, caller: None };
        let notes = running.sandbox.explain(ended).await;
        text.extend(notes.iter().flat_map(|note| ["\n", note]));
        Some((text, stopped))
    }

    /// Stops the call or job with this id.
    pub async fn interrupt(&self, id: &str) {
        let running = self.process.lock().await.launched.as_mut().is_some_and(Launched::is_alive);
        if running {
            let _ = self.call("planck_interrupt", json!({"id": id})).await;
        }
    }

    /// Returns once its commands have been killed, and those of every bead and check.
    pub async fn stop(&self) {
        let mut stopping = JoinSet::new();
        for clone in self.clones.take_all() {
            stopping.spawn(async move { clone.retire().await });
        }
        if let Some(launched) = &mut self.process.lock().await.launched {
            launched.stop().await;
        }
        stopping.join_all().await;
    }

    /// Stops a clone's workbench for good.
    pub(crate) async fn retire(&self) {
        self.site.iter().for_each(Site::stop_waiting);
        let mut state = self.process.lock().await;
        state.is_retired = true;
        if let Some(mut launched) = state.launched.take() {
            launched.stop().await;
        }
    }

    /// Stops a check's workbench if no call has used it for this long. The next call starts it again.
    pub(crate) async fn stop_if_idle_for(&self, time: Duration) -> bool {
        let Ok(mut state) = self.process.try_lock() else { return false };
        let is_idle = |_: &mut Launched| self.site.as_ref().is_some_and(|it| it.is_idle_for(time));
        let Some(mut launched) = state.launched.take_if(is_idle) else { return false };
        state.restart_reason = Some("its container was needed for a check".to_owned());
        launched.stop().await;
        true
    }

    /// Takes the reason for the last restart, so that it is reported once.
    pub(crate) async fn take_restart_reason(&self) -> Option<String> {
        self.process.lock().await.restart_reason.take()
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<CallToolResult, String> {
        self.running(false).await?.call(name, arguments, None).await
    }

    /// With `renew`, a workbench whose sandbox is outdated is restarted, which kills its commands.
    pub(crate) async fn running(&self, renew: bool) -> Result<Running, String> {
        let project = &self.setup.project;
        let mut state = self.process.lock().await;
        if renew {
            project.app_secrets.refresh(project.config()).await;
        }
        let State { launched, restart_reason, has_failed, is_retired } = &mut *state;
        if *is_retired {
            return Err(CLOSED.to_owned());
        }
        let stack = project.workspace.stack();
        if let Some(launched) = launched {
            let why = match launched.is_alive() {
                true => match renew.then(|| launched.sandbox.outdated_by()).flatten() {
                    None => return Ok(self.use_of(launched)),
                    outdated => outdated,
                },
                false if stack.is_some() => Some(RESTARTED.to_owned()),
                false => launched.sandbox.replaced_guarded_file(),
            };
            *restart_reason = restart_reason.take().or(why);
            launched.stop().await;
        }
        let known_good = launched.as_ref().and_then(|launched| launched.sandbox.known_good());
        // Boxed, since these are large and would be a part of every caller's future.
        let started = match (&self.site, stack) {
            (Some(site), _) => Ok(Box::pin(site.launch()).await),
            (_, Some(stack)) => {
                timeout(ATTACH_TIMEOUT, Box::pin(attach(&self.setup, stack, !*has_failed))).await
            }
            (_, None) => timeout(START_TIMEOUT, Box::pin(launch(&self.setup, known_good))).await,
        };
        let started = started.unwrap_or(Err("it does not answer".into()));
        *has_failed = started.is_err();
        let started =
            started.map_err(|cause| format!("the workbench could not be started: {cause}"))?;
        Ok(self.use_of(launched.insert(started)))
    }

    /// For a request that is worth neither a restart nor one of the stack's pooled containers.
    pub(crate) async fn running_as_it_is(&self) -> Option<Running> {
        if self.site.is_none() {
            return self.running(false).await.ok();
        }
        let mut state = self.process.lock().await;
        let launched = state.launched.as_mut()?;
        launched.is_alive().then(|| self.use_of(launched))
    }

    fn use_of(&self, launched: &Launched) -> Running {
        let _in_use = self.site.as_ref().map(Site::begin_use);
        Running { peer: launched.peer(), sandbox: launched.sandbox.clone(), _in_use }
    }
}

pub(crate) struct Running {
    pub peer: Peer<RoleClient>,
    pub sandbox: Arc<Sandbox>,
    _in_use: Option<InUse>,
}

impl Running {
    pub async fn call(
        &self,
        name: &str,
        arguments: Value,
        call_meta: Option<WorkbenchCall>,
    ) -> Result<CallToolResult, String> {
        self.peer.call_tool(mcp::request(name, arguments, call_meta)).await.map_err(|error| {
            match self.sandbox.replaced_guarded_file() {
                Some(cause) => format!(
                    "The workbench was stopped during this call: {cause}. That happens when the \
                    user saves such a file or runs `git push -u`, and is no failure of the call. \
                    Check what it had done, and run it again."
                ),
                None => format!(
                    "The workbench stopped during this call ({error}), which may have had \
                    effects. The next call restarts it."
                ),
            }
        })
    }
}

/// A call that the workbench is running. Dropping this interrupts the call.
pub(crate) struct Pending(pub Option<(Arc<Workbench>, String)>);

impl Pending {
    /// MCP's own cancellation would throw away the output so far, which the model needs.
    pub fn interrupt(&mut self) {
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
