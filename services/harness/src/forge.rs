//! `planck forge`.

use clap::Subcommand;
use planck_headless::unstable::{Backend, ForgeStatus, WaitingIssue};
use planck_headless::{Error, Workspace};

use crate::autopilot::as_failure;
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Make a card of an issue whose author has no write access
    Accept {
        issue: u64,
        /// Names the text that you have read. `planck forge` shows both
        digest: String,
    },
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
        Some(Command::Accept { issue, digest }) => {
            let decided = forge.decide_issue(issue, Some(&digest)).await;
            let waiting = forge.status().await?.issues;
            if let Some(now) = waiting.iter().find(|it| it.number == issue && it.digest() != digest)
            {
                terminal::println(&describe_issue(now))?;
            }
            decided
        }
        Some(Command::Decline { issue }) => forge.decide_issue(issue, None).await,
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
    lines.extend(issues.iter().map(|issue| format!("\n{}", describe_issue(issue))));
    lines.join("\n")
}

fn describe_issue(issue: &WaitingIssue) -> String {
    let WaitingIssue { number, url, author, title, body, .. } = issue;
    let mut lines = vec![format!("Issue {number} by {author} waits for you: {url}")];
    lines.extend([&**title].into_iter().chain(body.lines()).map(|line| format!("  > {line}")));
    lines.push(format!("`planck forge accept {number} {}` makes a card of it.", issue.digest()));
    lines.join("\n")
}
