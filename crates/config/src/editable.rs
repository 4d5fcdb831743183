//! A file that is read in order to be changed. It is replaced whole or not at all, and keeps its
//! mode, its line ends and any link to it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat};

use crate::files::normalize_text;
use crate::{Error, Workspace, private, random_hex, sha256_hex};

/// Planck would not read a longer file back.
const MAX_BYTES: usize = 1 << 20;
const BOM: &str = "\u{feff}";

/// A skill's or a team's file, for a person to edit.
#[derive(Clone, Debug)]
pub struct FileText {
    /// None for what is built in, and cannot be changed.
    pub path: Option<PathBuf>,
    /// With LF line ends.
    pub text: String,
    /// Pass this back with an edit, which is refused if the file has changed since.
    pub version: String,
}

pub struct EditableFile {
    workspace: Workspace,
    /// The path before links are resolved.
    path: PathBuf,
    /// With every link resolved.
    real: PathBuf,
    in_project: bool,
    found: Option<Found>,
}

#[derive(PartialEq)]
struct Found {
    raw: String,
    mode: u32,
}

impl EditableFile {
    /// The user's own links are followed, but a project's only while they stay inside it.
    pub fn open(workspace: &Workspace, path: &Path) -> Result<Self, Error> {
        let refuse = |why: String| Error::Config(format!("{}: {why}", path.display()));
        let real = resolve(path).map_err(|error| refuse(error.to_string()))?;
        let in_project = workspace.project_folders().iter().any(|it| path.starts_with(it));
        if in_project && !real.starts_with(workspace.root()) {
            return Err(refuse(
                "a link leads it out of the project, so Planck neither shows nor changes it; open it \
                 in your own editor"
                    .into(),
            ));
        }
        let (workspace, path) = (workspace.clone(), path.to_owned());
        let file = Self { workspace, path, real, in_project, found: None };
        Ok(Self { found: file.read().map_err(|error| refuse(error.to_string()))?, ..file })
    }

    pub fn to_file_text(&self) -> FileText {
        FileText { path: Some(self.path.clone()), text: self.text(), version: self.version() }
    }

    /// The text without a BOM and with LF line ends; empty if there is no such file.
    pub fn text(&self) -> String {
        normalize_text(self.raw())
    }

    /// Changes with the text.
    pub fn version(&self) -> String {
        sha256_hex(self.text().as_bytes())[..16].to_owned()
    }

    /// Fails if the file no longer has this version.
    pub fn require(&self, version: &str) -> Result<(), Error> {
        if self.version() == version { Ok(()) } else { Err(self.changed()) }
    }

    pub fn save(&self, text: &str) -> Result<(), Error> {
        self.replace(text, self.found.as_ref().map(|found| found.mode))
    }

    /// Saves the file with mode 0600, whatever its mode was.
    pub(crate) fn save_private(&self, text: &str) -> Result<(), Error> {
        self.replace(text, Some(0o600))
    }

    /// Removes the file, and its folder if nothing else is in it.
    pub fn remove(&self) -> Result<(), Error> {
        let unlink = |folder| Ok(unlinkat(folder, self.name(), AtFlags::empty())?);
        let removed = match self.real == self.path {
            true => self.folder(false).and_then(unlink),
            false => Err(io::Error::other("its path has a link in it")),
        };
        removed.map_err(|error| {
            Error::Storage(format!("{} cannot be removed: {error}", self.path.display()))
        })?;
        let _ = self.real.parent().map(fs::remove_dir);
        Ok(())
    }

    fn raw(&self) -> &str {
        self.found.as_ref().map_or("", |found| &found.raw)
    }

    pub fn changed(&self) -> Error {
        Error::InUse(format!(
            "{} has changed since it was read, so nothing was saved; load it again and repeat your edit",
            self.path.display()
        ))
    }

    fn replace(&self, text: &str, mode: Option<u32>) -> Result<(), Error> {
        let bom = if self.raw().starts_with(BOM) { BOM } else { "" };
        let line_end = if self.raw().contains("\r\n") { "\r\n" } else { "\n" };
        let text = format!("{bom}{}", normalize_text(text).replace('\n', line_end));
        let path = self.path.display();
        if text.len() > MAX_BYTES {
            return Err(Error::TooLarge(format!("{path} would be over 1 MB, so it was not saved")));
        }
        let failed = |error: io::Error| {
            Error::Storage(format!("{path} cannot be saved, and is unchanged: {error}"))
        };
        let folder = self.folder(true).map_err(failed)?;
        let draft = format!(".planck-{}.tmp", random_hex::<6>());
        let saved = self.write_draft(&folder, &draft, &text, mode).map_err(failed).and_then(|()| {
            // Editors take no lock, so check for a change again just before the rename.
            if self.read().map_err(failed)? != self.found {
                return Err(self.changed());
            }
            renameat(&folder, &draft, &folder, self.name())
                .map_err(|error| failed(error.into()))?;
            // Flush the folder to make the rename durable. Not every file system supports that.
            let _ = rustix::fs::fsync(&folder);
            Ok(())
        });
        saved.inspect_err(|_| {
            let _ = unlinkat(&folder, &draft, AtFlags::empty());
        })
    }

    fn write_draft(
        &self,
        folder: &OwnedFd,
        name: &str,
        text: &str,
        mode: Option<u32>,
    ) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let first_mode = if self.in_project && mode.is_none() { 0o666 } else { 0o600 };
        let mut file = File::from(openat(folder, name, flags, Mode::from_raw_mode(first_mode))?);
        file.write_all(text.as_bytes())?;
        mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))?;
        file.sync_all()
    }

    fn name(&self) -> &std::ffi::OsStr {
        self.real.file_name().unwrap_or_default()
    }

    fn read(&self) -> io::Result<Option<Found>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = |folder| Ok(File::from(openat(folder, self.name(), flags, Mode::empty())?));
        let file = match self.folder(false).and_then(open) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES as u64 {
            return Err(io::Error::other("it must be a plain file of at most 1 MB"));
        }
        let raw = io::read_to_string(file.take(metadata.len()))?;
        Ok(Some(Found { raw, mode: metadata.permissions().mode() & 0o777 }))
    }

    /// Opens the parent folder. In a project it opens one component at a time without following
    /// links, in case an agent has swapped one in.
    fn folder(&self, create: bool) -> io::Result<OwnedFd> {
        let folder = self.real.parent().unwrap_or(&self.real);
        let root = self.workspace.root();
        let Some(steps) = folder.strip_prefix(root).ok().filter(|_| self.in_project) else {
            if create {
                private::folder(folder)?;
            }
            return Ok(File::open(folder)?.into());
        };
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        steps.iter().try_fold(OwnedFd::from(File::open(root)?), |parent, step| {
            match create.then(|| mkdirat(&parent, step, Mode::from_raw_mode(0o777))) {
                Some(Err(error)) if error != rustix::io::Errno::EXIST => Err(error.into()),
                _ => Ok(openat(&parent, step, flags, Mode::empty())?),
            }
        })
    }
}

/// As `canonicalize`, for a file that may not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
            let parent = resolve(parent)?;
            let own = parent.join(name);
            fs::read_link(&own).map_or(Ok(own), |target| resolve(&parent.join(target)))
        }
        (resolved, _) => resolved,
    }
}
