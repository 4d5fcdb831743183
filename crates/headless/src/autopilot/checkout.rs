//! A fresh clone of one commit in a sandbox of its own, in which a check or the reviewer runs.

use planck_protocol::git::{Survey, clone};
use planck_protocol::shell::{Exit, Finished};
use planck_sandbox::{CloneSandbox, Contents};
use tokio::runtime::Handle;

use super::git::{self, Repository};
use super::messages;
use super::runner::NO_WORKBENCH;

const OUTDATED_SETUP: &str = "A bead has the project's git-ignored files already, such as \
    node_modules and .env, and $PLANCK_WORKSPACE is its own copy of the project. So remove from \
    `autopilot.setup` whatever links or copies files from the workspace.";

/// A commit that is checked out and set up, away from every worker's files.
pub(super) struct Checkout {
    repository: Repository,
    root: String,
    clone: CloneSandbox,
    is_closed: bool,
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
        self.checkout_with(commit, bead, false).await
    }

    /// See [`Contents::is_offline`].
    pub async fn checkout_with(
        &self,
        commit: &str,
        bead: &str,
        is_offline: bool,
    ) -> Result<Checkout, CheckoutError> {
        let checkout = Checkout::new(self).map_err(CheckoutError::Unavailable)?;
        let error = match checkout.fill(commit, bead, is_offline).await {
            Ok(Ok(())) => return Ok(checkout),
            Ok(Err(why)) => CheckoutError::Setup(why),
            Err(why) => CheckoutError::Unavailable(why),
        };
        checkout.close().await;
        Err(error)
    }

    /// Why beads and checks have no sandboxes of their own here, if they have none.
    pub async fn shared_because(&self) -> Option<String> {
        let why = self.runner.workbench.as_ref()?.clones_shared_because().await?;
        Some(format!("no sandbox keeps workers from the checks, as {why}"))
    }

    /// Whether a worker's server can answer a check that is not run offline.
    pub async fn shares_localhost(&self) -> bool {
        let Some(workbench) = &self.runner.workbench else { return false };
        workbench.clones_share_localhost().await
    }

    /// Runs `autopilot.setup` in a new clone. The inner error is that command's.
    pub async fn set_up(&self, clone: &CloneSandbox) -> Result<Result<(), String>, String> {
        let settings = &self.runner.project.config().autopilot;
        let Some(setup) = &settings.setup else { return Ok(Ok(())) };
        let finished = self.runner.run_in_clone(clone, setup).await?;
        if finished.exit == Exit::Code(0) {
            return self.run(|| clone.ask(clone::ResetTracked)).await.map(Ok);
        }
        let mut said = messages::command_failed(&finished, settings.timeout);
        let workspace = self.runner.project.workspace.root().to_string_lossy();
        let names_workspace = setup.contains("PLANCK_WORKSPACE") || setup.contains(&*workspace);
        if names_workspace || setup.contains("../../") {
            said = format!("{said}\n{OUTDATED_SETUP}");
        }
        Ok(Err(format!("the command in `autopilot.setup` failed:\n{said}")))
    }
}

impl Checkout {
    fn new(repository: &Repository) -> Result<Self, String> {
        let main = repository.runner.workbench.as_ref().ok_or(NO_WORKBENCH)?;
        let clone = CloneSandbox::for_check(main).map_err(|error| error.to_string())?;
        let root = git::root(&clone.root().into());
        Ok(Self { repository: repository.clone(), root, clone, is_closed: false })
    }

    /// The inner error is set-up's.
    async fn fill(
        &self,
        commit: &str,
        bead: &str,
        is_offline: bool,
    ) -> Result<Result<(), String>, String> {
        let (repository, clone) = (&self.repository, &self.clone);
        let source = repository.ask(Survey { commit: commit.to_owned() }).await?;
        let contents = Contents { bead: bead.to_owned(), source, kept: None, is_offline };
        repository.run(|| clone.open(contents.clone(), None)).await?;
        clone.mark_ready().map_err(|error| error.to_string())?;
        repository.set_up(clone).await
    }

    /// The root to give an agent whose tools are to run here.
    pub fn root(&self) -> &str {
        &self.root
    }

    /// Runs a command in the project's folder. An error means that it could not be run.
    pub async fn run(&self, command: &str) -> Result<Finished, String> {
        self.repository.runner.run_in_clone(&self.clone, command).await
    }

    /// Returns once its processes and files are gone. Dropping it does the same in the background.
    pub async fn close(mut self) {
        remove(&self.clone).await;
        self.is_closed = true;
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if let Some(runtime) = Handle::try_current().ok().filter(|_| !self.is_closed) {
            let clone = self.clone.clone();
            runtime.spawn(async move { remove(&clone).await });
        }
    }
}

async fn remove(clone: &CloneSandbox) {
    if let Err(why) = clone.remove().await {
        tracing::warn!("the sandbox of a check could not be removed: {why}");
    }
}
