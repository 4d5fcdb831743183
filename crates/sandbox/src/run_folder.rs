//! The folder of one running workbench: its scratch space, and configuration from the harness.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use planck_config::{Stack, Workspace, private, random_hex};

pub(crate) struct RunFolder {
    path: PathBuf,
    /// Locked while in use. An unlocked folder was left by a process that died.
    _held: File,
}

impl RunFolder {
    /// Not under the workspace's state, because sockets in the scratch space need short paths.
    pub fn create(workspace: &Workspace) -> io::Result<Self> {
        let shared = workspace.stack().map(Stack::shared);
        let all = shared.unwrap_or_else(|| workspace.global_dir()).join("run");
        private::folder(&all)?;
        let path = all.canonicalize()?.join(random_hex::<4>());
        private::folder(&path)?;
        let held = File::open(&path)?;
        // Do not block: in the stack a command can see the folder, and could hold its lock.
        held.try_lock()?;
        let folder = Self { path, _held: held };
        fs::create_dir(folder.config_dir())?;
        fs::create_dir(folder.scratch())?;
        std::thread::spawn(move || remove_abandoned(&all));
        Ok(folder)
    }

    pub fn scratch(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// The folder of files from the harness. It is read-only in the sandbox.
    pub fn config_dir(&self) -> PathBuf {
        self.path.join("etc")
    }

    /// Replaces a file in [`config_dir`](Self::config_dir) atomically, as a command may be reading
    /// it.
    pub fn write_config(&self, name: &str, text: &str) -> io::Result<()> {
        let draft = self.path.join(name);
        fs::write(&draft, text)?;
        fs::rename(draft, self.config_dir().join(name))
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        self.remove();
    }
}

fn remove_abandoned(all: &Path) {
    for path in fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()) {
        // An empty folder may be new, and about to be locked.
        let is_used = fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_some());
        if is_used && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(path);
        }
    }
}
