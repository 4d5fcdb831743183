//! A bead's work: committing it, merging it and putting it away.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use planck_protocol::git::clone::{PutAway, SetPosition, SubmitWork, Unfinished};
use planck_protocol::git::{BeadBranch, GitError, Obstacle, Prepared};

use super::tree::{StateFile, Tree};
use super::users_commits::{self, EXPORTED};
use super::{conflicts, ignored, outbox, submodules};
use crate::git::Result;
use crate::git::import::{MAX_LISTED, listed};
use crate::git::process::{Git, join_paths, joined, without};
use crate::git::refs::Refs;
use crate::git::repository::{Repository, branch_ref};

pub async fn submit(tree: &Tree<'_>, request: &SubmitWork) -> Result<Prepared<String>> {
    let SubmitWork { bead, onto, message } = request;
    let (repository, refs) = (&tree.repository().await?, Refs::of(bead));
    let git = &repository.git;
    repository.set_ref(&refs.integration, onto).await?;
    let stashed = stash_entries(git).await?;
    match uncommittable(tree, bead).await? {
        Some(obstacle @ Obstacle::OffBranch(_)) => return Ok(Prepared::Blocked(obstacle)),
        _ if !stashed.is_empty() => return Ok(Prepared::Blocked(Obstacle::Stashed(stashed))),
        Some(obstacle) => return Ok(Prepared::Blocked(obstacle)),
        None => {}
    }
    commit_all(tree, repository, &refs, message).await?;
    let unrelated = || format!("{} has no commit in common with {}", bead.branch, bead.integration);
    let base = refs.fork_point(git).await?.ok_or_else(|| GitError::Failed(unrelated()))?;
    let marked = conflicts::with_markers(tree, git, &base).await?;
    if !marked.is_empty() {
        return Ok(Prepared::Blocked(Obstacle::Markers(listed(&marked))));
    }

    while let Some(commit) = users_commits::unmerged(git, &refs.own).await? {
        if let Some(conflict) = merge(tree, git, &commit).await? {
            return Ok(Prepared::Blocked(conflict));
        }
    }
    let incoming = commit_to_merge(git, &refs, onto, &bead.integration).await?;
    repository.set_ref(&refs.footing, &incoming).await?;
    if let Some(conflict) = merge(tree, git, &refs.footing).await? {
        return Ok(Prepared::Blocked(conflict));
    }
    for submodule in submodules::all(tree).await? {
        submodule.follow().await?;
    }
    // The worker's own commits stay behind, with whatever it added in one and removed in the next.
    let squashed = git.commit_tree("HEAD^{tree}", &[onto], message).await?;
    outbox::pack(tree, &[&squashed], Some(onto)).await?;
    Ok(Prepared::Ready(squashed))
}

async fn merge(tree: &Tree<'_>, git: &Git<'_>, commit: &str) -> Result<Option<Obstacle>> {
    let Err(error) = git.command(&["merge", "--quiet", "--ff", "--no-edit", commit]).run().await
    else {
        return Ok(None);
    };
    let files = conflicts::record(tree, git).await?;
    if files.is_empty() { Err(error) } else { Ok(Some(Obstacle::Conflict(listed(&files)))) }
}

pub async fn set_position(tree: &Tree<'_>, request: &SetPosition) -> Result<()> {
    let repository = &tree.repository().await?;
    repository.set_ref(EXPORTED, &request.position.tip).await?;
    Refs::of(&request.bead).set(repository, &request.position).await
}

pub async fn put_away(tree: &Tree<'_>, request: &PutAway) -> Result<Unfinished> {
    let (repository, refs) = (&tree.repository().await?, Refs::of(&request.bead));
    let git = &repository.git;
    let can_commit = uncommittable(tree, &request.bead).await?.is_none();
    if can_commit {
        commit_all(tree, repository, &refs, &request.message).await?;
    }
    let mut position = refs.position(git).await?;
    let users = users_commits::unmerged(git, &refs.own).await?;
    let is_complete = can_commit && users.is_none() && stash_entries(git).await?.is_empty();
    position.tip = users.unwrap_or(position.tip);
    repository.set_ref(EXPORTED, &position.tip).await?;
    let known = git.is_commit(&refs.integration).await?.then_some(&*refs.integration);
    outbox::pack(tree, &[&position.tip, &position.footing], known).await?;
    Ok(Unfinished { position, is_complete, left_out: ignored::keep(tree).await? })
}

