//! Documents that wait to be indexed. They are read one at a time, apart from the plain files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::check::{Shared, stamp};
use super::{file, source};
use crate::documents::MAX_DOCUMENT_BYTES;
use crate::index::{Load, Mark};
use crate::{blocking, lock};

const MAX_TEXT_BYTES: usize = 4_000_000;
/// How long after a document has changed searches wait for it.
const GRACE: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(3_600);

pub type Stamped = (PathBuf, u64);

#[derive(Default)]
pub struct Backlog(watch::Sender<BTreeMap<PathBuf, Waiting>>);

#[derive(Clone, Copy)]
struct Waiting {
    stamp: u64,
    /// When it is to be read: at first, when it was noticed.
    due: Instant,
    /// Since its last failure.
    pause: Option<Duration>,
}

impl Backlog {
    /// Makes `documents` all that waits at or below `paths`.
    pub fn replace(&self, paths: &BTreeSet<PathBuf>, documents: Vec<Stamped>) {
        self.0.send_if_modified(|all| {
            let is_checked = |path: &PathBuf| path.ancestors().any(|it| paths.contains(it));
            let old = BTreeMap::from_iter(all.extract_if(.., |path, _| is_checked(path)));
            let is_modified = !old.is_empty() || !documents.is_empty();
            for (path, stamp) in documents {
                let kept = old.get(&path).copied().filter(|waiting| waiting.stamp == stamp);
                all.insert(
                    path,
                    kept.unwrap_or(Waiting { stamp, due: Instant::now(), pause: None }),
                );
            }
            is_modified
        });
    }

    /// Waits briefly for documents that have just changed, and tells of those that are left.
    pub async fn catch_up(&self, deadline: Instant) -> Option<String> {
        let mut changes = self.0.subscribe();
        loop {
            let (count, newest) = {
                let all = changes.borrow_and_update();
                (all.len(), all.values().filter(|it| it.pause.is_none()).map(|it| it.due).max())
            };
            let until = newest.map(|due| deadline.min(due + GRACE));
            match until.filter(|until| *until > Instant::now()) {
                Some(until) => drop(timeout_at(until, changes.changed()).await),
                None if count == 0 => return None,
                None => return Some(format!("Documents not indexed yet: {count}.")),
            }
        }
    }

    pub async fn work_off(shared: Arc<Shared>) {
        let mut changes = shared.backlog.0.subscribe();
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
                    let outcome = index(&shared, &path, waiting.stamp).await;
                    shared.finder.announce().await;
                    shared.backlog.settle(path, waiting.stamp, outcome);
                }
            }
        }
    }

    fn holds(&self, path: &Path, stamp: u64) -> bool {
        self.0.borrow().get(path).is_some_and(|waiting| waiting.stamp == stamp)
    }

    fn settle(&self, path: PathBuf, stamp: u64, outcome: Result<(), String>) {
        self.0.send_modify(|all| {
            let Some(waiting) = all.get_mut(&path).filter(|it| it.stamp == stamp) else { return };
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

/// An error if it is worth another try.
async fn index(shared: &Arc<Shared>, path: &Path, wanted: u64) -> Result<(), String> {
    let key = source(path).to_vec();
    if shared.finder.read(move |snapshot| stamp(snapshot, &key)).await? == Some(wanted) {
        return Ok(());
    }
    let (root, file) = (shared.settings.root.clone(), path.to_owned());
    let (mark, content) =
        blocking(move || Ok(file::read(&root, &file, MAX_DOCUMENT_BYTES as u64))).await?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut text = match content {
        None => String::new(),
        Some(content) => match shared.documents.text(&name, content).await {
            Ok(text) => text,
            Err(unreadable) if unreadable.lasting => String::new(),
            Err(unreadable) => return Err(unreadable.reason),
        },
    };
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    let mark = Mark { stamp: shared.document_stamp(mark.stamp), ..mark };
    let (shared, path) = (shared.clone(), path.to_owned());
    blocking(move || {
        let _turn = lock(&shared.turn);
        if !shared.backlog.holds(&path, wanted) {
            return Ok(());
        }
        shared.finder.collection.store.write(
            Load::Light,
            &|| shared.stop.is_cancelled(),
            |writer| {
                writer.remove(source(&path));
                file::add(writer, &path, mark, &text)?;
                writer.commit()
            },
        )
    })
    .await
}
