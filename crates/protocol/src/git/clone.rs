//! The git operations on a bead's or a check's clone. They run in that clone's own sandbox, whose
//! commands can forge any answer. So what leaves a clone is verified by the main workbench.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{BeadBranch, FilePath, Origin, Position, Prepared};

/// As [`super::TOOL`], for a [`Request`] of this module.
pub const TOOL: &str = "planck_clone";

/// The clone's git folder, in [`Request::own`]. It is outside the work tree, so that it outlasts
/// `rm -rf .git`.
pub const GIT_FOLDER: &str = "git";
/// The folder in [`Request::own`] with the commits that are to leave the clone.
pub const OUTBOX: &str = "outbox";
/// The folder in [`Request::own`] with the worker's git-ignored files, as they enter or leave.
pub const KEPT: &str = "kept";
/// The most bytes of git-ignored files that are kept with one bead.
pub const MAX_KEPT_BYTES: u64 = 1 << 30;
/// The most git-ignored files that are kept with one bead.
pub const MAX_KEPT_FILES: usize = 10_000;

/// One operation on one clone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// The top of the clone's work tree.
    pub top: FilePath,
    /// The folder of the clone's other files.
    pub own: FilePath,
    /// The limit for all the git processes of the operation together.
    pub timeout: Duration,
    /// What to do.
    pub operation: AnyOperation,
}

/// Ties an operation to the type of its result.
pub trait Operation: Into<AnyOperation> + Clone {
    /// What the operation returns when it succeeds.
    type Output: Serialize + DeserializeOwned;
}

operations! {
    Fill -> (),
    ResetTracked -> (),
    FinishSetup -> (),
    ListIgnored -> Vec<FilePath>,
    SubmitWork -> Prepared<String>,
    SetPosition -> (),
    PutAway -> Unfinished,
}

/// Makes the clone, and checks its commit out. One that is checked out already keeps its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fill {
    /// With their objects at the paths that this sandbox shows.
    pub repositories: Vec<Origin>,
    /// The branch to be on, and where it is. A check has none.
    pub branch: Option<(BeadBranch, Position)>,
}

/// Undoes the set-up command's changes to tracked files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResetTracked;

/// Records the untracked files, so that none of them is ever committed or taken for the worker's.
/// Then puts the files of [`KEPT`] in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishSetup {
    /// The clone was made from a work tree, so the untracked files that git does not ignore are work.
    pub has_work: bool,
}

/// Lists the first few files and folders that git ignores and that the worker has made or changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListIgnored {
    /// List nothing if this clone has had a request with `once` before.
    pub once: bool,
}

/// Commits everything, merges `onto` in, and puts the result in the [`OUTBOX`]. Returns its commit.
/// Conflicts are left in the work tree for the worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubmitWork {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// The commit that the work is to follow.
    pub onto: String,
    /// The commit message.
    pub message: String,
}

/// Moves the bead's refs to where they are in the user's repository. It changes no file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetPosition {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// Their commits.
    pub position: Position,
}

/// Commits everything, puts the commits in the [`OUTBOX`], and the worker's git-ignored files in
/// [`KEPT`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PutAway {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// The commit message.
    pub message: String,
}

/// The result of [`PutAway`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    /// Where the bead's branch is in the clone.
    pub position: Position,
    /// Whether the commits hold all the work. If not, the clone must stay.
    pub is_complete: bool,
    /// The git-ignored files that were past the limits, and so are not kept.
    pub left_out: usize,
}
