//! Starts the workbench under the best confinement that works here.

use std::error::Error;
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use planck_config::{SandboxMode, Stack, Workspace, find_program};
use rmcp::service::RunningService;
use rmcp::{Peer, RoleClient, ServiceExt};
use tokio::io::{AsyncReadExt, copy, sink};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::clones::Lease;
use crate::container::Container;
use crate::sandbox::{Downgrade, Mechanism, Sandbox};
use crate::{Link, WorkbenchSetup, bubblewrap, tracking};

const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// The main workbench may be moving the files of a merge into place, and finishes that first.
const MAIN_STOP_TIMEOUT: Duration = Duration::from_secs(10);
const STDERR_BYTES: u64 = 1_000;
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const INSTALL: &str =
    "install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`), then restart Planck";
pub(crate) const AUTO: &str = "set `sandbox` to \"auto\" in config.json";
const NAMESPACES: &str = "let bubblewrap make user namespaces (docs/reference/security.md says how), then restart Planck";

pub(crate) type Failure = Box<dyn Error + Send + Sync>;

pub(crate) type Restriction = Box<dyn FnOnce() -> Result<(), Failure> + Send>;

pub(crate) struct Launched {
    client: RunningService<RoleClient, ()>,
    process: Process,
    pub sandbox: Arc<Sandbox>,
    _tracking: Option<AbortOnDropHandle<Option<()>>>,
}

/// When its input closes, the workbench kills its commands and exits.
enum Process {
    Child {
        child: Child,
        _guard: AbortOnDropHandle<()>,
    },
    /// A container of the pool is lent until the workbench stops.
    InContainer(Link, Option<Lease>),
}

impl Launched {
    fn new(
        client: RunningService<RoleClient, ()>,
        process: Process,
        sandbox: Arc<Sandbox>,
    ) -> Self {
        let serving = || tokio::spawn(tracking::serve(client.peer().clone(), sandbox.clone()));
        let _tracking = sandbox.relays_tracking().then(serving).map(AbortOnDropHandle::new);
        Self { client, process, sandbox, _tracking }
    }

    pub fn peer(&self) -> Peer<RoleClient> {
        self.client.peer().clone()
    }

    pub fn is_alive(&mut self) -> bool {
        !self.client.is_transport_closed()
            && match &mut self.process {
                Process::Child { child, .. } => matches!(child.try_wait(), Ok(None)),
                Process::InContainer(..) => true,
            }
    }

    /// Returns once its commands have been killed.
    pub async fn stop(&mut self) {
        self.client.cancellation_token().cancel();
        let limit = if self.sandbox.view.is_some() { STOP_TIMEOUT } else { MAIN_STOP_TIMEOUT };
        match &mut self.process {
            Process::Child { child, .. } => {
                if timeout(limit, child.wait()).await.is_err() {
                    let _ = child.kill().await;
                }
            }
            Process::InContainer(link, lease) => {
                let _ = timeout(limit, link.hang_up()).await;
                let lease = lease.take();
                let _ = tokio::task::spawn_blocking(move || lease.map(Lease::end)).await;
            }
        }
        self.sandbox.close();
    }
}

/// Asks the stack's workbench container to start a workbench, and connects to it. The container is
/// the sandbox here, whichever mode the `sandbox` setting names.
pub(crate) async fn attach(
    setup: &WorkbenchSetup,
    stack: &Stack,
    waits_for_restart: bool,
) -> Result<Launched, Failure> {
    let (link, container) = Container::connect(setup, stack, waits_for_restart).await?;
    let sandbox = Sandbox::build(setup, Mechanism::Container(container), None).await?;
    start_in_container(link, sandbox, None).await
}

pub(crate) async fn start_in_container(
    mut link: Link,
    sandbox: Sandbox,
    lease: Option<Lease>,
) -> Result<Launched, Failure> {
    link.send(&sandbox.setup()).await?;
    let process = Process::InContainer(link.duplicate()?, lease);
    let client = ().serve(link.0.into_split()).await;
    let client = client.map_err(|_| "its container hung up; its log says why")?;
    Ok(Launched::new(client, process, Arc::new(sandbox)))
}

