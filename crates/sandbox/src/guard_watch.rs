//! Detects that a guarded (read-only or hidden) file has lost its mount. That happens when the file
//! is replaced from outside the sandbox, which is how git and editors save.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use planck_config::lock;

/// Inode numbers are soon reused, so the number is paired with the file's creation time, or its
/// last change time on a file system without one.
type Identity = (u64, Option<SystemTime>);

pub(crate) struct GuardWatch(Mutex<Vec<(PathBuf, Option<Identity>)>>);

impl GuardWatch {
    pub fn over(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let noted = paths.into_iter().map(|path| (path.clone(), identity(&path)));
        Self(Mutex::new(noted.collect()))
    }

    pub fn changed(&self) -> Option<PathBuf> {
        let watched = lock(&self.0);
        watched.iter().find(|(path, was)| identity(path) != *was).map(|(path, _)| path.clone())
    }

    /// Accepts that `path` now exists, so that its creation does not count as a change.
    pub fn accept_new(&self, path: &Path) {
        for (_, was) in lock(&self.0).iter_mut().filter(|(it, was)| it == path && was.is_none()) {
            *was = identity(path);
        }
    }

    /// Accepts that the harness has written to `path`, which keeps its inode and so its mount.
    pub fn accept_rewrite(&self, path: &Path) {
        let (now, inode) = (identity(path), |it: Option<Identity>| it.map(|(inode, _)| inode));
        let has_birth_time = path.metadata().and_then(|status| status.created()).is_ok();
        for (_, was) in lock(&self.0).iter_mut().filter(|(it, _)| it == path && !has_birth_time) {
            *was = if inode(now) == inode(*was) { now } else { *was };
        }
    }

    /// Returns as soon as one of the files that are there now has been replaced, moved or removed.
    #[cfg(target_os = "linux")]
    pub async fn until_replaced(&self) -> io::Result<()> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        let mut present = lock(&self.0).clone();
        present.retain(|(_, was)| was.is_some());
        let is_intact = || {
            let watched = lock(&self.0);
            let mut noted =
                watched.iter().filter(|(path, _)| present.iter().any(|it| it.0 == *path));
            noted.all(|(path, was)| identity(path) == *was)
        };
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        // A file that is replaced loses a link, which counts as a change of its attributes.
        let kinds = WatchFlags::ATTRIB | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
        for (path, _) in &present {
            match inotify::add_watch(&events, path, kinds) {
                // A missing file is noticed below, and agents cannot access a file that we cannot.
                Ok(_) | Err(rustix::io::Errno::NOENT | rustix::io::Errno::ACCESS) => {}
                Err(error) => return Err(error.into()),
            }
        }
        #[allow(deprecated, reason = "it is unsound only for what does not own its descriptor")]
        let events = tokio::io::unix::AsyncFd::new(events)?;
        while is_intact() {
            let drain = |events: &_| Ok(rustix::io::read(events, &mut [0; 4096])?);
            events.async_io(tokio::io::Interest::READABLE, drain).await?;
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    pub async fn until_replaced(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Tells whether any of some paths has been moved, even for a moment.
pub(crate) struct MoveWatch(Option<OwnedFd>);

impl MoveWatch {
    /// Fails if one of them is a link. `paths` must include the folders that lead to them.
    #[cfg(target_os = "linux")]
    pub fn over(paths: BTreeSet<&Path>) -> io::Result<Self> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        if paths.is_empty() {
            return Ok(Self(None));
        }
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let kinds = WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF | WatchFlags::DONT_FOLLOW;
        for path in paths {
            inotify::add_watch(&events, path, kinds)?;
            if path.is_symlink() {
                return Err(io::Error::other(format!("{} is a link", path.display())));
            }
        }
        Ok(Self(Some(events)))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn over(_paths: BTreeSet<&Path>) -> io::Result<Self> {
        Ok(Self(None))
    }

    pub fn has_seen_one(self) -> bool {
        let Some(events) = self.0 else { return false };
        let has_seen = rustix::io::read(&events, &mut [0; 4096]).is_ok();
        // Closing it waits for the kernel, for many milliseconds.
        tokio::task::spawn_blocking(move || drop(events));
        has_seen
    }
}

fn identity(path: &Path) -> Option<Identity> {
    let status = path.metadata().ok()?;
    let changed = Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32);
    let changed = status.is_file().then(|| SystemTime::UNIX_EPOCH + changed);
    Some((status.ino(), status.created().ok().or(changed)))
}
