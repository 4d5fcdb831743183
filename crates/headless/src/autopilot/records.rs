//! What the state folder remembers about the integration branch, as neither git nor the board can.

use std::fs;
use std::path::PathBuf;

use planck_config::{private, sha256_hex};

use super::git::Repository;

impl Repository {
    /// The person's branch for which the landed work is meant. They may try that work on others.
    pub fn home_branch(&self) -> Option<String> {
        fs::read_to_string(self.record("home", &self.branch)).ok()
    }

    pub fn set_home_branch(&self, name: &str) -> Result<(), String> {
        let path = self.record("home", &self.branch);
        private::save(&path, name).map_err(|error| error.to_string())
    }

    /// Whether this project's board has had this bead. Another project in the same repository
    /// shares the integration branch, and its beads must not be taken for deleted ones.
    pub fn is_own_bead(&self, id: &str) -> bool {
        self.record("landed", id).exists()
    }

    pub fn note_own_bead(&self, id: &str) -> Result<(), String> {
        private::file(&self.record("landed", id)).map(drop).map_err(|error| error.to_string())
    }

    fn record(&self, kind: &str, name: &str) -> PathBuf {
        let folder = self.runner.project.workspace.state_dir().join("autopilot").join(kind);
        folder.join(sha256_hex(name.as_bytes()))
    }
}
