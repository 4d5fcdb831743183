//! A clone's work tree, and its state files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio::fs;

use crate::git::process::{Git, join_paths, split_paths};
use crate::git::repository::{Repository, remove_file};
use crate::git::{Result, failed_on};

/// The lock files that a killed git leaves behind, and that block the next one.
const LOCK_FILES: [&str; 4] = ["index.lock", "HEAD.lock", "ORIG_HEAD.lock", "AUTO_MERGE.lock"];

/// A file with state about a clone. It is in the clone's git folder.
#[derive(Clone, Copy)]
pub enum StateFile {
    /// Exists once the commit is checked out.
    Filled,
    /// Written when set-up has finished. What has changed since then is the worker's.
    Ready,
    /// An ignore pattern for each file of set-up's that git would otherwise commit.
    SetupPatterns,
    /// The ignored files that were there after set-up, and so are not the worker's.
    IgnoredAfterSetup,
    /// Exists once the worker has been warned of its ignored files.
    Warned,
    /// Every file that has been in conflict.
    Conflicts,
    /// The files of the latest conflict that have no markers, each after its hash at that time.
    Unmarked,
}

pub struct Tree<'a> {
    /// Runs at the top of the work tree.
    pub git: Git<'a>,
    pub git_dir: PathBuf,
    /// The folder of the clone's other files.
    pub own: PathBuf,
}

impl<'a> Tree<'a> {
    /// For making commits and moving refs.
    pub async fn repository(&self) -> Result<Repository<'a>> {
        Repository::open(self.git.clone()).await
    }

    pub fn unlock(&self) -> Result<()> {
        LOCK_FILES.iter().try_for_each(|name| remove_file(&self.git_dir.join(name)))
    }

    pub fn ready_since(&self) -> SystemTime {
        let written = self.path(StateFile::Ready).metadata().and_then(|file| file.modified());
        written.unwrap_or_else(|_| SystemTime::now())
    }

    /// Makes an empty folder in place of whatever is there.
    pub async fn empty(&self, folder: &Path) -> Result<()> {
        self.git.utility("rm").arg("-rf").arg(folder).run().await?;
        fs::create_dir_all(folder).await.map_err(failed_on(folder))
    }

    pub fn path(&self, file: StateFile) -> PathBuf {
        self.git_dir.join(match file {
            StateFile::Ready => "planck-ready",
            StateFile::Filled => "planck-filled",
            StateFile::SetupPatterns => "planck-unwanted",
            StateFile::IgnoredAfterSetup => "planck-ignored",
            StateFile::Warned => "planck-told",
            StateFile::Conflicts => "planck-conflicts",
            StateFile::Unmarked => "planck-unmarked",
        })
    }

    pub fn has(&self, file: StateFile) -> bool {
        self.path(file).is_file()
    }

    /// A missing file reads as empty.
    pub async fn read(&self, file: StateFile) -> Result<Vec<u8>> {
        let path = self.path(file);
        match fs::read(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            result => result.map_err(failed_on(&path)),
        }
    }

    pub async fn write(&self, file: StateFile, content: &[u8]) -> Result<()> {
        let path = self.path(file);
        fs::write(&path, content).await.map_err(failed_on(&path))
    }

    /// Entries end in NUL, or in a line break if an earlier version of Planck wrote the file.
    pub async fn read_list(&self, file: StateFile) -> Result<Vec<PathBuf>> {
        let list = self.read(file).await?;
        Ok(split_paths(&list, if list.contains(&0) { 0 } else { b'\n' }))
    }

    pub async fn write_list(&self, file: StateFile, paths: &[PathBuf]) -> Result<()> {
        self.write(file, &join_paths(paths)).await
    }
}
