//! `planck autopilot`.

use clap::Subcommand;
use planck_headless::unstable::{AutopilotStatus, Backend};
use planck_headless::{Error, Workspace};

use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Show what has landed for a bead, or else the work that is kept for it
    Diff { id: String },
    /// Check the landed work on top of your branch, and bring it in if that is safe
    Merge {
        /// Only these beads. Without any: all but those that need your decision
        ids: Vec<String>,
    },
    /// Move the landed work onto your latest commit, and reopen what conflicts for a worker
    Update,
    /// Check the landed work on the forge's branch, push it, and open or update a pull request
    Pr {
        /// Only these beads. Without any: all but those that need your decision
        ids: Vec<String>,
        /// Open one for each bead
        #[arg(long)]
        each: bool,
    },
    /// Try the set-up and every check, and list what would go wrong in a run
    Preflight {
        /// As if the run were started with `--yes`
        #[arg(long)]
        yes: bool,
    },
}

pub async fn run(workspace: Workspace, command: Option<Command>) -> anyhow::Result<()> {
    // No agent runs, so the git commands that the person has asked for need no approval.
    let approves_all = !matches!(command, Some(Command::Preflight { yes: false }));
    let planck = Backend::open(crate::builder(workspace, false)?.approve_all(approves_all)).await?;
    // To die of a signal would kill the workbench, perhaps in the middle of a merge.
    let stop = crate::stop_signal()?;
    let output = tokio::select! {
        output = execute(&planck, command) => output,
        () = stop => Err(Error::Interrupted),
    };
    planck.shutdown().await;
    terminal::println(output?.trim_end_matches('\n'))
}

async fn execute(planck: &Backend, command: Option<Command>) -> Result<String, Error> {
    match command {
        None => planck.autopilot().await.map(describe),
        Some(Command::Diff { id }) => planck.bead_diff(&id).await,
        Some(Command::Pr { ids, each }) => {
            let published = planck.forge().publish(&ids, each).await;
            published.map(|it| it.message).map_err(as_failure)
        }
        Some(Command::Preflight { .. }) => match planck.preflight().await? {
            found if found.problems.is_empty() => Ok(found.to_string()),
            found => Err(Error::Failed(format!("a run would not go well.\n{found}"))),
        },
        Some(Command::Merge { ids }) => planck.merge_autopilot(&ids).await.map_err(as_failure),
        Some(Command::Update) => planck.update_branch().await.map_err(as_failure),
    }
}

/// A command that the state of the work refuses exits with 1, since it was not misused.
pub fn as_failure(error: Error) -> Error {
    match error {
        Error::InUse(why) => Error::Failed(why),
        other => other,
    }
}

fn describe(status: AutopilotStatus) -> String {
    let AutopilotStatus { sessions, runs, last_stop, paused, branch, ahead, target, .. } = status;
    let mut switch = match (sessions.is_empty(), runs.is_empty()) {
        (true, true) => "Autopilot is off. `planck run --autopilot` works the board.".to_owned(),
        (true, false) => "Autopilot is off, and finishes the beads that it has.".to_owned(),
        (false, _) => format!("Autopilot is on in: {}.", sessions.join(", ")),
    };
    let last_stop = last_stop.filter(|_| runs.is_empty());
    switch.extend(last_stop.map(|it| format!("\nIt last stopped at {:.0}: {}.", it.at, it.reason)));
    switch.extend(paused.map(|it| format!(" It is paused until {}: {}", it.until, it.reason)));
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
