//! `planck stack`: what the containers of the Compose stack run.

use planck_headless::unstable;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Subcommand, ValueEnum};
use planck_headless::Workspace;
use planck_headless::unstable::Stack;
use tokio::runtime::Builder;

use crate::{block_on, sidecar, terminal};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Subcommand)]
pub enum Command {
    /// Serve the file and shell tools to the harness's container
    Workbench,
    /// Serve the same tools to one bead or check at a time
    Sandbox,
    /// Serve the batteries to the harness's container
    Sidecar,
    /// Print the Compose file that mounts and guards the workspace's repository
    Prepare,
    /// Fail unless this container's service answers
    Health {
        service: Service,
        /// The harness's port
        #[arg(long, default_value_t = 4000)]
        port: u16,
    },
}

#[derive(Clone, ValueEnum)]
pub enum Service {
    Harness,
    Sidecar,
    Workbench,
}

impl Command {
    pub fn run(self, root: &Path) -> anyhow::Result<()> {
        let stack = crate::current_stack().context(
            "set PLANCK_STACK to the folder that the containers share, as compose.yaml does",
        )?;
        let mut runtime = match self {
            Self::Sidecar => Builder::new_multi_thread(),
            _ => Builder::new_current_thread(),
        };
        block_on(&mut runtime, async {
            match self {
                Self::Workbench => serve_workbench(&stack, root).await,
                Self::Sandbox => serve_sandbox(&stack).await,
                Self::Sidecar => serve_batteries(&stack).await,
                Self::Prepare => {
                    let mounts =
                        unstable::prepare_mounts(&stack, &crate::open_workspace(root)?).await;
                    terminal::println(&format!("{:#}", mounts.map_err(anyhow::Error::msg)?))
                }
                Self::Health { service: Service::Harness, port } => probe_harness(port),
                Self::Health { service: Service::Sidecar, .. } => {
                    Ok(unstable::probe_socket(&stack.batteries_socket()).await?)
                }
                Self::Health { .. } => Ok(unstable::probe_socket(&stack.workbench_socket()).await?),
            }
        })
    }
}

/// In the stack, the workbench's container starts only once the harness listens.
pub async fn claim_vault(workspace: &Workspace) -> anyhow::Result<()> {
    if workspace.stack().is_some() {
        unstable::claim_vault(workspace).await?;
    }
    Ok(())
}

async fn serve_workbench(stack: &Stack, root: &Path) -> anyhow::Result<()> {
    crate::hide_memory()?;
    let program = crate::own_program()?;
    let socket = stack.workbench_socket();
    let workbench = || crate::workbench_command(&program);
    let stop = crate::stop_signal()?;
    Ok(planck_workbench::serve_container(root, &socket, workbench, stop).await?)
}

async fn serve_sandbox(stack: &Stack) -> anyhow::Result<()> {
    crate::hide_memory()?;
    let (program, stop) = (crate::own_program()?, crate::stop_signal()?);
    let workbench = || crate::workbench_command(&program);
    Ok(planck_workbench::serve_pool_container(&stack.workbench_socket(), workbench, stop).await?)
}

async fn serve_batteries(stack: &Stack) -> anyhow::Result<()> {
    crate::hide_memory()?;
    let stop = crate::stop_signal()?;
    let helper = crate::helper_program()?;
    let serving = unstable::serve_batteries(stack, move |settings| {
        sidecar::batteries(settings, true, &helper)
    });
    tokio::select! {
        served = serving => Ok(served?),
        () = stop => Ok(()),
    }
}

fn probe_harness(port: u16) -> anyhow::Result<()> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("nothing listens on port {port}"))?;
    stream.set_read_timeout(Some(PROBE_TIMEOUT))?;
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let mut status = [0; 12];
    stream.read_exact(&mut status).context("the harness does not answer")?;
    ensure!(status.ends_with(b" 200"), "the harness answers {}", String::from_utf8_lossy(&status));
    Ok(())
}
