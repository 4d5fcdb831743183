//! Lists the workspace, without reading its files.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use planck_config::Folder;
use planck_config::files::GENERATED;
use planck_store::change::{Entry, Unsaved, encode_path, parent_folders};
use rustix::fs::Dir;

use super::disk::{ListedEntry, stat_entry};
use super::git::{Checkout, Tracked, is_temporary};
use super::tree::Tree;
use super::{MAX_DEPTH, MAX_ENTRIES, MAX_IGNORED_BYTES};

/// Ignored even where no `.gitignore` says so, as are folders with a `CACHEDIR.TAG`.
pub(super) const INSTALLED: [&str; 3] = ["node_modules", ".venv", "__pycache__"];
const MAX_RULE_BYTES: u64 = 1 << 20;
const MAX_NAMES: usize = 2 * MAX_ENTRIES;
/// More than a checkpoint keeps, so that `fit_limits` can choose what to leave out.
const MAX_LISTED: usize = 4 * MAX_ENTRIES;

struct Walk<'a> {
    root: &'a Path,
    /// The listing at the start of the turn. A path keeps the treatment that it had there.
    /// Otherwise a change to `.gitignore` would look like files being created or deleted.
    base: &'a Tree,
    rules: Vec<Gitignore>,
    /// The tracked files of each repository that the walk is in, innermost last.
    tracked: Vec<Tracked>,
    tree: Tree,
    /// Once the tree has so many entries, no new folder is entered.
    full_at: usize,
}

/// A folder that is being listed.
struct Place<'a> {
    folder: &'a Folder,
    location: &'a Path,
    /// Relative to the workspace.
    path: &'a str,
    region: Region,
}

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Work,
    /// An ignored folder, of which only the tracked files count.
    Ignored,
    Git,
}

/// Whether `path` is in git's state or Planck's own files, which no file tool adds to a checkpoint.
pub(super) fn is_off_limits(path: &str) -> bool {
    let is_one_of =
        |names: [&str; 2], name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
    path.split('/').enumerate().any(|(depth, name)| {
        is_one_of([".git", ".planck"], name)
            || depth == 0 && is_one_of([".attachments", ".worktrees"], name)
    })
}

/// Lists the workspace. The files have no blob ids yet.
pub(super) fn list(root: &Path, base: &Tree) -> io::Result<Tree> {
    let folder = &Folder::open(root, "")?;
    let names = names_in(folder)?;
    if names.len() > MAX_NAMES {
        return Err(io::Error::other("the workspace's top folder has more than 200,000 files"));
    }
    let mut walk =
        Walk { root, base, rules: vec![], tracked: vec![], tree: Tree::default(), full_at: 0 };
    walk.visit(&Place { folder, location: root, path: "", region: Region::Work }, names);
    Ok(walk.tree)
}

