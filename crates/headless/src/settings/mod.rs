//! What a person changes through Planck.

mod config_edit;
mod defaults;
pub(crate) mod editable;
mod models;
mod proposals;
mod providers;
mod rules;
pub(crate) mod secret_store;
mod secrets;
mod skills;
mod teams;

use std::fs::File;
use std::path::PathBuf;

pub use defaults::Defaults;
pub use models::ModelInfo;
pub use proposals::Proposal;
pub(crate) use providers::Known;
pub use providers::{Connection, ProviderInfo};
pub use secrets::{SecretInfo, SecretSource};
pub use skills::SkillVersion;

use crate::planck::Core;
use crate::{Error, Planck, Workspace};

/// Where a saved secret, rule or setting holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// In this workspace alone.
    Workspace,
    /// In all of the user's workspaces.
    Global,
}

/// A skill's or a team's file, for a person to edit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileText {
    /// None for what is built in, and cannot be changed.
    pub path: Option<PathBuf>,
    /// With LF line ends.
    pub text: String,
    /// To give back with an edit, which is refused if the file has changed since.
    pub version: String,
}

impl Planck {
    /// The workspace that it is open in.
    pub fn workspace(&self) -> &Workspace {
        &self.0.workspace
    }

    /// Puts changed files into force now, and not only at the next prompt.
    pub async fn reload(&self) {
        self.0.library.refresh().await;
    }

    /// Runs `work` off the runtime's threads, on a library that is up to date.
    async fn inspect<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Core) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.reload().await;
        let core = self.0.clone();
        let done = tokio::task::spawn_blocking(move || work(&core)).await;
        done.map_err(|error| Error::Storage(error.to_string()))?
    }

    /// As [`inspect`](Self::inspect), with no other change under way. What it saves is put into force.
    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Core) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let alone = |core: &Core| core.workspace.lock_settings().and_then(|_held| work(core));
        let outcome = self.inspect(alone).await;
        self.reload().await;
        outcome
    }
}

impl Workspace {
    /// Held from the reading of a file to its saving, by every workspace, as they share the global files.
    fn lock_settings(&self) -> Result<File, Error> {
        self.lock(&self.layers()[0].join("settings.lock"))
    }

    fn config_file(&self, reach: Reach) -> PathBuf {
        self.layers()[usize::from(reach == Reach::Workspace)].join("config.json")
    }
}
