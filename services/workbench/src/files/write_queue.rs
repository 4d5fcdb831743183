//! Lets one call at a time change a file, in the order the calls came.

use std::collections::{BTreeSet, HashMap};
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use crate::call::{Call, NOT_STARTED, Outcome, blocking};
use crate::{lock, paths};

/// A workbench holds a folder's lock for milliseconds, so a lock held this long is another
/// program's.
const FOLDER_LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const FOLDER_LOCK_RETRY: Duration = Duration::from_millis(2);

/// Tokio's mutex serves its waiters in order.
type Queue = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct WriteQueue {
    queues: Mutex<HashMap<FileKey, Weak<Queue>>>,
    in_progress: TaskTracker,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum FileKey {
    Path(PathBuf),
    /// A hard-linked file has several real paths, and keeps its inode when it is saved.
    Inode {
        device: u64,
        number: u64,
    },
}

impl FileKey {
    fn of(path: &Path) -> Self {
        match path.metadata() {
            Ok(file) if file.nlink() > 1 => Self::Inode { device: file.dev(), number: file.ino() },
            _ => Self::Path(path.to_owned()),
        }
    }
}

impl WriteQueue {
    /// Runs `change` on the real path of `given`. Once begun, it is not interrupted.
    pub async fn apply(
        &self,
        call: &Call,
        given: &str,
        change: impl FnOnce(&Path) -> Outcome + Send + 'static,
    ) -> Outcome {
        // Nothing is awaited before joining the queue, or a later call could get ahead.
        let path = paths::writable(call, given)?;
        self.apply_to_all(call, vec![path], move |paths| change(&paths[0])).await
    }

    /// As [`apply`](Self::apply), for several real paths at once.
    pub async fn apply_to_all(
        &self,
        call: &Call,
        paths: Vec<PathBuf>,
        change: impl FnOnce(&[PathBuf]) -> Outcome + Send + 'static,
    ) -> Outcome {
        // Locks are taken in sorted order, so that no two calls can wait for each other.
        let mut guards = Vec::new();
        for key in BTreeSet::from_iter(paths.iter().map(|path| FileKey::of(path))) {
            guards.push(tokio::select! {
                biased;
                () = call.stop.cancelled() => return Err(NOT_STARTED.into()),
                guard = self.queue(key).lock_owned() => guard,
            });
        }
        let in_progress = self.in_progress.token();
        let stop = call.stop.clone();
        blocking(move || {
            let folders = BTreeSet::from_iter(paths.iter().filter_map(|path| path.parent()));
            let locks = folders.into_iter().map(|it| lock_folder(it, || stop.is_cancelled()));
            let _held = (guards, in_progress, Vec::from_iter(locks));
            if stop.is_cancelled() {
                return Err(NOT_STARTED.into());
            }
            change(&paths)
        })
        .await
    }

    /// Makes [`finished`](Self::finished) wait for other work that has files to clean up.
    pub fn track<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        self.in_progress.track_future(work)
    }

    /// Waits for the changes that have begun.
    pub async fn finished(&self) {
        self.in_progress.close();
        self.in_progress.wait().await;
    }

    fn queue(&self, key: FileKey) -> Arc<Queue> {
        let mut queues = lock(&self.queues);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(key, Arc::downgrade(&queue));
        queue
    }
}

/// Keeps out other workbenches, such as that of a `planck run` beside a `planck serve`. The lock is
/// on the folder because saving replaces the file. Where locks are not available, go on without.
fn lock_folder(folder: &Path, stopped: impl Fn() -> bool) -> Option<FolderLock> {
    let folder = File::open(folder.is_dir().then_some(folder)?).ok()?;
    let deadline = Instant::now() + FOLDER_LOCK_TIMEOUT;
    loop {
        match folder.try_lock() {
            Ok(()) => return Some(FolderLock(folder)),
            Err(TryLockError::WouldBlock) if !stopped() && Instant::now() < deadline => {
                std::thread::sleep(FOLDER_LOCK_RETRY);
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
