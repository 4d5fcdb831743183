//! Special handling for databases. SQLite spreads a database over several files, which are valid
//! only together, and a program that has it open goes on writing to it.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use planck_store::change::{Change, DATABASE_SUFFIXES, Entry, decode_path, main_file};

use super::git::repository_of;

/// The other files of the databases among `changes`. `unchanged` returns a path's entry if it was
/// the same at both ends of the turn, or `None` to leave it out.
pub(super) fn companions(
    changes: &[Change],
    unchanged: impl Fn(&str) -> Option<Change>,
) -> Vec<Change> {
    let mut known: HashSet<_> = changes.iter().map(|change| change.path.clone()).collect();
    let is_file =
        |it: &&Change| repository_of(&it.path).is_none() && !it.entries().all(Entry::is_folder);
    let mut found = Vec::new();
    for change in changes.iter().filter(is_file) {
        let main = main_file(&change.path);
        let paths = DATABASE_SUFFIXES.iter().chain(&[""]).map(|suffix| format!("{main}{suffix}"));
        let others = paths.filter_map(|path| unchanged(&path));
        for other in others.filter(|other| known.insert(other.path.clone())) {
            found.push(Change {
                uncertainty: change.uncertainty,
                is_private: change.is_private,
                ..other
            });
        }
    }
    found
}

/// The files that processes have open, as far as `/proc` shows them: by device and inode.
pub(super) struct OpenFiles(HashSet<(u64, u64)>);

impl OpenFiles {
    pub fn now() -> Self {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let handles = inside("/proc".into()).flat_map(|it| inside(it.path().join("fd")));
        let files = handles.filter_map(|handle| fs::metadata(handle.path()).ok());
        Self(files.filter(|it| it.is_file()).map(|it| (it.dev(), it.ino())).collect())
    }

    pub fn has(&self, root: &Path, path: &str) -> bool {
        let metadata = root.join(decode_path(path)).symlink_metadata();
        metadata.is_ok_and(|it| self.0.contains(&(it.dev(), it.ino())))
    }
}
