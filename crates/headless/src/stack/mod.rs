//! The Compose stack, in which the harness, the batteries and the workbench each have a container.

mod batteries;
mod link;

use std::path::PathBuf;
use std::time::Duration;

use planck_ai::Provider;
use planck_vault::Vault;
use serde_json::Value;

pub(crate) use self::link::Link;
use crate::config::{self, Config};
use crate::{Error, Workspace, confinement};

pub(crate) const REINSTALL: &str = "run install_docker.sh again";
const ADVISED_COMMANDS: [&str; 4] = ["credential", "database", "secret", "trust"];
const PAUSE_BETWEEN_CLAIMS: Duration = Duration::from_secs(2);

/// The folders that the stack's containers share. A [`Planck`](crate::Planck) in the stack starts
/// no workbench and no batteries, and connects to their containers instead.
#[derive(Clone, Debug)]
pub struct Stack {
    folder: PathBuf,
}

impl Stack {
    /// The one that `PLANCK_STACK` names, if this process runs in one.
    pub fn current() -> Option<Self> {
        config::of_process("PLANCK_STACK").map(|folder| Self { folder: folder.into() })
    }

    /// Where the workbench listens.
    pub fn workbench_socket(&self) -> PathBuf {
        self.folder.join("workbench/socket")
    }

    /// Makes the files and folders that are to be mounted, and gives a Compose file that mounts
    /// the workspace's repository and guards its hooks and configuration.
    pub async fn prepare(&self, workspace: &Workspace) -> Result<Value, Error> {
        confinement::prepare(self, workspace).await.map_err(Error::Config)
    }

    /// Gives agent-vault its owner and closes sign-up, which must come before any command can reach
    /// it. Keeps trying, unless that has been done before.
    pub async fn claim_vault(&self, workspace: &Workspace) -> Result<(), Error> {
        let made = workspace.private_folder(workspace.state_dir());
        made.map_err(|error| Error::Storage(format!("cannot make the state folder: {error}")))?;
        loop {
            let credentials = Config::read(workspace).map_err(Error::Config)?.credentials;
            let remote =
                credentials.remote.as_ref().ok_or_else(|| Error::Config(NO_VAULT.into()))?;
            match remote.of_agents.apply(credentials.policy(None)).await {
                Ok(_) => return note_claim(workspace),
                Err(_) if was_claimed(workspace) => return Ok(()),
                Err(problem) => tracing::warn!("waiting for the vault: {problem}"),
            }
            tokio::time::sleep(PAUSE_BETWEEN_CLAIMS).await;
        }
    }

    /// Whether the workbench takes connections, or why not.
    pub async fn probe_workbench(&self) -> Result<(), Error> {
        probe(self.workbench_socket()).await
    }

    /// Whether the batteries take connections, or why not.
    pub async fn probe_batteries(&self) -> Result<(), Error> {
        probe(self.batteries_socket()).await
    }

    /// What the harness gives the workbench to read. It holds no secret.
    pub(crate) fn shared(&self) -> PathBuf {
        self.folder.join("shared")
    }

    /// The batteries' counterpart of `~/.planck`.
    pub(crate) fn batteries_home(&self) -> PathBuf {
        self.folder.join("batteries")
    }

    fn batteries_socket(&self) -> PathBuf {
        self.folder.join("sidecar/socket")
    }
}

pub(crate) const NO_VAULT: &str =
    "the stack needs AGENT_VAULT_URL, as the other containers cannot reach the embedded proxy";

/// What to do about a service that does not work, if this is the stack. Its address is Compose's
/// there, and not the user's to correct.
pub(crate) fn remedy(service: &str) -> Option<String> {
    Stack::current().map(|_| {
        format!(
            "see why with `planck-stack logs {service}`, and start it with `planck-stack start`"
        )
    })
}

/// `advice` with Planck's commands as they are typed here. The stack's user has no `planck`.
pub(crate) fn as_typed(advice: &str) -> String {
    let commands = Stack::current().into_iter().flat_map(|_| ADVISED_COMMANDS);
    commands.fold(advice.to_owned(), |advice, command| {
        advice.replace(&format!("`planck {command}"), &format!("`planck-stack {command}"))
    })
}

/// In the stack, people who write `localhost` mean the machine that it runs on.
pub(crate) fn placed(provider: Provider) -> Provider {
    match host() {
        Some(host) => provider.seen_from_container(&host),
        None => provider,
    }
}

/// The name by which the stack's containers know the machine that they run on.
pub(crate) fn host() -> Option<String> {
    Stack::current()
        .map(|_| config::of_process("PLANCK_STACK_HOST").unwrap_or("host.docker.internal".into()))
}

pub(crate) fn was_claimed(workspace: &Workspace) -> bool {
    claim_file(workspace).exists()
}

pub(crate) fn note_claim(workspace: &Workspace) -> Result<(), Error> {
    workspace.private_file(&claim_file(workspace)).map(drop)
}

fn claim_file(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("vault-claimed")
}

async fn probe(socket: PathBuf) -> Result<(), Error> {
    let failed = |error| Error::Failed(format!("{}: {error}", socket.display()));
    Link::open::<Value>(&socket).await.map(drop).map_err(failed)
}
