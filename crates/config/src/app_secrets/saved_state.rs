//! The scanner's state that outlives the process, in `secret-files.json`. It has only hashes
//! of values.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::disk::Stamp;
use crate::{Workspace, private, sha256_hex};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SavedState {
    /// The `.env` files that have been covered, with their inodes. They stay covered, whatever an agent
    /// does to `.gitignore`, to git's index or to the folders above them.
    pub covered: BTreeMap<PathBuf, u64>,
    /// The `.env` files that agents created, each with its stamp after the agent's call.
    pub made: BTreeMap<PathBuf, Stamp>,
    /// Hashes of the values that agents know anyway: those that they made up themselves, such as a
    /// test database's password, and those of examples.
    pub typed: BTreeSet<String>,
    /// Hashes of the user's values that have been hidden. Agents can commit, so what git says later
    /// does not reveal them.
    pub hidden: BTreeSet<String>,
}

impl SavedState {
    pub fn has_hidden(&self, value: &str) -> bool {
        self.hidden.contains(&sha256_hex(value.as_bytes()))
    }

    pub fn keep_hidden<'a>(&mut self, values: impl Iterator<Item = &'a str>) {
        self.hidden.extend(values.map(|value| sha256_hex(value.as_bytes())));
    }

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
