//! Lists the workspace, and stores the files that have changed since the last list.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::Dir;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::change::{Entry, Unsaved, above, spell};
use super::disk::{Seen, at_latest, file_clock, glance, look};
use super::objects::Repository;
use super::{MAX_DEPTH, MAX_ENTRIES, MAX_TREE_BYTES};
use crate::confinement::is_dotenv;
use crate::session::Folder;

/// Ignored even where no `.gitignore` says so, as are folders with a `CACHEDIR.TAG`.
pub(super) const INSTALLED: [&str; 3] = ["node_modules", ".venv", "__pycache__"];
const MAX_RULE_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tree {
    /// When the listing began, by the clock of files.
    pub taken: i64,
    /// The bytes stored since the last pruning.
    pub added: u64,
    pub entries: BTreeMap<String, Seen>,
}

struct Walk<'a> {
    /// The start of the turn. What was ignored then stays so, and what was not is still followed:
    /// or a change to `.gitignore` would pass for the making or the deletion of files.
    base: &'a Tree,
    rules: Vec<Gitignore>,
    entries: BTreeMap<String, Seen>,
    bytes: u64,
}

/// Git's state and Planck's own files, which are never read and never written.
pub(super) fn is_off_limits(path: &str) -> bool {
    let is_one_of =
        |names: [&str; 2], name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
    path.split('/').enumerate().any(|(depth, name)| {
        is_one_of([".git", ".planck"], name)
            || depth == 0 && is_one_of([".attachments", ".worktrees"], name)
    })
}

impl Tree {
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }

    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.entries.get(path).map(|seen| &seen.entry)
    }

    /// Whether `path` is in a folder that was not listed.
    pub fn hides(&self, path: &str) -> bool {
        above(path).find_map(|folder| self.entry(folder)).is_some_and(Entry::is_unsaved)
    }

    pub fn ignores(&self, path: &str) -> bool {
        self.hides(path) || self.entry(path) == Some(&Entry::Unsaved(Unsaved::Ignored))
    }

    pub fn blobs(&self) -> impl Iterator<Item = String> {
        self.entries.values().filter_map(|seen| Some(seen.entry.blob()?.0.to_owned()))
    }
}

impl Repository {
    /// The latest listing, all of whose blobs are stored. It is a cache.
    pub(super) fn listing_path(&self) -> PathBuf {
        self.path.join("listing.json")
    }

    pub(super) fn listing(&self) -> Tree {
        Tree::read(&self.listing_path()).unwrap_or_default()
    }

    pub(super) fn save_listing(&self, tree: &Tree) -> io::Result<()> {
        let text = serde_json::to_string(tree)?;
        self.workspace.save_private(&self.listing_path(), &text).map_err(io::Error::other)
    }

    /// Past a limit it fails before it has read any file.
    pub(super) fn scan(&self, base: &Tree, cancel: &CancellationToken) -> io::Result<Tree> {
        let (taken, last, top) = (file_clock()?, self.listing(), Folder::open(self.root(), "")?);
        let mut walk = Walk { base, rules: Vec::new(), entries: BTreeMap::new(), bytes: 0 };
        walk.visit(&top, names_in(&top)?, self.root(), "")?;
        let (mut entries, mut unread) = (walk.entries, Vec::new());
        for (path, seen) in entries.iter_mut().filter(|(_, seen)| seen.entry.blob().is_some()) {
            // A file that was read within a tick of its last change may have changed again unseen.
            let holds = |old: &&Seen| {
                let is_settled = at_latest(old.stamp.changed) < last.taken;
                old.stamp == seen.stamp && is_settled && old.entry.blob().is_some()
            };
            match last.entries.get(path).filter(holds) {
                Some(old) => seen.entry = old.entry.clone(),
                None => unread.push(path.clone()),
            }
        }
        let mut importer = self.importer();
        for path in &unread {
            if cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            match look(self.root(), path, Some(&mut importer), last.entry(path))? {
                Some(seen) => entries.insert(path.clone(), seen),
                None => entries.remove(path),
            };
        }
        let tree = Tree { taken, added: last.added + importer.bytes, entries };
        importer.finish()?;
        if last.taken == 0 || !unread.is_empty() || tree.entries != last.entries {
            self.save_listing(&tree)?;
        }
        Ok(tree)
    }
}

