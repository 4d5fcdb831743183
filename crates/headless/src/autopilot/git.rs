//! Work trees and branches. Git runs in the workbench, which is sent typed requests.

use std::fs::File;
use std::time::Duration;

use planck_config::{Error, sha256_hex};
use planck_protocol::git::{
    self, BeadWorktree, Comparison, FilePath, GitError, Opened, Operation, Prepared, Readiness,
    TREE_PREFIX,
};
use planck_protocol::shell::Exit;

use super::{Runner, messages};

pub(super) use planck_protocol::git::Change;

const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_DIFF_BYTES: usize = 1_000_000;
const MAX_SLUG_CHARS: usize = 60;

/// The workspace's repository, and its integration branch.
#[derive(Clone)]
pub(super) struct Repository {
    pub runner: Runner,
    pub branch: String,
}

/// One bead's work tree and branch, or the work tree of the checks.
#[derive(Clone)]
pub(super) struct Worktree {
    repository: Repository,
    slug: String,
    holder: String,
}

impl Repository {
    /// With the configured branch. None in a plain folder.
    pub fn find(runner: &Runner) -> Option<Self> {
        let is_there =
            runner.project.workspace.root().ancestors().any(|above| above.join(".git").exists());
        let branch = runner.project.config().autopilot.branch.clone();
        is_there.then(|| Self { runner: runner.clone(), branch })
    }

    pub fn worktree(&self, bead: &str, holder: &str) -> Worktree {
        Worktree { repository: self.clone(), slug: slug(bead), holder: holder.to_owned() }
    }

    /// Held while a batch of beads is checked and landed.
    pub async fn landing_lock(&self) -> Result<File, String> {
        self.lock("landing").await
    }

    /// Where checks run, one at a time. The dot in its name avoids a clash with any bead's
    /// work tree, and the hash avoids one with another workspace in the repository.
    pub fn check_tree(&self) -> Worktree {
        let workspace =
            sha256_hex(self.runner.project.workspace.root().as_os_str().as_encoded_bytes());
        let slug = format!("checks.{}", &workspace[..8]);
        Worktree { repository: self.clone(), slug, holder: String::new() }
    }

    /// Does nothing if another run's check is using the tree. That run will remove it.
    pub async fn remove_check_tree(&self) -> Result<(), String> {
        if let Some(_unused) = self.runner.try_lock("checkout", 1).await? {
            self.change(|| self.send(git::RemoveCheckout { name: self.check_tree().name() }))
                .await?;
        }
        Ok(())
    }

    pub async fn lock(&self, name: &str) -> Result<File, String> {
        let taken = self.runner.try_lock(name, u32::MAX).await?;
        taken.ok_or_else(|| format!("the {name} lock is never let go"))
    }

    /// Creates the integration branch, or brings it up to date, before a run.
    pub async fn prepare(&self) -> Result<Readiness, String> {
        self.change(|| self.send(git::PrepareBranch { branch: self.branch.clone() })).await
    }

    /// How the integration branch compares with the user's, if both exist.
    pub async fn compare(&self) -> Result<Option<Comparison>, String> {
        self.run(|| self.send(git::CompareBranch { branch: self.branch.clone() })).await
    }

    /// Sends an operation that changes no work tree of autopilot's.
    pub async fn ask<O: Operation + Clone>(&self, operation: O) -> Result<O::Output, String> {
        self.run(|| self.send(operation.clone())).await
    }

    pub async fn diff(&self, base: &str, commit: &str) -> Result<String, Error> {
        let max_bytes = MAX_DIFF_BYTES;
        let diff = || self.send(git::Diff { base: base.into(), commit: commit.into(), max_bytes });
        let gone = |why| Error::NotFound(format!("the repository cannot show that work: {why}"));
        self.run(diff).await.map_err(gone)
    }

    /// As [`run`](Self::run), but one at a time, since git fails on a work tree that is half made.
    async fn change<T, F>(&self, requests: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, GitError>>,
    {
        let _lock = self.lock("git").await?;
        self.run(requests).await
    }

    /// Sends the requests, and sends them all once more if the workbench was replaced meanwhile.
    async fn run<T, F>(&self, requests: impl Fn() -> F) -> Result<T, String>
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

    async fn send<O: Operation>(&self, operation: O) -> Result<O::Output, GitError> {
        let repository = self.runner.project.workspace.root().into();
        let request = git::Request { repository, timeout: TIMEOUT, operation: operation.into() };
        self.runner.ask(git::TOOL, request).await.map_err(GitError::NoAnswer)?
    }
}

impl Worktree {
    pub fn branch(&self) -> String {
        format!("autopilot/{}", self.slug)
    }

