//! Puts the user's settings for package managers in the workbench's own home, where each program
//! looks for them. Commands can write there, so only a confined process can do it safely.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use crate::lock;

/// What was last put in this home, by any workbench.
const RECORD: &str = ".planck-mirrors.json";

type Files = BTreeMap<PathBuf, String>;

/// Remembers the files of the last call, so that most calls touch no disk.
#[derive(Default)]
pub struct HomeFiles(Mutex<Option<Files>>);

impl HomeFiles {
    /// A command's own changes to a file stay until the user's settings for that file change.
    pub fn provide(&self, wanted: &Files) {
        let mut last = lock(&self.0);
        let Some(home) = std::env::home_dir().filter(|_| last.as_ref() != Some(wanted)) else {
            return;
        };
        let record = Some(home.join(RECORD)).filter(|record| record.is_file());
        let record = record.and_then(|record| serde_json::from_slice(&fs::read(record).ok()?).ok());
        let earlier: Files = record.unwrap_or_default();
        for name in BTreeSet::from_iter(earlier.keys().chain(wanted.keys())) {
            if earlier.get(name) != wanted.get(name) || !home.join(name).exists() {
                let _ = put(&home, name, wanted.get(name));
            }
        }
        if earlier != *wanted {
            let _ = put(&home, RECORD.as_ref(), serde_json::to_string(wanted).ok().as_ref());
        }
        *last = Some(wanted.clone());
    }
}

/// Replaces or removes a file, unless a link leads to it: that is the user's own, opened by
/// `readable_paths` or `writable_paths`.
fn put(home: &Path, name: &Path, text: Option<&String>) -> io::Result<()> {
    let (path, mut parts) = (home.join(name), name.ancestors());
    if parts.any(|part| part.file_name().is_some() && home.join(part).is_symlink()) {
        return Ok(());
    }
    let Some(text) = text else { return fs::remove_file(path) };
    let folder = path.parent().unwrap_or(home);
    fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&draft, text)?;
    Ok(draft.persist(path).map(drop)?)
}
