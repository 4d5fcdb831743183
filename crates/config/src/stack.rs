//! The Compose stack, in which the harness, the batteries and the workbench each have a container.

use std::fmt;
use std::path::PathBuf;

use planck_ai::Provider;

/// The fix to suggest when the containers must be recreated.
pub const REINSTALL: &str = "run install_docker.sh again";

/// How the stack's containers reach each other. A harness in the stack starts no workbench and no
/// batteries, and connects to their containers instead.
#[derive(Clone)]
pub struct Stack {
    /// The folder that the containers share.
    folder: PathBuf,
    host: String,
    sidecar_token: Option<String>,
}

impl Stack {
    /// Reads `PLANCK_STACK` and the variables that go with it. None outside the stack.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let non_empty = |name| Some(variable(name)?.trim().to_owned()).filter(|it| !it.is_empty());
        Some(Self {
            folder: non_empty("PLANCK_STACK")?.into(),
            host: non_empty("PLANCK_STACK_HOST").unwrap_or("host.docker.internal".into()),
            sidecar_token: non_empty("PLANCK_SIDECAR_TOKEN"),
        })
    }

    /// The name by which the containers know the machine that they run on.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The token with which the harness authenticates to the batteries' container.
    pub fn sidecar_token(&self) -> Result<&str, String> {
        let missing = "set PLANCK_SIDECAR_TOKEN, the same for the harness and the sidecar";
        self.sidecar_token.as_deref().ok_or_else(|| missing.to_owned())
    }

    pub fn workbench_socket(&self) -> PathBuf {
        self.folder.join("workbench/socket")
    }

    pub fn batteries_socket(&self) -> PathBuf {
        self.folder.join("sidecar/socket")
    }

    /// The folder of files that the harness provides to the workbench. It holds no secret.
    pub fn shared(&self) -> PathBuf {
        self.folder.join("shared")
    }

    /// The folder of the workspaces' clones, and of the containers that they are lent to.
    pub fn sandboxes(&self) -> PathBuf {
        self.folder.join("sandboxes")
    }

    /// The socket of one container of the pool for beads and checks.
    pub fn pool_socket(&self, service: &str) -> PathBuf {
        self.folder.join("pool").join(service).join("socket")
    }

    /// The batteries' counterpart of `~/.planck`.
    pub(crate) fn batteries_home(&self) -> PathBuf {
        self.folder.join("batteries")
    }
}

/// Leaves the token out.
impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// In the stack, people who write `localhost` mean the machine that it runs on, which is `host`.
pub fn with_localhost_at(provider: Provider, host: Option<&str>) -> Provider {
    match host {
        Some(host) => provider.seen_from_container(host),
        None => provider,
    }
}
