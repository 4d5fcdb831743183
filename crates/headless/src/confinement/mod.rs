//! Keeps the workbench from what an agent must not have.

use crate::planck::Core;

impl Core {
    /// Why nothing confines commands here, though the configuration asks for it.
    pub async fn unconfined_because(&self) -> Option<String> {
        None
    }

    /// What an agent with these tools is told of its confinement.
    pub fn confinement_instructions(&self, _tools: &[&str]) -> Option<String> {
        None
    }
}
