//! Deletes the copies of files that no checkpoint needs any more.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use planck_config::{Error, Workspace, lock, private};
use planck_store::change::{Change, Entry};

use super::calls::{self, Journal};
use super::objects::{self, CheckpointStore};
use super::tree::Tree;
use super::{Checkpoints, KEPT_FOR, blocking, lock_store, now, rescue, turn};

/// Measured before compression, and not counting the copy of the current workspace.
const MAX_KEPT_BYTES: u64 = 2 << 30;
/// A file whose modification time is that of the latest checkpoint stored in PostgreSQL.
const SHARED_MARK: &str = "shared";
const EXPIRED: &str = "its checkpoint has expired";
/// The latest days with a pruning, as numbers since the Unix epoch.
const DAYS_FILE: &str = "pruning-days.json";
/// Nothing expires by age until pruning has run on this many earlier days.
const MIN_PRUNING_DAYS: usize = 7;
const DAY: Duration = Duration::from_secs(24 * 3_600);

impl Checkpoints {
    /// Housekeeping: drops the checkpoints that are past their limits.
    pub async fn prune_expired(&self) -> Result<(), Error> {
        let (workspace, oldest) = (self.workspace.clone(), oldest_kept(&self.workspace));
        self.prune(None, oldest).await?;
        blocking(move || rescue::drop_old(&workspace, oldest)).await.map_err(failed)
    }

    /// For a session that is about to be erased, and has no team running.
    pub async fn erase(&self, key: i64, id: &str) -> Result<(), Error> {
        self.forget(id);
        lock(&self.omissions).remove(id);
        let (workspace, session) = (self.workspace.clone(), id.to_owned());
        blocking(move || rescue::erase(&workspace, &session)).await.map_err(failed)?;
        let journal = calls::path_of(&self.workspace, id);
        let has_copies = journal.exists() || self.database.has_copies(key).await?;
        turn::discard(&journal);
        if has_copies { self.prune(Some(key), oldest_kept(&self.workspace)).await } else { Ok(()) }
    }

    async fn prune(&self, erased: Option<i64>, oldest: SystemTime) -> Result<(), Error> {
        if !objects::folder(&self.workspace).join("git").exists() {
            return Ok(());
        }
        let store = lock_store(&self.workspace).await.map_err(failed)?;
        let mut needed = HashSet::new();
        let mut unwanted = HashSet::new();
        let mut bytes = 0;
        for (session, at, changes) in self.database.changes_with_copies().await? {
            let blobs = || changes.iter().flat_map(Change::entries).filter_map(Entry::blob);
            if erased == Some(session) {
                unwanted.extend(blobs().map(|(blob, _)| blob.to_owned()));
                continue;
            }
            // Files with the same content are stored once.
            let new: HashMap<_, _> = blobs().filter(|(blob, _)| !needed.contains(*blob)).collect();
            let is_first = needed.is_empty();
            bytes += new.values().sum::<u64>();
            if UNIX_EPOCH + Duration::from_nanos(at.unsigned_abs()) < oldest
                || bytes > MAX_KEPT_BYTES && !is_first
            {
                self.database.expire_changes(session, at, EXPIRED).await?;
            } else {
                needed.extend(blobs().map(|(blob, _)| blob.to_owned()));
            }
        }
        let (is_erasure, knows_all) = (erased.is_some(), self.knows_every_checkpoint(oldest));
        let sweep = move || {
            if !knows_all {
                needed.extend(store.blobs()?.into_iter().filter(|it| !unwanted.contains(it)));
            }
            sweep(&store, needed, &unwanted, is_erasure)
        };
        blocking(sweep).await.map_err(failed)
    }

    pub(super) fn mark_shared_checkpoint(&self) -> io::Result<()> {
        let mark = objects::folder(&self.workspace).join(SHARED_MARK);
        if self.database.is_shared() { fs::write(mark, "\n") } else { Ok(()) }
    }

    /// False if Planck is running on SQLite while PostgreSQL still has unexpired checkpoints.
    fn knows_every_checkpoint(&self, oldest: SystemTime) -> bool {
        let marked = objects::folder(&self.workspace).join(SHARED_MARK).metadata();
        self.database.is_shared()
            || !marked.and_then(|it| it.modified()).is_ok_and(|at| at >= oldest)
    }
}

/// The time before which checkpoints have expired. A clock that is wrong for a few days must not
/// expire everything, so time is counted from an earlier pruning. Also records today's pruning.
fn oldest_kept(workspace: &Workspace) -> SystemTime {
    let path = workspace.state_dir().join(DAYS_FILE);
    let now = Duration::from_nanos(now().unsigned_abs());
    let today = (now.as_secs() / DAY.as_secs()) as u32;
    let noted = fs::read(&path).ok().and_then(|it| serde_json::from_slice::<Vec<u32>>(&it).ok());
    let mut days = noted.unwrap_or_default();
    days.retain(|day| *day < today);
    days.drain(..days.len().saturating_sub(MIN_PRUNING_DAYS));
    let sure = days.first().filter(|_| days.len() == MIN_PRUNING_DAYS);
    let sure = sure.map(|first| now.min(DAY * (first + MIN_PRUNING_DAYS as u32 + 1)));
    days.push(today);
    if let Err(error) = private::save(&path, &format!("{days:?}")) {
        tracing::warn!("{error}");
    }
    UNIX_EPOCH + sure.unwrap_or_default().saturating_sub(KEPT_FOR)
}

fn failed(error: io::Error) -> Error {
    Error::Storage(format!("cannot delete old checkpoints: {error}"))
}

/// Keeps the `needed` blobs, those of open checkpoints, and those of the latest listing that are
/// not `unwanted`.
fn sweep(
    store: &CheckpointStore,
    mut needed: HashSet<String>,
    unwanted: &HashSet<String>,
    is_erasure: bool,
) -> io::Result<()> {
    let mut listing = store.listing();
    listing.added = 0;
    listing.entries.retain(|_, seen| seen.entry.blob().is_none_or(|it| !unwanted.contains(it.0)));
    store.save_listing(&listing)?;
    needed.extend(listing.blobs());
    for path in calls::all(&store.workspace) {
        let saved = Journal::read(&path).unwrap_or_default().saved.into_values().flatten();
        needed.extend(saved.filter_map(|entry| Some(entry.blob()?.0.to_owned())));
        needed.extend(Tree::read(&turn::base_of(&path)).unwrap_or_default().blobs());
    }
    let stored = store.blobs()?;
    needed.retain(|blob| stored.contains(blob));
    // Always repack for an erasure: an interrupted import leaves bytes that are in no blob.
    if is_erasure || needed.len() < stored.len() { store.keep_only(&needed) } else { Ok(()) }
}
