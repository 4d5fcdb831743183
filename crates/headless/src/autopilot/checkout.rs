//! A fresh copy of one commit, in which a check or the reviewer runs.

use std::fs::File;

use planck_protocol::shell::Finished;

use super::git::Repository;

/// A commit that is checked out and set up, away from every worker's files.
pub(super) struct Checkout {
    repository: Repository,
    bead: String,
    root: String,
    _turn: File,
}

/// Why there is no checkout.
pub(super) enum CheckoutError {
    /// `autopilot.setup` failed on this commit, which may be the work's fault.
    Setup(String),
    /// The sandbox or git failed, which is not.
    Unavailable(String),
}

impl Repository {
    /// `bead` is what its commands get as `PLANCK_BEAD`.
    pub async fn checkout(&self, commit: &str, bead: &str) -> Result<Checkout, CheckoutError> {
        let turn = self.lock("checkout").await.map_err(CheckoutError::Unavailable)?;
        let tree = self.check_tree();
        let root = tree.check_out(commit).await.map_err(CheckoutError::Unavailable)?;
        let set_up = tree.set_up(bead, &root).await.map_err(CheckoutError::Unavailable)?;
        set_up.map_err(CheckoutError::Setup)?;
        Ok(Checkout { repository: self.clone(), bead: bead.to_owned(), root, _turn: turn })
    }

    /// Why beads and checks have no sandboxes of their own here, if they have none.
    pub async fn shared_because(&self) -> Option<String> {
        Some("workers and checks share one sandbox".to_owned())
    }
}

impl Checkout {
    /// The root to give an agent whose tools are to run here.
    pub fn root(&self) -> &str {
        &self.root
    }

    /// Runs a command in the project's folder. An error means that it could not be run.
    pub async fn run(&self, command: &str) -> Result<Finished, String> {
        self.repository.runner.run_command(command, &self.bead, Some(&self.root)).await
    }

    /// Returns once its processes and files are gone. Dropping it does the same in the background.
    pub async fn close(self) {}
}
