//! The bundled sidecar: inside this process, or alone as `planck sidecar`.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use planck_headless::Workspace;
use planck_sidecar::Settings;
use planck_sidecar_kit::Sidecar;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::{cli, terminal};

const TOKEN: &str = "PLANCK_SIDECAR_TOKEN";

/// `program` is this one, which also does the work of the sidecar's child processes.
pub fn batteries(settings: Value, eager: bool, program: &Path) -> std::io::Result<Sidecar> {
    let (settings, program) = (serde_json::from_value::<Settings>(settings)?, program.to_owned());
    Ok(planck_sidecar::batteries(settings.eager(eager), move || {
        let mut command = Command::new(&program);
        command.arg0("planck").arg("sidecar-helper");
        command
    }))
}

pub async fn serve(workspace: Workspace, options: cli::Sidecar) -> anyhow::Result<()> {
    let stop = crate::stop_signal()?;
    let settings = workspace.battery_settings()?;
    let sidecar = || Ok::<_, anyhow::Error>(batteries(settings, true, &crate::helper_program()?)?);
    let serving = async {
        let Some(address) = options.listen else { return Ok(sidecar()?.serve_stdio().await?) };
        let token = std::env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
        let token =
            token.with_context(|| format!("set {TOKEN} to the token that clients must send"))?;
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        terminal::say(&format!("http://{}/mcp", listener.local_addr()?))?;
        Ok(sidecar()?.serve_http(listener, &token).await?)
    };
    tokio::select! {
        served = serving => served,
        () = stop => Ok(()),
    }
}
