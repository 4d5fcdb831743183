//! The git operations that the harness asks of the workbench, and their results.
//!
//! Git obeys files that agents can write, so it runs only inside the confined workbench. Every
//! operation can be killed at any point and sent again. Commits are named by their full hashes,
//! and branches by their short names.

mod bead;
mod diff;
mod history;
mod status;
mod transfer;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use bead::*;
pub use diff::*;
pub use history::*;
pub use status::*;
pub use transfer::*;

/// The workbench's tool that takes a [`Request`]. It is not listed, so no model can call it. Its
/// structured content is a `Result` of the operation's [output](Operation::Output) or a [`GitError`].
pub const TOOL: &str = "planck_git";
/// Starts the name of each bead's clone, and of the work trees that earlier versions made.
pub const TREE_PREFIX: &str = "autopilot-";
/// The folder in the project where [`AdvanceHead`] prepares its files. Git ignores it.
pub const MERGE_FOLDER: &str = ".planck-merge";

/// One operation on one repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// The project's folder: the top of a git checkout, or a folder inside one.
    pub repository: FilePath,
    /// The limit for all the git processes of the operation together.
    pub timeout: Duration,
    /// What to do.
    pub operation: AnyOperation,
}

/// Ties an operation to the type of its result.
pub trait Operation: Into<AnyOperation> {
    /// What the operation returns when it succeeds.
    type Output: Serialize + DeserializeOwned;
}

macro_rules! operations {
    ($($name:ident -> $output:ty,)*) => {
        /// Any [`Operation`], as it is sent.
        #[derive(Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum AnyOperation {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
        }
        $(
            impl Operation for $name {
                type Output = $output;
            }

            impl From<$name> for AnyOperation {
                fn from(operation: $name) -> Self {
                    Self::$name(operation)
                }
            }
        )*
    };
}

operations! {
    PrepareBranch -> Readiness,
    ReadBranch -> String,
    ReadStatus -> Status,
    MoveBranch -> Moved,
    CompareBranch -> Option<Comparison>,
    SetStart -> (),
    BuildMerge -> Option<Snapshot>,
    AdvanceHead -> (),
    ListLanded -> Integration,
    FindChange -> Presence,
    Resolve -> Snapshot,
    ListChanges -> Changes,
    ListFiles -> Vec<String>,
    ReadFiles -> Vec<Option<String>>,
    Compose -> Snapshot,
    Replay -> Replayed,
    Diff -> String,
    DiffFiles -> Vec<FileDiff>,
    Survey -> Source,
    FindCommit -> Option<String>,
    WritePack -> (),
    ImportPack -> (),
    ExportPack -> (),
    ReadPack -> String,
    OpenBranch -> Start,
    ImportWork -> Prepared<Change>,
    KeepWork -> (),
    KeepChange -> (),
    MarkLanded -> (),
    CloseBranch -> Option<Change>,
    RemoveWorktree -> (),
}

// After the macro, which it uses.
pub mod clone;

/// Creates the integration branch at `HEAD`, or moves it there if the user has all of its work.
#[derive(Debug, Serialize, Deserialize)]
pub struct PrepareBranch {
    /// The integration branch.
    pub branch: String,
}

/// Returns the commit at the tip of a branch.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadBranch {
    /// The branch.
    pub branch: String,
}

/// Moves a branch that is not checked out from one commit to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveBranch {
    /// The branch.
    pub branch: String,
    /// Where the branch must be now.
    pub from: String,
    /// Where it goes.
    pub to: String,
}

/// Records the commit of the user's on which the integration branch has been rebuilt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetStart {
    /// The integration branch.
    pub branch: String,
    /// Its new base.
    pub commit: String,
}

/// Compares a branch with `HEAD`. Returns nothing if either has no commit.
#[derive(Debug, Serialize, Deserialize)]
pub struct CompareBranch {
    /// The integration branch.
    pub branch: String,
}

/// Returns the unified diff between two commits.
#[derive(Debug, Serialize, Deserialize)]
pub struct Diff {
    /// The older commit.
    pub base: String,
    /// The newer commit.
    pub commit: String,
    /// A longer diff loses its middle, and says so.
    pub max_bytes: usize,
}

