//! The difference between two commits, file by file, as a person reviews it.

use serde::{Deserialize, Serialize};

/// Lists every file that differs, with as many of the changed lines as one page can show. The
/// smallest changes get theirs first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiffFiles {
    /// The older commit.
    pub base: String,
    /// The newer commit.
    pub commit: String,
    /// Asks for more lines of one file instead. They are given even if git takes it for binary.
    pub part: Option<DiffPart>,
}

/// Where to go on in a diff that was too long to give at once.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DiffPart {
    /// The file's place in the whole list, from 0.
    pub file: usize,
    /// The file's last [`resume_at`](FileDiff::resume_at).
    pub resume_at: usize,
}

/// How one file has changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    /// From the top of the repository, as [`FilePath`](super::FilePath) displays it.
    pub path: String,
    /// Its earlier path, if it was renamed.
    pub renamed_from: Option<String>,
    /// Git's mode before the change, such as `0o100644`. It is 0 for a new file.
    pub old_mode: u32,
    /// Git's mode after the change. It is 0 for a deleted file.
    pub new_mode: u32,
    /// The lines added, and the lines removed. None if git takes the file for binary.
    pub counts: Option<(usize, usize)>,
    /// Whole lines of its unified diff, without the file's header. A byte that is not UTF-8 is
    /// written as in `\xE9`.
    pub hunks: String,
    /// If `hunks` stops before the end, how many lines of the file's diff have been given so far.
    pub resume_at: Option<usize>,
}
