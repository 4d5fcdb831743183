//! `planck autopilot`.

use clap::Subcommand;
use planck_headless::unstable::{AutopilotStatus, Backend};
use planck_headless::{Error, Workspace};

use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Show what has landed for a bead, or else the work that is kept for it
    Diff { id: String },
    /// Bring the integration branch into the one that is checked out, if that is safe
    Merge,
}

pub async fn run(workspace: Workspace, command: Option<Command>) -> anyhow::Result<()> {
    // Approving everything is safe: no agent runs, only the git commands that the person asked for.
    let planck = Backend::open(crate::builder(workspace, false)?.approve_all(true)).await?;
    let output = execute(&planck, command).await;
    planck.shutdown().await;
    terminal::println(output?.trim_end_matches('\n'))
}

async fn execute(planck: &Backend, command: Option<Command>) -> Result<String, Error> {
    match command {
        None => planck.autopilot().await.map(describe),
        Some(Command::Diff { id }) => planck.bead_diff(&id).await,
        Some(Command::Merge) => planck.merge_autopilot().await.map_err(|error| match error {
            Error::InUse(unsafe_because) => Error::Failed(unsafe_because),
            other => other,
        }),
    }
}

fn describe(AutopilotStatus { sessions, branch, ahead, target, .. }: AutopilotStatus) -> String {
    let switch = match sessions.is_empty() {
        true => "Autopilot is off. `planck run --autopilot` works the board.".to_owned(),
        false => format!("Autopilot is on in: {}.", sessions.join(", ")),
    };
    let (Some(branch), target) = (branch, target.unwrap_or_else(|| "HEAD".to_owned())) else {
        return switch;
    };
    match ahead {
        0 => format!("{switch}\n{target} has all of {branch}."),
        _ => format!(
            "{switch}\n{branch} is {ahead} ahead of {target}. `planck autopilot merge` brings it in."
        ),
    }
}
