//! The stack's three programs as separate processes, with no container engine.

mod batteries;
mod guards;
mod start;
mod workbench;

use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::confinement::doctor::findings;
use crate::confinement::{Stage, assert_fails, play_on, read, sh, write};
use crate::support::*;
use crate::vault::Echo;
use crate::vault::fake::{EMAIL, PASSWORD, VaultServer};

const SIDECAR_TOKEN: &str = "dummy-sidecar-token-1";
const SECRET: &str = "dummy-secret-0123456789";

/// A harness's project, and the vault.
struct Stack {
    stage: Stage,
    vault: VaultServer,
}

impl Stack {
    async fn new() -> Self {
        let (mut stage, vault) = (Stage::new("auto").await, VaultServer::start().await);
        for folder in ["workbench", "sidecar", "shared/project", "batteries", "home", "tmp"] {
            std::fs::create_dir_all(stage.project.path("../stack").join(folder)).unwrap();
        }
        let folder = stage.project.path("../stack").canonicalize().unwrap();
        stage.project = (stage.project.with_env("PLANCK_STACK", folder.to_str().unwrap()))
            .with_env("PLANCK_STACK_HOST", "127.0.0.1")
            .with_env("PLANCK_SIDECAR_TOKEN", SIDECAR_TOKEN)
            .with_env("AGENT_VAULT_URL", &vault.url)
            .with_env("AGENT_VAULT_EMAIL", EMAIL)
            .with_env("AGENT_VAULT_PASSWORD", PASSWORD);
        Self { stage, vault }
    }

    fn project(&self) -> &Project {
        &self.stage.project
    }

    fn set_variable(&mut self, name: &str, value: &str) {
        self.stage.project.env.push((name.to_owned(), value.to_owned()));
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.project().path("../stack").canonicalize().unwrap().join(name)
    }

    /// With none of the harness's variables.
    fn apart(&self, mut command: Command) -> Command {
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("PLANCK_STACK", self.folder("")).env("HOME", self.folder("home"));
        command.env("TMPDIR", self.folder("tmp")).env("PLANCK_LOG", "planck=info");
        command.env("PLANCK_SYSTEM_ROOT", self.folder("system"));
        command
    }

    async fn start(&self, service: &str) -> Child {
        let mut command = self.apart(self.project().command(&["stack", service]));
        command.envs((service == "sidecar").then_some(("PLANCK_SIDECAR_TOKEN", SIDECAR_TOKEN)));
        let child = command.spawn().unwrap();
        until(async || self.is_healthy(service).await).await;
        child
    }

    async fn is_healthy(&self, service: &str) -> bool {
        self.project().planck(&["stack", "health", service]).await.code == Some(0)
    }
}

async fn stop(mut service: Child) {
    kill_process(Pid::from_raw(service.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert!(eventually(service.wait()).await.unwrap().success());
}
