//! What the batteries are told of the workspace and its configuration.

use std::ops::Deref;
use std::path::PathBuf;

use planck_protocol::batteries::BatterySettings;
pub(crate) use planck_protocol::batteries::{Beads, Embeddings, RemoteEmbeddings, Typesense};
use serde::Deserialize;

use crate::http::WayOut;

/// The batteries' settings. Read them from the JSON that `planck_headless` gives.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Settings(BatterySettings);

impl Deref for Settings {
    type Target = BatterySettings;

    fn deref(&self) -> &BatterySettings {
        &self.0
    }
}

impl Settings {
    /// For a long-lived process: index and watch the workspace from the start, and not only from
    /// the first search.
    #[must_use]
    pub fn eager(self, eager: bool) -> Self {
        Self(BatterySettings { eager, ..self.0 })
    }

    /// Planck's own files and folders, which no battery may read for an agent. They are given by
    /// their real paths, since a link can put them inside the workspace.
    pub(crate) fn private_paths(&self) -> Vec<PathBuf> {
        // The parent folders hold the state of other workspaces, and the user's keys.
        let [all_state, home] =
            [&self.state_dir, &self.cache_dir].map(|it| it.parent().unwrap_or(it).to_owned());
        let layers = [self.root.join(".planck"), home.clone()];
        let files = layers.iter().flat_map(|layer| [layer.join(".env"), layer.join("config.json")]);
        files.chain([all_state, home]).map(|path| path.canonicalize().unwrap_or(path)).collect()
    }

    pub(crate) fn way_out(&self) -> WayOut {
        WayOut(self.internet_proxy.clone())
    }

    pub(crate) fn is_in_container(&self) -> bool {
        self.internet_proxy.is_some()
    }

    /// In the stack, what to do about a server that does not work. The usual advice, to correct its
    /// address, does not apply there, because Compose sets that.
    pub(crate) fn stack_advice(&self, service: &str) -> Option<String> {
        self.is_in_container().then(|| {
            format!(
                "The user can see why with `planck-stack logs {service}`, and start it with \
                 `planck-stack start`"
            )
        })
    }
}
