//! Files and folders that only this user can read.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use crate::Error;

const LOCK_PAUSE: Duration = Duration::from_millis(10);

pub fn folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file to write, making its folder if need be.
pub fn file(path: &Path) -> Result<File, Error> {
    let open = || {
        path.parent().map_or(Ok(()), folder)?;
        File::options().create(true).truncate(false).write(true).mode(0o600).open(path)
    };
    open().map_err(|error| failure(path, &error))
}

/// Waits for a lock that other processes hold only briefly.
pub fn lock(path: &Path) -> Result<File, Error> {
    let file = file(path)?;
    file.lock().map_err(|error| failure(path, &error))?;
    Ok(file)
}

/// Tries `attempts` times for a lock that another process may hold for long.
pub async fn try_lock(path: &Path, attempts: u32) -> Result<Option<File>, Error> {
    let file = file(path)?;
    for _ in 0..attempts {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
            Err(TryLockError::Error(error)) => return Err(failure(path, &error)),
        }
    }
    Ok(None)
}

/// Replaces a file atomically.
pub fn save(path: &Path, text: &str) -> Result<(), Error> {
    replace(path, |draft| draft.write_all(text.as_bytes()))
}

/// As [`save`], and the new text is on the disk when it returns.
pub fn save_durably(path: &Path, text: &str) -> Result<(), Error> {
    replace(path, |draft| draft.write_all(text.as_bytes()).and_then(|()| draft.sync_data()))?;
    // Flush the folder to make the rename durable. Not every file system supports that.
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(())
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    let save = || {
        let parent = path.parent().unwrap_or(path);
        folder(parent)?;
        let mut draft = tempfile::NamedTempFile::new_in(parent)?;
        fill(draft.as_file_mut())?;
        draft.persist(path)?;
        Ok(())
    };
    save().map_err(|error| failure(path, &error))
}

pub(crate) fn failure(path: &Path, error: &io::Error) -> Error {
    Error::Storage(format!("{}: {error}", path.display()))
}
