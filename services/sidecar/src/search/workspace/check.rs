//! Compares the fingerprints of files with those in the index, and reads only the files that
//! differ.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::document_queue::{DocumentQueue, FingerprintedPath};
use super::inotify::Queue;
use super::rules::Rules;
use super::walk::{MAX_DEPTH, MAX_FILES, Walk};
use super::watcher::Watcher;
use super::{file, path, source};
use crate::documents::{Documents, TEXT_VERSION};
use crate::index::{Load, Snapshot, Writer};
use crate::search::hybrid::HybridSearch;
use crate::{Settings, lock};

const MAX_PASSAGES: u64 = 5_000_000;
const HEAVY_LOAD_FILES: usize = 200;
const FIRST_COMMIT: Duration = Duration::from_secs(2);
const LONGEST_COMMIT_GAP: Duration = Duration::from_secs(10);

/// The state that the checker and the document queue share.
pub struct Shared {
    pub settings: Arc<Settings>,
    pub hybrid: Arc<HybridSearch>,
    pub documents: Arc<Documents>,
    pub document_queue: DocumentQueue,
    /// Held during a check, so that the queue cannot index a document behind the check's back.
    pub check_lock: Mutex<()>,
    pub stop: CancellationToken,
}

pub struct Checker {
    shared: Arc<Shared>,
    watcher: Watcher,
    /// The index's epoch and the fingerprint of the outer ignore rules at the last full check.
    /// `None` after a failure.
    checked_with: Option<(u64, u64)>,
    is_too_large: bool,
}

/// A file whose passages must change.
struct Change {
    path: PathBuf,
    indexed: Option<u64>,
    /// The file's fingerprint now. `None` if its passages must be removed.
    found: Option<u64>,
}

impl Shared {
    /// A document's fingerprint also depends on whether Tika is configured and on the extractors'
    /// version, since both change its text.
    pub fn document_fingerprint(&self, fingerprint: u64) -> u64 {
        fingerprint ^ (u64::from(self.settings.tika_url.is_some()) << 1) ^ (TEXT_VERSION << 2)
    }
}

impl Checker {
    pub fn new(shared: Arc<Shared>, queue: Option<Arc<Queue>>) -> Self {
        Self { shared, watcher: Watcher::new(queue), checked_with: None, is_too_large: false }
    }

    /// Brings the index up to date. Returns a note for the model if the workspace is past a limit.
    pub fn check(&mut self) -> Result<Option<String>, String> {
        let shared = self.shared.clone();
        let (check_lock, store) = (lock(&shared.check_lock), &shared.hybrid.collection.store);
        let checked_with = self.checked_with.take();
        let epoch = store.read(|snapshot| Ok(snapshot.commit.epoch))?;
        let rules = Rules::new(&shared.settings);
        let mut paths = self.watcher.take_changed();
        if checked_with != Some((epoch, rules.outer_fingerprint)) || paths.contains(path(b"")) {
            (paths, self.is_too_large) = (BTreeSet::from([PathBuf::new()]), false);
        }
        let (changes, documents) = self.compare(&rules, &paths)?;
        let mut written = epoch;
        if !changes.is_empty() {
            let load = if changes.len() < HEAVY_LOAD_FILES { Load::Light } else { Load::Heavy };
            let gives_up = || shared.stop.is_cancelled();
            let found = store.write(load, &gives_up, |writer| self.write(writer, &changes))?;
            written = store.read(|snapshot| Ok(snapshot.commit.epoch))?;
            // The index was made anew meanwhile, so it lacks more than these changes.
            if epoch != 0 && found != epoch {
                drop(check_lock);
                return self.check();
            }
        }
        shared.document_queue.replace(&paths, documents);
        self.checked_with = Some((written, rules.outer_fingerprint));
        Ok(self.is_too_large.then(|| {
            format!(
                "These results are partial: the index takes {MAX_FILES} files, {MAX_PASSAGES} \
                 passages and {MAX_DEPTH} levels of folders. List what matters least in `.ignore`."
            )
        }))
    }

    /// The changes at or below `paths`, and the documents there that must be read.
    fn compare(
        &mut self,
        rules: &Rules,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<(Vec<Change>, Vec<FingerprintedPath>), String> {
        let (shared, mut changes, mut documents) = (&self.shared, Vec::new(), Vec::new());
        // Read the index before the walk, or a file that another process adds meanwhile would seem
        // deleted.
        let mut indexed = shared.hybrid.collection.store.read(|snapshot| {
            paths.iter().try_fold(HashMap::new(), |mut all, path| {
                all.extend(snapshot.sources(source(path))?);
                Ok(all)
            })
        })?;
        let old_watches = self.watcher.forget(paths);
        let mut on_file = |path: PathBuf, fingerprint| {
            let indexed = indexed.remove(source(&path)).map(|revision| revision.fingerprint);
            if !shared.documents.is_indexed(&path) {
                let found = Some(fingerprint);
                changes.extend((indexed != found).then_some(Change { path, indexed, found }));
            } else if indexed != Some(shared.document_fingerprint(fingerprint)) {
                documents.push((path.clone(), shared.document_fingerprint(fingerprint)));
                changes.extend(indexed.map(|_| Change { path, indexed, found: None }));
            }
        };
        let mut walk = Walk::new(rules, &mut self.watcher, &shared.stop, &mut on_file);
        paths.iter().for_each(|path| walk.visit(path));
        self.is_too_large |= walk.is_cut_short;
        self.watcher.release(old_watches);
        if shared.stop.is_cancelled() {
            return Err("Planck is stopping".to_owned());
        }
        let gone = indexed.into_iter().map(|(source, revision)| Change {
            path: path(&source).to_owned(),
            indexed: Some(revision.fingerprint),
            found: None,
        });
        Ok((gone.chain(changes).collect(), documents))
    }

    /// Writes `changes`, and returns the epoch that the index had before.
    fn write(&mut self, writer: &mut Writer, changes: &[Change]) -> tantivy::Result<u64> {
        let (start, mut commit_at) = (Instant::now(), FIRST_COMMIT);
        let (mut passages, mut is_unsaved) = (writer.before.passage_count(), false);
        for change in changes.iter().take_while(|_| !self.shared.stop.is_cancelled()) {
            // Another process may have indexed this file since the comparison.
            let indexed = fingerprint(&writer.before, source(&change.path))?;
            if indexed == change.found || (change.found.is_none() && indexed != change.indexed) {
                continue;
            }
            if indexed.is_some() {
                writer.remove(source(&change.path));
            }
            if change.found.is_some() && passages >= MAX_PASSAGES {
                self.is_too_large = true;
            } else if change.found.is_some() {
                let (revision, text) = file::text(&self.shared.settings.root, &change.path);
                passages += file::add(writer, &change.path, revision, &text)?;
            }
            is_unsaved = start.elapsed() < commit_at;
            if !is_unsaved {
                writer.commit()?;
                commit_at = start.elapsed() + start.elapsed().min(LONGEST_COMMIT_GAP);
            }
        }
        if is_unsaved {
            writer.commit()?;
        }
        Ok(writer.before.commit.epoch)
    }
}

pub fn fingerprint(snapshot: &Snapshot, source: &[u8]) -> tantivy::Result<Option<u64>> {
    Ok(snapshot.sources(source)?.get(source).map(|revision| revision.fingerprint))
}
