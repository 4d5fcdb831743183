//! Reads the branch and the uncommitted changes.

use std::time::Duration;

use planck_protocol::git::{ReadStatus, Status, Uncommitted};

use super::Result;
use super::process::Git;

/// A prompt waits for this, so in a huge checkout it goes without the changes.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn read(git: &Git<'_>, request: &ReadStatus) -> Result<Status> {
    let branch = git.command(&["branch", "--show-current"]).text();
    let changes = async {
        tokio::time::timeout(PATIENCE, uncommitted(git, request.max_bytes?)).await.ok()?.ok()
    };
    let (branch, changes) = tokio::join!(branch, changes);
    Ok(Status { branch: Some(branch?).filter(|name| !name.is_empty()), changes })
}

async fn uncommitted(git: &Git<'_>, max_bytes: usize) -> Result<Uncommitted> {
    let status = git.command(&["--no-optional-locks", "-c", "color.status=false", "status"]);
    let options = ["--short", "--no-branch", "--ignore-submodules=dirty", "--", "."];
    let listing = status.args(options).text().await?;
    let mut bytes = 0;
    let fits = |line: &&str| {
        bytes += line.len() + 1;
        bytes <= max_bytes
    };
    let lines: Vec<_> = listing.lines().take_while(fits).map(str::to_owned).collect();
    Ok(Uncommitted { more: listing.lines().count() - lines.len(), lines })
}
