//! Autopilot: a team works the board by itself.
//!
//! Three stores take part, and none is written with another: the session's log has who was given
//! which bead, the board has the claim, and git has the work. The log is written first and cleared
//! last, and each step between looks at what is there and can be repeated. So a restart needs no
//! recovery of its own.

mod assignment;
mod card;
mod done;
mod driver;
mod git;
mod words;

use std::fs::File;
use std::sync::Arc;

pub(crate) use done::tool as done_tool;
pub(crate) use driver::drive;
pub(crate) use git::TREE_PREFIX;
use serde::Serialize;

use self::git::Repository;
use crate::config::permissions::Level;
use crate::planck::Core;
use crate::tools::workbench::Script;
use crate::{Error, Planck, Session};

const DONE: &str = "bd_done";
const MAX_OUTPUT_BYTES: usize = 8_000;

/// Where autopilot runs in a workspace, and what it has landed.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AutopilotStatus {
    /// The ids of the sessions that have it on.
    pub sessions: Vec<String>,
    /// The integration branch, once there is one.
    pub branch: Option<String>,
    /// How many of its commits the user's branch lacks.
    pub ahead: u64,
    /// The user's branch.
    pub target: Option<String>,
}

/// How a run starts.
pub(crate) struct Start {
    /// The integration branch; none where work is done in place.
    pub branch: Option<String>,
    /// What the lead is told.
    pub notice: String,
    /// What a person is told.
    pub warning: Option<String>,
}

impl Planck {
    /// Where autopilot runs, and what waits to be merged.
    pub async fn autopilot(&self) -> Result<AutopilotStatus, Error> {
        let mut status = AutopilotStatus::default();
        for (key, id) in self.0.database.unfinished_sessions().await? {
            let state = Session::new(&self.0, key, &id).state().await?;
            status.sessions.extend(
                (state.busy && state.autopilot.is_some_and(|run| run.enabled)).then_some(id),
            );
        }
        self.0.library.refresh().await;
        // Where git cannot be asked, autopilot has landed nothing either.
        if let Some(repository) = Repository::find(&self.0)
            && let Ok(answer) = repository.read("status", &[], MAX_OUTPUT_BYTES).await
            && let Some(ahead) = answer.get("ahead").and_then(|count| count.parse().ok())
        {
            (status.branch, status.ahead) = (Some(repository.branch), ahead);
            status.target = answer.get("target").map(str::to_owned);
        }
        Ok(status)
    }

    /// The unified diff of what has landed for a bead, or else of the work that is kept for it.
    pub async fn bead_diff(&self, id: &str) -> Result<String, Error> {
        let work = self.board().get(id).await?.work;
        let is_hash = |name: &String| name.chars().all(|c| c.is_ascii_hexdigit());
        let range = work.base.filter(is_hash).zip(work.commit.filter(is_hash));
        let (Some((base, commit)), Some(repository)) = (range, Repository::find(&self.0)) else {
            return Err(Error::NotFound(format!("{id} has no diff: autopilot has no work of it")));
        };
        Ok(self.0.mask(&repository.diff(&base, &commit).await?).into_owned())
    }

    /// Brings the integration branch into the branch that is checked out, and says what it did.
    /// If that would conflict, or touch uncommitted work, nothing changes.
    pub async fn merge_autopilot(&self) -> Result<String, Error> {
        self.0.library.refresh().await;
        let no_repository = || Error::Invalid("the workspace is in no git repository".to_owned());
        let repository = Repository::find(&self.0).ok_or_else(no_repository)?;
        let refused = |why| Error::InUse(format!("nothing was merged: {why}"));
        let answer = repository.run("merge", &[]).await.map_err(refused)?;
        let (target, branch) = (answer.get("target").unwrap_or_default(), &repository.branch);
        Ok(match answer.get("ahead").and_then(|count| count.parse().ok()).unwrap_or(0) {
            0 => format!("{target} already has all of {branch}."),
            count => {
                format!("Merged {} of {branch} into {target}.", words::counted(count, "commit"))
            }
        })
    }
}

/// Sees that a run can start, and makes the integration branch if need be.
pub(crate) async fn prepare(core: &Arc<Core>) -> Result<Start, Error> {
    let config = core.library.refresh().await.config.clone();
    let refuse = |why: &str| Error::Invalid(format!("autopilot cannot start: {why}"));
    if !config.allows(DONE) || config.permissions.level(DONE) == Level::Deny {
        return Err(refuse("`permissions` or PLANCK_TOOLS lets no agent use `bd_done`"));
    }
    core.ready_sidecars().await;
    core.board().describe().await?;
    let (mut branch, mut warning) = (None, None);
    if let Some(repository) = Repository::find(core) {
        let answer = repository.run("survey", &[]).await.map_err(|why| refuse(&why))?;
        let plain = answer.get("plain");
        warning = plain
            .map(|why| format!("autopilot works in place, one bead at a time: {why}"))
            .or_else(|| answer.get("apart").map(|_| words::apart(&repository.branch)));
        branch = plain.is_none().then_some(repository.branch);
    }
    Ok(Start { notice: words::for_lead(branch.as_deref()), branch, warning })
}

/// A lock among all the processes of the workspace.
async fn try_lock(core: &Core, name: &str, attempts: u32) -> Result<Option<File>, String> {
    let path = core.workspace.state_dir().join("autopilot").join(name);
    core.workspace.try_lock(&path, attempts).await.map_err(|error| error.to_string())
}

/// Runs a set-up command or a check. An error is what it printed.
async fn run_command(
    core: &Core,
    command: &str,
    bead: &str,
    root: Option<&str>,
) -> Result<(), String> {
    let workspace = core.workspace.root().to_string_lossy();
    let variables = &[("PLANCK_BEAD", bead), ("PLANCK_WORKSPACE", &workspace)];
    let timeout = core.library.current().config.autopilot.timeout;
    let script = Script { command, root, variables, timeout, max_bytes: MAX_OUTPUT_BYTES };
    core.run_script(&script).await?.map(drop)
}