    fn name(&self) -> String {
        format!("{TREE_PREFIX}{}", self.slug)
    }

    fn of_bead(&self) -> BeadWorktree {
        BeadWorktree {
            name: self.name(),
            branch: self.branch(),
            integration: self.repository.branch.clone(),
            holder: self.holder.clone(),
        }
    }

    pub async fn open(&self) -> Result<Opened, String> {
        let repository = &self.repository;
        repository.change(|| repository.send(git::OpenWorktree { worktree: self.of_bead() })).await
    }

    /// Checks `commit` out in the work tree of the checks, and returns the folder to run them in.
    pub async fn check_out(&self, commit: &str) -> Result<String, String> {
        let repository = &self.repository;
        let request = || git::OpenCheckout { name: self.name(), commit: commit.to_owned() };
        Ok(root(&repository.change(|| repository.send(request())).await?))
    }

    /// Makes a work tree that has just been opened ready for use. The inner error is set-up's.
    pub async fn set_up(&self, bead: &str, root: &str) -> Result<Result<(), String>, String> {
        let (repository, runner) = (&self.repository, &self.repository.runner);
        let settings = &runner.project.config().autopilot;
        if let Some(setup) = &settings.setup {
            let finished = runner.run_command(setup, bead, Some(root)).await?;
            if finished.exit != Exit::Code(0) {
                let said = messages::command_failed(&finished, settings.timeout);
                return Ok(Err(format!("the command in `autopilot.setup` failed:\n{said}")));
            }
        }
        repository.change(|| repository.send(git::FinishSetup { name: self.name() })).await.map(Ok)
    }

    /// The worker's files that git ignores, one per line.
    pub async fn ignored_files(&self) -> Option<String> {
        self.list_ignored(false).await
    }

    /// Like [`Self::ignored_files`], but None after the first call for this work tree.
    pub async fn ignored_files_once(&self) -> Option<String> {
        self.list_ignored(true).await
    }

    async fn list_ignored(&self, once: bool) -> Option<String> {
        let repository = &self.repository;
        let list = || repository.send(git::ListIgnored { worktree: self.of_bead(), once });
        let files = repository.change(list).await.ok().filter(|files| !files.is_empty())?;
        Some(FilePath::join_all(&files, "\n"))
    }

    /// Leaves the bead's work in its work tree, as one commit on top of the integration branch.
    pub async fn prepare_landing(&self, message: &str) -> Result<Prepared<Change>, String> {
        let repository = &self.repository;
        let requests = || async {
            let commit = git::CommitWork { worktree: self.of_bead(), message: message.into() };
            if let Prepared::Blocked(obstacle) = repository.send(commit).await? {
                return Ok(Prepared::Blocked(obstacle));
            }
            let onto =
                repository.send(git::ReadBranch { branch: repository.branch.clone() }).await?;
            let merge = git::MergeWork { worktree: self.of_bead(), onto, message: message.into() };
            repository.send(merge).await
        };
        repository.change(requests).await
    }

    /// Fails if the work tree is gone, or has another holder by now.
    pub async fn verify_holder(&self) -> Result<(), String> {
        let repository = &self.repository;
        repository.run(|| repository.send(git::VerifyHolder { worktree: self.of_bead() })).await
    }

    /// Records that the prepared work has landed, perhaps as another commit.
    pub async fn mark_landed(&self, prepared: &Change) -> Result<(), String> {
        let repository = &self.repository;
        let mark = || git::MarkLanded { worktree: self.of_bead(), commit: prepared.commit.clone() };
        repository.change(|| repository.send(mark())).await
    }

    /// Removes the work tree, and returns the work that has not landed, committed with `message`.
    pub async fn close(&self, message: &str) -> Result<Option<Change>, String> {
        let repository = &self.repository;
        let request = || git::CloseWorktree { worktree: self.of_bead(), message: message.into() };
        repository.change(|| repository.send(request())).await
    }
}

/// A work tree's folder, as an agent's root is stored.
pub(super) fn root(folder: &FilePath) -> String {
    folder.as_path().to_string_lossy().into_owned()
}

/// An imported bead may have any id, and this is part of a path and of a branch's name.
fn slug(id: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let plain = id.chars().take(MAX_SLUG_CHARS).map(|c| if is_plain(c) { c } else { '_' });
    match plain.collect::<String>() {
        same if same == id => same,
        other => format!("{other}_{}", &sha256_hex(id.as_bytes())[..8]),
    }
}

/// For the commit of a bead's work.
pub(super) fn message(id: &str, title: &str) -> String {
    let line = |text: &str| text.replace(char::is_control, " ");
    format!("{}\n\nBead: {}", line(title), line(id))
}
