//! Deletes the copies of files that no checkpoint needs any more.

use std::collections::{HashMap, HashSet};
use std::{fs, io};

use super::calls::{self, Journal};
use super::change::{Change, Entry};
use super::objects::{self, Repository};
use super::scan::Tree;
use super::{KEPT_FOR, blocking, now, rescue, turn};
use crate::Error;
use crate::planck::Core;

/// Before compression, and besides the copy of the workspace as it is.
const MAX_KEPT_BYTES: u64 = 2 << 30;
/// As old as the latest checkpoint of a session in PostgreSQL.
const SHARED_MARK: &str = "shared";
const EXPIRED: &str = "its checkpoint has expired";

impl Core {
    /// Housekeeping: drops the checkpoints that are past their limits.
    pub async fn prune_checkpoints(&self) -> Result<(), Error> {
        self.prune(None).await?;
        let workspace = self.workspace.clone();
        blocking(move || rescue::drop_old(&workspace)).await.map_err(failed)
    }

    /// For a session that is about to be erased, and has no team running.
    pub async fn erase_checkpoints(&self, key: i64, id: &str) -> Result<(), Error> {
        self.checkpoints.forget(id);
        let (workspace, session) = (self.workspace.clone(), id.to_owned());
        blocking(move || rescue::erase(&workspace, &session)).await.map_err(failed)?;
        let journal = calls::path_of(&self.workspace, id);
        let has_copies = journal.exists() || self.database.has_copies(key).await?;
        turn::discard(&journal);
        if has_copies { self.prune(Some(key)).await } else { Ok(()) }
    }

    async fn prune(&self, erased: Option<i64>) -> Result<(), Error> {
        if !objects::folder(&self.workspace).join("git").exists() {
            return Ok(());
        }
        let repository = self.repository().await.map_err(failed)?;
        let (mut needed, mut unwanted, mut bytes) = (HashSet::new(), HashSet::new(), 0);
        let oldest = now() - KEPT_FOR.as_nanos() as i64;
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
            if at < oldest || bytes > MAX_KEPT_BYTES && !is_first {
                self.database.expire_changes(session, at, EXPIRED).await?;
            } else {
                needed.extend(blobs().map(|(blob, _)| blob.to_owned()));
            }
        }
        let (is_erasure, knows_all) = (erased.is_some(), self.knows_every_checkpoint());
        let sweep = move || {
            if !knows_all {
                needed.extend(repository.blobs()?.into_iter().filter(|it| !unwanted.contains(it)));
            }
            sweep(&repository, needed, &unwanted, is_erasure)
        };
        blocking(sweep).await.map_err(failed)
    }

    pub(super) fn mark_shared_checkpoint(&self) -> io::Result<()> {
        let mark = objects::folder(&self.workspace).join(SHARED_MARK);
        if self.database.is_shared() { fs::write(mark, "\n") } else { Ok(()) }
    }

    /// Not when Planck has started on SQLite while PostgreSQL has checkpoints that still count.
    fn knows_every_checkpoint(&self) -> bool {
        let marked = objects::folder(&self.workspace).join(SHARED_MARK).metadata();
        let age = marked.and_then(|it| it.modified()).map(|at| at.elapsed().unwrap_or_default());
        self.database.is_shared() || !age.is_ok_and(|age| age < KEPT_FOR)
    }
}

fn failed(error: io::Error) -> Error {
    Error::Storage(format!("cannot delete old checkpoints: {error}"))
}

/// Keeps the `needed` blobs, those of open checkpoints, and those of the latest listing that are
/// not `unwanted`.
fn sweep(
    repository: &Repository,
    mut needed: HashSet<String>,
    unwanted: &HashSet<String>,
    is_erasure: bool,
) -> io::Result<()> {
    let mut listing = repository.listing();
    listing.added = 0;
    listing.entries.retain(|_, seen| seen.entry.blob().is_none_or(|it| !unwanted.contains(it.0)));
    repository.save_listing(&listing)?;
    needed.extend(listing.blobs());
    for path in calls::all(&repository.workspace) {
        let saved = Journal::read(&path).unwrap_or_default().saved.into_values().flatten();
        needed.extend(saved.filter_map(|entry| Some(entry.blob()?.0.to_owned())));
        needed.extend(Tree::read(&turn::base_of(&path)).unwrap_or_default().blobs());
    }
    let stored = repository.blobs()?;
    needed.retain(|blob| stored.contains(blob));
    // An import that was cut short leaves bytes that are in no blob.
    if is_erasure || needed.len() < stored.len() { repository.keep_only(&needed) } else { Ok(()) }
}
