//! A listing of the workspace. The JSON is a stored format: add to it, change nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use planck_store::change::{Entry, Head, Unsaved, parent_folders};
use serde::{Deserialize, Serialize};

use super::disk::ListedEntry;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tree {
    /// When the listing began, by the clock that stamps files.
    pub taken: i64,
    /// The bytes stored since the last pruning.
    pub added: u64,
    pub entries: BTreeMap<String, ListedEntry>,
    /// Where each repository's `HEAD` is, by the top of its work tree.
    #[serde(default)]
    pub heads: BTreeMap<String, String>,
}

impl Tree {
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }

    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.entries.get(path).map(|seen| &seen.entry)
    }

    /// All that is listed in `folder`, at any depth.
    pub fn inside(&self, folder: &str) -> impl Iterator<Item = (&String, &ListedEntry)> + use<'_> {
        // `0` is the character after `/`.
        self.entries.range(format!("{folder}/")..format!("{folder}0"))
    }

    /// Whether `path` is in a folder that was not listed.
    pub fn hides(&self, path: &str) -> bool {
        parent_folders(path).find_map(|folder| self.entry(folder)).is_some_and(Entry::is_unsaved)
    }

    /// Whether `path` may exist although the listing skipped it.
    pub fn omits(&self, path: &str) -> bool {
        let folder = || parent_folders(path).find_map(|folder| self.entries.get(folder));
        match self.entry(path) {
            Some(entry) => entry.is_omitted(),
            None => folder().is_some_and(|seen| seen.is_ignored || seen.entry.is_unsaved()),
        }
    }

    /// Whether `path` is ignored, or is an unlisted one in an ignored folder.
    pub fn ignores(&self, path: &str) -> bool {
        let nearest =
            [path].into_iter().chain(parent_folders(path)).find_map(|it| self.entries.get(it));
        nearest.is_some_and(|it| it.is_ignored || it.entry == Entry::Unsaved(Unsaved::Ignored))
    }

    /// The `HEAD` of the repository that `path` is in. No repository counts as one with no commit.
    pub fn head_of(&self, path: &str) -> Head {
        match parent_folders(path).chain([""]).find_map(|top| self.heads.get_key_value(top)) {
            Some((top, at)) => Head { top: top.clone(), at: at.clone() },
            None => Head::default(),
        }
    }

    pub fn blobs(&self) -> impl Iterator<Item = String> {
        self.entries.values().filter_map(|seen| Some(seen.entry.blob()?.0.to_owned()))
    }
}
