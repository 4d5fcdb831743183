//! The operations that read commits and make new ones. Only [`AdvanceHead`] touches a checkout.
//! Paths are from the top of the repository.

use serde::{Deserialize, Serialize};

use super::{Change, FilePath};

/// Looks up a commit by any name that git knows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolve {
    /// Such as `HEAD`.
    pub name: String,
}

/// Lists the files that differ between two commits. A rename is a deletion and an addition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListChanges {
    /// The older commit.
    pub base: String,
    /// The newer commit.
    pub commit: String,
}

/// Lists a commit's files whose names are UTF-8. Of a huge tree it lists those nearest to the top.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListFiles {
    /// The commit.
    pub commit: String,
}

/// Returns the text of each file, or nothing for one that is missing, is a folder, is not UTF-8 or
/// is larger than 1 MB.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadFiles {
    /// The commit to read from.
    pub commit: String,
    /// The files.
    pub paths: Vec<FilePath>,
}

/// Makes a commit that is `onto` with some files replaced. No ref leads to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compose {
    /// The commit to start from.
    pub onto: String,
    /// The commit that the files of `take` come from.
    pub from: String,
    /// Files to make as they are in `from`. One that `from` lacks is removed.
    pub take: Vec<FilePath>,
    /// Files to give this text.
    pub write: Vec<(FilePath, String)>,
}

/// Makes the change from `base` to `commit` again on top of `onto`, as a cherry-pick does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    /// The commit before the change.
    pub base: String,
    /// The commit with the change.
    pub commit: String,
    /// The parent of the new commit.
    pub onto: String,
    /// The message of the new commit.
    pub message: String,
}

/// Lists the commits that the integration branch has gained since it started, the oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListLanded {
    /// The integration branch.
    pub branch: String,
}

/// Looks in `HEAD` for a change that has landed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindChange {
    /// The integration branch.
    pub branch: String,
    /// The commit before the change.
    pub base: String,
    /// The commit with the change.
    pub commit: String,
    /// A line of its message, which a squash or a rebase would have kept.
    pub trailer: String,
}

/// Returns the commit that merges all of a branch into the user's. It moves no branch.
/// Returns nothing if they conflict, or if the user's lacks the commit that the other started from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildMerge {
    /// The integration branch.
    pub branch: String,
    /// Its tip.
    pub tip: String,
    /// The tip of the user's branch.
    pub head: String,
}

/// Fast-forwards the branch that the user has checked out, completely or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdvanceHead {
    /// The integration branch, for messages.
    pub branch: String,
    /// The branch that must be checked out.
    pub target: String,
    /// Where `HEAD` must be now.
    pub from: String,
    /// Where it goes.
    pub to: String,
}

/// A commit, and the tree that identifies its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The commit's hash.
    pub commit: String,
    /// The tree's hash.
    pub tree: String,
}

/// The result of [`ListChanges`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// The project's folder.
    pub prefix: FilePath,
    /// The files that differ.
    pub files: Vec<(FilePath, FileChange)>,
}

/// What has happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum FileChange {
    Added,
    Modified,
    Deleted,
}

/// The result of [`Replay`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Replayed {
    /// The change applies. If `onto` has all of it already, no commit is made.
    Clean {
        /// From `onto` to the new commit.
        change: Change,
        /// The new commit's tree.
        tree: String,
    },
    /// It does not. The list is empty if git is too old to try.
    Conflict(Vec<FilePath>),
}

/// The result of [`FindChange`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Presence {
    /// `HEAD` has the change.
    Present,
    /// It does not.
    Absent,
    /// The same lines have been changed in another way, perhaps after it was taken.
    Conflicts,
    /// It does not, but another of the user's branches does. Or the commit is of another clone.
    Elsewhere,
}

/// The result of [`ListLanded`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Integration {
    /// The oldest first.
    pub commits: Vec<Landed>,
    /// Whether Planck made the branch, and not the user.
    pub is_own: bool,
    /// The branch that is checked out, unless `HEAD` is detached.
    pub target: Option<String>,
}

/// A commit of the integration branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landed {
    /// Its hash.
    pub commit: String,
    /// Its first parent.
    pub parent: String,
    /// Its whole message.
    pub message: String,
    /// Whether the user's branch has it.
    pub is_merged: bool,
    /// Whether the user's branch has its change under another hash: picked, rebased or squashed.
    pub is_copied: bool,
}

/// Starts the line with which `git cherry-pick -x` names the commit that it copied.
pub const PICKED_FROM: &str = "(cherry picked from commit ";
