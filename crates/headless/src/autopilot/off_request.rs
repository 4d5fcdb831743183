//! Asks another process to switch its run off. Only PostgreSQL relays commands, so on SQLite this
//! is how the board's switch reaches a `planck run`.

use std::fs;
use std::path::PathBuf;

use planck_config::Error;

use crate::session::Session;

/// An empty file in the state folder, which a run looks for before each step.
pub(super) struct OffRequest(PathBuf);

impl OffRequest {
    pub fn of(session: &Session) -> Self {
        Self(session.state_file("autopilot-off"))
    }

    pub fn make(&self) -> Result<(), Error> {
        let failed = |error| Error::Storage(format!("{}: {error}", self.0.display()));
        fs::write(&self.0, "").map_err(failed)
    }

    pub fn is_made(&self) -> bool {
        self.0.exists()
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
