//! The integration branch, and how it relates to the branch that the user has checked out.

use std::collections::{HashMap, HashSet};

use planck_protocol::git::{
    BuildMerge, CompareBranch, Comparison, GitError, Integration, Landed, MoveBranch, Moved,
    PICKED_FROM, PrepareBranch, ReadBranch, Readiness, SetStart, Snapshot,
};

use super::process::{Git, joined};
use super::repository::{Repository, branch_ref};
use super::{Result, history};

/// The ref of the user's commit from which the integration branch was last started. An integration
/// branch that the user created has no such ref, so it is never restarted and only gains the work
/// that lands.
fn start_ref_of(branch: &str) -> String {
    format!("refs/planck/origin/{branch}")
}

pub async fn prepare(repository: &Repository<'_>, request: &PrepareBranch) -> Result<Readiness> {
    let git = &repository.git;
    let branch = &request.branch;
    let (integration, start_ref) = (&branch_ref(branch), &start_ref_of(branch));
    if !git.command(&["check-ref-format", integration]).succeeds().await? {
        return Err(GitError::BadBranchName(branch.clone()));
    }
    let exists = git.is_commit(integration).await?;
    let has_head = git.is_commit("HEAD").await?;
    if !exists && !has_head {
        return Ok(Readiness::NoCommit);
    }
    if !has_project(repository, integration).await? && !has_project(repository, "HEAD").await? {
        return Ok(Readiness::FolderNotCommitted);
    }
    repository.refuse_if_checked_out(branch).await?;
    if !exists {
        repository.set_ref(start_ref, "HEAD").await?;
        repository.swap_ref(integration, "HEAD", "").await?;
    } else if !has_head || is_detached_at(git, integration).await? {
        return Ok(Readiness::Ready);
    } else if can_restart(git, branch).await? {
        repository.swap_ref(integration, "HEAD", &git.resolve(integration).await?).await?;
    } else if git.is_ancestor("HEAD", integration).await?
        && !is_start_dropped(git, start_ref).await?
    {
        return Ok(Readiness::Ready);
    } else {
        return Ok(Readiness::Diverged);
    }
    repository.set_ref(start_ref, integration).await?;
    Ok(Readiness::Ready)
}

/// Whether the commit has the project's folder.
async fn has_project(repository: &Repository<'_>, commit: &str) -> Result<bool> {
    let folder = joined(&format!("{commit}:"), &repository.prefix);
    repository.git.command(&["cat-file", "-e"]).arg(folder).succeeds().await
}

/// A user who has detached `HEAD` at the branch is only looking at its work, and has not taken it.
async fn is_detached_at(git: &Git<'_>, branch: &str) -> Result<bool> {
    Ok(current_branch(git).await?.is_none()
        && git.resolve("HEAD").await? == git.resolve(branch).await?)
}

/// Whether moving the integration branch to `HEAD` loses nothing: nothing has landed on it, or the
/// user's branch has all that did, whether merged, cherry-picked, rebased or squashed.
async fn can_restart(git: &Git<'_>, branch: &str) -> Result<bool> {
    let (integration, start_ref) = (&branch_ref(branch), &start_ref_of(branch));
    if !git.is_commit(start_ref).await? {
        return Ok(false);
    }
    if git.is_ancestor(integration, start_ref).await? {
        return Ok(true);
    }
    if current_branch(git).await?.is_none() {
        return Ok(false);
    }
    Ok(unmerged(git, branch).await?.values().all(|is_copied| *is_copied))
}

/// Whether the user's branch lacks the commit that the integration branch started from.
async fn is_start_dropped(git: &Git<'_>, start_ref: &str) -> Result<bool> {
    Ok(git.is_commit(start_ref).await? && !git.is_ancestor(start_ref, "HEAD").await?)
}

/// The tree that merging two commits gives, or `None` if they conflict.
async fn merged_tree(git: &Git<'_>, ours: &str, theirs: &str) -> Result<Option<String>> {
    git.command(&["merge-tree", "--write-tree", ours, theirs]).optional_text().await
}

async fn current_branch(git: &Git<'_>) -> Result<Option<String>> {
    git.command(&["symbolic-ref", "--quiet", "--short", "HEAD"]).optional_text().await
}

