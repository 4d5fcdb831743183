//! Starts the workbench under the best confinement that works here.

use std::error::Error;
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rmcp::service::RunningService;
use rmcp::{Peer, RoleClient, ServiceExt};
use tokio::io::{AsyncReadExt, copy, sink};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Cell, Container, Mechanism, bubblewrap, find_program};
use crate::config::Mode;
use crate::planck::Core;
use crate::stack::{Link, Stack};

const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const LAST_WORDS_BYTES: u64 = 1_000;
const LAST_WORDS_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) type Launcher = Box<dyn Fn() -> std::process::Command + Send + Sync>;
pub(crate) type Failure = Box<dyn Error + Send + Sync>;

pub(super) type Restriction = Box<dyn FnOnce() -> Result<(), Failure> + Send>;

pub(crate) struct Launched {
    client: RunningService<RoleClient, ()>,
    process: Process,
    pub cell: Arc<Cell>,
}

/// It ends its commands, and then itself, when its input closes.
enum Process {
    Child { child: Child, _guard: AbortOnDropHandle<()> },
    InContainer(Link),
}

impl Launched {
    pub fn peer(&self) -> Peer<RoleClient> {
        self.client.peer().clone()
    }

    pub fn is_alive(&mut self) -> bool {
        !self.client.is_transport_closed()
            && match &mut self.process {
                Process::Child { child, .. } => matches!(child.try_wait(), Ok(None)),
                Process::InContainer(_) => true,
            }
    }

    /// Returns once its commands have been killed.
    pub async fn stop(&mut self) {
        self.client.cancellation_token().cancel();
        match &mut self.process {
            Process::Child { child, .. } => {
                if timeout(STOP_TIMEOUT, child.wait()).await.is_err() {
                    let _ = child.kill().await;
                }
            }
            Process::InContainer(link) => drop(timeout(STOP_TIMEOUT, link.hang_up()).await),
        }
        self.cell.close();
    }
}

/// Has the stack's container start one, whatever `sandbox` says.
pub(crate) async fn attach(
    core: &Core,
    stack: &Stack,
    is_patient: bool,
) -> Result<Launched, Failure> {
    let (mut link, container) = Container::reach(core, stack, is_patient).await?;
    let cell = Cell::build(core, Mechanism::Container(container), None).await?;
    link.send(&cell.setup()).await?;
    let process = Process::InContainer(link.duplicate()?);
    let client = ().serve(link.0.into_split()).await;
    let client = client.map_err(|_| "its container hung up; its log says why")?;
    Ok(Launched { client, process, cell: Arc::new(cell) })
}

/// `proven` has worked before. It is not given up for a weaker one, as an agent may have caused
/// the failure.
pub(crate) async fn launch(
    core: &Core,
    launcher: &Launcher,
    proven: Option<Mechanism>,
) -> Result<Launched, Failure> {
    let start = |mechanism| start(mechanism, core, launcher());
    if let Some(mechanism) = proven {
        return start(mechanism).await;
    }
    let mode = core.library.current().config.sandbox.mode;
    let no_bubblewrap = match (mode, find_program(core.workspace.root(), bubblewrap::PROGRAM)) {
        (Mode::Off, _) => return start(Mechanism::Off).await,
        (Mode::Landlock, _) => "`sandbox` is \"landlock\"".to_owned(),
        (_, None) => "bubblewrap is not installed".to_owned(),
        // The start itself is the probe, and only a failure needs a second look.
        (_, Some(program)) => match start(Mechanism::Bubblewrap(program.clone())).await {
            Ok(launched) => return Ok(launched),
            Err(failure) => match bubblewrap::probe(&program).await {
                Ok(()) => return Err(failure),
                Err(cause) => format!("bubblewrap does not work here ({cause})"),
            },
        },
    };
    let mechanism = match landlock_version(core) {
        _ if mode == Mode::Bubblewrap => Mechanism::Unavailable(no_bubblewrap),
        Ok(version) => Mechanism::Landlock(version, no_bubblewrap),
        Err(why) => {
            Mechanism::Unavailable(format!("{no_bubblewrap}, and Landlock is no use: {why}"))
        }
    };
    start(mechanism).await
}

fn landlock_version(core: &Core) -> Result<u8, String> {
    let global = core.workspace.layers()[0].canonicalize();
    if global.is_ok_and(|global| global.starts_with(core.workspace.root())) {
        return Err("it cannot hide ~/.planck, which is inside the workspace".to_owned());
    }
    #[cfg(target_os = "linux")]
    return super::landlock::probe();
    #[cfg(not(target_os = "linux"))]
    Err("this is not Linux".to_owned())
}

async fn start(
    mechanism: Mechanism,
    core: &Core,
    workbench: std::process::Command,
) -> Result<Launched, Failure> {
    let cell = Cell::build(core, mechanism, Some(workbench.get_program().as_ref())).await?;
    let mut command = Command::from(cell.enclose(workbench));
    command.current_dir(core.workspace.root());
    // Our own standard error may be the person's terminal, which can be read too.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, parent) = spawn(command, &cell, core.host.api_port).await?;
    let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let (pipes, mut stderr) = pipes.ok_or("it has no pipes")?;
    match ().serve(pipes).await {
        Ok(client) => {
            tokio::spawn(async move { copy(&mut stderr, &mut sink()).await });
            let cell = Arc::new(cell);
            let _guard = AbortOnDropHandle::new(tokio::spawn(guard(cell.clone(), parent)));
            Ok(Launched { client, process: Process::Child { child, _guard }, cell })
        }
        Err(error) => {
            let mut words = Vec::new();
            let _ =
                timeout(LAST_WORDS_PATIENCE, stderr.take(LAST_WORDS_BYTES).read_to_end(&mut words))
                    .await;
            let words = String::from_utf8_lossy(&words);
            Err(if words.trim().is_empty() { error.into() } else { words.trim().into() })
        }
    }
}

/// Ends bubblewrap, and every command with it, as soon as a guard falls off. It does so by
/// dropping `_parent`.
async fn guard(cell: Arc<Cell>, _parent: mpsc::Sender<()>) {
    if matches!(cell.mechanism, Mechanism::Bubblewrap(_))
        && let Err(error) = cell.watch.until_replaced().await
    {
        tracing::warn!("a guarded file that is replaced stays open until the next call: {error}");
        std::future::pending().await
    }
}

/// On a thread of its own. Landlock confines that thread, which must then end at once. Bubblewrap
/// dies with that thread, which therefore stays until the sender is dropped.
async fn spawn(
    mut command: Command,
    cell: &Cell,
    api_port: Option<u16>,
) -> Result<(Child, mpsc::Sender<()>), Failure> {
    let restrict = match cell.mechanism {
        #[cfg(target_os = "linux")]
        Mechanism::Landlock(version, _) => Some(super::landlock::restriction(
            &cell.layout,
            cell.workspace.root(),
            version,
            api_port,
        )),
        _ => None::<Restriction>,
    };
    let stays = matches!(cell.mechanism, Mechanism::Bubblewrap(_));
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
