//! Stores a file's new content. A failure leaves the old content, and success changes nothing else.

use std::env;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{Access, XattrFlags};
use tempfile::NamedTempFile;

use crate::setup;

/// The largest list of extended attributes, and the largest value, that Linux stores.
const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;

/// Without `mode`, the umask decides, as for any new file.
pub fn create(path: &Path, content: &[u8], mode: Option<Permissions>) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    let new = temporary_sibling(path, if mode.is_some() { 0o600 } else { 0o666 }, content)?;
    mode.map(|mode| new.as_file().set_permissions(mode)).transpose()?;
    put_in_place(new, path)
}

/// Renames a complete new file over the old one if that preserves links and metadata. Otherwise
/// overwrites the old file in place.
pub fn replace(path: &Path, old: &Metadata, content: &[u8]) -> io::Result<()> {
    // A rename would get round a file's being read-only.
    rustix::fs::access(path, Access::WRITE_OK)?;
    if old.nlink() > 1 {
        return overwrite(path, content);
    }
    let swapped = temporary_sibling(path, 0o600, content).and_then(|new| {
        copy_metadata(path, old, new.as_file())?;
        put_in_place(new, path)
    });
    match swapped {
        Err(error) if only_prevents_a_swap(&error) => overwrite(path, content),
        result => result,
    }
}

/// Whether overwriting could still work: the folder is not writable, the owner or an attribute
/// cannot be set, or the file is a mount point.
fn only_prevents_a_swap(error: &io::Error) -> bool {
    use ErrorKind::{
        InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy, Unsupported,
    };
    matches!(
        error.kind(),
        PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported | ResourceBusy
    )
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn temporary_sibling(path: &Path, mode: u32, content: &[u8]) -> io::Result<NamedTempFile> {
    let file = tempfile::Builder::new()
        .prefix(".planck-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))?;
    file.as_file().write_all(content)?;
    Ok(file)
}

fn put_in_place(new: NamedTempFile, path: &Path) -> io::Result<()> {
    // Some file systems report a full disk only here, and a crash must not leave an empty file.
    new.as_file().sync_all()?;
    new.persist(path).map(drop).map_err(|failed| failed.error)
}

fn copy_metadata(path: &Path, old: &Metadata, new: &File) -> io::Result<()> {
    let made = new.metadata()?;
    if (made.uid(), made.gid()) != (old.uid(), old.gid()) {
        fchown(new, Some(old.uid()), Some(old.gid()))?;
    }
    copy_attributes(path, new)?;
    // Last, because a change of owner clears the set-id bits.
    new.set_permissions(old.permissions())
}

/// Extended attributes hold access control lists and security labels.
fn copy_attributes(path: &Path, new: &File) -> io::Result<()> {
    let mut buffer = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = rustix::fs::listxattr(path, &mut buffer[..]).unwrap_or(0);
    let names = buffer[..length].to_vec();
    // The folder's default ACL may have given the new file rights that the old one lacks.
    let _ = rustix::fs::fremovexattr(new, "system.posix_acl_access");
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let length = rustix::fs::getxattr(path, name, &mut buffer[..])?;
        rustix::fs::fsetxattr(new, name, &buffer[..length], XattrFlags::empty())?;
    }
    Ok(())
}

/// Writes into the existing file, with a copy at hand to undo a write that fails halfway.
fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let mode = file.metadata()?.permissions();
    let mut backup = new_backup()?;
    let old_length = io::copy(&mut file, backup.as_file_mut())?;
    backup.as_file().sync_all()?;
    let result = write_over(&file, old_length, content);
    if let Err(error) = &result
        && restore(&mut file, backup.as_file_mut(), old_length).is_err()
    {
        let (_, kept) = backup.keep().map_err(|failed| failed.error)?;
        let damage = format!("{error}; it may be damaged, and its old content is in {kept:?}");
        return Err(io::Error::new(error.kind(), damage));
    }
    // Writing clears the set-id bits, which only the owner can give back.
    let _ = file.set_permissions(mode);
    result
}

/// A confined workbench puts the backup in its home, because the harness empties the temporary
/// folder after a crash.
fn new_backup() -> io::Result<NamedTempFile> {
    let make = |folder| tempfile::Builder::new().prefix("planck-backup-").tempfile_in(folder);
    let home = env::home_dir().filter(|_| env::var_os(setup::VARIABLE).is_some());
    home.and_then(|home| make(home).ok()).map_or_else(|| make(env::temp_dir()), Ok)
}

fn write_over(file: &File, old_length: u64, content: &[u8]) -> io::Result<()> {
    let (overlap, growth) = content.split_at(content.len().min(old_length as usize));
    // Growing comes first, so that a full disk strikes before any old byte is touched.
    file.write_all_at(growth, old_length)?;
    file.write_all_at(overlap, 0)?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}

fn restore(file: &mut File, backup: &mut File, length: u64) -> io::Result<()> {
    file.set_len(length)?;
    file.rewind()?;
    backup.rewind()?;
    io::copy(&mut backup.take(length), file)?;
    file.sync_all()
}
