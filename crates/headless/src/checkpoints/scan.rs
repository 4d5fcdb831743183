//! Lists the workspace, and stores the files that have changed since the last list.

use std::io;
use std::path::PathBuf;

use planck_config::private;
use tokio_util::sync::CancellationToken;

use super::disk::{ListedEntry, at_latest, file_clock, read_entry};
use super::git::repository_of;
use super::objects::CheckpointStore;
use super::tree::Tree;
use super::walk;

/// Git's own files of this size are packs, which would not get any smaller.
const MIN_PACK_BYTES: u64 = 1 << 20;

impl CheckpointStore {
    /// The latest listing, all of whose blobs are stored. It is a cache.
    pub(super) fn listing_path(&self) -> PathBuf {
        self.path.join("listing.json")
    }

    pub(super) fn listing(&self) -> Tree {
        Tree::read(&self.listing_path()).unwrap_or_default()
    }

    pub(super) fn save_listing(&self, tree: &Tree) -> io::Result<()> {
        let text = serde_json::to_string(tree)?;
        private::save(&self.listing_path(), &text).map_err(io::Error::other)
    }

    /// On failure, the blobs that it has stored are deleted.
    pub(super) fn scan(&self, base: &Tree, cancel: &CancellationToken) -> io::Result<Tree> {
        let taken = file_clock()?;
        let last = self.listing();
        let mut tree = Tree { taken, added: last.added, ..walk::list(self.root(), base)? };
        tree.fit_limits(base);
        let mut unread = Vec::new();
        for (path, seen) in &mut tree.entries {
            let Some((_, size)) = seen.entry.blob() else { continue };
            // A file that was read within a tick of its last change may have changed again unseen.
            let holds = |old: &&ListedEntry| {
                let is_settled = at_latest(old.stamp.changed) < last.taken;
                old.stamp == seen.stamp && is_settled && old.entry.blob().is_some()
            };
            match last.entries.get(path).filter(holds) {
                Some(old) => seen.entry = old.entry.clone(),
                None => unread
                    .push((path.clone(), size >= MIN_PACK_BYTES && repository_of(path).is_some())),
            }
        }
        if !unread.is_empty() {
            self.all_or_nothing(|| {
                self.store(&mut tree, &unread, &last, cancel)?;
                self.save_listing(&tree)
            })?;
        } else if last.taken == 0 || tree.entries != last.entries || tree.heads != last.heads {
            self.save_listing(&tree)?;
        }
        Ok(tree)
    }

    /// `unread` has paths, each with whether it is compressed already.
    fn store(
        &self,
        tree: &mut Tree,
        unread: &[(String, bool)],
        last: &Tree,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        for (mut importer, takes_packs) in [(self.importer(), false), (self.pack_importer(), true)]
        {
            for (path, _) in unread.iter().filter(|(_, is_pack)| *is_pack == takes_packs) {
                if cancel.is_cancelled() {
                    return Err(io::ErrorKind::Interrupted.into());
                }
                let is_ignored = tree.entries.get(path).is_some_and(|seen| seen.is_ignored);
                match read_entry(self.root(), path, Some(&mut importer), last.entry(path))? {
                    Some(seen) => {
                        tree.entries.insert(path.clone(), ListedEntry { is_ignored, ..seen })
                    }
                    None => tree.entries.remove(path),
                };
            }
            tree.added += importer.bytes;
            importer.finish()?;
        }
        Ok(())
    }
}
