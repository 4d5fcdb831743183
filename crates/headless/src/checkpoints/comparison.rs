//! Compares the workspace at the start and end of a turn, and decides who made each change.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use planck_store::change::{Change, Entry, Uncertainty, Unsaved, parent_folders};

use super::calls::Journal;
use super::disk::{FileTimes, ListedEntry, at_latest, file_times};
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
    /// A file with no copy was deleted, so any new file could be its content, copied or rewritten.
    lost_an_original: bool,
}

/// Whether one of `paths` was deleted with content of which there is no copy.
fn loses_an_original(paths: &BTreeSet<String>, journal: &Journal, base: &Tree, now: &Tree) -> bool {
    let identity = |seen: &ListedEntry| (seen.stamp.inode, seen.stamp.modified);
    let present =
        std::cell::LazyCell::new(|| now.entries.values().map(identity).collect::<HashSet<_>>());
    let gone = paths.iter().filter(|path| now.entry(path).is_none());
    gone.filter_map(|path| base.entries.get_key_value(path)).any(|(path, old)| match old.entry {
        Entry::Unsaved(Unsaved::Ignored) if *old == ListedEntry::ignored(true) => {
            !INSTALLED.iter().any(|name| Path::new(path).ends_with(name))
        }
        Entry::Unsaved(Unsaved::Ignored) => old.is_ignored || !journal.saved.contains_key(path),
        Entry::Unsaved(Unsaved::Special) => false,
        // Not lost if the file has only moved.
        Entry::Unsaved(_) => !present.contains(&identity(old)),
        _ => false,
    })
}

impl<'a> Comparison<'a> {
    /// The changes at `paths`.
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
                // These files have no copy, so only their stamps show a change.
                Some(Entry::Unsaved(Unsaved::Large | Unsaved::NoRoom | Unsaved::Ignored)) => {}
                _ => return None,
            }
        }
        if let Some(git) = repository_of(path) {
            return Some(Change {
                uncertainty: self.uncertainty_of_deletion(&format!("{git}/HEAD")),
                ..change
            });
        }
        let is_ignored = match base.entry(path) {
            Some(_) => base.ignores(path),
            None => base.ignores(path) || now.ignores(path),
        };
        let content = change.after.as_ref().and_then(Entry::content);
        let is_private = is_ignored || content.is_some_and(|blob| self.private.contains(blob));
        // Commits do not affect an ignored file, so its `HEAD` is not recorded.
        let head = (!is_ignored && !base.omits(path)).then(|| base.head_of(path));
        Some(Change { uncertainty: self.uncertainty(path), is_private, head, ..change })
    }

    fn uncertainty(&self, path: &str) -> Option<Uncertainty> {
        let Self { journal, .. } = self;
        let was_named = journal.writes_to(path).next().is_some();
        let last_change = self.now.entries.contains_key(path).then(|| self.last_change(path));
        let uncertainty = match last_change {
            None => self.uncertainty_of_deletion(path),
            Some(None) => Some(Uncertainty::Foreign),
            Some(Some((place, changed))) => journal.uncertainty_at(place, changed),
        };
        match uncertainty {
            Some(Uncertainty::Foreign | Uncertainty::DuringJob | Uncertainty::AfterTurn)
                if was_named =>
            {
                return Some(Uncertainty::Shared);
            }
            Some(uncertainty) => return Some(uncertainty),
            None => {}
        }
        let found = || journal.writes_to(path).filter_map(|call| call.found);
        let is_anothers = |FileTimes { stamp, .. }| {
            let is_as_before = self.base.entries.get(path).is_some_and(|old| old.stamp == stamp);
            let is_new = !is_as_before && stamp.changed > journal.opened_at;
            is_new && journal.uncertainty_at(path, stamp.changed).is_some()
        };
        if found().any(is_anothers) {
            return Some(Uncertainty::Shared);
        }
        if !was_named
            && last_change.flatten().is_some_and(|(_, at)| self.may_hide_anothers(path, at))
        {
            return Some(Uncertainty::Contested);
        }
        self.may_be_only_copy(path).then_some(Uncertainty::OnlyCopy)
    }

    /// A deletion has no timestamp, but happened no later than the last change to its folder.
    fn uncertainty_of_deletion(&self, path: &str) -> Option<Uncertainty> {
        let Self { journal, now, root, .. } = self;
        let folder =
            parent_folders(path).find_map(|folder| Some(now.entries.get(folder)?.stamp.changed));
        let top = || root.metadata().map(|it| it.ctime() * 1_000_000_000 + it.ctime_nsec());
        let latest = folder.or_else(|| top().ok()).unwrap_or(now.taken);
        if journal.writes_to(path).last().is_some_and(|call| call.has_removed) {
            journal.is_contested(path, latest).then_some(Uncertainty::Contested)
        } else if !journal.ran_a_command() {
            Some(Uncertainty::Foreign)
        } else if !journal.began_a_command()
            && let Some(uncertainty) = journal.uncertainty_at(path, latest)
        {
            Some(if uncertainty == Uncertainty::AfterTurn {
                uncertainty
            } else {
                Uncertainty::DuringJob
            })
        } else {
            journal.is_contested(path, latest).then_some(Uncertainty::Contested)
        }
    }

    /// A stamp shows only the last change, and another session may have made an earlier one.
    fn may_hide_anothers(&self, path: &str, changed: i64) -> bool {
        let Self { journal, base, now, root, .. } = self;
        let is_own_from_birth = || {
            let born = file_times(root, path).map(|history| history.born);
            base.entry(path).is_none()
                && born.is_some_and(|at| journal.uncertainty_at(path, at).is_none())
        };
        let is_folder = now.entry(path).is_some_and(Entry::is_folder);
        !is_folder && journal.is_contested(path, changed) && !is_own_from_birth()
    }

    /// Whether the file may have been moved here from an ignored place, or from outside the
    /// workspace.
    fn may_be_only_copy(&self, path: &str) -> bool {
        let Self { journal, base, now, .. } = self;
        let is_file = now.entry(path).is_some_and(|entry| entry.blob().is_some());
        if !is_file || matches!(journal.saved.get(path), Some(Some(_))) {
            return false;
        }
        let found: Vec<_> = journal.writes_to(path).map(|call| call.found).collect();
        // A file tool created the file.
        if matches!(found.first(), Some(None)) {
            return false;
        }
        let came_from_elsewhere = |FileTimes { stamp, born }| {
            !self.inodes.contains_key(&stamp.inode) && at_latest(born) < journal.opened_at
        };
        let new_folders = parent_folders(path).take_while(|folder| base.entry(folder).is_none());
        let places = [path].into_iter().chain(new_folders);
        let histories = places.filter_map(|path| file_times(self.root, path));
        self.lost_an_original && base.entry(path).is_none()
            || found.into_iter().flatten().chain(histories).any(came_from_elsewhere)
    }

    /// The path whose stamp tells when `path` last changed, and that time.
    fn last_change<'p>(&self, path: &'p str) -> Option<(&'p str, i64)> {
        // A file that moved with its folder keeps its stamp, so use the folder's.
        [path].into_iter().chain(parent_folders(path)).find_map(|path| {
            let stamp = self.now.entries.get(path)?.stamp;
            let is_in_place = self.base.entries.get(path).is_some_and(|old| old.stamp == stamp);
            let is_carried = self.inodes.get(&stamp.inode) == Some(&stamp.changed) && !is_in_place;
            (!is_carried).then_some((path, stamp.changed))
        })
    }
}
