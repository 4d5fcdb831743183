//! Tracks which paths may have changed. A folder without a watch always counts as changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::inotify::{Event, Queue, Watch};
use super::rules::IGNORE_FILES;

/// Past this many, checking everything is as quick.
const MAX_CHANGED_PATHS: usize = 10_000;

/// Its paths are relative to the root, which is the empty path.
pub struct Watcher {
    queue: Option<Arc<Queue>>,
    /// Read at first need.
    max_watches: Option<usize>,
    watches: BTreeMap<PathBuf, Watch>,
    folders: HashMap<Watch, PathBuf>,
    /// Nothing below these is watched either.
    unwatched: BTreeSet<PathBuf>,
}

impl Watcher {
    pub fn new(queue: Option<Arc<Queue>>) -> Self {
        let (watches, folders, unwatched) = Default::default();
        Self { queue, max_watches: None, watches, folders, unwatched }
    }

    /// The paths at or below which anything may have changed since they were walked. None of them
    /// is below another.
    pub fn take_changed(&mut self) -> BTreeSet<PathBuf> {
        let (mut changed, mut is_lost) = (BTreeSet::new(), false);
        let mut note = |event: Event| match event {
            Event::Changed(watch, name) if changed.len() < MAX_CHANGED_PATHS => {
                let name = name.filter(|name| IGNORE_FILES.iter().all(|rules| name != rules));
                let folder = self.folders.get(&watch);
                changed.extend(folder.map(|it| name.map_or_else(|| it.clone(), |n| it.join(n))));
            }
            _ => is_lost = true,
        };
        self.queue.iter().for_each(|queue| queue.drain(&mut note));
        changed.extend(is_lost.then(PathBuf::new));
        changed.extend(self.unwatched.iter().cloned());
        let mut topmost = BTreeSet::<PathBuf>::new();
        for path in changed {
            if !topmost.last().is_some_and(|above| path.starts_with(above)) {
                topmost.insert(path);
            }
        }
        topmost
    }

    /// Call it before `paths` are walked, and give its result to [`release`](Self::release) after.
    pub fn forget(&mut self, paths: &BTreeSet<PathBuf>) -> Vec<Watch> {
        let mut old = Vec::new();
        for path in paths {
            let below = self.watches.range(path.clone()..).map(|(folder, _)| folder);
            for folder in Vec::from_iter(below.take_while(|it| it.starts_with(path)).cloned()) {
                old.extend(self.watches.remove(&folder));
            }
        }
        self.unwatched.retain(|folder| !folder.ancestors().any(|it| paths.contains(it)));
        old
    }

    /// Ends those of the `old` watches that the walk has not renewed.
    pub fn release(&mut self, old: Vec<Watch>) {
        for watch in old {
            let folder = self.folders.get(&watch);
            if folder.and_then(|folder| self.watches.get(folder)) != Some(&watch) {
                self.folders.remove(&watch);
                self.queue.iter().for_each(|queue| queue.remove(watch));
            }
        }
    }

    pub fn watch(&mut self, folder: &Path, absolute: &Path) {
        if folder.ancestors().any(|above| self.unwatched.contains(above)) {
            return;
        }
        let has_room = self.watches.len() < *self.max_watches.get_or_insert_with(max_watches);
        match self.queue.as_ref().filter(|_| has_room).and_then(|queue| queue.add(absolute)) {
            Some(watch) => {
                self.watches.insert(folder.to_owned(), watch);
                self.folders.insert(watch, folder.to_owned());
            }
            None => drop(self.unwatched.insert(folder.to_owned())),
        }
    }
}

/// Half of the user's inotify limit, since editors and build tools need watches too.
fn max_watches() -> usize {
    let number = |text: String| text.trim().parse::<usize>().ok();
    let limit = || std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
    let chosen = std::env::var("PLANCK_MAX_WATCHES").ok().and_then(number);
    chosen.unwrap_or_else(|| limit().and_then(number).unwrap_or(8_192) / 2)
}
