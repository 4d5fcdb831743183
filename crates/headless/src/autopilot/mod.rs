//! Autopilot: a team works the board by itself.
//!
//! Three stores take part, with no shared transaction: the session's log has the assignment, the
//! board has the claim, and git has the work. The log is written first and cleared last, and each
//! step in between is idempotent. So a restart needs no separate recovery.

mod assignment;
mod card;
mod checkout;
mod decisions;
mod diff;
mod driver;
mod git;
mod judges;
mod kept;
mod landed;
mod limits;
mod may_run;
mod merge;
mod merged_elsewhere;
mod messages;
mod off_request;
mod preflight;
mod proof;
mod queue;
mod rebuild;
mod reconcile;
mod records;
mod report;
mod review;
mod runner;
mod selection;
mod status;
mod submission;
mod switch;
mod trials;
mod unfinished;
mod verdicts;
mod verify;
mod withdraw;
mod worktree;

use std::sync::Arc;

use planck_config::{Error, Project};

use self::git::{Change, Repository};
pub(crate) use self::merged_elsewhere::{ForgeMerge, MergeOutcome, MergedVersions};
use crate::board::Board;
use crate::jobs::Jobs;
use crate::notifications::Notifications;
use crate::sidecars::Sidecars;

pub(crate) use self::decisions::require_seen;
pub use self::decisions::{Decided, LineComment, ReviewRequest, risk_order};
pub use self::limits::run_limits;
pub use self::preflight::Preflight;
pub(crate) use self::runner::Runner;
pub use self::selection::{MergePlan, PlannedCard};
pub use self::status::{AutopilotStatus, LastStop, RunInProgress};
pub use self::switch::NewRun;
pub(crate) use self::switch::{switch_all_off, switch_workspace_on};
pub(crate) use self::unfinished::Unfinished;
pub use self::unfinished::{InterruptedRun, UnreadableSession};

/// Joins sessions as an extension, and verifies the beads that agents finish. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Autopilot {
    pub project: Arc<Project>,
    pub runner: Runner,
    pub board: Board,
    pub sidecars: Arc<Sidecars>,
    pub jobs: Arc<Jobs>,
    pub notifications: Arc<Notifications>,
    pub trials: Arc<trials::TrialPool>,
    pub queue: Arc<queue::MergeQueue>,
    pub unknown_commits: Arc<reconcile::UnknownCommits>,
}

impl Autopilot {
    /// The workspace's repository, under the configuration as it is now.
    async fn repository(&self) -> Result<Repository, Error> {
        self.project.refresh().await;
        let no_repository = || Error::Invalid("the workspace is in no git repository".to_owned());
        Repository::find(&self.runner).ok_or_else(no_repository)
    }

    pub async fn bead_diff(&self, id: &str) -> Result<String, Error> {
        let work = self.board.get(id).await?.work;
        let (Some(Change { base, commit, .. }), Some(repository)) =
            (card::change_of(&work), Repository::find(&self.runner))
        else {
            return Err(Error::NotFound(format!("{id} has no diff: autopilot has no work of it")));
        };
        Ok(self.project.mask(&repository.diff(&base, &commit).await?).into_owned())
    }
}
