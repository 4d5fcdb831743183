//! Folders and locks under the state folder, which only the user may enter.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file to lock, making its folder if need be.
pub fn lock_file(path: &Path) -> io::Result<File> {
    private_folder(path.parent().unwrap_or(path))?;
    File::options().create(true).truncate(false).read(true).write(true).open(path)
}
