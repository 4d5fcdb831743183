//! A bead's branch, and the clone in which its worker works. Only commits leave the clone.

use std::fs::File;
use std::path::PathBuf;

use planck_config::sha256_hex;
use planck_protocol::board::{KEPT_BRANCH_PREFIX, plain_id};
use planck_protocol::git::{
    self, BeadBranch, Change, FilePath, GitError, Position, Prepared, TREE_PREFIX, clone,
};
use planck_sandbox::{CloneSandbox, Contents};

use super::git::Repository;
use super::runner::NO_WORKBENCH;

const GONE: &str = "the bead's sandbox is gone";
/// How often to try for a bead's lock before looking at its holder again.
const LOCK_ATTEMPTS: u32 = 20;

#[derive(Clone)]
pub(super) struct Worktree {
    pub repository: Repository,
    bead: String,
    slug: String,
    holder: String,
    /// None if there is no workbench.
    clone: Option<CloneSandbox>,
}

pub(super) struct Opened {
    /// The root of the bead's worker.
    pub root: FilePath,
    /// The clone is new, and is not ready until [`Worktree::set_up`].
    pub needs_setup: bool,
    /// It holds an earlier try at the bead.
    pub has_earlier_work: bool,
}

impl Repository {
    pub fn worktree(&self, bead: &str, holder: &str) -> Worktree {
        let slug = slug(bead);
        let of_bead = |main| CloneSandbox::of_bead(main, &format!("{TREE_PREFIX}{slug}"));
        let clone = self.runner.workbench.as_ref().map(of_bead);
        Worktree { repository: self.clone(), bead: bead.into(), slug, holder: holder.into(), clone }
    }
}

impl Worktree {
    pub fn branch(&self) -> String {
        format!("{KEPT_BRANCH_PREFIX}{}", self.slug)
    }

    /// Gives the bead's clone to this holder, and makes the clone if there is none.
    pub async fn open(&self) -> Result<Opened, String> {
        let _lock = self.repository.lock(&self.lock_name()).await?;
        self.open_locked().await
    }

    async fn open_locked(&self) -> Result<Opened, String> {
        let (repository, clone) = (&self.repository, self.sandbox()?);
        let has_worktree = clone.has_earlier_worktree();
        if !has_worktree {
            self.remove_earlier_worktree().await?;
        }
        let start = repository.ask(git::OpenBranch { bead: self.branches(), has_worktree }).await?;
        clone.hold(&self.holder).await.map_err(|error| error.to_string())?;
        let source = repository.ask(git::Survey { commit: start.position.tip.clone() }).await?;
        let (bead, kept) = (self.bead.clone(), Some(self.kept_folder()));
        let contents = Contents { bead, source, kept, is_offline: false };
        let branch = (self.branches(), start.position);
        repository.run(|| clone.open(contents.clone(), Some(branch.clone()))).await?;
        if has_worktree {
            if !clone.is_ready() {
                self.finish_setup(clone::FinishSetup { has_work: true }).await?;
            }
            self.remove_earlier_worktree().await?;
        }
        let needs_setup = !clone.is_ready();
        let has_earlier_work = start.has_earlier_work || !needs_setup;
        Ok(Opened { root: clone.root().into(), needs_setup, has_earlier_work })
    }

    async fn remove_earlier_worktree(&self) -> Result<(), String> {
        let root = self.repository.runner.project.workspace.root();
        match root.join(".worktrees").join(self.name()).exists() {
            true => self.repository.ask(git::RemoveWorktree { name: self.name() }).await,
            false => Ok(()),
        }
    }

    /// Makes a clone that has just been opened ready for use. The inner error is set-up's.
    pub async fn set_up(&self) -> Result<Result<(), String>, String> {
        if let Err(why) = self.repository.set_up(self.sandbox()?).await? {
            return Ok(Err(why));
        }
        self.finish_setup(clone::FinishSetup { has_work: false }).await.map(Ok)
    }

    async fn finish_setup(&self, request: clone::FinishSetup) -> Result<(), String> {
        self.ask(request).await?;
        self.sandbox()?.mark_ready().map_err(|error| error.to_string())
    }

    /// The worker's files that git ignores, one per line.
    pub async fn ignored_files(&self) -> Option<String> {
        self.list_ignored(false).await
    }

    /// Like [`Self::ignored_files`], but None after the first call for this clone.
    pub async fn ignored_files_once(&self) -> Option<String> {
        self.list_ignored(true).await
    }

    async fn list_ignored(&self, once: bool) -> Option<String> {
        let _lock = self.lock_if_held().await.ok()??;
        let files = self.ask(clone::ListIgnored { once }).await.ok()?;
        (!files.is_empty()).then(|| FilePath::join_all(&files, "\n"))
    }

    /// Brings the bead's work to its branch, as one commit on top of the integration branch.
    pub async fn prepare_landing(&self, message: &str) -> Result<Prepared<Change>, String> {
        let _lock = self.lock_if_held().await?.ok_or(GONE)?;
        let (repository, clone) = (&self.repository, self.sandbox()?);
        let requests = || async {
            let (bead, branch) = (self.branches(), repository.branch.clone());
            let onto = repository.send(git::ReadBranch { branch }).await?;
            let message = message.to_owned();
            let submit = clone::SubmitWork { bead, onto, message };
            let commit = match clone.ask(submit.clone()).await? {
                Prepared::Ready(commit) => commit,
                Prepared::Blocked(obstacle) => return Ok(Prepared::Blocked(obstacle)),
            };
            let (copy, clone::SubmitWork { bead, onto, message }) = (clone.outbox().await?, submit);
            let import = git::ImportWork { bead, outbox: (&copy.0).into(), commit, onto, message };
            let prepared = repository.send(import).await?;
            if let Prepared::Ready(change) = &prepared {
                self.set_position(clone, &change.commit, &change.base).await?;
            }
            Ok(prepared)
        };
        repository.run(requests).await
    }

