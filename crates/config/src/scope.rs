//! Whether a saved setting holds in one workspace or in all.

use std::fs::File;
use std::path::PathBuf;

use crate::{Error, Workspace, private};

/// Where a saved secret, rule or setting holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingScope {
    /// In this workspace alone.
    Workspace,
    /// In all of the user's workspaces.
    Global,
}

impl Workspace {
    /// Held from reading a settings file until saving it. All workspaces share this lock, because
    /// they share the global files.
    #[doc(hidden)]
    pub fn lock_settings(&self) -> Result<File, Error> {
        private::lock(&self.global_dir().join("settings.lock"))
    }

    #[doc(hidden)]
    pub fn config_file(&self, scope: SettingScope) -> PathBuf {
        let folder = match scope {
            SettingScope::Global => self.global_dir(),
            SettingScope::Workspace => self.planck_dir(),
        };
        folder.join("config.json")
    }
}
