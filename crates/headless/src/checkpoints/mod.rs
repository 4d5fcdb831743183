//! The workspace as it was around each prompt, in a git directory of our own.
//!
//! Git never sees the workspace. It only stores bytes that this module has read, and this module
//! copies and restores files through no link, so nothing that an agent wrote is obeyed.

mod background;
mod calls;
mod change;
mod closing;
mod comparison;
mod databases;
mod disk;
mod git;
mod limits;
mod objects;
mod plan;
mod pruning;
mod report;
mod rescue;
mod restore;
mod scan;
mod tree;
mod turn;
mod walk;
mod watch;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use background::FollowedJob;
pub(crate) use calls::Running;
pub(crate) use change::{Change, Checkpoint};
pub(crate) use objects::Repository;
pub(crate) use plan::Plan;
pub use report::{ChangeKind, ChangedFile, KeptFile, TurnChanges};
pub(crate) use report::{diff, listed};
pub(crate) use rescue::{rescue, rescued_from};
pub(crate) use restore::{apply, outcome};
pub(crate) use watch::{Checkpoints, watched};

use crate::planck::Core;

const MAX_FILE_BYTES: u64 = 50 << 20;
/// For an ignored file that git does not track.
const MAX_IGNORED_BYTES: u64 = 10 << 20;
const MAX_TREE_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 100;
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3_600);

impl Core {
    /// Waits until nothing else uses the git directory, in any process.
    pub async fn repository(&self) -> io::Result<Arc<Repository>> {
        let workspace = self.workspace.clone();
        blocking(move || Repository::open(&workspace).map(Arc::new)).await
    }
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
