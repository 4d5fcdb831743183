//! The operations on the user's repository that start a bead's clone, and take its commits.

use serde::{Deserialize, Serialize};

use super::FilePath;

/// Lists what a clone needs in order to hold a commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    /// The commit. No ref need lead to it.
    pub commit: String,
}

/// Starts a bead's branch at the integration branch, unless it holds work that has not landed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenBranch {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// An earlier version's work tree has the branch checked out, so it must stay where it is.
    pub has_worktree: bool,
}

/// Takes the files of a clone's last commit, and makes them one new commit on the bead's branch.
/// Nothing else of the clone's history is used, so a worker chooses no parent, author or message.
#[derive(Debug, Serialize, Deserialize)]
pub struct ImportWork {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// A copy of the clone's outbox.
    pub outbox: FilePath,
    /// The clone's last commit.
    pub commit: String,
    /// The parent of the new commit.
    pub onto: String,
    /// The message of the new commit.
    pub message: String,
}

/// Takes a clone's commits as they are, for the next worker to start from.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeepWork {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// A copy of the clone's outbox.
    pub outbox: FilePath,
    /// Where the bead's branch is in the clone.
    pub position: Position,
}

/// Puts work that leaves the integration branch on the bead's own, for the next worker to start from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeepChange {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// The work's last commit, and the one before its first.
    pub position: Position,
}

/// Records that the work up to `commit` is on the integration branch, though as another commit. It
/// is then neither kept nor landed again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarkLanded {
    /// The bead's branches.
    pub bead: BeadBranch,
    /// The commit that [`ImportWork`] made.
    pub commit: String,
}

/// Returns the work on a bead's branch that has not landed, or deletes the branch if there is none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CloseBranch {
    /// The bead's branches.
    pub bead: BeadBranch,
}

/// Removes a work tree that an earlier version of Planck made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoveWorktree {
    /// The work tree's folder under `.worktrees`.
    pub name: String,
}

/// The branch on which one bead is worked on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BeadBranch {
    /// The bead's own branch.
    pub branch: String,
    /// The branch that the bead starts from and lands on.
    pub integration: String,
}

/// Where a bead's branch is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Its last commit.
    pub tip: String,
    /// The state of the integration branch that it last merged, or started from.
    pub footing: String,
}

/// The result of [`OpenBranch`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// Where the bead's branch is.
    pub position: Position,
    /// It holds an earlier try at the bead.
    pub has_earlier_work: bool,
}

/// The result of [`Survey`]. Relative paths start at the top of the user's checkout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The project's repository, then its submodules, each after the one that holds it.
    pub repositories: Vec<Origin>,
    /// The files and whole folders that git ignores in the user's checkout, less those whose place
    /// a file of the commit takes.
    pub ignored: Vec<FilePath>,
    /// The `Cargo.lock` files.
    pub cargo_locks: Vec<FilePath>,
}

/// A repository of the user's, from which a clone borrows its objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// Its folder, which is empty for the project's own repository.
    pub path: FilePath,
    /// The commit to check out.
    pub commit: String,
    /// The absolute path of its objects.
    pub objects: FilePath,
    /// The clone's files that git needs, such as `config`, by their paths in its git folder.
    pub files: Vec<(String, String)>,
}
