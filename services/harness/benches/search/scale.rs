//! Keyword search over a large tree: the first start, queries, edits and a restart.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::sidecar::{Sidecar, Workspace};
use crate::{mib, show, show_times, tree};

/// Lets merges end, and files grow old enough for their times to be trusted.
const REST: Duration = Duration::from_secs(5);

pub async fn run(files: usize) -> Result<()> {
    let (workspace, config) = (Workspace::new()?, json!({"embeddings": "off"}));
    let paths = tree::grow(&workspace.root(), files)?;
    tokio::time::sleep(REST).await;

    let sidecar = workspace.start(&config).await?;
    sidecar.until_indexed().await?;
    show("Until searchable by keyword", sidecar.started.elapsed().as_secs_f64(), "s");
    check_coverage(&sidecar, &paths).await?;
    show_times("Query", sidecar.latencies(|answer| Ok(answer.is_indexed())).await?);
    show_times("Until an edit is found", sidecar.edits(&workspace, &paths).await?);
    show("Peak memory", sidecar.memory("VmHWM")?, "MiB");
    tokio::time::sleep(REST).await;
    show_memory("Memory at rest", &sidecar)?;
    sidecar.stop().await?;
    show("Index", mib(workspace.stored_bytes("")?), "MiB");

    let sidecar = workspace.start(&config).await?;
    sidecar.until_indexed().await?;
    show("Restart, until searchable", sidecar.started.elapsed().as_secs_f64() * 1e3, "ms");
    tokio::time::sleep(REST).await;
    show("Restart, read", mib(sidecar.bytes_read()?), "MiB");
    show_memory("Restart, memory at rest", &sidecar)?;
    check_coverage(&sidecar, &paths).await?;
    sidecar.stop().await
}

/// Mapped pages of the index count as resident, though the system can take them back.
pub fn show_memory(name: &str, sidecar: &Sidecar) -> Result<()> {
    show(name, sidecar.memory("VmRSS")?, "MiB");
    show(&format!("{name}, without mapped files"), sidecar.memory("RssAnon")?, "MiB");
    Ok(())
}

/// Tests the sidecar's claim to have finished, on a sample.
async fn check_coverage(sidecar: &Sidecar, paths: &[String]) -> Result<()> {
    for (place, path) in paths.iter().enumerate().rev().step_by(paths.len().div_ceil(100)) {
        let answer = sidecar.search(&tree::marker(place)).await?;
        ensure!(answer.has(path), "{path} is not found: {}", answer.0);
    }
    Ok(())
}
