//! Reads, copies and removes folders that agents can write to. A link is never followed, even one
//! that a running command puts in place meanwhile, since each step starts from an open folder.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, openat, readlinkat, statat};

use crate::link::PATH_ONLY;

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
/// Each level holds a descriptor.
const MAX_DEPTH: usize = 100;

pub(super) struct Folder(OwnedFd);

/// How much a walk may still find.
pub(super) struct Allowance {
    pub entries: usize,
    pub bytes: u64,
}

/// What a copy does with each entry. `path` is where the entry goes.
pub(super) trait CopyRules {
    fn skips(&self, _path: &Path) -> bool {
        false
    }

    /// The content to write in place of the file's own.
    fn replacement(&self, _path: &Path, _file: &File) -> io::Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// The target for the copy of a link. None leaves the link out.
    fn link(&self, _target: PathBuf) -> Option<PathBuf> {
        None
    }
}

/// Copies files and folders, and no link.
pub(super) struct NoLinks;

impl CopyRules for NoLinks {}

impl Folder {
    /// No agent must be able to change `path` itself.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, READ | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub fn below(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        let mut folder = self.0.try_clone()?;
        for part in path.as_ref().components() {
            let Component::Normal(name) = part else { return Err(ErrorKind::InvalidInput.into()) };
            let flags = READ | OFlags::DIRECTORY | OFlags::NOFOLLOW;
            folder = openat(&folder, name, flags, Mode::empty())?;
        }
        Ok(Self(folder))
    }

    /// The folder that holds `path`, and the name in it.
    pub fn around<'a>(&self, path: &'a Path) -> io::Result<(Self, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.below(parent)?, name))
    }

    pub fn kind(&self, name: &OsStr) -> Option<FileType> {
        let status = statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(FileType::from_raw_mode(status.st_mode))
    }

    /// Opens a regular file.
    pub fn file(&self, name: &OsStr) -> io::Result<File> {
        let flags = READ | OFlags::NOFOLLOW | OFlags::NOCTTY;
        let file = File::from(openat(&self.0, name, flags, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
    }

    pub fn names(&self) -> impl Iterator<Item = OsString> + use<> {
        let entries = rustix::fs::Dir::read_from(&self.0).into_iter().flatten();
        let names = entries.map_while(Result::ok).map(|entry| entry.file_name().to_owned());
        let names = names.map(|name| OsStr::from_bytes(name.to_bytes()).to_owned());
        names.filter(|name| name != "." && name != "..")
    }

    /// Whether all that is in it stays within the allowance. The walk ends as soon as it does not.
    pub fn fits(&self, allowance: &mut Allowance) -> bool {
        self.fits_to_depth(allowance, MAX_DEPTH)
    }

    fn fits_to_depth(&self, allowance: &mut Allowance, depth: usize) -> bool {
        self.names().all(|name| {
            let Ok(status) = statat(&self.0, &name, AtFlags::SYMLINK_NOFOLLOW) else { return true };
            let bytes = allowance.bytes.checked_sub(status.st_size as u64);
            let Some((entries, bytes)) = allowance.entries.checked_sub(1).zip(bytes) else {
                return false;
            };
            *allowance = Allowance { entries, bytes };
            let is_folder = FileType::from_raw_mode(status.st_mode) == FileType::Directory;
            let inner = (is_folder && depth > 0).then(|| self.below(&name).ok()).flatten();
            inner.is_none_or(|inner| inner.fits_to_depth(allowance, depth - 1))
        })
    }

    /// Copies all that is in it to `target`, which no running command must be able to reach. What
    /// is there already stays.
    pub fn copy_to(&self, target: &Path, rules: &impl CopyRules) -> io::Result<()> {
        fs::create_dir_all(target)?;
        self.names().try_for_each(|name| self.copy(&name, &target.join(&name), rules))
    }

    /// As [`copy_to`](Self::copy_to), for one entry. Files keep their times, which builds go by.
    pub fn copy(&self, name: &OsStr, target: &Path, rules: &impl CopyRules) -> io::Result<()> {
        if rules.skips(target) {
            return Ok(());
        }
        let existing = target.symlink_metadata().ok();
        match self.kind(name) {
            Some(FileType::Directory)
                if existing.as_ref().is_none_or(|it| it.is_dir())
                    && target.iter().count() < MAX_DEPTH =>
            {
                // What has just been removed, or cannot be read, is left out.
                self.below(name).map_or(Ok(()), |inner| inner.copy_to(target, rules))
            }
            _ if existing.is_some() => Ok(()),
            Some(FileType::RegularFile) => {
                self.file(name).map_or(Ok(()), |file| copy_file(file, target, rules))
            }
            Some(FileType::Symlink) => {
                let link = readlinkat(&self.0, name, Vec::new()).ok();
                let link = link.and_then(|it| rules.link(OsString::from_vec(it.into()).into()));
                link.map_or(Ok(()), |link| symlink(link, target))
            }
            _ => Ok(()),
        }
    }

    /// Gives the owner all rights to the folder `name`, and returns it.
    pub fn unlock(&self, name: &OsStr) -> io::Result<Self> {
        // A folder of mode 000 can be opened in no other way.
        let flags = PATH_ONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle = openat(&self.0, name, flags, Mode::empty())?;
        if rustix::fs::fchmod(&handle, Mode::RWXU).is_err() {
            let by_handle = format!("/proc/self/fd/{}", handle.as_raw_fd());
            fs::set_permissions(by_handle, Permissions::from_mode(0o700))?;
        }
        self.below(name)
    }

    fn unlock_all(&self, name: &OsStr, depth: usize) {
        if let Some(inner) = self.unlock(name).ok().filter(|_| depth > 0) {
            inner.names().for_each(|name| inner.unlock_all(&name, depth - 1));
        }
    }
}

fn copy_file(mut file: File, target: &Path, rules: &impl CopyRules) -> io::Result<()> {
    let status = file.metadata()?;
    let mode = status.permissions().mode() & 0o777;
    let mut copy = File::options().write(true).create_new(true).mode(mode).open(target)?;
    match rules.replacement(target, &file)? {
        Some(content) => io::Write::write_all(&mut copy, &content)?,
        // This shares the blocks, where the file system can.
        None => drop(io::copy(&mut file, &mut copy)?),
    }
    copy.set_modified(status.modified()?)
}

/// Removes a file, link or folder, also one with read-only folders in it, as Go leaves them. No
/// agent must be able to change the folders above `path`.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(status) if !status.is_dir() => fs::remove_file(path),
        _ => fs::remove_dir_all(path).or_else(|error| {
            let (parent, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            Folder::open(parent)?.unlock_all(name, MAX_DEPTH);
            fs::remove_dir_all(path)
        }),
    }
}