impl Walk<'_> {
    fn visit(&mut self, place: &Place, names: Vec<OsString>) {
        let (outer_rules, outer_repositories) = (self.rules.len(), self.tracked.len());
        let has = |name: &str| place.region != Region::Git && names.iter().any(|it| it == name);
        if has(".gitignore") {
            self.rules.extend(rules_of(place));
        }
        if (has(".git") || place.path.is_empty())
            && let Some(checkout) = Checkout::at(self.root, place.path)
        {
            self.tree.heads.extend(checkout.head().map(|head| (place.path.to_owned(), head)));
            self.tracked.push(Tracked::by(checkout));
        }
        for name in names {
            self.add(place, &name);
        }
        self.rules.truncate(outer_rules);
        self.tracked.truncate(outer_repositories);
    }

    fn add(&mut self, place: &Place, name: &OsStr) {
        let path = match place.path {
            "" => encode_path(name),
            folder => format!("{folder}/{}", encode_path(name)),
        };
        let is_git = place.region == Region::Git || name == ".git";
        if if is_git { is_temporary(&path) } else { is_off_limits(&path) } {
            return;
        }
        let earlier = self.base.entries.get(&path);
        if place.region == Region::Ignored && earlier.is_none() && !self.tracks(place, name) {
            // One entry stands for all the folder's untracked files, so that their loss is
            // reported.
            self.tree
                .entries
                .entry(format!("{}/*", place.path))
                .or_insert(ListedEntry::ignored(true));
            return;
        }
        let Some(mut seen) = stat_entry(place.folder, name, &path) else { return };
        match earlier {
            Some(earlier) => seen = seen.treated_as(earlier),
            None if is_git => {}
            None => seen = self.apply_ignore_rules(place, name, seen),
        }
        if seen.entry.is_folder() {
            let region = if seen.is_ignored { Region::Ignored } else { Region::Work };
            let region = if is_git { Region::Git } else { region };
            if let Err(why) = self.enter(place, name, &path, region) {
                seen.entry = Entry::Unsaved(why);
            }
        }
        if !is_git || seen.entry != Entry::Unsaved(Unsaved::Special) {
            self.tree.entries.insert(path, seen);
        }
    }

    fn enter(
        &mut self,
        outer: &Place,
        name: &OsStr,
        path: &str,
        region: Region,
    ) -> Result<(), Unsaved> {
        let folder =
            outer.folder.child(name).ok().filter(|_| parent_folders(path).count() < MAX_DEPTH);
        let folder = &folder.ok_or(Unsaved::Unreadable)?;
        let is_new = self.base.entry(path).is_none();
        if outer.path.is_empty() {
            // Limit each top-level folder, so that it cannot use up the room of the later ones.
            self.full_at =
                MAX_LISTED.min(self.tree.entries.len() + MAX_ENTRIES) + self.base.entries.len();
        }
        if is_new && self.tree.entries.len() > self.full_at {
            return Err(Unsaved::Crowded);
        }
        let names = names_in(folder).map_err(|_| Unsaved::Unreadable)?;
        if names.len() > if is_new && region != Region::Ignored { MAX_ENTRIES } else { MAX_NAMES } {
            return Err(if region == Region::Ignored {
                Unsaved::Ignored
            } else {
                Unsaved::Crowded
            });
        }
        self.visit(&Place { folder, location: &outer.location.join(name), path, region }, names);
        Ok(())
    }

    /// Applies the ignore rules to `seen`.
    fn apply_ignore_rules(&self, place: &Place, name: &OsStr, seen: ListedEntry) -> ListedEntry {
        let is_folder = seen.entry.is_folder();
        if place.region != Region::Ignored && !self.matches_a_rule(place, name, is_folder) {
            return seen;
        }
        match seen.entry {
            _ if self.tracks(place, name) => ListedEntry { is_ignored: is_folder, ..seen },
            Entry::File { size: ..=MAX_IGNORED_BYTES, .. } | Entry::Link { .. } => {
                ListedEntry { is_ignored: true, ..seen }
            }
            // Keep the real stamp, which shows whether the file changes.
            Entry::File { .. } | Entry::Unsaved(Unsaved::Large) => {
                ListedEntry { entry: Entry::Unsaved(Unsaved::Ignored), ..seen }
            }
            // Keep the real stamp, which shows whether the folder gains or loses an entry.
            Entry::Folder { .. } if !is_generated(place, name) => {
                ListedEntry { entry: Entry::Unsaved(Unsaved::Ignored), is_ignored: true, ..seen }
            }
            _ => ListedEntry::ignored(is_folder),
        }
    }

    fn tracks(&self, place: &Place, name: &OsStr) -> bool {
        self.tracked.last().is_some_and(|tracked| tracked.has(&place.location.join(name)))
    }

    fn matches_a_rule(&self, place: &Place, name: &OsStr, is_folder: bool) -> bool {
        let mut verdicts =
            self.rules.iter().rev().map(|it| it.matched(place.location.join(name), is_folder));
        match verdicts.find(|verdict| !verdict.is_none()) {
            Some(verdict) => verdict.is_ignore(),
            None => is_folder && is_installed(place, name),
        }
    }
}

fn is_installed(place: &Place, name: &OsStr) -> bool {
    INSTALLED.iter().any(|installed| name == *installed)
        || place.folder.child(name).is_ok_and(|it| it.read("CACHEDIR.TAG").is_ok())
}

fn is_generated(place: &Place, name: &OsStr) -> bool {
    let text = name.to_string_lossy();
    GENERATED.contains(&&*text) || text.ends_with("cache") || is_installed(place, name)
}

/// Sorted, so that each walk leaves out the same files. Stops once there are too many to list.
fn names_in(folder: &Folder) -> io::Result<Vec<OsString>> {
    let names = Dir::read_from(folder)?
        .map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    let is_real =
        |name: &io::Result<OsString>| !name.as_ref().is_ok_and(|it| it == "." || it == "..");
    let mut names = names.filter(is_real).take(MAX_NAMES + 1).collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

fn rules_of(place: &Place) -> Option<Gitignore> {
    let (mut bytes, mut rules) = (Vec::new(), GitignoreBuilder::new(place.location));
    place.folder.read(".gitignore").ok()?.take(MAX_RULE_BYTES).read_to_end(&mut bytes).ok()?;
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
        // Git also skips invalid lines.
        let _ = rules.add_line(None, line);
    }
    rules.build().ok()
}
