//! `planck forge`.

use clap::Subcommand;
use planck_headless::unstable::{Backend, ForgeStatus};
use planck_headless::{Error, Workspace};

use crate::autopilot::as_failure;
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Make a card of an issue whose author has no write access
    Accept { issue: u64 },
    /// Make no card of it, and ask no more
    Decline { issue: u64 },
}

pub async fn run(workspace: Workspace, command: Option<Command>) -> anyhow::Result<()> {
    let stop = crate::stop_signal()?;
    // No agent runs, so the git commands that the person has asked for need no approval.
    let planck = Backend::open(crate::builder(workspace, false)?.approve_all(true)).await?;
    let outcome = tokio::select! {
        outcome = execute(&planck, command) => outcome,
        _ = stop => Err(Error::Interrupted.into()),
    };
    planck.notifications().flush().await;
    planck.shutdown().await;
    outcome
}

async fn execute(planck: &Backend, command: Option<Command>) -> anyhow::Result<()> {
    let forge = planck.forge();
    let decided = match command {
        Some(Command::Accept { issue }) => forge.decide_issue(issue, true).await,
        Some(Command::Decline { issue }) => forge.decide_issue(issue, false).await,
        None => {
            let caught_up = forge.catch_up(true).await;
            let status = forge.status().await?;
            if let (None, Some(why)) = (&status.forge, &status.problem) {
                return Err(Error::Config(why.clone()).into());
            }
            terminal::println(&describe(status))?;
            return Ok(caught_up.map_err(as_failure)?);
        }
    };
    terminal::println(&decided.map_err(as_failure)?)
}

/// Before and after a run of autopilot, which goes on whatever the forge does.
pub async fn catch_up(planck: &Backend, may_push: bool) {
    if let Err(error) = planck.forge().catch_up(may_push).await {
        terminal::eprintln(&format!("the forge is passed over: {error}"));
    }
}

fn describe(ForgeStatus { forge, url, pulls, issues, .. }: ForgeStatus) -> String {
    let Some((forge, url)) = forge.zip(url) else { return "No forge is set up.".to_owned() };
    let mut lines = vec![format!("{forge}: {url}")];
    for pull in &pulls {
        lines.push(format!("{} ({}): {}.", pull.url, pull.cards.join(", "), pull.state));
    }
    let needs_worker = pulls.iter().any(|pull| pull.needs_worker);
    lines.extend(needs_worker.then(|| "`planck run --autopilot` does the rework.".to_owned()));
    let needs_push = pulls.iter().any(|pull| pull.needs_push);
    lines.extend(needs_push.then(|| "`planck autopilot pr` pushes the changes.".to_owned()));
    for issue in &issues {
        lines.push(format!(
            "\nIssue {} by {} waits for you: {}",
            issue.number, issue.author, issue.url
        ));
        let text = [&*issue.title].into_iter().chain(issue.body.lines());
        lines.extend(text.map(|line| format!("  > {line}")));
    }
    lines.extend(
        issues.first().map(|_| "\n`planck forge accept NUMBER` makes a card of one.".to_owned()),
    );
    lines.join("\n")
}
