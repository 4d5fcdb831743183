//! Files and folders that only this user can read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::{Error, random_hex};

pub(super) fn folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file to write, making its folder if need be.
pub(super) fn file(path: &Path) -> Result<File, Error> {
    let open = || {
        path.parent().map_or(Ok(()), folder)?;
        File::options().create(true).truncate(false).write(true).mode(0o600).open(path)
    };
    open().map_err(|error| failure(path, &error))
}

pub(super) fn lock(path: &Path) -> Result<File, Error> {
    let file = file(path)?;
    file.lock().map_err(|error| failure(path, &error))?;
    Ok(file)
}

/// Replaces a file in one step.
pub(super) fn save(path: &Path, text: &str) -> Result<(), Error> {
    replace(path, |draft| draft.write_all(text.as_bytes()))
}

/// As [`save`], and the new text is on the disk when it returns.
pub(super) fn save_durably(path: &Path, text: &str) -> Result<(), Error> {
    replace(path, |draft| draft.write_all(text.as_bytes()).and_then(|()| draft.sync_data()))?;
    // The new name is a part of the folder. Not every file system can flush one.
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(())
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    let draft = path.with_extension(random_hex::<4>());
    let saved = fill(&mut file(&draft)?).and_then(|()| fs::rename(&draft, path));
    saved.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(|error| failure(path, &error))
}

pub(super) fn failure(path: &Path, error: &io::Error) -> Error {
    Error::Storage(format!("{}: {error}", path.display()))
}
