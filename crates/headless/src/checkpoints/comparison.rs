//! Compares the two ends of a turn, and judges whose each change is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::calls::Journal;
use super::change::{Change, Doubt, Entry, Unsaved, above};
use super::disk::{History, Seen, at_latest, history_of};
use super::git::repository_of;
use super::tree::Tree;
use super::walk::INSTALLED;

pub(super) struct Comparison<'a> {
    root: &'a Path,
    journal: &'a Journal,
    base: &'a Tree,
    now: &'a Tree,
    /// When each inode of `base` had last changed.
    inodes: HashMap<u64, i64>,
    /// The contents of the ignored files of `base`.
    private: HashSet<&'a str>,
    /// Any new file could be that one, copied or rewritten.
    lost_an_original: bool,
}

/// Whether one of `paths` has gone, and with it content of which there is no copy.
fn loses_an_original(paths: &BTreeSet<String>, journal: &Journal, base: &Tree, now: &Tree) -> bool {
    let identity = |seen: &Seen| (seen.stamp.inode, seen.stamp.modified);
    let present =
        std::cell::LazyCell::new(|| now.entries.values().map(identity).collect::<HashSet<_>>());
    let gone = paths.iter().filter(|path| now.entry(path).is_none());
    gone.filter_map(|path| base.entries.get_key_value(path)).any(|(path, old)| match old.entry {
        Entry::Unsaved(Unsaved::Ignored) if *old == Seen::ignored(true) => {
            !INSTALLED.iter().any(|name| Path::new(path).ends_with(name))
        }
        Entry::Unsaved(Unsaved::Ignored) => old.is_ignored || !journal.saved.contains_key(path),
        Entry::Unsaved(Unsaved::Special) => false,
        // Unless it has only moved.
        Entry::Unsaved(_) => !present.contains(&identity(old)),
        _ => false,
    })
}

