//! A folder of the workspace, opened without following links. Agents write there, and could make a
//! link to anywhere.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

/// `NONBLOCK` is needed because the file may be a pipe.
const SAFE_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

pub struct Folder(OwnedFd);

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<Folder> for File {
    fn from(folder: Folder) -> Self {
        folder.0.into()
    }
}

impl Folder {
    /// `path` is below `root`, with `/` between its names.
    pub fn open(root: &Path, path: &str) -> io::Result<Self> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        names.try_fold(Self(File::open(root)?.into()), |folder, name| folder.child(name))
    }

    pub fn child(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, name.as_ref(), SAFE_FLAGS | OFlags::DIRECTORY, Mode::empty())?))
    }

    /// Opens the subfolder `name`, creating it if necessary.
    pub fn make(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        match fs::mkdirat(&self.0, name.as_ref(), Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => self.child(name),
            Err(error) => Err(error.into()),
        }
    }

    pub fn read(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        let file = File::from(fs::openat(&self.0, name.as_ref(), SAFE_FLAGS, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a file")) }
    }

    /// `None` if the name is taken.
    pub fn create(&self, name: &str) -> io::Result<Option<File>> {
        let flags = SAFE_FLAGS | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        match fs::openat(&self.0, name, flags, Mode::from_raw_mode(0o666)) {
            Ok(file) => Ok(Some(file.into())),
            Err(Errno::EXIST) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Each entry with a UTF-8 name, and whether it is a folder. A link to a folder does not count.
    pub fn entries(&self) -> io::Result<impl Iterator<Item = (String, bool)>> {
        Ok(Dir::read_from(&self.0)?.map_while(Result::ok).filter_map(|entry| {
            let name =
                entry.file_name().to_str().ok().filter(|name| !matches!(*name, "." | ".."))?;
            let is_folder = match entry.file_type() {
                FileType::Unknown => self.child(name).is_ok(),
                known => known == FileType::Directory,
            };
            Some((name.to_owned(), is_folder))
        }))
    }

    pub fn remove_file(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name.as_ref(), AtFlags::empty())?)
    }

    /// Removes the files in the subfolder `name`, and then the subfolder if that leaves it empty.
    pub fn remove_folder(&self, name: &str) -> io::Result<()> {
        let Ok(folder) = self.child(name) else { return Ok(()) };
        let files: Vec<_> = folder.entries()?.filter(|(_, is_folder)| !is_folder).collect();
        files.iter().try_for_each(|(file, _)| folder.remove_file(file))?;
        match fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR) {
            Ok(()) | Err(Errno::NOTEMPTY) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
