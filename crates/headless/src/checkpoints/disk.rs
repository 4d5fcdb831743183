//! Reads single paths of the workspace, without following links.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use planck_config::Folder;
use planck_store::change::{Entry, Unsaved, decode_path, encode_path};
use rustix::fs::{self, AtFlags, FileType};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::git::repository_of;
use super::objects::{Importer, blob_id, copy_blob};
use super::{MAX_FILE_BYTES, MAX_TREE_BYTES};

const SECOND: i64 = 1_000_000_000;
/// The coarsest timestamp resolution among file systems with sub-second timestamps.
const TICK: i64 = 10_000_000;
const MODE_BITS: u32 = 0o7777;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ListedEntry {
    pub entry: Entry,
    pub stamp: Stamp,
    /// An ignored file that is copied all the same, or an ignored folder that is listed or stamped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ignored: bool,
}

/// Differs after any change to a file, since no program can set `changed` (the ctime).
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    pub modified: i64,
    pub changed: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct FileTimes {
    pub stamp: Stamp,
    /// When the file was created, or else last modified. A move changes neither.
    pub born: i64,
}

impl ListedEntry {
    /// An ignored entry with a constant stamp, so that writes to it do not cause the listing to be
    /// saved.
    pub fn ignored(is_folder: bool) -> Self {
        let stamp = Stamp { inode: u64::from(is_folder), ..Stamp::default() };
        Self { entry: Entry::Unsaved(Unsaved::Ignored), stamp, is_ignored: false }
    }

    /// Treats this entry as its path was treated `earlier`: copied, ignored or left out.
    pub fn treated_as(self, earlier: &Self) -> Self {
        match &earlier.entry {
            Entry::Unsaved(Unsaved::Ignored) if earlier.stamp.changed == 0 => {
                Self::ignored(self.entry.is_folder())
            }
            entry if entry.is_omitted() => Self { stamp: self.stamp, ..earlier.clone() },
            _ => Self { is_ignored: earlier.is_ignored, ..self },
        }
    }

    fn unreadable() -> Self {
        let entry = Entry::Unsaved(Unsaved::Unreadable);
        Self { entry, stamp: Stamp::default(), is_ignored: false }
    }
}

/// The timestamp that a file would get now, read from a new pipe. It lags the real time, by a lot
/// on a loaded virtual machine.
pub(super) fn file_clock() -> io::Result<i64> {
    let pipe = File::from(OwnedFd::from(io::pipe()?.0)).metadata()?;
    Ok(pipe.ctime() * SECOND + pipe.ctime_nsec())
}

/// The latest [`file_clock`] time at which a change with this timestamp may have happened.
pub(super) fn at_latest(stamped: i64) -> i64 {
    // Some file systems have a resolution of one or two seconds.
    stamped + if stamped % SECOND == 0 { 2 * SECOND } else { TICK }
}

/// The entry for `name`, which is at `path`, from its metadata alone. A file has no blob id yet.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
pub(super) fn stat_entry(folder: &Folder, name: &OsStr, path: &str) -> Option<ListedEntry> {
    let unreadable = Entry::Unsaved(Unsaved::Unreadable);
    let stat = match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => stat,
        Err(Errno::NOENT) => return None,
        Err(_) => return Some(ListedEntry::unreadable()),
    };
    let (mode, size) = (stat.st_mode as u32 & MODE_BITS, stat.st_size as u64);
    let entry = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile if size > MAX_FILE_BYTES && repository_of(path).is_none() => {
            Entry::Unsaved(Unsaved::Large)
        }
        FileType::RegularFile if size > MAX_TREE_BYTES => Entry::Unsaved(Unsaved::NoRoom),
        FileType::RegularFile => Entry::File { mode, size, blob: String::new() },
        FileType::Directory => Entry::Folder { mode },
        FileType::Symlink => fs::readlinkat(folder, name, []).map_or(unreadable, |target| {
            Entry::Link { target: encode_path(OsStr::from_bytes(target.as_bytes())) }
        }),
        _ => Entry::Unsaved(Unsaved::Special),
    };
    let nanos = |seconds: i64, rest: i64| seconds.saturating_mul(SECOND).saturating_add(rest);
    let stamp = Stamp {
        inode: stat.st_ino as u64,
        modified: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    };
    Some(ListedEntry { entry, stamp, is_ignored: false })
}

/// The folder that `path` is in, and its name there. `step` goes down one level.
pub(super) fn locate(
    root: &Path,
    path: &str,
    step: impl Fn(&Folder, OsString) -> io::Result<Folder>,
) -> io::Result<(Folder, OsString)> {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let mut names = folders.split('/').filter(|name| !name.is_empty());
    let top = Folder::open(root, "")?;
    Ok((names.try_fold(top, |folder, name| step(&folder, decode_path(name)))?, decode_path(name)))
}

/// What is at `path` now. With an `importer`, a file's content is stored unless it is `known`.
pub(super) fn read_entry(
    root: &Path,
    path: &str,
    importer: Option<&mut Importer>,
    known: Option<&Entry>,
) -> io::Result<Option<ListedEntry>> {
    let (folder, name) = match locate(root, path, Folder::child) {
        Ok(found) => found,
        Err(error) if leads_nowhere(&error) => return Ok(None),
        Err(_) => return Ok(Some(ListedEntry::unreadable())),
    };
    let Some(mut seen) = stat_entry(&folder, &name, path) else { return Ok(None) };
    let Entry::File { mode, size, .. } = seen.entry else { return Ok(Some(seen)) };
    seen.entry = match folder.read(&name) {
        // A git pack file, which is too large to hold in memory.
        Ok(file) if size > MAX_FILE_BYTES => {
            let blob = match importer {
                Some(importer) => importer.add(size, |git| copy_blob(file, size, git))?,
                None => copy_blob(file, size, &mut io::sink())?,
            };
            Entry::File { mode, size, blob }
        }
        opened => match opened.and_then(read) {
            Ok((_, bytes)) if bytes.len() as u64 > MAX_FILE_BYTES => Entry::Unsaved(Unsaved::Large),
            Ok((mode, bytes)) => {
                let (blob, size) = (blob_id(&bytes), bytes.len() as u64);
                let is_known = known.and_then(Entry::blob).is_some_and(|(id, _)| id == blob);
                if let Some(importer) = importer.filter(|_| !is_known) {
                    importer.add(size, |git| git.write_all(&bytes))?;
                }
                Entry::File { mode, size, blob }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(_) => Entry::Unsaved(Unsaved::Unreadable),
        },
    };
    Ok(Some(seen))
}

/// `None` unless `path` is a file or a folder.
pub(super) fn file_times(root: &Path, path: &str) -> Option<FileTimes> {
    let (folder, name) = locate(root, path, Folder::child).ok()?;
    let ListedEntry { entry, stamp, .. } = stat_entry(&folder, &name, path)?;
    let opened = match entry {
        Entry::File { .. } => folder.read(name),
        Entry::Folder { .. } => folder.child(name).map(File::from),
        _ => return None,
    };
    let made = opened.and_then(|file| file.metadata()?.created()).ok();
    let born = made.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Some(FileTimes { stamp, born: born.map_or(stamp.modified, |since| since.as_nanos() as i64) })
}

fn read(file: File) -> io::Result<(u32, Vec<u8>)> {
    let mode = file.metadata()?.mode() & MODE_BITS;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((mode, bytes))
}

fn leads_nowhere(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}
