//! A cover is the redacted copy of a file that is mounted over it in the workbench. All Planck
//! processes of a workspace share the same copy.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use planck_vault::Format;

use super::disk;
use crate::{Workspace, private, sha256_hex};

const FOLDER: &str = "covers";

#[derive(Clone)]
pub struct Cover {
    /// The file that is mounted.
    pub copy: PathBuf,
    /// Whether an agent's edits of the copy are applied to the real file.
    pub takes_edits: bool,
    /// What Planck last wrote to the copy, out of agents' reach.
    base: PathBuf,
}

/// A cover's content before and after an agent edited it.
pub(super) struct Edit {
    pub before: Vec<u8>,
    pub after: io::Result<Vec<u8>>,
}

impl Cover {
    pub fn of(workspace: &Workspace, path: &Path, format: Format) -> Self {
        let name = &sha256_hex(path.as_os_str().as_encoded_bytes())[..32];
        let private = workspace.state_dir().join("workbench");
        let visible = workspace.stack().map_or(private.clone(), |stack| stack.shared());
        Self {
            copy: visible.join(FOLDER).join(name),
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

    pub(super) fn write_copy(&self, visible: &[u8]) -> io::Result<()> {
        if !self.copy.exists() {
            private::file(&self.copy).map_err(io::Error::other)?;
        }
        let copy = self.open()?;
        if disk::content(&copy).ok().as_deref() != Some(visible) {
            // Remove the base first, so that a copy half written in a crash does not look like an
            // edit.
            let _ = fs::remove_file(&self.base);
            disk::overwrite(&copy, visible)?;
        }
        if fs::read(&self.base).ok().as_deref() != Some(visible) {
            private::file(&self.base).map_err(io::Error::other)?;
            fs::write(&self.base, visible)?;
        }
        Ok(())
    }

    fn open(&self) -> io::Result<File> {
        let open = || File::options().read(true).write(true).open(&self.copy);
        // A command may have changed the file's mode.
        open().or_else(|_| {
            fs::set_permissions(&self.copy, Permissions::from_mode(0o600)).and_then(|()| open())
        })
    }
}