impl<'a> Comparison<'a> {
    /// Those that there are at `paths`.
    pub fn changes(
        root: &'a Path,
        journal: &'a Journal,
        [base, now]: [&'a Tree; 2],
        paths: &BTreeSet<String>,
    ) -> Vec<Change> {
        let inodes = base.entries.values().filter(|seen| !seen.entry.is_unsaved());
        let inodes = inodes.map(|seen| (seen.stamp.inode, seen.stamp.changed)).collect();
        let ignored = base.entries.values().filter(|seen| seen.is_ignored);
        let private = ignored.filter_map(|seen| seen.entry.content()).collect();
        let lost_an_original = loses_an_original(paths, journal, base, now);
        let turn = Self { root, journal, base, now, inodes, private, lost_an_original };
        paths.iter().filter_map(|path| turn.change(path)).collect()
    }

    fn change(&self, path: &str) -> Option<Change> {
        let Self { journal, base, now, .. } = self;
        let before = journal.saved.get(path).cloned().unwrap_or_else(|| base.entry(path).cloned());
        let change = Change::new(path, before, now.entry(path).cloned());
        if change.before == change.after {
            match change.after {
                Some(Entry::Unsaved(Unsaved::Crowded)) => {
                    return journal.ran_a_command().then_some(change);
                }
                // Only its stamp tells that such a file has changed.
                Some(Entry::Unsaved(Unsaved::Large | Unsaved::NoRoom | Unsaved::Ignored)) => {}
                _ => return None,
            }
        }
        if let Some(git) = repository_of(path) {
            return Some(Change {
                doubt: self.doubt_of_deletion(&format!("{git}/HEAD")),
                ..change
            });
        }
        let is_ignored = match base.entry(path) {
            Some(_) => base.ignores(path),
            None => base.ignores(path) || now.ignores(path),
        };
        let content = change.after.as_ref().and_then(Entry::content);
        let is_private = is_ignored || content.is_some_and(|blob| self.private.contains(blob));
        // No commit has a say in an ignored file.
        let head = (!is_ignored && !base.omits(path)).then(|| base.head_of(path));
        Some(Change { doubt: self.doubt(path), is_private, head, ..change })
    }

    fn doubt(&self, path: &str) -> Option<Doubt> {
        let Self { journal, .. } = self;
        let was_named = journal.writes_to(path).next().is_some();
        let last_change = self.now.entries.contains_key(path).then(|| self.last_change(path));
        let doubt = match last_change {
            None => self.doubt_of_deletion(path),
            Some(None) => Some(Doubt::Foreign),
            Some(Some((place, changed))) => journal.doubt_at(place, changed),
        };
        match doubt {
            Some(Doubt::Foreign | Doubt::DuringJob | Doubt::AfterTurn) if was_named => {
                return Some(Doubt::Shared);
            }
            Some(doubt) => return Some(doubt),
            None => {}
        }
        let found = || journal.writes_to(path).filter_map(|call| call.found);
        let is_anothers = |History { stamp, .. }| {
            let is_as_before = self.base.entries.get(path).is_some_and(|old| old.stamp == stamp);
            let is_new = !is_as_before && stamp.changed > journal.opened_at;
            is_new && journal.doubt_at(path, stamp.changed).is_some()
        };
        if found().any(is_anothers) {
            return Some(Doubt::Shared);
        }
        if !was_named
            && last_change.flatten().is_some_and(|(_, at)| self.may_hide_anothers(path, at))
        {
            return Some(Doubt::Contested);
        }
        self.may_be_only_copy(path).then_some(Doubt::OnlyCopy)
    }

    /// A deletion leaves no time behind, but is no later than the last change to its folder.
    fn doubt_of_deletion(&self, path: &str) -> Option<Doubt> {
        let Self { journal, now, root, .. } = self;
        let folder = above(path).find_map(|folder| Some(now.entries.get(folder)?.stamp.changed));
        let top = || root.metadata().map(|it| it.ctime() * 1_000_000_000 + it.ctime_nsec());
        let latest = folder.or_else(|| top().ok()).unwrap_or(now.taken);
        if !journal.ran_a_command() {
            Some(Doubt::Foreign)
        } else if !journal.began_a_command()
            && let Some(doubt) = journal.doubt_at(path, latest)
        {
            Some(if doubt == Doubt::AfterTurn { doubt } else { Doubt::DuringJob })
        } else {
            journal.is_contested(path, latest).then_some(Doubt::Contested)
        }
    }

    /// A stamp tells only of the last change, and another session may have made one before it.
    fn may_hide_anothers(&self, path: &str, changed: i64) -> bool {
        let Self { journal, base, now, root, .. } = self;
        let is_own_from_birth = || {
            let born = history_of(root, path).map(|history| history.born);
            base.entry(path).is_none()
                && born.is_some_and(|at| journal.doubt_at(path, at).is_none())
        };
        let is_folder = now.entry(path).is_some_and(Entry::is_folder);
        !is_folder && journal.is_contested(path, changed) && !is_own_from_birth()
    }

    /// Whether it may have come from an ignored place, or from outside.
    fn may_be_only_copy(&self, path: &str) -> bool {
        let Self { journal, base, now, .. } = self;
        let is_file = now.entry(path).is_some_and(|entry| entry.blob().is_some());
        if !is_file || matches!(journal.saved.get(path), Some(Some(_))) {
            return false;
        }
        let found: Vec<_> = journal.writes_to(path).map(|call| call.found).collect();
        // A file tool has made it from nothing.
        if matches!(found.first(), Some(None)) {
            return false;
        }
        let is_stranger = |History { stamp, born }| {
            !self.inodes.contains_key(&stamp.inode) && at_latest(born) < journal.opened_at
        };
        let new_folders = above(path).take_while(|folder| base.entry(folder).is_none());
        let places = [path].into_iter().chain(new_folders);
        let histories = places.filter_map(|path| history_of(self.root, path));
        self.lost_an_original && base.entry(path).is_none()
            || found.into_iter().flatten().chain(histories).any(is_stranger)
    }

    /// The path whose stamp tells when `path` last changed, and that time.
    fn last_change<'p>(&self, path: &'p str) -> Option<(&'p str, i64)> {
        // What has moved with its folder keeps its stamp, so the folder's tells.
        [path].into_iter().chain(above(path)).find_map(|path| {
            let stamp = self.now.entries.get(path)?.stamp;
            let is_in_place = self.base.entries.get(path).is_some_and(|old| old.stamp == stamp);
            let is_carried = self.inodes.get(&stamp.inode) == Some(&stamp.changed) && !is_in_place;
            (!is_carried).then_some((path, stamp.changed))
        })
    }
}
