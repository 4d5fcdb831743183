//! Says which state folder belongs to which project.
//!
//! A state folder is named after the path at which its project was first opened, and keeps that
//! name for good. Beside it, `<name>.json` describes the project's folder as it was last seen.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::identity::Identity;
use crate::private;
use crate::{Error, sha256_hex};

/// The folder that holds all state folders.
pub(super) struct Registry(pub PathBuf);

/// A state folder and its owner. Its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(skip)]
    pub name: String,
    /// What a PostgreSQL database calls the project. For the first project at a path, that path.
    pub origin: String,
    /// The project's folder as it was last seen.
    pub folder: Identity,
    /// The folder before a move to another disk. If that folder reappears, the move was a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    moved_from: Option<Identity>,
    /// The project has adopted other state. This state is kept, and can be adopted again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    set_aside: bool,
}

impl Entry {
    fn seen_at(self, now: Identity) -> Self {
        let is_other_disk = self.folder.path != now.path && !self.folder.has_inode_of(&now);
        let moved_from =
            if is_other_disk { self.moved_from.or(Some(self.folder)) } else { self.moved_from };
        Self { moved_from: moved_from.filter(|from| !from.has_inode_of(&now)), folder: now, ..self }
    }
}

impl Registry {
    /// The entry of the project at `root`, and whether it had to be made.
    pub fn open(&self, root: &Path) -> Result<(Entry, bool), Error> {
        let now = identify(root, Identity::of)?;
        // Nearly every start ends here.
        if let Some(entry) = self.read(&first_name(root))
            && entry.folder == now
            && !entry.set_aside
        {
            return Ok((entry, false));
        }
        // Ignore a failure to lock, so that `planck doctor` can still report a read-only folder.
        let _lock = self.lock();
        let now = identify(root, Identity::of)?;
        let (entry, is_new) = match self.own_entry(&now) {
            Some(known) if known.folder == now => return Ok((known, false)),
            Some(known) => (known.seen_at(now), false),
            None => (self.new_entry(root)?, true),
        };
        if let Err(error) = self.save(&entry) {
            tracing::warn!("{error}; if the project is moved, its sessions may not follow");
        }
        Ok((entry, is_new))
    }

    /// Gives the project at `root` the state of the project last seen at `from`. False if there is
    /// none. With `only_if_needed`, keeps the current state if it was last seen at `from`.
    pub fn adopt(&self, root: &Path, from: &Path, only_if_needed: bool) -> Result<bool, Error> {
        let _lock = self.lock()?;
        let own = self.own_entry(&identify(root, Identity::of)?);
        let path = from.to_string_lossy();
        if only_if_needed && own.as_ref().is_some_and(|own| own.folder.path == path) {
            return Ok(true);
        }
        let is_wanted = |it: &Entry| it.folder.path == path && Some(it) != own.as_ref();
        let (name, origin) = match self.entries().into_iter().find(is_wanted) {
            Some(entry) => (entry.name, entry.origin),
            None if self.is_unclaimed(&first_name(from)) => (first_name(from), path.into_owned()),
            None => return Ok(false),
        };
        if let Some(own) = own {
            self.save(&Entry { set_aside: true, ..own })?;
        }
        let folder = identify(root, Identity::with_new_tag)?;
        self.save(&Entry { name, origin, folder, moved_from: None, set_aside: false })
            .map(|()| true)
    }

    /// The last path of a missing project that `own` may be a restored copy of.
    pub fn resembling(&self, own: &Entry) -> Option<String> {
        let others = self.entries().into_iter().filter(|it| it.name != own.name && !it.set_aside);
        others.map(|it| it.folder).find(|it| it.resembles(&own.folder)).map(|it| it.path)
    }

    /// Whether a project other than `own` was the first at `root`.
    pub fn has_earlier_project(&self, root: &Path, own: &Entry) -> bool {
        own.name != first_name(root) && self.0.join(first_name(root)).is_dir()
    }

    fn own_entry(&self, now: &Identity) -> Option<Entry> {
        let mut entries = self.entries();
        entries.retain(|entry| !entry.set_aside);
        let is_original = |it: &&Entry| it.moved_from.iter().any(|from| from.is_original_of(now));
        let stayed = entries.iter().find(|entry| entry.folder.has_stayed(now));
        let moved = || entries.iter().find(|entry| entry.folder.has_moved_to(now));
        stayed.or_else(moved).or_else(|| entries.iter().find(is_original)).cloned()
    }

    /// The first project at a path also takes a state folder of that name that has no entry.
    fn new_entry(&self, root: &Path) -> Result<Entry, Error> {
        let folder = identify(root, Identity::with_new_tag)?;
        let (mut name, mut origin) = (first_name(root), folder.path.clone());
        if self.entry_file(&name).exists() && self.0.join(&name).is_dir() {
            let suffix = &sha256_hex(folder.fingerprint().as_bytes())[..8];
            (name, origin) = (format!("{name}-{suffix}"), format!("{origin} ({suffix})"));
        }
        Ok(Entry { name, origin, folder, moved_from: None, set_aside: false })
    }

    fn is_unclaimed(&self, name: &str) -> bool {
        self.0.join(name).is_dir() && self.read(name).is_none()
    }

    /// The most recently saved first.
    fn entries(&self) -> Vec<Entry> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut dated = Vec::from_iter(files.filter_map(|file| {
            let entry = self.read(file.file_name().to_str()?.strip_suffix(".json")?)?;
            Some((file.metadata().ok()?.modified().ok()?, entry))
        }));
        dated.sort_by_key(|(saved, _)| std::cmp::Reverse(*saved));
        dated.into_iter().map(|(_, entry)| entry).collect()
    }

    /// None also if a person has deleted or renamed the state folder.
    fn read(&self, name: &str) -> Option<Entry> {
        let entry: Entry = serde_json::from_slice(&fs::read(self.entry_file(name)).ok()?).ok()?;
        self.0.join(name).is_dir().then(|| Entry { name: name.to_owned(), ..entry })
    }

    fn save(&self, entry: &Entry) -> Result<(), Error> {
        let state = self.0.join(&entry.name);
        private::folder(&state).map_err(|error| private::failure(&state, &error))?;
        let json =
            serde_json::to_string(entry).map_err(|error| Error::Storage(error.to_string()))?;
        private::save_durably(&self.entry_file(&entry.name), &json)
    }

    fn entry_file(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }

    fn lock(&self) -> Result<fs::File, Error> {
        private::lock(&self.0.with_extension("lock"))
    }
}

/// The name of the state folder of the first project at `root`.
fn first_name(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("{name}-{}", &sha256_hex(root.as_os_str().as_bytes())[..12])
}

fn identify(root: &Path, how: fn(&Path) -> std::io::Result<Identity>) -> Result<Identity, Error> {
    how(root).map_err(|error| private::failure(root, &error))
}
