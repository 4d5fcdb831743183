//! Finds the files to index and their fingerprints without opening them, and watches their folders.

use std::collections::HashMap;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::file::fingerprint;
use super::rules::{IgnoreScope, Rules};
use super::watcher::Watcher;

pub const MAX_FILES: usize = 500_000;
pub const MAX_DEPTH: usize = 64;
/// Counts folders and ignored files too.
const MAX_ENTRIES: usize = 1_000_000;

/// One walk of the workspace. Its paths are relative to the root, which is the empty path.
pub struct Walk<'a> {
    rules: &'a Rules,
    watcher: &'a mut Watcher,
    stop: &'a CancellationToken,
    on_file: &'a mut dyn FnMut(PathBuf, u64),
    /// The ignore rules of the folders above the visited paths. `None` for a folder that is left
    /// out.
    scopes: HashMap<PathBuf, Option<IgnoreScope>>,
    files: usize,
    entries: usize,
    pub is_cut_short: bool,
}

impl<'a> Walk<'a> {
    pub fn new(
        rules: &'a Rules,
        watcher: &'a mut Watcher,
        stop: &'a CancellationToken,
        on_file: &'a mut dyn FnMut(PathBuf, u64),
    ) -> Self {
        let scopes = HashMap::new();
        Self { rules, watcher, stop, on_file, scopes, files: 0, entries: 0, is_cut_short: false }
    }

    /// Finds what is at or below `path`.
    pub fn visit(&mut self, path: &Path) {
        let Some(parent) = path.parent() else {
            return self.folder(path, &self.rules.outer_scope());
        };
        let absolute = self.rules.root.join(path);
        let (Some(scope), Ok(status)) = (self.scope(parent), absolute.symlink_metadata()) else {
            return;
        };
        match self.rules.includes(&absolute, status.is_dir(), &scope) {
            true if status.is_dir() => self.folder(path, &scope),
            true => self.file(path.to_owned(), &status),
            false => {}
        }
    }

    fn scope(&mut self, folder: &Path) -> Option<IgnoreScope> {
        if let Some(known) = self.scopes.get(folder) {
            return known.clone();
        }
        let absolute = self.rules.root.join(folder);
        let is_folder = absolute.symlink_metadata().is_ok_and(|status| status.is_dir());
        let outer = match folder.parent() {
            Some(parent) => {
                self.scope(parent).filter(|it| self.rules.includes(&absolute, true, it))
            }
            None => Some(self.rules.outer_scope()),
        };
        let scope = outer.filter(|_| is_folder).map(|outer| outer.inside(&absolute));
        self.scopes.insert(folder.to_owned(), scope.clone());
        scope
    }

    /// Visits a folder's files before its subfolders, so that files near the root are the last to
    /// be cut off by a limit.
    fn folder(&mut self, path: &Path, outer: &IgnoreScope) {
        if self.files >= MAX_FILES || self.entries >= MAX_ENTRIES || path.iter().count() > MAX_DEPTH
        {
            self.is_cut_short = true;
            return;
        }
        let absolute = self.rules.root.join(path);
        // Watch before listing, so that no change between the two is missed.
        self.watcher.watch(path, &absolute);
        let (scope, mut folders) = (outer.inside(&absolute), Vec::new());
        let entries = fs::read_dir(&absolute).into_iter().flatten().map_while(Result::ok);
        for entry in entries.take_while(|_| !self.stop.is_cancelled()) {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                self.is_cut_short = true;
                break;
            }
            folders.extend(self.entry(path, &entry, &scope));
        }
        folders.sort();
        folders.iter().for_each(|folder| self.folder(folder, &scope));
    }

    /// Handles one entry, and returns its path if it is a folder to enter.
    fn entry(&mut self, folder: &Path, entry: &DirEntry, scope: &IgnoreScope) -> Option<PathBuf> {
        let is_folder = entry.file_type().ok()?.is_dir();
        let is_included = self.rules.includes(&entry.path(), is_folder, scope);
        let path = is_included.then(|| folder.join(entry.file_name()))?;
        if is_folder {
            return Some(path);
        }
        self.file(path, &entry.metadata().ok()?);
        None
    }

    fn file(&mut self, path: PathBuf, status: &fs::Metadata) {
        if status.is_file() && self.files == MAX_FILES {
            self.is_cut_short = true;
        } else if status.is_file() {
            self.files += 1;
            (self.on_file)(path, fingerprint(status));
        }
    }
}
