//! The scanner's state that outlives the process, in `secret-files.json`. It holds no secret.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::disk::Stamp;
use crate::{Workspace, private};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SavedState {
    /// The `.env` files that have been covered, with their inodes. They stay covered, whatever an agent
    /// does to `.gitignore`, to git's index or to the folders above them.
    pub covered: BTreeMap<PathBuf, u64>,
    /// The `.env` files that agents created, each with its stamp after the agent's call.
    pub made: BTreeMap<PathBuf, Stamp>,
    /// Hashes of the values that agents made up themselves, such as a test database's password.
    pub typed: BTreeSet<String>,
}

impl SavedState {
    pub fn load(workspace: &Workspace) -> Self {
        let bytes = fs::read(file(workspace)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn save(mut self, workspace: &Workspace) -> Result<(), String> {
        // JSON keys must be UTF-8.
        self.covered.retain(|path, _| path.to_str().is_some());
        self.made.retain(|path, _| path.to_str().is_some());
        let text = serde_json::to_string(&self).map_err(|error| error.to_string())?;
        private::save(&file(workspace), &text).map_err(|error| error.to_string())
    }
}

fn file(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("secret-files.json")
}
