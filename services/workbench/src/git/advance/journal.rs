//! Swaps the files of a merge into the user's checkout, and back out.
//!
//! The new files wait in the staging folder's `new`, and the old ones go to its `old`. So each file
//! is whole at all times, and the way back needs no git and no room.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};

use planck_protocol::git::{AdvanceHead, FilePath, GitError, MERGE_FOLDER};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use serde::{Deserialize, Serialize};

use crate::git::repository::{Repository, remove_file};
use crate::git::{Result, failed_on};

/// A file's name while it is copied to another mount.
const PARTIAL: &str = ".planck-merge-partial";

/// A file or submodule that the merge changes.
pub struct ChangedFile {
    /// From the top of the checkout.
    pub path: PathBuf,
    pub is_added: bool,
    pub is_deleted: bool,
}

/// What a merge is about to do. It is stored before the first file moves.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub from: String,
    pub to: String,
    /// The full name of the user's branch.
    pub branch: String,
    /// The project's folder, which has the staging folder. All paths here are relative to `top`.
    prefix: FilePath,
    /// Not stored, as the project may move.
    #[serde(skip)]
    pub top: PathBuf,
    /// The files that go, and when each was last written.
    old: Vec<(FilePath, Modified)>,
    /// The files that come. One that has another time is not the merge's, but the user's.
    new: Vec<(FilePath, Modified)>,
    /// The folders to make, parents first.
    folders: Vec<FilePath>,
    /// The paths that nothing replaces, whose folders may be left empty.
    deleted: Vec<FilePath>,
}

/// When a file was last written, in seconds and nanoseconds. A move keeps it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Modified(i64, i64);

impl Modified {
    /// None for a folder, and where there is nothing. A link is not followed.
    pub fn of(path: &Path) -> Option<Self> {
        let status = path.symlink_metadata().ok().filter(|status| !status.is_dir())?;
        Some(Self(status.mtime(), status.mtime_nsec()))
    }
}

impl Journal {
    /// Notes the files that are in the checkout now.
    pub fn new(
        repository: &Repository<'_>,
        request: &AdvanceHead,
        branch: &str,
        changed: &[ChangedFile],
    ) -> Self {
        let top = repository.top();
        let tracked = Vec::from_iter(changed.iter().filter(|it| !it.is_added).map(|it| &it.path));
        let missing = missing_folders(&top, tracked.iter().filter_map(|path| path.parent()));
        let reachable =
            tracked.iter().filter(|it| it.parent().is_none_or(|it| !missing.contains(it)));
        let old = reachable.filter_map(|path| Some((path.into(), Modified::of(&top.join(path))?)));
        Self {
            from: request.from.clone(),
            to: request.to.clone(),
            branch: branch.to_owned(),
            prefix: (&repository.prefix).into(),
            old: old.collect(),
            new: Vec::new(),
            folders: Vec::new(),
            deleted: changed
                .iter()
                .filter(|it| it.is_deleted)
                .map(|it| (&it.path).into())
                .collect(),
            top,
        }
    }

    /// An agent may have written the stored journal, so its paths must not lead anywhere else.
    pub fn stays_in_checkout(&self) -> bool {
        let files = self.old.iter().chain(&self.new).map(|(path, _)| path);
        let paths = files.chain(&self.folders).chain(&self.deleted).chain([&self.prefix]);
        let mut parts =
            paths.map(FilePath::as_path).chain([self.branch.as_ref()]).flat_map(Path::components);
        parts.all(|part| matches!(part, Component::Normal(name) if name != ".git"))
    }

    /// It is in the checkout and not in the git folder, since a rename cannot leave its mount.
    pub fn staging(&self) -> PathBuf {
        self.top.join(self.prefix.as_path()).join(MERGE_FOLDER)
    }

    /// Returns the empty folder for the new files.
    pub fn make_staging(&self) -> Result<PathBuf> {
        let staging = self.staging();
        let made = fs::create_dir(&staging)
            .and_then(|()| fs::write(staging.join(".gitignore"), "*\n"))
            .and_then(|()| fs::create_dir(staging.join("old")))
            .and_then(|()| fs::create_dir(staging.join("new")));
        made.map(|()| staging.join("new")).map_err(failed_on(&staging))
    }

    /// Notes what git has staged: a file, a folder for a submodule, or nothing for a path outside
    /// a sparse checkout.
    pub fn add_new_files(&mut self, changed: &[ChangedFile]) {
        let (staged, mut needed) = (self.staging().join("new"), Vec::new());
        let mut skipped = HashSet::new();
        for ChangedFile { path, .. } in changed.iter().filter(|file| !file.is_deleted) {
            if let Some(modified) = Modified::of(&staged.join(path)) {
                self.new.push((path.into(), modified));
                needed.extend(path.parent());
            } else if staged.join(path).is_dir() {
                needed.push(path.as_path());
            } else {
                skipped.insert(path.as_path());
            }
        }
        // Git has not compared a file outside a sparse checkout, so one that is there stays.
        self.old.retain(|(path, _)| !skipped.contains(path.as_path()));
        self.folders = missing_folders(&self.top, needed).into_iter().map(FilePath::from).collect();
    }

