//! Documents that wait to be indexed. They are read one at a time, apart from the plain files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::check::{Shared, fingerprint};
use super::{file, source};
use crate::documents::MAX_DOCUMENT_BYTES;
use crate::index::{Load, Revision};
use crate::{blocking, lock};

const MAX_TEXT_BYTES: usize = 4_000_000;
/// How long after a document has changed searches wait for it.
const MAX_WAIT_AFTER_CHANGE: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(3_600);

pub type FingerprintedPath = (PathBuf, u64);

#[derive(Default)]
pub struct DocumentQueue(watch::Sender<BTreeMap<PathBuf, Waiting>>);

#[derive(Clone, Copy)]
struct Waiting {
    fingerprint: u64,
    /// When to read it. At first this is when it was noticed.
    due: Instant,
    /// The retry delay, if the last attempt failed.
    pause: Option<Duration>,
}

impl DocumentQueue {
    /// Replaces the queued documents at or below `paths` with `documents`.
    pub fn replace(&self, paths: &BTreeSet<PathBuf>, documents: Vec<FingerprintedPath>) {
        self.0.send_if_modified(|all| {
            let is_checked = |path: &PathBuf| path.ancestors().any(|it| paths.contains(it));
            let old = BTreeMap::from_iter(all.extract_if(.., |path, _| is_checked(path)));
            let is_modified = !old.is_empty() || !documents.is_empty();
            for (path, fingerprint) in documents {
                let kept =
                    old.get(&path).copied().filter(|waiting| waiting.fingerprint == fingerprint);
                all.insert(
                    path,
                    kept.unwrap_or(Waiting { fingerprint, due: Instant::now(), pause: None }),
                );
            }
            is_modified
        });
    }

    /// Waits briefly for documents that have just changed. Returns a note if some are still queued.
    pub async fn catch_up(&self, deadline: Instant) -> Option<String> {
        let mut changes = self.0.subscribe();
        loop {
            let (count, newest) = {
                let all = changes.borrow_and_update();
                (all.len(), all.values().filter(|it| it.pause.is_none()).map(|it| it.due).max())
            };
            let until = newest.map(|due| deadline.min(due + MAX_WAIT_AFTER_CHANGE));
            match until.filter(|until| *until > Instant::now()) {
                Some(until) => drop(timeout_at(until, changes.changed()).await),
                None if count == 0 => return None,
                None => return Some(format!("Documents not indexed yet: {count}.")),
            }
        }
    }

    pub async fn run(shared: Arc<Shared>) {
        let mut changes = shared.document_queue.0.subscribe();
        loop {
            let next = {
                let (all, now) = (changes.borrow_and_update(), Instant::now());
                let next = all.iter().find(|(_, waiting)| waiting.due <= now);
                let next = next.or_else(|| all.iter().min_by_key(|(_, waiting)| waiting.due));
                next.map(|(path, waiting)| (path.clone(), *waiting))
            };
            match next {
                None => drop(changes.changed().await),
                Some((_, Waiting { due, .. })) if due > Instant::now() => {
                    drop(timeout_at(due, changes.changed()).await);
                }
                Some((path, waiting)) => {
                    let outcome = index(&shared, &path, waiting.fingerprint).await;
                    shared.hybrid.notify_if_changed().await;
                    shared.document_queue.record_outcome(path, waiting.fingerprint, outcome);
                }
            }
        }
    }

    fn holds(&self, path: &Path, fingerprint: u64) -> bool {
        self.0.borrow().get(path).is_some_and(|waiting| waiting.fingerprint == fingerprint)
    }

    fn record_outcome(&self, path: PathBuf, fingerprint: u64, outcome: Result<(), String>) {
        self.0.send_modify(|all| {
            let Some(waiting) = all.get_mut(&path).filter(|it| it.fingerprint == fingerprint)
            else {
                return;
            };
            let Err(why) = outcome else {
                all.remove(&path);
                return;
            };
            if waiting.pause.is_none() {
                tracing::warn!("{} will be indexed later: {why}", path.display());
            }
            let pause = waiting.pause.map_or(FIRST_RETRY, |pause| LONGEST_RETRY.min(pause * 2));
            (waiting.due, waiting.pause) = (Instant::now() + pause, Some(pause));
        });
    }
}

/// Indexes one document. It returns an error only if another try may help.
async fn index(shared: &Arc<Shared>, path: &Path, wanted: u64) -> Result<(), String> {
    let key = source(path).to_vec();
    if shared.hybrid.read(move |snapshot| fingerprint(snapshot, &key)).await? == Some(wanted) {
        return Ok(());
    }
    let (root, file) = (shared.settings.root.clone(), path.to_owned());
    let (revision, content) =
        blocking(move || Ok(file::read(&root, &file, MAX_DOCUMENT_BYTES as u64))).await?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut text = match content {
        None => String::new(),
        Some(content) => match shared.documents.text(&name, content).await {
            Ok(text) => text,
            Err(unreadable) if unreadable.is_permanent => String::new(),
            Err(unreadable) => return Err(unreadable.reason),
        },
    };
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    let revision =
        Revision { fingerprint: shared.document_fingerprint(revision.fingerprint), ..revision };
    let (shared, path) = (shared.clone(), path.to_owned());
    blocking(move || {
        let _lock = lock(&shared.check_lock);
        if !shared.document_queue.holds(&path, wanted) {
            return Ok(());
        }
        shared.hybrid.collection.store.write(
            Load::Light,
            &|| shared.stop.is_cancelled(),
            |writer| {
                writer.remove(source(&path));
                file::add(writer, &path, revision, &text)?;
                writer.commit()
            },
        )
    })
    .await
}
