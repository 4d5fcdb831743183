//! The copy of a file that the workbench is shown in its place. All of a workspace's Planck
//! processes share it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use planck_vault::Format;

use super::disk;
use crate::{Stack, Workspace, sha256_hex};

const FOLDER: &str = "covers";

#[derive(Clone)]
pub(crate) struct Cover {
    /// What is mounted.
    pub copy: PathBuf,
    /// Whether agents' edits of it go to the real file.
    pub takes_edits: bool,
    /// What Planck last wrote to the copy, out of agents' reach.
    base: PathBuf,
}

/// What an agent has made of a cover.
pub(super) struct Edit {
    pub before: Vec<u8>,
    pub after: io::Result<Vec<u8>>,
}

impl Cover {
    pub fn of(workspace: &Workspace, path: &Path, format: Format) -> Self {
        let name = &sha256_hex(path.as_os_str().as_encoded_bytes())[..32];
        let private = workspace.state_dir().join("workbench");
        let shown = Stack::current().map_or(private.clone(), |stack| stack.shared());
        Self {
            copy: shown.join(FOLDER).join(name),
            takes_edits: format == Format::Dotenv,
            base: private.join(FOLDER).join(name).with_extension("base"),
        }
    }

    /// The copy's path in the folder that the stack's containers share.
    pub fn shared_name(&self) -> String {
        format!("{FOLDER}/{}", self.copy.file_name().unwrap_or_default().display())
    }

    pub(super) fn edit(&self) -> Option<Edit> {
        let before = fs::read(&self.base).ok().filter(|_| self.takes_edits)?;
        let after = disk::content(&self.open().ok()?);
        (after.as_ref().ok() != Some(&before)).then_some(Edit { before, after })
    }

    pub(super) fn show(&self, workspace: &Workspace, shown: &[u8]) -> io::Result<()> {
        if !self.copy.exists() {
            workspace.private_file(&self.copy).map_err(io::Error::other)?;
        }
        let copy = self.open()?;
        if disk::content(&copy).ok().as_deref() != Some(shown) {
            // With no base, a copy that a crash leaves half written is taken for no edit.
            let _ = fs::remove_file(&self.base);
            disk::overwrite(&copy, shown)?;
        }
        if fs::read(&self.base).ok().as_deref() != Some(shown) {
            workspace.private_file(&self.base).map_err(io::Error::other)?;
            fs::write(&self.base, shown)?;
        }
        Ok(())
    }

    fn open(&self) -> io::Result<File> {
        let open = || File::options().read(true).write(true).open(&self.copy);
        // A command can change its mode.
        open().or_else(|_| {
            fs::set_permissions(&self.copy, Permissions::from_mode(0o600)).and_then(|()| open())
        })
    }
}