/// What would be lost if the work tree were committed and removed now.
async fn uncommittable(tree: &Tree<'_>, bead: &BeadBranch) -> Result<Option<Obstacle>> {
    let (git, own) = (&tree.git, &branch_ref(&bead.branch));
    if git.is_commit(own).await? && !git.is_ancestor(own, "HEAD").await? {
        return Ok(Some(Obstacle::OffBranch(bead.branch.clone())));
    }
    let nested = nested_work(tree).await?;
    if !nested.is_empty() {
        return Ok(Some(Obstacle::Nested(listed(&nested))));
    }
    let undecided = conflicts::undecided(tree, git).await?;
    Ok((!undecided.is_empty()).then(|| Obstacle::Undecided(listed(&undecided))))
}

async fn stash_entries(git: &Git<'_>) -> Result<Vec<String>> {
    let stash = git.command(&["stash", "list"]).text().await?;
    Ok(stash.lines().take(MAX_LISTED).map(str::to_owned).collect())
}

/// The repositories inside the work tree, and the worker's changes in submodules.
async fn nested_work(tree: &Tree<'_>) -> Result<Vec<PathBuf>> {
    let untracked = tree.git.command(&["ls-files", "-z", "--others", "--exclude-standard"]);
    // Without `--directory`, the only folders that git lists are repositories.
    let mut found = untracked.paths().await?;
    found.retain(|path| path.as_os_str().as_bytes().ends_with(b"/"));
    found = found.iter().map(|folder| folder.components().collect()).collect();
    for submodule in submodules::all(tree).await? {
        found.extend(submodule.own_work(tree).await?);
    }
    Ok(found)
}

/// Commits everything in the work tree to the bead's branch, whichever branch the worker is on.
async fn commit_all(
    tree: &Tree<'_>,
    repository: &Repository<'_>,
    refs: &Refs,
    message: &str,
) -> Result<()> {
    let git = &repository.git;
    let current = git.command(&["symbolic-ref", "--quiet", "HEAD"]).optional_text().await?;
    if current.as_ref() != Some(&refs.own) {
        repository.set_ref(&refs.own, &git.resolve("HEAD").await?).await?;
        git.command(&["symbolic-ref", "HEAD", &refs.own]).run().await?;
    }
    repository.unlock_ref(&refs.own)?;
    let submodules = submodules::all(tree).await?;
    git.command(&["add", "--all"]).run().await?;
    for submodule in submodules {
        submodule.restore_entry(tree).await?;
    }
    unstage_setup_files(tree, git, &refs.integration).await?;
    let is_merging = tree.git_dir.join("MERGE_HEAD").is_file();
    let is_unchanged = git.command(&["diff-index", "--cached", "--quiet", "HEAD", "--"]);
    if is_merging || !is_unchanged.succeeds().await? {
        let commit = git.command(&["commit", "--quiet", "--no-verify", "--allow-empty"]);
        commit.args(["--cleanup=whitespace", "--message", message]).run().await?;
    }
    Ok(())
}

/// Unstages the files that set-up created, which the worker may have staged. A file that has since
/// landed on the integration branch stays.
async fn unstage_setup_files(tree: &Tree<'_>, git: &Git<'_>, integration: &str) -> Result<()> {
    if tree.read(StateFile::SetupPatterns).await?.is_empty() {
        return Ok(());
    }
    let patterns = joined("--exclude-from=", tree.path(StateFile::SetupPatterns));
    let staged = git.command(&["ls-files", "-z", "--cached", "--ignored"]).arg(patterns);
    let mut unwanted = staged.paths().await?;
    if !unwanted.is_empty() && git.is_commit(integration).await? {
        let landed = git.command(&["ls-tree", "-r", "-z", "--name-only", integration]);
        unwanted = without(unwanted, &landed.paths().await?);
    }
    let unstage = git.command(&["update-index", "-z", "--force-remove", "--stdin"]);
    unstage.input(&join_paths(&unwanted))?.run().await
}

/// Usually `onto` itself. If the integration branch was rewound since the bead last merged it, this
/// is a commit that reverts the dropped commits. Otherwise the bead would bring them back.
async fn commit_to_merge(git: &Git<'_>, refs: &Refs, onto: &str, branch: &str) -> Result<String> {
    let last = &refs.footing;
    if !git.is_commit(last).await? || git.is_ancestor(last, onto).await? {
        return Ok(onto.to_owned());
    }
    git.commit_tree(&format!("{onto}^{{tree}}"), &[onto, last], &format!("Follow {branch}")).await
}
