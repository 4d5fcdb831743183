//! Chooses what a checkpoint leaves out when the workspace is past its limits, and says so.

use std::collections::HashMap;

use planck_store::change::{Entry, Unsaved, display_path, parent_folders};

use super::git::repository_of;
use super::tree::Tree;
use super::{MAX_ENTRIES, MAX_TREE_BYTES};

const MAX_NAMED: usize = 5;

impl Tree {
    /// Paths in `base` are tracked until the end of the turn, so the limits apply only to new
    /// paths.
    pub fn fit_limits(&mut self, base: &Self) {
        self.omit_crowded_folders(base);
        // Files in `.git` have a separate size limit.
        for is_history in [false, true] {
            let new = self.entries.iter_mut().filter(|(path, _)| {
                base.entry(path).is_none() && repository_of(path).is_some() == is_history
            });
            let mut files: Vec<_> =
                new.filter_map(|(_, seen)| Some((seen.entry.blob()?.1, seen))).collect();
            files.sort_by_key(|(size, _)| *size);
            let mut total = 0;
            for (size, seen) in files {
                total += size;
                if total > MAX_TREE_BYTES {
                    seen.entry = Entry::Unsaved(Unsaved::NoRoom);
                }
            }
        }
    }

    /// Leaves out the smallest folder that frees enough room. If none does, drops the largest and
    /// repeats.
    fn omit_crowded_folders(&mut self, base: &Self) {
        let limit = MAX_ENTRIES + base.entries.len();
        if self.entries.len() <= limit {
            return;
        }
        let mut counts = HashMap::<&str, usize>::new();
        for folder in self.entries.keys().flat_map(|path| parent_folders(path)) {
            *counts.entry(folder).or_default() += 1;
        }
        let new = counts.into_iter().filter(|(folder, _)| base.entry(folder).is_none());
        let mut folders: Vec<_> = new.map(|(folder, count)| (count, folder.to_owned())).collect();
        folders.sort();
        while self.entries.len() > limit && !folders.is_empty() {
            let excess = self.entries.len() - limit;
            let enough = folders.partition_point(|(count, _)| *count < excess);
            let (_, folder) = folders.remove(enough.min(folders.len() - 1));
            let inside: Vec<_> = self.inside(&folder).map(|(path, _)| path.clone()).collect();
            inside.iter().for_each(|path| drop(self.entries.remove(path)));
            if let Some(seen) = self.entries.get_mut(&folder) {
                seen.entry = Entry::Unsaved(Unsaved::Crowded);
            }
        }
    }

    /// A notice for the user, if any path that is not ignored exceeds a limit.
    pub fn describe_omissions(&self) -> Option<String> {
        let mut causes = Vec::new();
        for why in [Unsaved::Crowded, Unsaved::NoRoom, Unsaved::Large] {
            let all = self.entries.iter().filter(|(_, seen)| seen.entry == Entry::Unsaved(why));
            let names: Vec<_> = all.map(|(path, _)| format!("`{}`", display_path(path))).collect();
            let more = match names.len().saturating_sub(MAX_NAMED) {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            let named = names[..names.len().min(MAX_NAMED)].join(", ");
            causes.extend(
                (!names.is_empty()).then(|| format!("{named}{more} ({})", why.explained())),
            );
        }
        (!causes.is_empty()).then(|| format!("undo covers all but {}", causes.join(", and ")))
    }
}
