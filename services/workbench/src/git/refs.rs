//! A bead's refs. Its clone and the user's repository have them under the same names.

use planck_protocol::git::{
    BeadBranch, Change, KeepChange, MarkLanded, OpenBranch, Position, Start,
};

use super::Result;
use super::process::Git;
use super::repository::{Repository, branch_ref};

pub struct Refs {
    pub own: String,
    pub integration: String,
    /// `refs/planck/footing/<branch>`, the commit that the bead's work stands on: the state of the
    /// integration branch that it last merged or started from. It tells the bead's own commits from
    /// the rest, even after the integration branch is rewound.
    pub footing: String,
}

impl Refs {
    pub fn of(bead: &BeadBranch) -> Self {
        Self {
            own: branch_ref(&bead.branch),
            integration: branch_ref(&bead.integration),
            footing: format!("refs/planck/footing/{}", bead.branch),
        }
    }

    /// The commit at which the bead's own work begins. There is none if the bead's branch shares no
    /// history with the integration branch or with its footing.
    pub async fn fork_point(&self, git: &Git<'_>) -> Result<Option<String>> {
        let mut merge_base = git.command(&["merge-base", &self.own]);
        for other in [&self.integration, &self.footing] {
            merge_base = merge_base.args(git.is_commit(other).await?.then_some(other));
        }
        merge_base.optional_text().await
    }

    pub async fn position(&self, git: &Git<'_>) -> Result<Position> {
        let tip = git.resolve(&self.own).await?;
        let footing = match git.is_commit(&self.footing).await? {
            true => git.resolve(&self.footing).await?,
            false => self.fork_point(git).await?.unwrap_or_else(|| tip.clone()),
        };
        Ok(Position { tip, footing })
    }

    pub async fn set(&self, repository: &Repository<'_>, position: &Position) -> Result<()> {
        repository.set_ref(&self.own, &position.tip).await?;
        repository.set_ref(&self.footing, &position.footing).await
    }

    /// Whether the bead's branch has commits that have not landed.
    async fn has_work(&self, git: &Git<'_>) -> Result<bool> {
        Ok(git.is_commit(&self.own).await?
            && self.fork_point(git).await? != Some(git.resolve(&self.own).await?))
    }
}

pub async fn open(repository: &Repository<'_>, request: &OpenBranch) -> Result<Start> {
    let OpenBranch { bead, has_worktree } = request;
    let (git, refs) = (&repository.git, Refs::of(bead));
    repository.refuse_if_checked_out(&bead.integration).await?;
    if !has_worktree {
        repository.refuse_if_checked_out(&bead.branch).await?;
    }
    if *has_worktree || refs.has_work(git).await? {
        return Ok(Start { position: refs.position(git).await?, has_earlier_work: true });
    }
    let tip = git.resolve(&refs.integration).await?;
    let position = Position { footing: tip.clone(), tip };
    refs.set(repository, &position).await?;
    Ok(Start { position, has_earlier_work: false })
}

pub async fn keep_change(repository: &Repository<'_>, request: &KeepChange) -> Result<()> {
    repository.refuse_if_checked_out(&request.bead.branch).await?;
    Refs::of(&request.bead).set(repository, &request.position).await
}

pub async fn mark_landed(repository: &Repository<'_>, request: &MarkLanded) -> Result<()> {
    repository.set_ref(&Refs::of(&request.bead).footing, &request.commit).await
}

pub async fn close(repository: &Repository<'_>, bead: &BeadBranch) -> Result<Option<Change>> {
    let (git, refs) = (&repository.git, Refs::of(bead));
    if refs.has_work(git).await? {
        let Some(base) = refs.fork_point(git).await? else { return Ok(None) };
        return repository.describe(base, git.resolve(&refs.own).await?).await.map(Some);
    }
    // A branch with no work does no harm, should the user's git keep it from being deleted.
    if repository.checkout_of(&bead.branch).await?.is_none()
        && repository.delete_ref(&refs.own).await.is_ok()
    {
        let _ = repository.delete_ref(&refs.footing).await;
    }
    Ok(None)
}
