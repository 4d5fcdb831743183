//! The user's repository and its branches. Git runs in the workbench, which is sent typed requests.

use std::fs::File;
use std::time::Duration;

use planck_config::Error;
use planck_protocol::git::{self, Comparison, FilePath, GitError, Operation, Readiness};

use super::Runner;

pub(super) use super::worktree::Worktree;
pub(super) use planck_protocol::git::Change;

const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_DIFF_BYTES: usize = 1_000_000;

/// The workspace's repository, and its integration branch.
#[derive(Clone)]
pub(super) struct Repository {
    pub runner: Runner,
    pub branch: String,
}

impl Runner {
    /// Sends an operation on the user's repository, for a caller outside autopilot.
    pub async fn git<O: Operation + Clone>(&self, operation: O) -> Result<O::Output, String> {
        Repository::find(self).ok_or("the workspace is in no git repository")?.ask(operation).await
    }
}

impl Repository {
    /// With the configured branch. None in a plain folder.
    pub fn find(runner: &Runner) -> Option<Self> {
        let is_there =
            runner.project.workspace.root().ancestors().any(|above| above.join(".git").exists());
        let branch = runner.project.config().autopilot.branch.clone();
        is_there.then(|| Self { runner: runner.clone(), branch })
    }

    /// Held while a batch of beads is checked and landed, or the integration branch is rebuilt.
    pub async fn landing_lock(&self) -> Result<File, String> {
        self.lock("landing").await
    }

    /// The landing lock, unless another holds it.
    pub async fn try_landing_lock(&self) -> Result<Option<File>, String> {
        self.runner.try_lock("landing", 1).await
    }

    /// Held while a card's review is read and written. Take it after the landing lock.
    pub async fn decision_lock(&self) -> Result<File, String> {
        self.lock("decisions").await
    }

    pub async fn lock(&self, name: &str) -> Result<File, String> {
        let taken = self.runner.try_lock(name, u32::MAX).await?;
        taken.ok_or_else(|| format!("the {name} lock is never let go"))
    }

    /// Creates the integration branch, or brings it up to date, before a run.
    pub async fn prepare(&self) -> Result<Readiness, String> {
        // An agent's root is stored as text.
        if self.runner.project.workspace.root().to_str().is_none() {
            return Err("the workspace's path is not UTF-8; rename its folder".to_owned());
        }
        let _lock = self.lock("git").await?;
        self.run(|| self.send(git::PrepareBranch { branch: self.branch.clone() })).await
    }

    /// How the integration branch compares with the user's, if both exist.
    pub async fn compare(&self) -> Result<Option<Comparison>, String> {
        self.run(|| self.send(git::CompareBranch { branch: self.branch.clone() })).await
    }

    /// Sends an operation on the user's repository.
    pub async fn ask<O: Operation + Clone>(&self, operation: O) -> Result<O::Output, String> {
        self.run(|| self.send(operation.clone())).await
    }

    pub async fn diff(&self, base: &str, commit: &str) -> Result<String, Error> {
        let max_bytes = MAX_DIFF_BYTES;
        let diff = || self.send(git::Diff { base: base.into(), commit: commit.into(), max_bytes });
        let gone = |why| Error::NotFound(format!("the repository cannot show that work: {why}"));
        self.run(diff).await.map_err(gone)
    }

    /// Sends the requests, and sends them all once more if the workbench was replaced meanwhile.
    pub async fn run<T, F>(&self, requests: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, GitError>>,
    {
        self.runner.require_permission_for_git().await?;
        match requests().await {
            Err(GitError::NoAnswer(_)) => {}
            result => return result.map_err(|error| error.to_string()),
        }
        requests().await.map_err(|error| error.to_string())
    }

    pub async fn send<O: Operation>(&self, operation: O) -> Result<O::Output, GitError> {
        let repository = self.runner.project.workspace.root().into();
        let request = git::Request { repository, timeout: TIMEOUT, operation: operation.into() };
        self.runner.ask(git::TOOL, request).await.map_err(GitError::NoAnswer)?
    }
}

/// A clone's folder, as an agent's root is stored.
pub(super) fn root(folder: &FilePath) -> String {
    folder.as_path().to_string_lossy().into_owned()
}

/// For the commit of a bead's work.
pub(super) fn message(id: &str, title: &str) -> String {
    let line = |text: &str| text.replace(char::is_control, " ");
    format!("{}\n\nBead: {}", line(title), line(id))
}