impl Walk<'_> {
    /// `prefix` is the folder's path in the workspace, with a `/` after it.
    fn visit(
        &mut self,
        folder: &Folder,
        names: Vec<OsString>,
        place: &Path,
        prefix: &str,
    ) -> io::Result<()> {
        let outer_rules = self.rules.len();
        if names.iter().any(|name| name == ".gitignore") {
            self.rules.extend(rules_of(folder, place));
        }
        for name in names {
            let path = format!("{prefix}{}", spell(&name));
            // A repository is listed as ignored, so that its deletion is reported.
            let is_listed = name == ".git" || !is_off_limits(&path);
            let Some(mut seen) = glance(folder, &name).filter(|_| is_listed) else { continue };
            let is_folder = seen.entry.is_folder();
            let is_ignored = match self.base.entry(&path) {
                Some(earlier) => *earlier == Entry::Unsaved(Unsaved::Ignored),
                None => name == ".git" || self.ignores(folder, &name, place, is_folder),
            };
            if is_ignored {
                seen = Seen::ignored(is_folder);
            } else if is_folder {
                let inner = folder.child(&name).ok().filter(|_| above(&path).count() < MAX_DEPTH);
                match inner.and_then(|inner| Some((names_in(&inner).ok()?, inner))) {
                    Some((names, inner)) => {
                        self.visit(&inner, names, &place.join(&name), &format!("{path}/"))?
                    }
                    None => seen.entry = Entry::Unsaved(Unsaved::Unreadable),
                }
            }
            self.add(path, seen)?;
        }
        self.rules.truncate(outer_rules);
        Ok(())
    }

    fn ignores(&self, folder: &Folder, name: &OsStr, place: &Path, is_folder: bool) -> bool {
        // Nothing else could bring such a file back.
        if !is_folder && is_dotenv(name) {
            return false;
        }
        let mut verdicts =
            self.rules.iter().rev().map(|it| it.matched(place.join(name), is_folder));
        match verdicts.find(|verdict| !verdict.is_none()) {
            Some(verdict) => verdict.is_ignore(),
            None if !is_folder => false,
            None => {
                INSTALLED.iter().any(|installed| name == *installed)
                    || folder.child(name).is_ok_and(|inner| inner.read("CACHEDIR.TAG").is_ok())
            }
        }
    }

    fn add(&mut self, path: String, seen: Seen) -> io::Result<()> {
        self.bytes += seen.entry.blob().map_or(0, |(_, size)| size);
        self.entries.insert(path, seen);
        if self.bytes > MAX_TREE_BYTES {
            return Err(too_large("1 GB of files"));
        }
        if self.entries.len() > MAX_ENTRIES { Err(too_large("100,000 files")) } else { Ok(()) }
    }
}

fn too_large(limit: &str) -> io::Error {
    io::Error::other(format!(
        "the workspace has more than {limit}; list what needs no undo in a `.gitignore`"
    ))
}

/// Stops where the workspace is sure to be past its limit.
fn names_in(folder: &Folder) -> io::Result<Vec<OsString>> {
    let names = Dir::read_from(folder)?
        .map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    let is_real =
        |name: &io::Result<OsString>| !name.as_ref().is_ok_and(|it| it == "." || it == "..");
    names.filter(is_real).take(2 * MAX_ENTRIES).collect()
}

fn rules_of(folder: &Folder, place: &Path) -> Option<Gitignore> {
    let (mut bytes, mut rules) = (Vec::new(), GitignoreBuilder::new(place));
    folder.read(".gitignore").ok()?.take(MAX_RULE_BYTES).read_to_end(&mut bytes).ok()?;
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
        // Git too passes over a line that makes no sense.
        let _ = rules.add_line(None, line);
    }
    rules.build().ok()
}
