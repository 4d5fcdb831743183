//! What a person changes through Planck.

mod editable;
pub(crate) mod secret_store;
mod secrets;

use std::fs::File;

pub use secrets::{SecretInfo, SecretSource};

use crate::{Error, Planck, Workspace};

/// Where a saved secret, rule or setting holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// In this workspace alone.
    Workspace,
    /// In all of the user's workspaces.
    Global,
}

impl Planck {
    /// The workspace that it is open in.
    pub fn workspace(&self) -> &Workspace {
        &self.0.workspace
    }
}

impl Workspace {
    /// Held from the reading of a file to its saving, by every workspace, as they share the global files.
    fn lock_settings(&self) -> Result<File, Error> {
        self.lock(&self.layers()[0].join("settings.lock"))
    }
}
