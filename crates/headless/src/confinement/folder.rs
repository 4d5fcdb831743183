//! The folder of one running workbench: its scratch space, and what the harness gives it to read.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Stack, Workspace, random_hex};

pub(super) struct RunFolder {
    path: PathBuf,
    /// A folder that nobody holds was left by a process that died.
    _held: File,
}

impl RunFolder {
    /// Not under the workspace's state, because sockets in the scratch space need short paths.
    pub fn create(workspace: &Workspace) -> io::Result<Self> {
        let shared = Stack::current().map(|stack| stack.shared());
        let all = shared.unwrap_or_else(|| workspace.layers()[0].clone()).join("run");
        workspace.private_folder(&all)?;
        let path = all.canonicalize()?.join(random_hex::<4>());
        workspace.private_folder(&path)?;
        let held = File::open(&path)?;
        // In the stack a command can see it, and could keep us waiting.
        held.try_lock()?;
        let folder = Self { path, _held: held };
        fs::create_dir(folder.given())?;
        fs::create_dir(folder.scratch())?;
        std::thread::spawn(move || remove_abandoned(&all));
        Ok(folder)
    }

    pub fn scratch(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// Read-only inside.
    pub fn given(&self) -> PathBuf {
        self.path.join("etc")
    }

    /// Replaces a file of [`given`](Self::given) at once, since a command may be reading it.
    pub fn give(&self, name: &str, text: &str) -> io::Result<()> {
        let draft = self.path.join(name);
        fs::write(&draft, text)?;
        fs::rename(draft, self.given().join(name))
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
        // An empty one may be new, and about to be locked.
        let is_used = fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_some());
        if is_used && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(path);
        }
    }
}
