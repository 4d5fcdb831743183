//! The bundled sidecar: inside this process, or alone as `planck sidecar`.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use planck_headless::Workspace;
use planck_headless::unstable::board_mcp_tools;
use planck_sidecar::Settings;
use planck_sidecar_kit::Sidecar;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::{cli, terminal};

const TOKEN: &str = "PLANCK_SIDECAR_TOKEN";

/// `program` is this executable, which the sidecar also runs for its child processes.
pub fn batteries(settings: Value, eager: bool, program: &Path) -> std::io::Result<Sidecar> {
    Ok(planck_sidecar::batteries(parse(settings, eager)?, helper(program)))
}

/// The batteries for other MCP clients, which get the board's tools from here too.
fn standalone(settings: Value) -> anyhow::Result<Sidecar> {
    let settings = parse(settings, true)?;
    let helper = helper(&crate::helper_program()?);
    Ok(planck_sidecar::batteries_with_board_tools(settings, helper, board_mcp_tools))
}

fn parse(settings: Value, eager: bool) -> serde_json::Result<Settings> {
    Ok(serde_json::from_value::<Settings>(settings)?.eager(eager))
}

fn helper(program: &Path) -> impl Fn() -> Command + use<> {
    let program = program.to_owned();
    move || {
        let mut command = Command::new(&program);
        command.arg0("planck").arg("sidecar-helper");
        command
    }
}

pub async fn serve(workspace: Workspace, options: cli::Sidecar) -> anyhow::Result<()> {
    let stop = crate::stop_signal()?;
    let settings = workspace.battery_settings()?;
    let sidecar = || standalone(settings);
    let serving = async {
        let Some(address) = options.listen else { return Ok(sidecar()?.serve_stdio().await?) };
        let token = std::env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
        let token =
            token.with_context(|| format!("set {TOKEN} to the token that clients must send"))?;
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        terminal::println(&format!("http://{}/mcp", listener.local_addr()?))?;
        Ok(sidecar()?.serve_http(listener, &token).await?)
    };
    tokio::select! {
        served = serving => served,
        () = stop => Ok(()),
    }
}