    /// Fails if the clone is gone, or has another holder by now.
    pub fn verify_holder(&self) -> Result<(), String> {
        self.is_held().then_some(()).ok_or_else(|| GONE.to_owned())
    }

    /// Records that the prepared work has landed, perhaps as another commit.
    pub async fn mark_landed(&self, prepared: &Change) -> Result<(), String> {
        let (repository, commit) = (&self.repository, prepared.commit.clone());
        let Some(_lock) = self.lock_if_held().await? else { return Ok(()) };
        let clone = self.sandbox()?;
        repository.run(|| self.set_position(clone, &commit, &commit)).await?;
        repository.ask(git::MarkLanded { bead: self.branches(), commit }).await
    }

    /// The work on the bead's branch that has not landed.
    pub async fn kept_change(&self) -> Result<Option<Change>, String> {
        self.repository.ask(git::CloseBranch { bead: self.branches() }).await
    }

    /// Makes `change` the work on the bead's branch.
    pub async fn keep_change(&self, change: &Change) -> Result<(), String> {
        let position = Position { tip: change.commit.clone(), footing: change.base.clone() };
        self.repository.ask(git::KeepChange { bead: self.branches(), position }).await
    }

    /// Removes the clone, and returns the work that has not landed, committed with `message`. A
    /// clone with work that no commit can hold stays, for the next worker.
    pub async fn close(&self, message: &str) -> Result<Option<Change>, String> {
        let clone = self.sandbox()?;
        let Some(_lock) = self.lock_unless_taken().await? else {
            clone.stop_for(&self.holder).await;
            return Ok(None);
        };
        // One that nobody holds has been put away already.
        let stays = match clone.is_ready() {
            true if self.is_held() => !self.put_away(message).await.unwrap_or_else(|why| {
                tracing::warn!(
                    "the work on {} stays in {}: {why}",
                    self.bead,
                    clone.root().display()
                );
                false
            }),
            is_ready => is_ready,
        };
        let closed = if stays { clone.release().await } else { clone.remove().await };
        closed.map_err(|error| error.to_string())?;
        self.kept_change().await
    }

    /// Saves the commits and the ignored files, and says whether that is all the work.
    async fn put_away(&self, message: &str) -> Result<bool, String> {
        let (repository, clone) = (&self.repository, self.sandbox()?);
        let requests = || async {
            let put_away = clone::PutAway { bead: self.branches(), message: message.to_owned() };
            let clone::Unfinished { position, is_complete, left_out } = clone.ask(put_away).await?;
            clone.save_ignored(self.kept_folder()).await?;
            if left_out > 0 {
                let kept = self.kept_folder();
                tracing::warn!("{left_out} git-ignored files did not fit in {}", kept.display());
            }
            let copy = clone.outbox().await?;
            let keep = git::KeepWork { bead: self.branches(), outbox: (&copy.0).into(), position };
            repository.send(keep).await.map(|()| is_complete)
        };
        repository.run(requests).await
    }

    async fn set_position(
        &self,
        clone: &CloneSandbox,
        tip: &str,
        footing: &str,
    ) -> Result<(), GitError> {
        let position = Position { tip: tip.to_owned(), footing: footing.to_owned() };
        clone.ask(clone::SetPosition { bead: self.branches(), position }).await
    }

    /// The bead's lock, if its clone is ready and this holder's.
    async fn lock_if_held(&self) -> Result<Option<File>, String> {
        Ok(self.lock_unless_taken().await?.filter(|_| self.is_held()))
    }

    /// The bead's lock, unless its clone has another holder. That one may keep the lock while it
    /// waits for this one's container.
    async fn lock_unless_taken(&self) -> Result<Option<File>, String> {
        let clone = self.sandbox()?;
        loop {
            let lock = self.repository.runner.try_lock(&self.lock_name(), LOCK_ATTEMPTS).await?;
            if clone.holder().is_some_and(|holder| holder != self.holder) {
                return Ok(None);
            }
            if lock.is_some() {
                if clone.has_earlier_worktree() {
                    self.open_locked().await?;
                }
                return Ok(lock);
            }
        }
    }

    async fn ask<O: clone::Operation>(&self, operation: O) -> Result<O::Output, String> {
        let clone = self.sandbox()?;
        self.repository.run(|| clone.ask(operation.clone())).await
    }

    fn is_held(&self) -> bool {
        let is_held =
            |it: &CloneSandbox| it.is_ready() && it.holder().as_ref() == Some(&self.holder);
        self.clone.as_ref().is_some_and(is_held)
    }

    fn sandbox(&self) -> Result<&CloneSandbox, String> {
        self.clone.as_ref().ok_or_else(|| NO_WORKBENCH.to_owned())
    }

    fn name(&self) -> String {
        format!("{TREE_PREFIX}{}", self.slug)
    }

    fn lock_name(&self) -> String {
        format!("locks/{}", self.slug)
    }

    fn branches(&self) -> BeadBranch {
        BeadBranch { branch: self.branch(), integration: self.repository.branch.clone() }
    }

    /// Where the worker's git-ignored files are kept.
    fn kept_folder(&self) -> PathBuf {
        self.repository.runner.project.workspace.state_dir().join("kept").join(&self.slug)
    }
}

/// An imported bead may have any id, and this is part of a path and of a branch's name.
fn slug(id: &str) -> String {
    match plain_id(id) {
        same if same == id => same,
        other => format!("{other}_{}", &sha256_hex(id.as_bytes())[..8]),
    }
}
