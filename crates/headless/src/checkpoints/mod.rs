//! Snapshots of the workspace around each prompt, stored in Planck's own git directory.
//!
//! Git never sees the workspace, and only stores bytes that this module has read. This module
//! copies and restores files without following links, so nothing that an agent wrote can redirect
//! it.
//!
//! - Taking a checkpoint: `opening` starts one before a turn's first change, and `closing` stores
//!   it. Both use `turn`. `walk` and `scan` list the files as a `tree`, within `limits`.
//! - Finding who changed what: `calls` and `background` record what ran when, and `comparison`
//!   attributes each change.
//! - Undoing: `plan` decides what to restore, `rescue` backs up what that would overwrite, and
//!   `restore` writes the files. `report` and `undone` describe the result.
//! - Storage: `objects` holds the contents of files, and `pruning` deletes those no longer needed.
//! - Reading the workspace: `disk` reads one path. `git` and `databases` handle the user's
//!   repositories and databases, whose files are valid only together.

mod background;
mod calls;

mod closing;
mod comparison;
mod databases;
mod disk;
mod git;
mod limits;
mod objects;
mod opening;
mod plan;
mod pruning;
mod report;
mod rescue;
mod restore;
mod scan;
mod tree;
mod turn;
mod undone;
mod walk;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use planck_config::Workspace;

pub(crate) use background::FollowedJob;
pub(crate) use calls::RunningCall;

pub(crate) use objects::CheckpointStore;
pub(crate) use opening::Checkpoints;
pub(crate) use plan::Plan;
pub use report::{ChangeKind, ChangedFile, KeptFile, TurnChanges};
pub(crate) use report::{diff, listed};
pub(crate) use rescue::{back_up_overwritten, rescued_from};
pub(crate) use restore::{apply, verify_applied};
pub use undone::{UndoOptions, Undone};

const MAX_FILE_BYTES: u64 = 50 << 20;
/// For an ignored file that git does not track.
const MAX_IGNORED_BYTES: u64 = 10 << 20;
const MAX_TREE_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 100;
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3_600);

/// Waits until nothing else uses the git directory, in any process.
pub(crate) async fn lock_store(workspace: &Workspace) -> io::Result<Arc<CheckpointStore>> {
    let workspace = workspace.clone();
    blocking(move || CheckpointStore::open(&workspace).map(Arc::new)).await
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// In nanoseconds since the Unix epoch, like the times of files.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}
