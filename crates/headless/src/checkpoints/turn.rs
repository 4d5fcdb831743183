//! Opens a checkpoint before a turn's first change, and closes it into a list of changes. An open
//! checkpoint is two files, a listing and a journal, so that any process can close it after a
//! crash.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use planck_config::private;
use planck_store::change::{Change, Entry, Uncertainty, Unsaved};
use tokio_util::sync::CancellationToken;

use super::calls::{self, Journal, JournalRecord};
use super::comparison::Comparison;
use super::databases::companions;
use super::disk::{ListedEntry, read_entry};
use super::git::{lost_repositories, repository_of};
use super::objects::CheckpointStore;
use super::report::count_lines;
use super::tree::Tree;

pub(super) fn base_of(journal: &Path) -> PathBuf {
    journal.with_extension("base")
}

pub(super) fn discard(journal: &Path) {
    let _ = fs::remove_file(journal);
    let _ = fs::remove_file(base_of(journal));
}

impl CheckpointStore {
    /// Opens a checkpoint on the latest listing, which was made at the time `taken`.
    pub(super) fn begin(
        &self,
        session: &str,
        prompt: u64,
        taken: i64,
        is_between_turns: bool,
    ) -> io::Result<()> {
        let journal = calls::path_of(&self.workspace, session);
        let opened =
            serde_json::to_string(&JournalRecord::Opened { prompt, at: taken, is_between_turns })?;
        let save = |_| private::save(&journal, &opened).map_err(io::Error::other);
        let saved = fs::copy(self.listing_path(), base_of(&journal)).and_then(save);
        saved.inspect_err(|_| discard(&journal))?;
        // Record other sessions' calls that began before this journal existed.
        let others = calls::all(&self.workspace).filter(|other| *other != journal);
        let others = others.filter_map(|other| Journal::read(&other).ok());
        let mut running = others.flat_map(|other| other.running_commands());
        running.try_for_each(|call| JournalRecord::Call(call).append_to(&journal))
    }

    /// Adds omitted `paths` to the open checkpoint, as they are now.
    pub(super) fn save(&self, journal: &Path, paths: Vec<String>) -> io::Result<()> {
        let (mut importer, mut notes) = (self.importer(), Vec::new());
        for path in paths {
            let seen = read_entry(self.root(), &path, Some(&mut importer), None)?;
            notes.push(JournalRecord::Saved(path, seen.map(|seen| seen.entry)));
        }
        importer.finish()?;
        notes.iter().try_for_each(|note| note.append_to(journal))
    }

    /// What has changed since the journal was opened, and the workspace as it is now.
    /// A `base` that is still in memory need not be read again.
    pub(super) fn end(
        &self,
        path: &Path,
        journal: &Journal,
        base: Option<Tree>,
    ) -> io::Result<(Vec<Change>, Tree)> {
        let base = base.map_or_else(|| Tree::read(&base_of(path)), Ok)?;
        let mut now = self.scan(&base, &CancellationToken::new())?;
        let lost = lost_repositories(self, &base, &now);
        let listed = base.entries.keys().chain(now.entries.keys());
        let differs = |path: &&String| {
            let (before, after) = (base.entries.get(*path), now.entries.get(*path));
            // The folder's contents were not listed, so a command may have changed anything there.
            let is_crowded = before.is_some_and(|it| it.entry == Entry::Unsaved(Unsaved::Crowded));
            (before != after || is_crowded)
                && (before.is_some() || is_reportable(after) && !base.omits(path))
                && !now.hides(path)
                && repository_of(path).is_none_or(|git| lost.contains(git))
        };
        let mut paths: BTreeSet<_> = listed.filter(differs).cloned().collect();
        let mut importer = self.importer();
        let is_known_before = |path: &&str| journal.saved.contains_key(*path) || !base.omits(path);
        let unlisted = |path: &&str| journal.saved.contains_key(*path) || now.omits(path);
        let named = journal.named().filter(is_known_before).filter(unlisted);
        for (path, is_ignored) in named.map(|it| (it, now.ignores(it))).collect::<Vec<_>>() {
            match read_entry(self.root(), path, Some(&mut importer), None)? {
                Some(seen) => {
                    now.entries.insert(path.to_owned(), ListedEntry { is_ignored, ..seen })
                }
                None => now.entries.remove(path),
            };
            paths.insert(path.to_owned());
        }
        importer.finish()?;
        let mut changes = Comparison::changes(self.root(), journal, [&base, &now], &paths);
        // Do not report the user's own changes between turns.
        changes
            .retain(|it| !journal.is_between_turns || it.uncertainty != Some(Uncertainty::Foreign));
        count_lines(self, &mut changes);
        changes.extend(companions(&changes, |path| {
            let entry = base.entry(path).filter(|it| !it.is_folder() && !paths.contains(path))?;
            Some(Change::new(path, Some(entry.clone()), Some(entry.clone())))
        }));
        Ok((changes, now))
    }
}

/// False for a new entry that is ignored and has no copy, such as a build's output.
fn is_reportable(new: Option<&ListedEntry>) -> bool {
    new.is_some_and(|seen| seen.entry != Entry::Unsaved(Unsaved::Ignored))
}