/// `known_good` has worked before. If it fails now there is no fallback to a weaker mechanism, as
/// an agent may have caused the failure.
pub(crate) async fn launch(
    setup: &WorkbenchSetup,
    known_good: Option<Mechanism>,
) -> Result<Launched, Failure> {
    let start = |mechanism| start(mechanism, setup);
    if let Some(mechanism) = known_good {
        return start(mechanism).await;
    }
    let mode = setup.project.config().sandbox.mode;
    let (reason, fix) =
        match (mode, find_program(setup.project.workspace.root(), bubblewrap::PROGRAM)) {
            (SandboxMode::Off, _) => return start(Mechanism::Off).await,
            (SandboxMode::Landlock, _) => ("`sandbox` is \"landlock\"".to_owned(), AUTO),
            (_, None) => ("bubblewrap is not installed".to_owned(), INSTALL),
            // Just try to start. The probe is needed only to explain a failure.
            (_, Some(program)) => match start(Mechanism::Bubblewrap(program.clone())).await {
                Ok(launched) => return Ok(launched),
                Err(failure) => match bubblewrap::probe(&program).await {
                    Ok(()) => return Err(failure),
                    Err(cause) => (format!("bubblewrap does not work here ({cause})"), NAMESPACES),
                },
            },
        };
    let mechanism = match landlock_version(&setup.project.workspace) {
        _ if mode == SandboxMode::Bubblewrap => Mechanism::Unavailable(Downgrade { reason, fix }),
        Ok(version) => Mechanism::Landlock(version, Downgrade { reason, fix }),
        Err(why) => {
            let reason = format!("{reason}, and Landlock is no use: {why}");
            Mechanism::Unavailable(Downgrade { reason, fix })
        }
    };
    start(mechanism).await
}

pub(crate) fn landlock_version(workspace: &Workspace) -> Result<u8, String> {
    let global = workspace.global_dir().canonicalize();
    if global.is_ok_and(|global| global.starts_with(workspace.root())) {
        return Err("it cannot hide ~/.planck, which is inside the workspace".to_owned());
    }
    #[cfg(target_os = "linux")]
    return crate::landlock::probe();
    #[cfg(not(target_os = "linux"))]
    Err("this is not Linux".to_owned())
}

async fn start(mechanism: Mechanism, setup: &WorkbenchSetup) -> Result<Launched, Failure> {
    let workbench = (setup.launcher)();
    let sandbox = Sandbox::build(setup, mechanism, Some(workbench.get_program().as_ref())).await?;
    start_in(sandbox, workbench, setup.api_port).await
}

pub(crate) async fn start_in(
    sandbox: Sandbox,
    workbench: std::process::Command,
    api_port: Option<u16>,
) -> Result<Launched, Failure> {
    let mut command = Command::from(sandbox.wrap_command(workbench));
    command.current_dir(sandbox.top());
    // Our own standard error may be the user's terminal, which a command could read from.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, parent) = spawn(command, &sandbox, api_port).await?;
    let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let (pipes, mut stderr) = pipes.ok_or("it has no pipes")?;
    match ().serve(pipes).await {
        Ok(client) => {
            tokio::spawn(async move { copy(&mut stderr, &mut sink()).await });
            let sandbox = Arc::new(sandbox);
            let _guard = AbortOnDropHandle::new(tokio::spawn(guard(sandbox.clone(), parent)));
            Ok(Launched::new(client, Process::Child { child, _guard }, sandbox))
        }
        Err(error) => {
            let mut words = Vec::new();
            let _ =
                timeout(STDERR_TIMEOUT, stderr.take(STDERR_BYTES).read_to_end(&mut words)).await;
            let words = String::from_utf8_lossy(&words);
            Err(if words.trim().is_empty() { error.into() } else { words.trim().into() })
        }
    }
}

/// Kills bubblewrap, and every command in it, as soon as a guarded file is replaced. It does so by
/// dropping `_parent`.
async fn guard(sandbox: Arc<Sandbox>, _parent: mpsc::Sender<()>) {
    if matches!(sandbox.mechanism, Mechanism::Bubblewrap(_))
        && let Err(error) = sandbox.watch.until_replaced().await
    {
        tracing::warn!("a guarded file that is replaced stays open until the next call: {error}");
        std::future::pending().await
    }
}

/// Spawns on a dedicated thread. Landlock confines that thread, which must then exit at once.
/// Bubblewrap dies with that thread, which therefore lives until the returned sender is dropped.
async fn spawn(
    mut command: Command,
    sandbox: &Sandbox,
    api_port: Option<u16>,
) -> Result<(Child, mpsc::Sender<()>), Failure> {
    let restrict = match sandbox.mechanism {
        #[cfg(target_os = "linux")]
        Mechanism::Landlock(version, _) => {
            let is_offline = sandbox.view.as_ref().is_some_and(|view| view.is_offline);
            let (layout, top) = (&sandbox.layout, sandbox.top());
            Some(crate::landlock::restriction(layout, top, version, api_port, is_offline))
        }
        _ => None::<Restriction>,
    };
    let stays = matches!(sandbox.mechanism, Mechanism::Bubblewrap(_));
    if stays {
        // A terminal's Ctrl-C goes to our whole group, and would kill the sandbox in mid-step.
        command.process_group(0);
    }
    let ((spawned, child), (parent, released)) = (oneshot::channel(), mpsc::channel());
    let runtime = Handle::current();
    std::thread::Builder::new().spawn(move || {
        let _runtime = runtime.enter();
        let restricted = restrict.map_or(Ok(()), |restrict| restrict());
        let _ = spawned.send(restricted.and_then(|()| Ok(command.spawn()?)));
        if stays {
            let _ = released.recv();
        }
    })?;
    Ok((child.await??, parent))
}
