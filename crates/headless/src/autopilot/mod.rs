//! Autopilot: a team works the board by itself.
//!
//! Three stores take part, with no shared transaction: the session's log has the assignment, the
//! board has the claim, and git has the work. The log is written first and cleared last, and each
//! step in between is idempotent. So a restart needs no separate recovery.

mod assignment;
mod card;
mod checkout;
mod driver;
mod git;
mod judges;
mod landed;
mod merge;
mod messages;
mod preflight;
mod proof;
mod queue;
mod report;
mod review;
mod runner;
mod submission;
mod switch;
mod trials;
mod verdicts;
mod verify;
mod worktree;

use std::sync::Arc;

use planck_agent::Pause;
use planck_config::{Error, Project};
use serde::Serialize;

use self::git::Repository;
use crate::board::Board;
use crate::jobs::Jobs;
use crate::session::Sessions;
use crate::sidecars::Sidecars;

pub use self::preflight::Preflight;
pub(crate) use self::runner::Runner;

/// Joins sessions as an extension, and verifies the beads that agents finish. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Autopilot {
    pub project: Arc<Project>,
    pub runner: Runner,
    pub board: Board,
    pub sidecars: Arc<Sidecars>,
    pub jobs: Arc<Jobs>,
    pub trials: Arc<trials::TrialPool>,
    pub queue: Arc<queue::MergeQueue>,
}

/// Where autopilot runs in a workspace, and what it has landed.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AutopilotStatus {
    /// The ids of the sessions that have it on.
    pub sessions: Vec<String>,
    /// Those of `sessions` in which it waits for new beads.
    pub staying_on: Vec<String>,
    /// The outage that a run is waiting out.
    pub paused: Option<Pause>,
    /// The integration branch, once there is one.
    pub branch: Option<String>,
    /// How many of its commits the user's branch lacks.
    pub ahead: u64,
    /// The user's branch.
    pub target: Option<String>,
}

impl Autopilot {
    pub async fn status(&self, sessions: &Arc<Sessions>) -> Result<AutopilotStatus, Error> {
        let mut status = AutopilotStatus::default();
        for session in sessions.unfinished().await? {
            let state = session.state().await?;
            if let Some(run) = state.autopilot.filter(|run| state.busy && run.enabled) {
                status.sessions.push(session.id().to_owned());
                status.staying_on.extend(run.stays_on.then(|| session.id().to_owned()));
                status.paused = status.paused.or(run.next_pause_to_end().cloned());
            }
        }
        self.project.refresh().await;
        // If git cannot be run, autopilot has not landed anything either.
        if let Some(repository) = Repository::find(&self.runner)
            && let Ok(Some(compared)) = repository.compare().await
        {
            (status.branch, status.ahead) = (Some(repository.branch), compared.ahead);
            status.target = compared.target;
        }
        Ok(status)
    }

    pub async fn bead_diff(&self, id: &str) -> Result<String, Error> {
        let work = self.board.get(id).await?.work;
        let is_hash = |name: &String| name.chars().all(|c| c.is_ascii_hexdigit());
        let range = work.base.filter(is_hash).zip(work.commit.filter(is_hash));
        let (Some((base, commit)), Some(repository)) = (range, Repository::find(&self.runner))
        else {
            return Err(Error::NotFound(format!("{id} has no diff: autopilot has no work of it")));
        };
        Ok(self.project.mask(&repository.diff(&base, &commit).await?).into_owned())
    }
}