    /// Replaces nothing that the journal does not list, such as a file that git ignores.
    pub fn apply(&self) -> Result<()> {
        let staging = self.staging();
        let in_the_way = |path: &FilePath| {
            GitError::Failed(format!("your {path} would be overwritten; move it out of the way"))
        };
        for (number, (path, modified)) in self.old.iter().enumerate() {
            if Modified::of(&self.place(path)) != Some(*modified) {
                return Err(GitError::Failed(format!("you have changed {path} meanwhile")));
            }
            move_file(&self.place(path), &kept(&staging, number))
                .map_err(failed_on(path.as_path()))?;
        }
        for path in &self.folders {
            fs::create_dir(self.place(path)).map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => in_the_way(path),
                _ => failed_on(path.as_path())(error),
            })?;
        }
        for (path, _) in &self.new {
            let (staged, place) = (staging.join("new").join(path.as_path()), self.place(path));
            if !make_vacant(&place) {
                return Err(in_the_way(path));
            }
            move_file(&staged, &place).map_err(failed_on(path.as_path()))?;
        }
        Ok(())
    }

    /// Takes back as much of [`apply`](Self::apply) as was done, and can be repeated. What the user
    /// has written since stays. An old file that it displaces is no loss, as the last commit has it.
    pub fn undo(&self) -> Result<()> {
        let staging = self.staging();
        for (path, _) in self.old.iter().chain(&self.new) {
            let _ = fs::remove_file(self.place(path).with_file_name(PARTIAL));
        }
        for (path, modified) in &self.new {
            // Where times are coarse, a file that has not been replaced may have the same time.
            let is_waiting = Modified::of(&staging.join("new").join(path.as_path())).is_some();
            if !is_waiting && Modified::of(&self.place(path)) == Some(*modified) {
                remove_file(&self.place(path))?;
            }
        }
        for path in self.folders.iter().rev() {
            let _ = fs::remove_dir(self.place(path));
        }
        for (number, (path, _)) in self.old.iter().enumerate() {
            let (kept, place) = (kept(&staging, number), self.place(path));
            if Modified::of(&kept).is_some() && make_vacant(&place) {
                let parent = place.parent().map_or(Ok(()), fs::create_dir_all);
                parent
                    .and_then(|()| move_file(&kept, &place))
                    .map_err(failed_on(path.as_path()))?;
            }
        }
        Ok(())
    }

    /// Removes the folders that the merge has emptied, as git does.
    pub fn remove_empty_folders(&self) {
        let paths = self.deleted.iter().flat_map(|path| path.as_path().ancestors());
        for folder in BTreeSet::from_iter(paths).iter().rev().map(|path| self.top.join(path)) {
            if folder != self.top && folder.canonicalize().is_ok_and(|real| real == folder) {
                let _ = fs::remove_dir(folder);
            }
        }
    }

    fn place(&self, path: &FilePath) -> PathBuf {
        self.top.join(path.as_path())
    }
}

/// Where the old file of this number is kept.
fn kept(staging: &Path, number: usize) -> PathBuf {
    staging.join(format!("old/{number}"))
}

/// Those of `folders` and their parents that are no folder, or are reached through a link.
fn missing_folders<'a>(
    top: &Path,
    folders: impl IntoIterator<Item = &'a Path>,
) -> BTreeSet<&'a Path> {
    let folders = BTreeSet::from_iter(folders);
    let mut missing = BTreeSet::new();
    for folder in BTreeSet::from_iter(folders.into_iter().flat_map(Path::ancestors)) {
        let is_there = top.join(folder).symlink_metadata().is_ok_and(|status| status.is_dir());
        if !is_there || folder.parent().is_some_and(|parent| missing.contains(parent)) {
            missing.insert(folder);
        }
    }
    missing
}

/// Removes a folder that holds no file at any depth. Returns whether nothing is at `path` now.
fn make_vacant(path: &Path) -> bool {
    match path.symlink_metadata() {
        Err(_) => true,
        Ok(status) if !status.is_dir() => false,
        Ok(_) => {
            let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.all(|entry| make_vacant(&entry.path())) && fs::remove_dir(path).is_ok()
        }
    }
}

/// The sandbox makes some folders of the checkout mounts of their own, which takes a copy.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }
    let Modified(tv_sec, tv_nsec) = Modified::of(from).ok_or(ErrorKind::NotFound)?;
    let (partial, time) = (to.with_file_name(PARTIAL), Timespec { tv_sec, tv_nsec: tv_nsec as _ });
    match fs::read_link(from) {
        Ok(target) => symlink(target, &partial)?,
        Err(_) => drop(fs::copy(from, &partial)?),
    }
    let times = Timestamps { last_access: time, last_modification: time };
    utimensat(CWD, &partial, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    fs::rename(partial, to)?;
    fs::remove_file(from)
}
