//! Lets one call at a time change a file, in the order the calls came.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use crate::call::{Call, NOT_STARTED, Outcome, blocking};
use crate::{lock, paths};

/// A workbench holds a folder for milliseconds. Whatever holds one for this long is not a workbench.
const FOLDER_PATIENCE: Duration = Duration::from_secs(5);
const FOLDER_RETRY: Duration = Duration::from_millis(2);

/// Tokio's mutex serves its waiters in order.
type Queue = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct Changes {
    queues: Mutex<HashMap<FileKey, Weak<Queue>>>,
    under_way: TaskTracker,
}

#[derive(PartialEq, Eq, Hash)]
enum FileKey {
    Path(PathBuf),
    /// A hard-linked file has several real paths, and keeps its inode when it is saved.
    Inode {
        device: u64,
        number: u64,
    },
}

impl Changes {
    /// Runs `change` on the real path of `given`. Once begun, it is not interrupted.
    pub async fn apply(
        &self,
        call: &Call,
        given: &str,
        change: impl FnOnce(&Path) -> Outcome + Send + 'static,
    ) -> Outcome {
        // Nothing is awaited before joining the queue, or a later call could get ahead.
        let path = paths::writable(call, given)?;
        let turn = tokio::select! {
            biased;
            () = call.stop.cancelled() => return Err(NOT_STARTED.into()),
            turn = self.queue(&path).lock_owned() => turn,
        };
        let (under_way, stop) = (self.under_way.token(), call.stop.clone());
        blocking(move || {
            let _held = (turn, under_way, lock_folder(&path, || stop.is_cancelled()));
            if stop.is_cancelled() {
                return Err(NOT_STARTED.into());
            }
            change(&path)
        })
        .await
    }

    /// Waits for the changes that have begun.
    pub async fn finished(&self) {
        self.under_way.close();
        self.under_way.wait().await;
    }

    fn queue(&self, path: &Path) -> Arc<Queue> {
        let key = match path.metadata() {
            Ok(file) if file.nlink() > 1 => {
                FileKey::Inode { device: file.dev(), number: file.ino() }
            }
            _ => FileKey::Path(path.to_owned()),
        };
        let mut queues = lock(&self.queues);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(key, Arc::downgrade(&queue));
        queue
    }
}

/// Keeps out other workbenches, such as that of a `planck run` beside a `planck serve`. The lock is
/// on the folder because saving replaces the file. Where locks are not available, go on without.
fn lock_folder(path: &Path, stopped: impl Fn() -> bool) -> Option<FolderLock> {
    let folder = File::open(path.parent().filter(|parent| parent.is_dir())?).ok()?;
    let deadline = Instant::now() + FOLDER_PATIENCE;
    loop {
        match folder.try_lock() {
            Ok(()) => return Some(FolderLock(folder)),
            Err(TryLockError::WouldBlock) if !stopped() && Instant::now() < deadline => {
                std::thread::sleep(FOLDER_RETRY);
            }
            Err(_) => return None,
        }
    }
}

struct FolderLock(File);

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a command being spawned shares the descriptor.
        let _ = self.0.unlock();
    }
}