/// The branch's own commits that `HEAD` lacks, each with whether `HEAD` has its change all the same.
async fn unmerged(git: &Git<'_>, branch: &str) -> Result<HashMap<String, bool>> {
    let (integration, start_ref) = (branch_ref(branch), start_ref_of(branch));
    let ahead = git.command(&["rev-list", "--right-only", "--cherry-mark"]);
    let ahead = ahead.arg(format!("HEAD...{integration}"));
    let ahead = ahead.args(git.is_commit(&start_ref).await?.then(|| format!("^{start_ref}")));
    let ahead = ahead.text().await?;
    // Git puts `=` before a commit whose patch `HEAD` has too, and `+` before the others.
    let marked = ahead.lines().filter_map(|line| line.split_at_checked(1));
    let mut commits: HashMap<_, _> =
        marked.map(|(mark, commit)| (commit.to_owned(), mark == "=")).collect();
    if commits.values().all(|is_copied| *is_copied) || git.is_ancestor("HEAD", &integration).await?
    {
        return Ok(commits);
    }
    let picks = git.command(&["rev-list", "--format=%B", "--fixed-strings", "--grep", PICKED_FROM]);
    let picks = picks.arg(format!("{integration}..HEAD")).text().await?;
    let picked: HashSet<_> = picks
        .lines()
        .filter_map(|line| line.strip_prefix(PICKED_FROM)?.strip_suffix(')'))
        .collect();
    let is_squashed =
        merged_tree(git, "HEAD", &integration).await? == Some(git.resolve("HEAD^{tree}").await?);
    for (commit, is_copied) in &mut commits {
        *is_copied |= is_squashed || picked.contains(&**commit);
    }
    Ok(commits)
}

pub async fn landed(git: &Git<'_>, branch: &str) -> Result<Integration> {
    let (integration, start_ref) = (branch_ref(branch), start_ref_of(branch));
    let (has_head, exists, is_own, target) = tokio::try_join!(
        git.is_commit("HEAD"),
        git.is_commit(&integration),
        git.is_commit(&start_ref),
        current_branch(git)
    )?;
    if !has_head || !exists {
        return Ok(Integration { commits: Vec::new(), is_own, target });
    }
    let start = if is_own { &start_ref } else { "HEAD" };
    let log = git.command(&["rev-list", "--first-parent", "--reverse", "--format=%P%n%B%x00"]);
    let log = log.arg(format!("{start}..{integration}")).text();
    let (log, unmerged) = tokio::try_join!(log, unmerged(git, branch))?;
    let commits = log.split('\0').filter_map(|entry| {
        let (commit, rest) = entry.trim_start().strip_prefix("commit ")?.split_once('\n')?;
        let (parents, message) = rest.split_once('\n')?;
        Some(Landed {
            commit: commit.to_owned(),
            parent: parents.split(' ').next()?.to_owned(),
            message: message.trim_end().to_owned(),
            is_merged: !unmerged.contains_key(commit),
            is_copied: unmerged.get(commit) == Some(&true),
        })
    });
    Ok(Integration { commits: commits.collect(), is_own, target })
}

pub async fn set_start(repository: &Repository<'_>, request: &SetStart) -> Result<()> {
    repository.set_ref(&start_ref_of(&request.branch), &request.commit).await
}

pub async fn read(repository: &Repository<'_>, request: &ReadBranch) -> Result<String> {
    repository.git.resolve(&branch_ref(&request.branch)).await
}

pub async fn move_branch(repository: &Repository<'_>, request: &MoveBranch) -> Result<Moved> {
    let MoveBranch { branch, from, to } = request;
    repository.refuse_if_checked_out(branch).await?;
    let name = branch_ref(branch);
    match repository.git.resolve(&name).await? {
        tip if tip == *to => Ok(Moved::Done),
        tip if tip == *from => repository.swap_ref(&name, to, from).await.map(|()| Moved::Done),
        _ => Ok(Moved::Overtaken),
    }
}

pub async fn compare(
    repository: &Repository<'_>,
    request: &CompareBranch,
) -> Result<Option<Comparison>> {
    let git = &repository.git;
    let integration = &branch_ref(&request.branch);
    if !git.is_commit(integration).await? || !git.is_commit("HEAD").await? {
        return Ok(None);
    }
    let ahead =
        unmerged(git, &request.branch).await?.values().filter(|is_copied| !**is_copied).count()
            as u64;
    Ok(Some(Comparison { ahead, target: current_branch(git).await? }))
}

pub async fn build_merge(
    repository: &Repository<'_>,
    request: &BuildMerge,
) -> Result<Option<Snapshot>> {
    let (git, BuildMerge { branch, tip, head }) = (&repository.git, request);
    if is_start_dropped(git, &start_ref_of(branch)).await? {
        return Ok(None);
    }
    if git.is_ancestor(head, tip).await? {
        return history::snapshot(git, tip).await.map(Some);
    }
    let Some(tree) = merged_tree(git, head, tip).await? else { return Ok(None) };
    let commit = git.commit_tree(&tree, &[head, tip], &format!("Merge branch '{branch}'")).await?;
    Ok(Some(Snapshot { commit, tree }))
}
