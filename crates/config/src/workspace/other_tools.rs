//! The folders that Planck shares with other tools: `.claude` and `.agents`.
//!
//! A mount protects only what exists, and Planck does not make these folders in a project that has
//! none. So a command could make one, or replace a link of that name. While a workbench runs, a
//! note in the state folder says what was there at its start. A folder that differs from its note
//! is *held*: nothing is loaded from it until a person has trusted the project.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use planck_protocol::guarded::OTHER_FOLDERS;

use crate::{Error, Workspace, home_of, private};

/// A folder that no mount protects, for as long as one workbench runs.
pub struct UnguardedFolder {
    workspace: Workspace,
    name: &'static str,
    /// Every running workbench holds a shared lock on it.
    note: File,
}

impl Workspace {
    /// The user's folders of skills, commands and agents. A later one wins.
    #[doc(hidden)]
    pub fn personal_folders(&self) -> [PathBuf; 3] {
        let [claude, agents] = OTHER_FOLDERS.map(|name| home_of(self).join(name));
        [claude, agents, self.global_dir()]
    }

    /// The project's folders of skills, commands and agents. A later one wins.
    #[doc(hidden)]
    pub fn project_folders(&self) -> [PathBuf; 3] {
        let [claude, agents] = OTHER_FOLDERS.map(|name| self.root().join(name));
        [claude, agents, self.planck_dir()]
    }

    /// The names of the folders that an agent may have made.
    pub(crate) fn held_folders(&self) -> Vec<&'static str> {
        OTHER_FOLDERS.into_iter().filter(|name| self.is_held(name)).collect()
    }

    /// Call when a person has accepted the folder of this name as it is.
    pub(crate) fn release(&self, name: &str) -> Result<(), Error> {
        if !self.is_held(name) {
            return Ok(());
        }
        let (folder, path) = (self.root().join(name), self.note_path(name));
        // A link can be replaced again, so it keeps a note.
        let text = if folder.is_symlink() { describe(&folder) } else { String::new() };
        write(&private::file(&path)?, &text).map_err(|error| private::failure(&path, &error))
    }

    /// Call before a workbench starts. Notes each folder that is missing or is a link.
    #[doc(hidden)]
    pub fn note_unguarded_folders(&self) -> Result<Vec<UnguardedFolder>, Error> {
        let mut unguarded = Vec::new();
        for name in OTHER_FOLDERS {
            let (folder, path) = (self.root().join(name), self.note_path(name));
            if folder.exists() && !folder.is_symlink() {
                continue;
            }
            let note = private::file(&path)?;
            let noted = note.lock_shared().and_then(|()| match self.is_held(name) {
                true => Ok(()),
                false => write(&note, &describe(&folder)),
            });
            noted.map_err(|error| private::failure(&path, &error))?;
            unguarded.push(UnguardedFolder { workspace: self.clone(), name, note });
        }
        Ok(unguarded)
    }

    fn is_held(&self, name: &str) -> bool {
        let folder = self.root().join(name);
        let differs = |noted: String| !noted.is_empty() && noted != describe(&folder);
        folder.exists() && fs::read_to_string(self.note_path(name)).is_ok_and(differs)
    }

    fn note_path(&self, name: &str) -> PathBuf {
        self.state_dir().join("unguarded").join(name.trim_start_matches('.'))
    }
}

impl UnguardedFolder {
    /// Call when the workbench's commands have ended. Once the last workbench has, whatever
    /// appears is a person's work.
    pub fn close(&self) {
        if self.note.try_lock().is_ok() && !self.workspace.is_held(self.name) {
            let _ = self.note.set_len(0);
        }
        let _ = self.note.unlock();
    }
}

fn describe(folder: &Path) -> String {
    format!("{:?}", (folder.read_link().ok(), folder.canonicalize().ok()))
}

/// In place, since others hold a lock on this file.
fn write(note: &File, text: &str) -> io::Result<()> {
    note.write_all_at(text.as_bytes(), 0)?;
    note.set_len(text.len() as u64)
}
