//! What a person changes through Planck: models, defaults, credential rules, skills and teams.

mod config_edit;
mod defaults;
mod models;
mod providers;
mod rules;
mod skills;
mod teams;
mod webhook;

use std::sync::Arc;

use planck_config::{Error, Project};
use planck_store::Database;

use crate::tools::ToolNames;

pub use defaults::Defaults;
pub use models::ModelInfo;
pub use providers::Connection;
pub use skills::SkillVersion;

/// Reads and edits the files of a workspace's configuration. What it saves is in force at once.
#[derive(Clone)]
pub struct Settings {
    pub(crate) project: Arc<Project>,
    /// For the cost of testing a model.
    pub(crate) database: Arc<Database>,
    /// For the tools that the default team has without listing them.
    pub(crate) tool_names: ToolNames,
}

impl Settings {
    /// Runs `work` off the runtime's threads, once the files have been read again.
    async fn inspect<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Project) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.project.refresh().await;
        let project = self.project.clone();
        let done = tokio::task::spawn_blocking(move || work(&project)).await;
        done.map_err(|error| Error::Storage(error.to_string()))?
    }

    /// As [`inspect`](Self::inspect), with no other change under way. What it saves is put into force.
    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Project) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let alone =
            |project: &Project| project.workspace.lock_settings().and_then(|_held| work(project));
        let outcome = self.inspect(alone).await;
        self.project.refresh().await;
        outcome
    }
}
