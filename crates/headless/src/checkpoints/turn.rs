//! Opens a checkpoint before a turn's first change, and closes it into a list of changes. An open
//! one is two files, a listing and a journal, so that any process can close it after a crash.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::calls::{self, Journal, Note};
use super::change::{Change, Doubt, Entry, Unsaved, above};
use super::disk::{History, Seen, at_latest, history_of, look};
use super::objects::Repository;
use super::report::count_lines;
use super::scan::{INSTALLED, Tree};

/// A turn's two ends.
struct Comparison<'a> {
    root: &'a Path,
    journal: &'a Journal,
    base: &'a Tree,
    now: &'a Tree,
    /// When each inode of `base` had last changed.
    inodes: HashMap<u64, i64>,
    /// Any new file could be that one, copied or rewritten.
    lost_an_original: bool,
}

pub(super) fn base_of(journal: &Path) -> PathBuf {
    journal.with_extension("base")
}

pub(super) fn discard(journal: &Path) {
    let _ = fs::remove_file(journal);
    let _ = fs::remove_file(base_of(journal));
}

impl Repository {
    pub(super) fn begin(
        &self,
        session: &str,
        prompt: u64,
        cancel: &CancellationToken,
    ) -> io::Result<Tree> {
        let journal = calls::path_of(&self.workspace, session);
        let base = self.scan(&Tree::default(), cancel)?;
        fs::copy(self.listing_path(), base_of(&journal))?;
        let opened = serde_json::to_string(&Note::Opened { prompt, at: base.taken })?;
        self.workspace.save_private(&journal, &opened).map_err(io::Error::other)?;
        Ok(base)
    }

    /// Adds ignored `paths` to the open checkpoint, as they are now.
    pub(super) fn save(&self, journal: &Path, paths: Vec<String>) -> io::Result<()> {
        let (mut importer, mut notes) = (self.importer(), Vec::new());
        for path in paths {
            let seen = look(self.root(), &path, Some(&mut importer), None)?;
            notes.push(Note::Saved(path, seen.map(|seen| seen.entry)));
        }
        importer.finish()?;
        notes.iter().try_for_each(|note| note.append_to(journal))
    }

    /// What has changed since the journal was opened, and the bytes stored since the last pruning.
    /// A `base` that is still in memory need not be read again.
    pub(super) fn end(
        &self,
        path: &Path,
        journal: &Journal,
        base: Option<Tree>,
    ) -> io::Result<(Vec<Change>, u64)> {
        let base = base.map_or_else(|| Tree::read(&base_of(path)), Ok)?;
        let mut now = self.scan(&base, &CancellationToken::new())?;
        let listed = base.entries.keys().chain(now.entries.keys());
        let differs = |path: &&String| {
            let (before, after) = (base.entries.get(*path), now.entries.get(*path));
            before != after && !base.hides(path) && !now.hides(path) && is_news(before, after)
        };
        let mut paths: BTreeSet<_> = listed.filter(differs).cloned().collect();
        let mut importer = self.importer();
        let is_known_before =
            |path: &&str| journal.saved.contains_key(*path) || !base.ignores(path);
        let unlisted = |path: &&str| journal.saved.contains_key(*path) || now.ignores(path);
        for path in journal.named().filter(is_known_before).filter(unlisted).collect::<Vec<_>>() {
            match look(self.root(), path, Some(&mut importer), None)? {
                Some(seen) => now.entries.insert(path.to_owned(), seen),
                None => now.entries.remove(path),
            };
            paths.insert(path.to_owned());
        }
        importer.finish()?;
        let inodes = base.entries.values().filter(|seen| !seen.entry.is_unsaved());
        let inodes = inodes.map(|seen| (seen.stamp.inode, seen.stamp.changed)).collect();
        let lost_an_original = paths.iter().any(|path| is_lost(path, journal, &base, &now));
        let (root, base, now) = (self.root(), &base, &now);
        let turn = Comparison { root, journal, base, now, inodes, lost_an_original };
        let mut changes: Vec<_> = paths.iter().filter_map(|path| turn.change(path)).collect();
        count_lines(self, &mut changes);
        Ok((changes, now.added))
    }
}

/// Whether `path` has gone, and with it content of which there is no copy.
fn is_lost(path: &str, journal: &Journal, base: &Tree, now: &Tree) -> bool {
    let Some(old) = base.entries.get(path).filter(|_| now.entry(path).is_none()) else {
        return false;
    };
    match old.entry {
        Entry::Unsaved(Unsaved::Ignored) if *old == Seen::ignored(true) => {
            !INSTALLED.iter().any(|name| Path::new(path).ends_with(name))
        }
        Entry::Unsaved(Unsaved::Ignored) => !journal.saved.contains_key(path),
        // Unless it has only moved.
        Entry::Unsaved(Unsaved::Large | Unsaved::Unreadable) => !now.entries.values().any(|new| {
            new.stamp.inode == old.stamp.inode && new.stamp.modified == old.stamp.modified
        }),
        _ => false,
    }
}

/// Of what is ignored, only a loss is.
fn is_news(before: Option<&Seen>, after: Option<&Seen>) -> bool {
    before.is_some() || after.is_some_and(|seen| seen.entry != Entry::Unsaved(Unsaved::Ignored))
}

impl Comparison<'_> {
    fn change(&self, path: &str) -> Option<Change> {
        let saved = self.journal.saved.get(path).cloned();
        let before = saved.unwrap_or_else(|| self.base.entry(path).cloned());
        let after = self.now.entry(path).cloned();
        // Only its stamp tells that a large file has changed.
        if before == after && after != Some(Entry::Unsaved(Unsaved::Large)) {
            return None;
        }
        Some(Change { doubt: self.doubt(path), ..Change::new(path, before, after) })
    }

    fn doubt(&self, path: &str) -> Option<Doubt> {
        let Self { journal, .. } = self;
        let was_named = journal.writes_to(path).next().is_some();
        let is_own = match self.now.entries.get(path) {
            // A deletion leaves no time behind, and taking it back destroys nothing.
            None => journal.ran_a_command(),
            Some(_) => self.was_last_changed_by_turn(path),
        };
        if !is_own {
            return Some(if was_named { Doubt::Shared } else { Doubt::Foreign });
        }
        let found = || journal.writes_to(path).filter_map(|call| call.found);
        let is_anothers = |History { stamp, .. }| {
            let is_as_before = self.base.entries.get(path).is_some_and(|old| old.stamp == stamp);
            let is_new = !is_as_before && stamp.changed > journal.opened_at;
            is_new && !journal.is_own(path, stamp.changed)
        };
        if found().any(is_anothers) {
            return Some(Doubt::Shared);
        }
        self.may_be_only_copy(path).then_some(Doubt::OnlyCopy)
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

    fn was_last_changed_by_turn(&self, path: &str) -> bool {
        // What has moved with its folder keeps its stamp, so the folder's tells.
        let mut stamps = [path].into_iter().chain(above(path)).filter_map(|path| {
            let stamp = self.now.entries.get(path)?.stamp;
            let is_in_place = self.base.entries.get(path).is_some_and(|old| old.stamp == stamp);
            let is_carried = self.inodes.get(&stamp.inode) == Some(&stamp.changed) && !is_in_place;
            (!is_carried).then_some((path, stamp.changed))
        });
        stamps.next().is_some_and(|(path, changed)| self.journal.is_own(path, changed))
    }
}
