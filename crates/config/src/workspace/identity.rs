//! Recognises a project's folder after a move, and tells it from a copy or another folder.
//!
//! The evidence comes from the file system, and none from the project's files. A repository that
//! somebody else wrote therefore has nothing with which to claim another project's state.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{fs, io};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde::{Deserialize, Serialize};

/// The extended attribute that holds a folder's tag.
const TAG: &str = "user.planck.id";

/// What the file system says about a folder. Its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub path: String,
    /// Some file systems get a new device number at each mount, so this proves nothing by itself.
    device: u64,
    inode: u64,
    /// Nanoseconds since the Unix epoch, where the file system keeps that.
    created: Option<u128>,
    /// A random text that we attach to the folder. `mv` takes it along to another disk, and so
    /// does `cp -a`, but git does not.
    tag: Option<String>,
}

impl Identity {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(folder)?;
        let mut tag = [0; 64];
        let length = getxattr(folder, TAG, &mut tag[..]).ok();
        let created = metadata.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        Ok(Self {
            path: folder.to_string_lossy().into_owned(),
            device: metadata.dev(),
            inode: metadata.ino(),
            created: created.map(|since| since.as_nanos()),
            tag: length.map(|length| String::from_utf8_lossy(&tag[..length]).into_owned()),
        })
    }

    /// Returns the folder a tag of its own, in place of one that it was copied with.
    pub fn with_new_tag(folder: &Path) -> io::Result<Self> {
        // Not every file system has extended attributes, and the folder may be read-only.
        let _ = setxattr(folder, TAG, crate::random_hex::<16>().as_bytes(), XattrFlags::empty());
        Self::of(folder)
    }

    /// Whether `now` is this same folder, at the same path.
    pub fn has_stayed(&self, now: &Self) -> bool {
        let is_same = match (self.created, now.created) {
            // Some file systems number their inodes anew at each mount.
            (Some(_), Some(_)) => self.created == now.created || self.has_inode_of(now),
            // Two machines may see one folder through mounts that show different facts.
            (Some(_), None) | (None, Some(_)) => self.inode == now.inode,
            (None, None) => self.tag == now.tag,
        };
        self.path == now.path && is_same
    }

    /// Whether `now` is this folder after a move. If this folder is still in place, `now` is a
    /// copy.
    pub fn has_moved_to(&self, now: &Self) -> bool {
        // Within one file system, a move keeps the inode and a copy does not.
        let is_from_other_disk =
            || self.device != now.device && self.has_tag_of(now) && self.old_disk_is_in_sight();
        (self.has_inode_of(now) || is_from_other_disk()) && !self.is_in_place()
    }

    /// Whether `now` may still be this project, such as a restored backup.
    pub fn resembles(&self, now: &Self) -> bool {
        (self.path == now.path || self.has_tag_of(now)) && !self.is_in_place()
    }

    /// Whether `now` is this very folder, and not a copy that got its tag and its freed inode.
    pub fn is_original_of(&self, now: &Self) -> bool {
        self.has_inode_of(now) && self.created == now.created
    }

    /// A text that differs for each folder that has been at this path.
    pub fn fingerprint(&self) -> String {
        format!("{} {:?} {:?}", self.inode, self.created, self.tag)
    }

    fn is_in_place(&self) -> bool {
        Self::of(Path::new(&self.path)).is_ok_and(|there| self.has_stayed(&there))
    }

    /// A deleted folder's inode number is soon reused, so the creation time or tag must match too.
    pub fn has_inode_of(&self, now: &Self) -> bool {
        let is_as_old = self.created.is_some() && self.created == now.created;
        self.inode == now.inode && (is_as_old || self.has_tag_of(now))
    }

    fn has_tag_of(&self, now: &Self) -> bool {
        self.tag.is_some() && self.tag == now.tag
    }

    /// Whether the old disk is mounted here. If it is not, the folder may well still be on it.
    fn old_disk_is_in_sight(&self) -> bool {
        let mut above = Path::new(&self.path).ancestors().filter_map(|it| it.metadata().ok());
        above.any(|folder| folder.dev() == self.device)
    }
}
