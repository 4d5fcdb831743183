//! The state of a checkout, for an agent's system prompt.

use serde::{Deserialize, Serialize};

/// Returns the branch, and what is not committed. It changes nothing, not even the index.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadStatus {
    /// How many bytes of changes to list. `None` compares no file, so no filter of the
    /// repository's configuration can run.
    pub max_bytes: Option<usize>,
}

/// The result of [`ReadStatus`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// None if `HEAD` is detached.
    pub branch: Option<String>,
    /// None if they were not asked for, or if git could not list them quickly.
    pub changes: Option<Uncommitted>,
}

/// What `git status --short` lists.
#[derive(Debug, Serialize, Deserialize)]
pub struct Uncommitted {
    /// Its first lines. Git quotes a name that has a control character.
    pub lines: Vec<String>,
    /// How many lines follow those.
    pub more: usize,
}
