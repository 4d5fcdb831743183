//! `planck doctor`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use planck_headless::Workspace;
use planck_headless::agent::ModelChoice;
use planck_headless::ai::Effort;
use planck_headless::unstable::{Backend, Check, CheckStatus};

use crate::terminal;

#[derive(Args)]
pub struct Command {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Instead, spend a few cents to try a tool call, an image, reasoning and the cache on a model
    #[arg(long)]
    live: bool,
    /// The model to try [default: the default model]
    #[arg(long, requires = "live")]
    model: Option<String>,
    /// How hard it thinks: off, low, medium, high or max
    #[arg(long, value_name = "LEVEL", requires = "live")]
    effort: Option<Effort>,
    /// Spend without asking
    #[arg(long, requires = "live")]
    yes: bool,
}

/// Exits with 1 if any check fails.
pub async fn run(workspace: Workspace, options: Command) -> anyhow::Result<ExitCode> {
    let planck = Backend::open(crate::builder(workspace, false)?).await?;
    let checks = match options.live {
        true => check_live(&planck, &options).await,
        false => Ok(planck.doctor().check_all().await),
    };
    planck.shutdown().await;
    let checks = checks?;
    terminal::println(&if options.json {
        serde_json::to_string(&checks)?
    } else {
        report(&checks)
    })?;
    let has_failed = checks.iter().any(|check| check.status == CheckStatus::Failed);
    Ok(ExitCode::from(u8::from(has_failed)))
}

async fn check_live(planck: &Backend, options: &Command) -> anyhow::Result<Vec<Check>> {
    let choice = options.model.as_deref().map(ModelChoice::named).unwrap_or_default();
    let doctor = planck.doctor();
    let live = doctor.live(&choice.with_effort(options.effort)).await?;
    terminal::eprintln(&live.describe());
    if !options.yes {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        ensure!(can_ask, "nothing was sent: there is no terminal to ask at, so add --yes");
        terminal::discard_typed();
        terminal::eprintln("Go on? [y/N]");
        let answer = terminal::read_line().await.unwrap_or_default().trim().to_lowercase();
        ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was sent");
    }
    Ok(live.run().await)
}

fn report(checks: &[Check]) -> String {
    let line = |Check { name, status, detail, fix, .. }: &Check| {
        let status = match status {
            CheckStatus::Ok => "ok",
            CheckStatus::NotApplicable => "n/a",
            CheckStatus::Failed => "FAILED",
            _ => "warning",
        };
        let fix = fix.as_ref().map(|fix| format!("\n{:11}Fix: {fix}", "")).unwrap_or_default();
        format!("\n  {status:9}{name}: {detail}{fix}")
    };
    let areas = checks.chunk_by(|first, second| first.area == second.area);
    let sections = areas.map(|checks| {
        format!("{:?}{}", checks[0].area, checks.iter().map(line).collect::<String>())
    });
    sections.collect::<Vec<_>>().join("\n")
}
