//! A private, bounded folder for output that does not fit in a result.

use std::collections::VecDeque;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::{lock, text};

const MAX_FILE_BYTES: usize = 10_000_000;
const MAX_TOTAL_BYTES: usize = 200_000_000;
/// The least that a file counts against the quota, which also bounds the number of files.
const MIN_CHARGE: usize = 50_000;

#[derive(Clone, Default)]
pub struct Scratch(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Made on first use: most sessions never spill.
    folder: Option<TempDir>,
    closed: bool,
    files_made: u64,
    /// Files with the bytes that each counts against the quota, oldest first.
    finished: VecDeque<(PathBuf, usize)>,
    /// The charges of finished files, plus the full allowance of each open one.
    charged: usize,
}

/// A scratch file being written. It takes bytes until it is full or the disk is.
pub struct Spill {
    scratch: Scratch,
    file: Option<File>,
    path: PathBuf,
    saved: usize,
}

/// A scratch file that its owner keeps small. Until this is dropped, the file is neither removed
/// nor charged, so that long-lived ones take no room from spills.
pub struct Pinned {
    scratch: Scratch,
    file: File,
    path: PathBuf,
}

impl Scratch {
    /// Opens a new file, removing the oldest ones to make room for it.
    pub fn create(&self) -> io::Result<Spill> {
        let mut state = lock(&self.0);
        if !state.make_room(MAX_FILE_BYTES) {
            return Err(io::Error::other("no scratch space left"));
        }
        let (file, path) = state.new_file()?;
        state.charged += MAX_FILE_BYTES;
        Ok(Spill { scratch: self.clone(), file: Some(file), path, saved: 0 })
    }

    pub fn pin(&self) -> io::Result<Pinned> {
        let (file, path) = lock(&self.0).new_file()?;
        Ok(Pinned { scratch: self.clone(), file, path })
    }

    /// Saves `content`, without its middle if it exceeds a file's limit.
    pub fn save(&self, content: String) -> io::Result<PathBuf> {
        let mut spill = self.create()?;
        spill.append(text::clip(content, MAX_FILE_BYTES).as_bytes())?;
        Ok(spill.path.clone())
    }

    pub fn close(&self) {
        let mut state = lock(&self.0);
        state.closed = true;
        state.folder = None;
    }
}

impl State {
    /// Removes the oldest files until `bytes` more fit, and says whether they do.
    fn make_room(&mut self, bytes: usize) -> bool {
        while self.charged + bytes > MAX_TOTAL_BYTES {
            let Some((path, charge)) = self.finished.pop_front() else { return false };
            self.charged -= charge;
            let _ = fs::remove_file(path);
        }
        true
    }

    fn new_file(&mut self) -> io::Result<(File, PathBuf)> {
        self.files_made += 1;
        let name = format!("output-{}.txt", self.files_made);
        let path = self.folder()?.join(name);
        Ok((File::create_new(&path)?, path))
    }

    fn folder(&mut self) -> io::Result<&Path> {
        if self.closed {
            return Err(io::Error::other("the workbench is closing"));
        }
        // A command or a cleaner of temporary files may have removed it.
        let folder = match self.folder.take().filter(|folder| folder.path().is_dir()) {
            Some(folder) => folder,
            None => tempfile::Builder::new()
                .prefix("planck-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir()?,
        };
        Ok(self.folder.insert(folder).path())
    }
}

impl Spill {
    /// After a failure the file takes no more, so that it never has a gap.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let bytes = &bytes[..bytes.len().min(MAX_FILE_BYTES - self.saved)];
        file.write_all(bytes)?;
        self.saved += bytes.len();
        self.file = Some(file);
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn saved(&self) -> usize {
        self.saved
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        let charge = self.saved.max(MIN_CHARGE);
        let mut state = lock(&self.scratch.0);
        state.charged -= MAX_FILE_BYTES - charge;
        state.finished.push_back((std::mem::take(&mut self.path), charge));
    }
}

impl Pinned {
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let size = self.file.metadata().map_or(0, |metadata| metadata.len() as usize);
        let charge = size.clamp(MIN_CHARGE, MAX_FILE_BYTES);
        let mut state = lock(&self.scratch.0);
        // The file is kept even if open spills use the whole quota, since a job's notice is about
        // to name it.
        state.make_room(charge);
        state.charged += charge;
        state.finished.push_back((std::mem::take(&mut self.path), charge));
    }
}
