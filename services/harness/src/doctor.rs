//! `planck doctor`.

use std::process::ExitCode;

use planck_headless::Workspace;
use planck_headless::unstable::{Backend, Check, CheckStatus};

use crate::terminal;

/// Exits with 1 if any check fails.
pub async fn run(workspace: Workspace, as_json: bool) -> anyhow::Result<ExitCode> {
    let planck = Backend::open(crate::builder(workspace, false)?).await?;
    let checks = planck.doctor().check_all().await;
    planck.shutdown().await;
    terminal::println(&if as_json { serde_json::to_string(&checks)? } else { report(&checks) })?;
    let has_failed = checks.iter().any(|check| check.status == CheckStatus::Failed);
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn report(checks: &[Check]) -> String {
    let line = |Check { name, status, detail, fix, .. }: &Check| {
        let status = match status {
            CheckStatus::Ok => "ok",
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