/// Whether beads can have clones of a repository.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Readiness {
    /// They can.
    Ready,
    /// They can, but the integration branch has unmerged work and does not follow `HEAD`.
    Diverged,
    /// They cannot: the repository has no commit.
    NoCommit,
    /// They cannot: no file of the project's folder is committed.
    FolderNotCommitted,
    /// They cannot: git is not installed.
    NoGit,
}

/// The result of [`MoveBranch`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Moved {
    /// The branch is at the new commit, perhaps since an earlier try.
    Done,
    /// Something else has moved the branch first, and it was left there.
    Overtaken,
}

/// How the integration branch compares with `HEAD`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// How many of its commits `HEAD` lacks.
    pub ahead: u64,
    /// The branch that is checked out, unless `HEAD` is detached.
    pub target: Option<String>,
}

/// The commits from `base` to `commit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The commit before the work.
    pub base: String,
    /// The last commit of the work. It equals `base` if nothing has changed.
    pub commit: String,
    /// For people, such as `2 files, +10 -3`.
    pub summary: String,
}

/// The result of a step that prepares a bead's work for landing.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Prepared<T> {
    /// The step is done.
    Ready(T),
    /// The worker has to act first.
    Blocked(Obstacle),
}

/// Why a bead's work cannot land yet. Of a very long list, only the start is given.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    /// The worker has checked out a commit that lacks some of this branch, the bead's own.
    OffBranch(String),
    /// These entries of the stash were made on the bead's branch.
    Stashed(Vec<String>),
    /// These are repositories inside the clone, or changed files of submodules. No commit of
    /// this repository can hold them.
    Nested(Vec<FilePath>),
    /// These files are in conflict, have no markers, and the worker has not chosen a side.
    Undecided(Vec<FilePath>),
    /// The merge has just left these files in conflict.
    Conflict(Vec<FilePath>),
    /// These files still have conflict markers.
    Markers(Vec<FilePath>),
    /// The work changes these files under `.planck`, or of [other tools](crate::guarded).
    Guarded(Vec<FilePath>),
    /// The work adds these files to the user's installed dependencies, which every check runs.
    Dependencies(Vec<FilePath>),
}

/// Why an operation failed.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum GitError {
    #[error("git is not installed")]
    NotInstalled,
    #[error("`{0}` cannot be the name of a branch")]
    BadBranchName(String),
    #[error("`{0}` cannot be the name of a work tree")]
    BadWorktreeName(String),
    #[error("the branch {branch} is checked out in {folder}; switch away from it there")]
    CheckedOut { branch: String, folder: String },
    #[error(".worktrees is a link; make it a folder")]
    WorktreesIsLink,
    #[error("there is no branch {0}: autopilot has landed nothing")]
    NothingLanded(String),
    #[error("you have committed or switched branches meanwhile; try again")]
    HeadMoved,
    #[error("no branch is checked out")]
    DetachedHead,
    #[error(
        "it changes files that Planck may not write ({}); read the diff, then run \
         `git merge {branch}` yourself",
        FilePath::join_all(files, " ")
    )]
    Unwritable { branch: String, files: Vec<FilePath> },
    #[error("git took more than {} seconds, and was killed", .0.as_secs())]
    TimedOut(Duration),
    #[error("git was interrupted")]
    Interrupted,
    /// What git or the file system reported.
    #[error("{0}")]
    Failed(String),
    /// Made by the sender, when the workbench stopped or could not be reached.
    #[error("{0}")]
    NoAnswer(String),
}

/// A path that survives JSON even if it is not UTF-8, as a `PathBuf` does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilePath(OsString);

impl FilePath {
    /// The exact path.
    pub fn as_path(&self) -> &Path {
        self.0.as_ref()
    }

    /// The paths as they are displayed, with `separator` between them.
    pub fn join_all(paths: &[Self], separator: &str) -> String {
        paths.iter().map(Self::to_string).collect::<Vec<_>>().join(separator)
    }
}

impl<T: Into<PathBuf>> From<T> for FilePath {
    fn from(path: T) -> Self {
        Self(path.into().into_os_string())
    }
}

/// Always one line: a name with control characters or invalid UTF-8 is quoted and escaped.
impl fmt::Display for FilePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.to_str().filter(|text| !text.contains(char::is_control)) {
            Some(plain) => formatter.write_str(plain),
            None => write!(formatter, "{:?}", self.0),
        }
    }
}
