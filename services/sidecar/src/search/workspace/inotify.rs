//! The kernel's queue of changes to folders.
//!
//! An event is queued before the write that caused it returns. So whoever drains the queue, as a
//! search does, has seen every earlier change, which no watcher with a thread of its own can promise.

use std::ffi::OsStr;

pub use system::Queue;

pub type Watch = i32;

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Event<'a> {
    /// A change to an entry of the watched folder or, if there is no name, to the folder itself.
    Changed(Watch, Option<&'a OsStr>),
    Lost,
}

#[cfg(target_os = "linux")]
mod system {
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    use super::{Event, OsStr, Watch};

    /// NFS, SMB in three kinds, 9P, FUSE and Ceph, where another machine's changes cause no event.
    const SHARED_FILE_SYSTEMS: [u32; 7] =
        [0x6969, 0x517B, 0xFF53_4D42, 0xFE53_4D42, 0x0102_1997, 0x6573_5546, 0x00C3_6400];
    /// A writer that never pauses must not keep a drain from ending.
    const MAX_DRAINED_EVENTS: usize = 100_000;

    pub struct Queue(AsyncFd<OwnedFd>);

    impl Queue {
        pub fn new() -> Option<Self> {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            #[allow(deprecated, reason = "its successor is unsafe, and an OwnedFd is sound here")]
            AsyncFd::with_interest(queue, Interest::READABLE).ok().map(Self)
        }

        /// A folder that is already watched keeps the same watch, even after a rename.
        pub fn add(&self, folder: &Path) -> Option<Watch> {
            if SHARED_FILE_SYSTEMS.contains(&(rustix::fs::statfs(folder).ok()?.f_type as u32)) {
                return None;
            }
            let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            // A write through a memory map shows only when the file is closed.
            let writes = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
            let manner = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
            inotify::add_watch(&self.0, folder, changes | writes | WatchFlags::MOVE_SELF | manner)
                .ok()
        }

        pub fn remove(&self, watch: Watch) {
            // This fails for a deleted folder, whose watch has already ended.
            let _ = inotify::remove_watch(&self.0, watch);
        }

        pub fn drain(&self, note: &mut dyn FnMut(Event)) {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.0, &mut buffer);
            for _ in 0..MAX_DRAINED_EVENTS {
                match events.next() {
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                        let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                        note(Event::Changed(event.wd(), name));
                    }
                    Err(Errno::AGAIN) => return,
                    _ => note(Event::Lost),
                }
            }
            note(Event::Lost);
        }

        /// Waits for an event that came after the last such wait.
        pub async fn has_events(&self) {
            match self.0.readable().await {
                Ok(mut ready) => ready.clear_ready(),
                Err(_) => std::future::pending().await,
            }
        }
    }
}

/// Other systems have no inotify, so each search compares fingerprints.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Event, Watch};

    pub enum Queue {}

    impl Queue {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn add(&self, _folder: &std::path::Path) -> Option<Watch> {
            match *self {}
        }

        pub fn remove(&self, _watch: Watch) {}

        pub fn drain(&self, _note: &mut dyn FnMut(Event)) {}

        pub async fn has_events(&self) {}
    }
}
